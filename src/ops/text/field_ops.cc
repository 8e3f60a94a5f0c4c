// Records of delimited fields: taking them apart, and putting them together.
#include <algorithm>

#include "base/limits.h"
#include "base/printable.h"
#include "base/text.h"
#include "graph/evaluate.h"
#include "ops/family.h"
#include "ops/registry.h"
#include "ops/sparse/rows.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

/// Reads the fields of one CSV record in turn.
class FieldReader {
 public:
  FieldReader(std::string_view record, char delimiter, bool has_quotes)
      : record_(record),
        rest_(record),
        delimiter_(delimiter),
        has_quotes_(has_quotes),
        owes_empty_field_(record.ends_with(delimiter)) {}

  /// Nothing at the record's end.
  std::optional<std::string> next() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of("\r\n"), rest_.size()));
    if (rest_.empty()) {
      return std::exchange(owes_empty_field_, false) ? std::optional(std::string()) : std::nullopt;
    }
    std::string field = has_quotes_ && rest_[0] == '"' ? quoted() : bare();
    if (!rest_.empty()) {
      if (rest_[0] != delimiter_) refuse("a quote inside a quoted field must be doubled");
      rest_.remove_prefix(1);
    }
    return field;
  }

 private:
  std::string bare() {
    std::string field(rest_.substr(0, rest_.find(delimiter_)));
    if (field.find_first_of(has_quotes_ ? "\r\n\"" : "\r\n") != std::string::npos) {
      refuse("a field that holds quotes or line breaks must be quoted");
    }
    rest_.remove_prefix(field.size());
    return field;
  }

  std::string quoted() {
    std::string field;
    while (true) {
      const size_t end = rest_.find('"', 1);
      if (end == std::string_view::npos) refuse("a quoted field does not end");
      field += rest_.substr(1, end - 1);
      rest_.remove_prefix(end + 1);
      if (!rest_.starts_with('"')) return field;
      field += '"';
    }
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    fail("cannot read the record '{}': {}", printable(record_), reason);
  }

  std::string_view record_;
  std::string_view rest_;
  char delimiter_;
  bool has_quotes_;
  bool owes_empty_field_;
};

void infer_decode_csv(Infer& op) {
  const auto& delimiter = op.attr<std::string>("field_delim");
  require(delimiter.size() == 1, "field_delim must be one byte, but is '{}'", printable(delimiter));
  const auto& selected = op.attr<Ints>("select_cols");
  require(selected.empty() ||
              (std::ssize(selected) == op.output_count() && selected[0] >= 0 &&
               std::ranges::adjacent_find(selected, std::greater_equal()) == selected.end()),
          "select_cols {} must be {} rising column numbers", bracketed(selected),
          op.output_count());
  for (int column = 0; column < op.output_count(); ++column) {
    const Shape& fallback = op.shape(column + 1);
    require(fallback.rank() <= 1 && fallback.element_count() <= 1,
            "a default must be one value or none, but that of column {} has the shape {}", column,
            fallback);
    const DType dtype = op.output_dtype(column);
    require((kIndex | DType::kFloat32 | DType::kFloat64 | DType::kString).contains(dtype),
            "column {} cannot be read as {}", column, dtype);
    op.set_output(column, op.shape(0));
  }
}

/// The selected fields of every record, by column.
std::vector<std::vector<std::string>> split_records(const Run& op) {
  const auto& selected = op.attr<Ints>("select_cols");
  const char delimiter = op.attr<std::string>("field_delim")[0];
  const bool has_quotes = op.attr<bool>("use_quote_delim");
  check_allocation(op.input(0).size(), op.output_count() * sizeof(std::string),
                   "a table of fields");
  std::vector<std::vector<std::string>> columns(op.output_count());
  for (const std::string& record : op.input(0).values<std::string>()) {
    FieldReader reader(record, delimiter, has_quotes);
    size_t found = 0;
    for (int64_t position = 0; selected.empty() || found < selected.size(); ++position) {
      std::optional<std::string> field = reader.next();
      if (!field) break;
      if (!selected.empty() && selected[found] != position) continue;
      if (found < columns.size()) columns[found].push_back(std::move(*field));
      ++found;
    }
    if (found != columns.size()) {
      fail("expected {} fields, but the record '{}' has {}", columns.size(), printable(record),
           found);
    }
  }
  return columns;
}

