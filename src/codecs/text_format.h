// Protobuf's text format. The text is UTF-8.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "codecs/message_types.h"

namespace tenon {

/// The message in wire format, without the fields that `type` does not list. One whose name is
/// close to a listed one's is refused. Errors give the line and column.
std::string text_to_wire(std::string_view text, const MessageType& type);

/// The first of `types` to know one of the text's outermost fields, or null if none does before the
/// text ends or stops making sense.
const MessageType* guess_text_type(std::string_view text,
                                   std::span<const MessageType* const> types);

}  // namespace tenon
