// OpDefs: the signatures of ops and functions, as TensorFlow states them.
#pragma once

#include <string>

#include "codecs/wire_writer.h"
#include "graph/op.h"

namespace tenon::core {

/// An ArgDef, to which more fields may be added.
WireWriter encode_arg(const ArgSchema& arg);
std::string encode_attr_def(const AttrSchema& attr);

std::string encode_op_def(const Op& op);
/// An OpList, without the ops that are internal to plans.
std::string encode_op_list(const OpRegistry& ops);

}  // namespace tenon::core
