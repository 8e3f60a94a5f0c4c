#pragma once

#include <string>
#include <string_view>

#include "codecs/message_types.h"

namespace tenon {

/// The message in protobuf's text format, without the fields that `type` does not list. The text is
/// ASCII, and its numbers read back exactly.
std::string wire_to_text(std::string_view wire, const MessageType& type);

}  // namespace tenon
