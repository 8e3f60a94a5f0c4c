// Ops on the diagonals of matrices. Diagonal 0 is the main one, and those above it count up. A band
// of several is packed as the rows of a matrix, highest first, with the shorter ones padded.
#include <algorithm>

#include "ops/array/moves.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

/// The diagonals from `lowest` up to and including `highest`.
struct Band {
  int64_t lowest = 0;
  int64_t highest = 0;

  int64_t count() const { return highest - lowest + 1; }
  /// The length of its longest diagonal in matrices of a shape, which may be unknown.
  int64_t length(const Shape& matrices) const {
    if (matrices[-2] == kUnknown || matrices[-1] == kUnknown) return kUnknown;
    return std::min(matrices[-2] + std::min<int64_t>(highest, 0),
                    matrices[-1] - std::max<int64_t>(lowest, 0));
  }
};

/// The band that an input gives, if it is known. Ops without that input take the main diagonal.
std::optional<Band> read_band(const OpContext& op, int input) {
  if (input >= op.input_count()) return Band{};
  const std::optional<Ints> ends = op.ints(input);
  if (!ends) return std::nullopt;
  require(op.shape(input).rank() <= 1 && (ends->size() == 1 || ends->size() == 2),
          "k must be one number or two, but has the shape {}", op.shape(input));
  require(ends->front() <= ends->back(), "k must be in rising order, but is [{},{}]", ends->front(),
          ends->back());
  return Band{ends->front(), ends->back()};
}

/// The shape of a band of `matrices` when it is packed.
Shape packed_shape(const Shape& matrices, const Band& band) {
  const int64_t rows = matrices[-2];
  const int64_t columns = matrices[-1];
  for (const int64_t k : {band.lowest, band.highest}) {
    require(k == 0 || ((rows == kUnknown || k > -rows) && (columns == kUnknown || k < columns)),
            "diagonal {} is out of range for the shape {}", k, matrices);
  }
  Shape shape = subshape(matrices, 0, -2);
  if (band.count() > 1) shape.push_back(band.count());
  shape.push_back(band.length(matrices));
  return shape;
}

std::string alignment(const Node& node) {
  const AttrValue* align = node.find_attr("align");
  return align != nullptr ? align->get<std::string>() : "LEFT_LEFT";
}

enum class Direction : uint8_t { kPack, kUnpack };

/// Copies each diagonal of a band between matrices and their packed form.
class BandCopy {
 public:
  BandCopy(const OpContext& op, const Shape& matrices, const Band& band, Direction direction) {
    const std::string sides = alignment(op.node());
    const int64_t batch = subshape(matrices, 0, -2).element_count();
    const int64_t longest = band.length(matrices);
    for (int64_t k = band.lowest; k <= band.highest; ++k) {
      const int64_t length = Band{k, k}.length(matrices);
      if (length <= 0) continue;
      const bool is_left =
          (k >= 0 && sides.starts_with("LEFT")) || (k <= 0 && sides.ends_with("LEFT"));
      Layout diagonal(Shape{batch, matrices[-2], matrices[-1]});
      diagonal.slice(1, std::max<int64_t>(-k, 0), length);
      diagonal.slice(2, std::max<int64_t>(k, 0), length).diagonal(1, 2);
      Layout row(Shape{batch, band.count(), longest});
      row.slice(1, band.highest - k, 1).slice(2, is_left ? 0 : longest - length, length);
      if (direction == Direction::kPack) {
        copies_.emplace_back(diagonal, row);
      } else {
        copies_.emplace_back(row, diagonal);
      }
    }
  }

  void operator()(const Tensor& from, Tensor& to, const Threads& threads) const {
    for (const StridedCopy& copy : copies_) copy(from, to, threads);
  }

 private:
  std::vector<StridedCopy> copies_;
};

/// Fills the output with the padding value, which is the last of several inputs, or else zero. Then
/// copies the band from input 0 over it.
template <Direction kDirection>
void run_padded_copy(Run& op) {
  const auto& [fill, copy] = op.prepared([&] {
    const Shape& matrices = kDirection == Direction::kPack ? op.shape(0) : op.output_shape(0);
    return std::pair(StridedCopy(Layout::repeated(op.output_shape(0))),
                     BandCopy(op, matrices, *read_band(op, 1), kDirection));
  });
  if (op.input_count() > 1) {
    fill(op.input(op.input_count() - 1), op.output(0), op.threads());
  } else {
    fill_zeros(op.output(0));
  }
  copy(op.input(0), op.output(0), op.threads());
}

