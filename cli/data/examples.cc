#include "data/examples.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/text.h"
#include "data/conversion.h"
#include "data/example_records.h"
#include "data/header_row.h"
#include "data/literal.h"
#include "io/json.h"
#include "layout.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

/// What the input takes for one row.
Shape row_shape(const Endpoint& input) {
  return input.shape.rank() > 0 ? subshape(input.shape, 1) : input.shape;
}

/// `value`, which is a cell's or a row's, in the input's shape if it has the right size for that.
Tensor fit_row(const Tensor& value, const Endpoint& input) {
  Shape shape = row_shape(input);
  if (compatible(shape, value.shape())) return value;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kUnknown) shape.set(axis, shape.rank() == 1 ? value.size() : 1);
  }
  require(value.rank() <= 1 && shape.element_count() == value.size(),
          "the input '{}' takes {} for each row, not {}", input.name, row_shape(input),
          value.shape());
  return value.reshaped(shape);
}

/// NumPy prints a list as "[1 2 3]".
std::string with_commas_between(const std::string& list) {
  if (list.find_first_of(",\"'") != std::string::npos) return list;
  std::string text;
  bool follows_space = false;
  for (const char c : list) {
    const bool is_space = c == ' ' || c == '\n';
    if (!is_space && follows_space && c != ']' && !text.ends_with('[')) text += ',';
    if (!is_space) text += c;
    follows_space = is_space;
  }
  return text;
}

bool is_list(const Cell& cell, bool takes_text) {
  return cell.text.starts_with('[') && !(takes_text && cell.kind == Cell::Kind::kJsonString);
}

bool names_total(const Cell& cell) {
  constexpr std::string_view kWords[] = {"total", "totals", "grand_total", "subtotal", "sum"};
  std::string word = loose_name(cell.text);
  if (word.ends_with(':')) word.pop_back();
  return cell.kind == Cell::Kind::kUntyped && std::ranges::count(kWords, word) > 0;
}

size_t text_size(const Record& record) {
  size_t size = record.cells.size();
  for (const Cell& cell : record.cells) {
    size += cell.text.size();
    if (cell.kind != Cell::Kind::kValues) continue;
    size += cell.values.size() * element_size(cell.values.dtype());
    if (cell.values.dtype() != DType::kString) continue;
    for (const std::string& text : cell.values.values<std::string>()) size += text.size();
  }
  return size;
}

/// A feature's one value, or the list of its values as JSON.
std::string kept_text(const Cell& cell) {
  if (cell.kind != Cell::Kind::kValues) return cell.text;
  const Tensor& values = cell.values;
  std::vector<std::string> items;
  for (int64_t i = 0; i < values.size(); ++i) {
    if (values.dtype() == DType::kString) {
      const std::string& text = values.data<std::string>()[i];
      items.push_back(values.size() == 1 ? text : json_string(text));
    } else {
      items.push_back(values.dtype() == f32 ? fmt::format("{}", values.data<float>()[i])
                                            : std::to_string(values.data<int64_t>()[i]));
    }
  }
  return items.size() == 1 ? items[0] : "[" + join(items, ",") + "]";
}

}  // namespace

ExampleReader::ExampleReader(InputFile& file, std::span<const Endpoint> open,
                             std::span<const Endpoint> required, const TableOptions& options,
                             const core::Graph& graph)
    : numbers_(options.decimal_mark) {
  const std::vector<std::string> chosen = split(options.columns, ',');
  std::vector<std::string> expected = chosen.empty() ? names_of(open) : chosen;
  expected.insert(expected.end(), options.kept_columns.begin(), options.kept_columns.end());
  has_features_ = file.kind() == InputFile::Kind::kRecords;
  const bool takes_records =
      has_features_ && chosen.empty() && required.size() == 1 && takes_examples(graph, required[0]);
  records_ = has_features_ ? open_example_records(file, takes_records ? required[0].name : "")
                           : open_records(file, expected, options);
  take_sample();
  for (const std::string& name : options.kept_columns) kept_.push_back(column_named(name));
  require(chosen.empty() || required.size() == 1,
          "--columns makes up one input, but the table must feed {}", required.size());

  std::vector<std::string> missing;
  for (const Endpoint& input : open) {
    const bool is_required =
        std::ranges::find(required, input.tensor, &Endpoint::tensor) != required.end();
    Columns columns;
    if (is_required) {
      for (const std::string& name : chosen) columns.push_back(column_named(name));
    }
    if (columns.empty()) columns = columns_named_for(input);
    if (columns.empty() && is_required) missing.push_back(input.name);
    if (columns.empty()) continue;
    inputs_.push_back(input);
    columns_.push_back(std::move(columns));
  }
  if (!missing.empty() && required.size() == 1) {
    Columns columns = remaining_columns(required[0]);
    inputs_.push_back(required[0]);
    columns_.push_back(std::move(columns));
  } else if (!missing.empty()) {
    fail("there is no column for the input{} {}; the columns are {}", missing.size() > 1 ? "s" : "",
         quoted_list(missing), quoted_list(records_->columns()));
  }
  require(!inputs_.empty(), "no input is left for the table to feed");
  settle_decimal_mark();
}