Tensor read_as(DType dtype, Tensor fields, int column) {
  if (dtype == DType::kString) return fields;
  Node parser = make_node("StringToNumber", {Output()}, {{"out_type", dtype}});
  parser.name = fmt::format("column {}", column);
  return evaluate(parser, {std::move(fields)})[0];
}

void run_decode_csv(Run& op) {
  const auto& missing = op.attr<std::string>("na_value");
  std::vector<std::vector<std::string>> columns = split_records(op);
  for (int column = 0; column < op.output_count(); ++column) {
    std::vector<std::string>& fields = columns[column];
    Ints gaps;
    for (int64_t row = 0; row < std::ssize(fields); ++row) {
      if (!fields[row].empty() && fields[row] != missing) continue;
      gaps.push_back(row);
      fields[row] = "0";  // Readable as any dtype, until the default replaces it.
    }
    const Tensor& fallback = op.input(column + 1);
    if (!gaps.empty() && fallback.size() == 0) {
      fail("column {} has no default, but is missing from record {}", column, gaps[0]);
    }
    Tensor values = read_as(fallback.dtype(), string_vector(std::move(fields)), column);
    TextMeter meter(values);
    for (const int64_t row : gaps) meter.copy(fallback, 0, values, row, 1);
    op.set_output(column, values.reshaped(op.shape(0)));
  }
}

constexpr OpDef kDecodeCsv{
    .schema =
        "DecodeCSV(records: string, record_defaults: OUT_TYPE) -> (output: OUT_TYPE) "
        "where OUT_TYPE: list(type), field_delim: string = ',', use_quote_delim: bool = true, "
        "na_value: string = '', select_cols: list(int) = []",
    .infer = infer_decode_csv,
    .run = run_decode_csv,
};

void infer_segment_join(Infer& op) {
  const Shape& ids = op.shape(1);
  const std::optional<int64_t> count = op.integer(2);
  require(count.value_or(0) >= 0, "num_segments must not be negative, but is {}",
          count.value_or(0));
  if (!ids.has_rank()) return;
  merge(subshape(op.shape(0), 0, ids.rank()), ids, "the inputs' first dimensions and the ids'");
  op.set_output(0, concat({count.value_or(kUnknown)}, subshape(op.shape(0), ids.rank())));
}

void run_segment_join(Run& op) {
  const auto& separator = op.attr<std::string>("separator");
  const int64_t count = op.output_shape(0)[0];
  const int64_t width = op.output(0).size() / count;
  TextMeter meter(op.output(0));
  const auto* field = op.input(0).data<std::string>();
  for (const int64_t segment : checked_rows(op.input(1), count)) {
    for (std::string& joined : op.output(0).values<std::string>().subspan(segment * width, width)) {
      // As in TensorFlow, no separator follows the empty strings that start a segment.
      if (!joined.empty()) meter.append(joined, separator);
      meter.append(joined, *field++);
    }
  }
}

constexpr OpDef kUnsortedSegmentJoin{
    .schema =
        "UnsortedSegmentJoin(inputs: string, segment_ids: Tindices, num_segments: Tnumsegments) -> "
        "(output: string) where separator: string = '', Tindices: index, "
        "Tnumsegments: index = int32",
    .infer = infer_segment_join,
    .run = run_segment_join,
};

}  // namespace

void register_field_ops(OpRegistry& registry) { registry.add({kDecodeCsv, kUnsortedSegmentJoin}); }

}  // namespace tenon::core