/// The rows and columns of matrices that hold a band of a given length. The sizes asked for may be
/// -1, to take the least.
Shape matrix_size(const Band& band, int64_t length, int64_t rows, int64_t columns) {
  if (length == kUnknown) return {std::max(rows, kUnknown), std::max(columns, kUnknown)};
  const int64_t least_rows = add_dims(length, std::max<int64_t>(-band.highest, 0));
  const int64_t least_columns = add_dims(length, std::max<int64_t>(band.lowest, 0));
  if (rows == -1 && columns == -1) rows = columns = std::max(least_rows, least_columns);
  if (rows == -1) rows = least_rows;
  if (columns == -1) columns = least_columns;
  require(std::min(rows - least_rows, columns - least_columns) == 0,
          "diagonals {} to {} of length {} do not fit {} rows and {} columns", band.lowest,
          band.highest, length, rows, columns);
  return {rows, columns};
}

void infer_matrix_diag(Infer& op) {
  const Shape& packed = with_rank_at_least(op.shape(0), 1, "the diagonal");
  if (op.input_count() == 1) return op.set_output(0, concat(packed, {packed[-1]}));

  expect_single(op, 4, "padding_value");
  const std::optional<Band> band = read_band(op, 1);
  if (!band) return;
  const bool is_single = band->count() == 1;
  if (!is_single) {
    merge_dims(with_rank_at_least(packed, 2, "a band of diagonals")[-2], band->count(),
               "the numbers of diagonals in the input and in k");
  }
  const std::optional<int64_t> rows = op.integer(2);
  const std::optional<int64_t> columns = op.integer(3);
  const Shape size =
      rows && columns ? matrix_size(*band, packed[-1], *rows, *columns) : unknown_dims(2);
  const Shape matrices = concat(subshape(packed, 0, is_single ? -1 : -2), size);
  op.set_output(0, matrices);
}

void infer_matrix_diag_part(Infer& op) {
  const Shape& matrices = with_rank_at_least(op.shape(0), 2, "the input");
  if (op.input_count() > 1) expect_single(op, 2, "padding_value");
  if (const auto band = read_band(op, 1)) op.set_output(0, packed_shape(matrices, *band));
}

void infer_matrix_set_diag(Infer& op) {
  const Shape& matrices = with_rank_at_least(op.shape(0), 2, "the input");
  if (const auto band = read_band(op, 2)) {
    merge(packed_shape(matrices, *band), op.shape(1), "the shapes of the band and of its values");
  }
  op.set_output(0, matrices);
}

void run_matrix_set_diag(Run& op) {
  const auto& copy =
      op.prepared([&] { return BandCopy(op, op.shape(0), *read_band(op, 2), Direction::kUnpack); });
  copy(op.input(1), output_from_input(op), op.threads());
}

Operand band_of(const Vjp& op, int input) {
  return input < op.input_count() ? Operand(op.input(input)) : Operand(0);
}

Value get_band(const Vjp& op, int band_input, const Value& matrices) {
  return emit("MatrixDiagPartV3", {matrices, band_of(op, band_input), 0},
              {{"align", alignment(op.node())}});
}

Value set_band(const Vjp& op, int band_input, const Value& matrices, const Value& packed) {
  return emit("MatrixSetDiagV3", {matrices, packed, band_of(op, band_input)},
              {{"align", alignment(op.node())}});
}

void vjp_matrix_diag(Vjp& op) {
  op.set_gradient(0, [&] { return get_band(op, 1, op.cotangent(0)); });
  if (op.input_count() > 1) set_padding_gradient(op);
}

void vjp_matrix_diag_part(Vjp& op) {
  op.set_gradient(0, [&] { return set_band(op, 1, zeros_like(op.input(0)), op.cotangent(0)); });
  if (op.input_count() > 1) set_padding_gradient(op);
}

void vjp_matrix_set_diag(Vjp& op) {
  op.set_gradient(0, [&] { return set_band(op, 2, op.cotangent(0), zeros_like(op.input(1))); });
  op.set_gradient(1, [&] { return get_band(op, 2, op.cotangent(0)); });
}

constexpr OpDef matrix_diag(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_matrix_diag,
          .run = run_padded_copy<Direction::kUnpack>,
          .vjp = vjp_matrix_diag,
          .vmap = vmap_leading_axes};
}

constexpr OpDef matrix_diag_part(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_matrix_diag_part,
          .run = run_padded_copy<Direction::kPack>,
          .vjp = vjp_matrix_diag_part,
          .vmap = vmap_leading_axes};
}

constexpr OpDef matrix_set_diag(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_matrix_set_diag,
          .run = run_matrix_set_diag,
          .may_overwrite = {0},
          .vjp = vjp_matrix_set_diag,
          .vmap = [](Vmap& op) { batch_as_leading_axes(op, 2); }};
}

/// The main diagonal of a tensor that is seen as one square matrix.
Layout main_diagonal(int64_t size) { return Layout(Shape{size, size}).diagonal(0, 1); }