void ExampleReader::take_sample() {
  constexpr size_t kMostRows = 1000;
  size_t size = 0;
  for (Record record;
       sample_.size() < kMostRows && size < 2 * kLookAheadBytes && records_->read(record);) {
    size += text_size(record);
    sample_.push_back(std::exchange(record, {}));
  }
  require(!sample_.empty(), "the table has no rows below its header");
}

size_t ExampleReader::column_named(const std::string& name) const {
  if (const std::optional<size_t> found = records_->find_column(name)) return *found;
  fail("there is no column '{}'; the columns are {}", name, quoted_list(records_->columns()));
}

/// The column "x", or the columns "x_0", "x_1" and so on, as results are written.
ExampleReader::Columns ExampleReader::columns_named_for(const Endpoint& input) const {
  if (const std::optional<size_t> found = records_->find_column(input.name)) {
    // A point's columns may be x, y and z, while the input that takes all three is x too.
    const bool is_one_of_many = row_shape(input).element_count() > 1 &&
                                NumberReader::is_number(sample_[0].cells[*found].text);
    if (!is_one_of_many) return {*found};
  }
  Columns columns;
  while (const auto found =
             records_->find_column(fmt::format("{}_{}", input.name, columns.size()))) {
    columns.push_back(*found);
  }
  return columns;
}

/// For the only input: the columns that are not kept or taken, and that hold what it takes.
ExampleReader::Columns ExampleReader::remaining_columns(const Endpoint& input) const {
  const std::vector<std::string>& names = records_->columns();
  const bool takes_text = input.dtype == DType::kString;
  Columns taken = kept_;
  for (const Columns& columns : columns_) taken.insert(taken.end(), columns.begin(), columns.end());
  Columns columns;
  std::vector<std::string> found;
  bool has_lists = false;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty() || std::ranges::find(taken, i) != taken.end()) continue;
    if (has_features_) {
      const Tensor& first = sample_[0].cells[i].values;
      if (!first.is_valid() || (first.dtype() == DType::kString) != takes_text) continue;
    }
    const auto any_cell = [&](const auto& test) {
      return std::ranges::any_of(sample_,
                                 [&](const Record& record) { return test(record.cells[i].text); });
    };
    const bool has_list =
        has_features_ ? sample_[0].cells[i].values.size() != 1
                      : any_cell([](const std::string& cell) { return cell.starts_with('['); });
    if (!takes_text && !has_features_ && !has_list && !any_cell(NumberReader::is_number)) continue;
    has_lists = has_lists || has_list;
    columns.push_back(i);
    found.push_back(names[i]);
  }
  const int64_t wanted = row_shape(input).element_count();
  // Features have no order, so only --columns can put several together.
  const bool fits = has_features_        ? columns.size() == 1
                    : wanted == kUnknown ? !columns.empty()
                                         : std::ssize(columns) == wanted;
  if (fits || (has_lists && columns.size() == 1)) return columns;
  fail(
      "no column is named '{}', and that input takes {} for each row, but there are {} columns of "
      "{}{}; choose them with --columns, or set others aside with --keep",
      input.name, wanted == kUnknown ? "values" : counted(wanted, "value"), columns.size(),
      takes_text ? "text" : "numbers", found.empty() ? "" : " (" + quoted_list(found) + ")");
}

void ExampleReader::settle_decimal_mark() {
  for (const Record& record : sample_) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].dtype == DType::kString) continue;
      for (const size_t column : columns_[i]) {
        const Cell& cell = record.cells[column];
        if (cell.kind != Cell::Kind::kJson) numbers_.learn(cell.text);
      }
    }
  }
  if (records_->suggests_decimal_point()) numbers_.assume('.');
}

