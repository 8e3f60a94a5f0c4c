// A TFRecord file of tf.Examples as a table.
#pragma once

#include "data/records.h"
#include "interface.h"

namespace tenon::cli {

/// Whether the input is text that leads to a parser of tf.Examples.
bool takes_examples(const core::Graph& graph, const Endpoint& input);

/// The first record's features name the columns. If `whole_column` is not empty and no feature has
/// that name, a further column of that name holds each record's bytes.
std::unique_ptr<Records> open_example_records(InputFile& file, const std::string& whole_column);

}  // namespace tenon::cli
