#include "ops/tokenizers/flat_table.h"

#include "base/fail.h"

namespace tenon::core {

void refuse_damaged_tokenizer() { fail(Code::kDataLoss, "the tokenizer's model is damaged"); }

FlatTable::FlatTable(std::string_view buffer) : FlatTable(buffer, FlatArray<uint32_t>(buffer)[0]) {}

// A table starts with the distance back to its layout. That holds its own size, the table's, and
// then the place of each field.
FlatTable::FlatTable(std::string_view buffer, size_t start) : buffer_(buffer), start_(start) {
  const size_t layout = start - static_cast<int64_t>(number_at<int32_t>(start));
  layout_ = FlatArray<uint16_t>(bytes_at(layout, number_at<uint16_t>(layout)));
}

std::string_view FlatTable::bytes_at(size_t position, size_t size) const {
  if (position > buffer_.size() || size > buffer_.size() - position) refuse_damaged_tokenizer();
  return buffer_.substr(position, size);
}

size_t FlatTable::position_of(int field) const {
  const size_t entry = 2 + field;
  return entry < layout_.size() && layout_[entry] != 0 ? start_ + layout_[entry] : 0;
}

std::string_view FlatTable::items_at(size_t position, size_t item_size) const {
  const size_t count = position + number_at<uint32_t>(position);
  return bytes_at(count + sizeof(uint32_t), number_at<uint32_t>(count) * item_size);
}

std::string_view FlatTable::items(int field, size_t item_size) const {
  const size_t position = position_of(field);
  return position == 0 ? std::string_view() : items_at(position, item_size);
}

std::string_view FlatTable::text_in_array(int field, size_t index) const {
  const std::string_view offsets = items(field, sizeof(uint32_t));
  if (index >= offsets.size() / sizeof(uint32_t)) refuse_damaged_tokenizer();
  return items_at(offsets.data() - buffer_.data() + index * sizeof(uint32_t), 1);
}

FlatTable FlatTable::table(int field) const {
  const size_t position = position_of(field);
  if (position == 0) refuse_damaged_tokenizer();
  return {buffer_, position + number_at<uint32_t>(position)};
}

}  // namespace tenon::core