bool ExampleReader::read(Example& example) {
  Record record;
  if (!sample_.empty()) {
    record = std::move(sample_.front());
    sample_.pop_front();
  } else if (!records_->read(record)) {
    return false;
  }
  example = {.row = record.number, .values = {}, .kept = {}};
  for (size_t i = 0; i < inputs_.size(); ++i) {
    example.values.push_back(read_value(record, inputs_[i], columns_[i]));
  }
  refuse_total(record, example);
  for (const size_t column : kept_) example.kept.push_back(kept_text(record.cells[column]));
  return true;
}

/// A spreadsheet's row of sums would be scored as one more example. It is known by its label, and
/// by its first number being the sum of those above.
void ExampleReader::refuse_total(const Record& record, const Example& example) {
  const auto numbers = std::ranges::find_if(example.values, [](const Tensor& value) {
    return kReal.contains(value.dtype()) && value.size() > 0;
  });
  if (numbers == example.values.end()) return;
  const double number = cast(view(*numbers, 0, {}), f64).item<double>();
  constexpr double kShownPrecision = 0.005;
  const bool is_sum =
      summed_rows_ >= 2 && std::abs(number - sum_) < kShownPrecision * std::abs(sum_);
  require(!is_sum || std::ranges::none_of(record.cells, names_total),
          "row {}: it adds up the rows above it, so it is not an example; remove it",
          record.number);
  sum_ += number;
  ++summed_rows_;
}

Tensor ExampleReader::read_value(const Record& record, const Endpoint& input,
                                 const Columns& columns) {
  if (has_features_) return read_features(record, input, columns);
  const int64_t count = std::ssize(columns);
  const bool takes_text = input.dtype == DType::kString;
  const Shape shape = row_shape(input);
  const bool may_be_list =
      count == 1 && (!takes_text || (shape.has_rank() && shape.element_count() != 1));
  Tensor value(input.dtype, count == 1 ? Shape() : Shape{count});
  size_t column = 0;
  try {
    for (int64_t i = 0; i < count; ++i) {
      const Cell& cell = record.cells[column = columns[i]];
      require(cell.kind != Cell::Kind::kMissing && (takes_text || !cell.text.empty()),
              "the value is missing");
      if (may_be_list && is_list(cell, takes_text)) {
        value = read_list(cell, input.dtype);
      } else {
        store(cell, value, i);
      }
    }
    return fit_row(value, input);
  } catch (const Error&) {
    throw current_error(
        fmt::format("row {}, column '{}'", record.number, records_->columns()[column]));
  }
}

/// The values of these features, end to end.
Tensor ExampleReader::read_features(const Record& record, const Endpoint& input,
                                    const Columns& columns) const {
  size_t column = 0;
  try {
    std::vector<Tensor> parts;
    int64_t size = 0;
    for (const size_t next : columns) {
      const Cell& cell = record.cells[column = next];
      require(cell.kind == Cell::Kind::kValues, "the value is missing");
      size += parts.emplace_back(convert_input(cell.values, input.dtype)).size();
    }
    Tensor value = uninitialized(parts[0].dtype(), {size});
    for (int64_t at = 0; const Tensor& part : parts) {
      copy_elements(part, 0, value, at, part.size());
      at += part.size();
    }
    return fit_row(size == 1 && !input.shape.has_rank() ? value.reshaped({}) : value, input);
  } catch (const Error&) {
    throw current_error(
        fmt::format("row {}, feature '{}'", record.number, records_->columns()[column]));
  }
}

Tensor ExampleReader::read_list(const Cell& cell, DType dtype) {
  if (cell.kind == Cell::Kind::kJson) return json_.tensor(cell.text, dtype);
  return parse_literal(dtype == DType::kString ? cell.text : with_commas_between(cell.text), dtype);
}

void ExampleReader::store(const Cell& cell, Tensor& value, int64_t index) {
  if (value.dtype() == DType::kString) {
    value.data<std::string>()[index] = cell.text;
    return;
  }
  std::string plain;
  try {
    plain = cell.kind == Cell::Kind::kJson ? cell.text : numbers_.plain(cell.text);
  } catch (const Error& error) {
    if (!NumberReader::is_number(cell.text)) throw;
    fail("{}; say which mark is meant with --decimal point or --decimal comma", error.what());
  }
  // Only in JSON, which has no other way to write it, does such a number stand for infinity.
  const bool overflows = cell.kind != Cell::Kind::kJson &&
                         plain.find_first_of("eE") != std::string::npos &&
                         std::isinf(std::strtod(plain.c_str(), nullptr));
  require(!overflows, "{} is too large", plain);
  number_parser(value.dtype())(plain, storage<char>(value) + index * element_size(value.dtype()));
}

}  // namespace tenon::cli