void infer_diag(Infer& op) {
  const Shape& shape = with_rank_at_least(op.shape(0), 1, "the diagonal");
  op.set_output(0, concat(shape, shape));
}

void run_diag(Run& op) {
  const auto& copy = op.prepared([&] {
    const int64_t size = op.shape(0).element_count();
    return StridedCopy(Layout(Shape{size}), main_diagonal(size));
  });
  fill_zeros(op.output(0));
  copy(op.input(0), op.output(0), op.threads());
}

Shape half_shape(const Shape& shape) {
  if (!shape.has_rank()) return shape;
  require(shape.rank() > 0 && shape.rank() % 2 == 0,
          "the input must have an even rank above 0, but has the shape {}", shape);
  return merge(subshape(shape, 0, shape.rank() / 2), subshape(shape, shape.rank() / 2),
               "the two halves of the input's shape");
}

Layout diag_part_layout(const OpContext& op) {
  return main_diagonal(half_shape(op.shape(0)).element_count());
}

/// How many diagonals to keep on one side, of the `most` that there could be.
int64_t kept_diagonals(const OpContext& op, int input, int64_t most) {
  const int64_t count = op.integer(input).value_or(-1);
  require(most == kUnknown || count <= most, "{} is {}, which is out of range for the shape {}",
          input == 1 ? "num_lower" : "num_upper", count, op.shape(0));
  return count < 0 ? most : count;
}

Band kept_band(const OpContext& op) {
  const Shape& shape = with_rank_at_least(op.shape(0), 2, "the input");
  return {-kept_diagonals(op, 1, shape[-2]), kept_diagonals(op, 2, shape[-1])};
}

void infer_band_part(Infer& op) {
  kept_band(op);
  op.set_output(0, op.shape(0));
}

void run_band_part(Run& op) {
  const Band& band = op.prepared([&] { return kept_band(op); });
  const int64_t rows = op.shape(0)[-2];
  const int64_t columns = op.shape(0)[-1];
  Tensor& output = output_from_input(op);
  visit_storage(output.dtype(), [&]<class T>() {
    for (int64_t i = 0; i < output.size() / columns; ++i) {
      T* row = storage<T>(output) + i * columns;
      std::fill(row, row + std::clamp<int64_t>(i % rows + band.lowest, 0, columns), T());
      std::fill(row + std::min(i % rows + band.highest + 1, columns), row + columns, T());
    }
  });
}

}  // namespace

#define TENON_ALIGN \
  "align: 'LEFT_RIGHT' | 'RIGHT_LEFT' | 'LEFT_LEFT' | 'RIGHT_RIGHT' = 'RIGHT_LEFT'"

void register_diagonal_ops(OpRegistry& registry) {
  registry.add({
      matrix_diag("MatrixDiag(diagonal: T) -> (output: T) where T: type"),
      matrix_diag("MatrixDiagV2(diagonal: T, k: int32, num_rows: int32, num_cols: int32, "
                  "padding_value: T) -> (output: T) where T: type"),
      matrix_diag("MatrixDiagV3(diagonal: T, k: int32, num_rows: int32, num_cols: int32, "
                  "padding_value: T) -> (output: T) where T: type, " TENON_ALIGN),
      matrix_diag_part("MatrixDiagPart(input: T) -> (diagonal: T) where T: type"),
      matrix_diag_part(
          "MatrixDiagPartV2(input: T, k: int32, padding_value: T) -> (diagonal: T) where T: type"),
      matrix_diag_part("MatrixDiagPartV3(input: T, k: int32, padding_value: T) -> (diagonal: T) "
                       "where T: type, " TENON_ALIGN),
      matrix_set_diag("MatrixSetDiag(input: T, diagonal: T) -> (output: T) where T: type"),
      matrix_set_diag(
          "MatrixSetDiagV2(input: T, diagonal: T, k: int32) -> (output: T) where T: type"),
      matrix_set_diag("MatrixSetDiagV3(input: T, diagonal: T, k: int32) -> (output: T) "
                      "where T: type, " TENON_ALIGN),
      {.schema = "Diag(diagonal: T) -> (output: T) where T: type",
       .infer = infer_diag,
       .run = run_diag,
       .vjp = [](Vjp& op) { transpose_as(op, "DiagPart"); }},
      {.schema = "DiagPart(input: T) -> (diagonal: T) where T: type",
       .infer = [](Infer& op) { op.set_output(0, half_shape(op.shape(0))); },
       .run = run_selection<diag_part_layout>,
       .vjp = [](Vjp& op) { transpose_as(op, "Diag"); }},
      {.schema = "MatrixBandPart(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T) "
                 "where T: type, Tindex: index = int64",
       .infer = infer_band_part,
       .run = run_band_part,
       .may_overwrite = {0},
       .vjp = vjp_self_transposed,
       .vmap = vmap_leading_axes},
  });
}

}  // namespace tenon::core
