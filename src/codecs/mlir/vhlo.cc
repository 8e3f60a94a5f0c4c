#include "codecs/mlir/vhlo.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "base/limits.h"
#include "tensor/dtypes.h"

namespace tenon::mlir {
namespace {

/// The major and minor number of the newest StableHLO that the tables here describe.
constexpr std::array kNewestVersion{1, 20};

enum TypeCode : uint8_t {
  kComplexType = 1,
  kTensorType = 20,
  kBoundedTensorType = 21,
  kTokenType = 22,
  kTupleType = 23,
  kUnrankedTensorType = 25,
};

struct ElementCode {
  uint64_t code;
  DType dtype;
  std::string_view name = {};
};

constexpr DType kLacking = DType::kInvalid;
constexpr ElementCode kElementCodes[] = {
    {0, DType::kBool},
    {2, DType::kBFloat16},
    {3, DType::kFloat16},
    {4, DType::kFloat32},
    {5, DType::kFloat64},
    {9, DType::kInt64},
    {11, DType::kInt8},
    {12, DType::kInt16},
    {13, DType::kInt32},
    {14, DType::kInt64},
    {16, DType::kUInt8},
    {17, DType::kUInt16},
    {18, DType::kUInt32},
    {19, DType::kUInt64},
    {6, kLacking, "float8"},
    {7, kLacking, "float8"},
    {27, kLacking, "float8"},
    {28, kLacking, "float8"},
    {29, kLacking, "float8"},
    {35, kLacking, "float8"},
    {36, kLacking, "float8"},
    {40, kLacking, "float8"},
    {37, kLacking, "float4"},
    {38, kLacking, "float6"},
    {39, kLacking, "float6"},
    {10, kLacking, "int4"},
    {15, kLacking, "uint4"},
    {31, kLacking, "int2"},
    {32, kLacking, "uint2"},
    {24, kLacking, "quantized types"},
    {30, kLacking, "quantized types"},
};

enum AttributeCode : uint8_t {
  kArrayCode = 1,
  kBooleanCode = 2,
  kComparisonDirectionCode = 3,
  kComparisonTypeCode = 4,
  kDictionaryCode = 6,
  kFftTypeCode = 7,
  kFloatCode = 8,
  kIntegerCode = 9,
  kRngAlgorithmCode = 12,
  kRngDistributionCode = 13,
  kStringCode = 14,
  kTensorCode = 15,
  kTransposeCode = 16,
};

enum BuiltinAttributeCode : uint8_t { kBuiltinDictionaryCode = 1, kBuiltinStringCode = 2 };

/// The ops whose attributes Tenon reads, each with all its attributes in alphabetical order. That
/// is the order in which they are stored.
constexpr std::pair<std::string_view, std::string_view> kPropertyNames[] = {
    {"batch_norm_grad_v1", "epsilon feature_index"},
    {"batch_norm_inference_v1", "epsilon feature_index"},
    {"batch_norm_training_v1", "epsilon feature_index"},
    {"broadcast_in_dim_v1", "broadcast_dimensions"},
    {"broadcast_v1", "broadcast_sizes"},
    {"call_v1", "callee"},
    {"cholesky_v1", "lower"},
    {"compare_v1", "compare_type comparison_direction"},
    {"composite_v1", "composite_attributes decomposition name version"},
    {"composite_v2", "composite_attributes decomposition name version"},
    {"concatenate_v1", "dimension"},
    {"constant_v1", "value"},
    {"convolution_v1",
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
     "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "
     "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "
     "output_spatial_dimensions padding precision_config rhs_dilation window_reversal "
     "window_strides"},
    {"custom_call_v1",
     "api_version backend_config call_target_name called_computations has_side_effect "
     "operand_layouts output_operand_aliases result_layouts"},
    {"custom_call_v2",
     "api_version backend_config call_target_name called_computations has_side_effect "
     "operand_layouts output_operand_aliases result_layouts result_tilings"},
    {"dot_general_v1",
     "lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions "
     "rhs_contracting_dimensions"},
    {"dot_general_v2",
     "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count "
     "lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config "
     "rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions rhs_precision_type"},
    {"dynamic_broadcast_in_dim_v1",
     "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"},
    {"dynamic_conv_v1",
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
     "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "
     "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "
     "output_spatial_dimensions padding precision_config rhs_dilation window_reversal "
     "window_strides"},
    {"dynamic_conv_v2",
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
     "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "
     "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "
     "output_spatial_dimensions precision_config rhs_dilation window_reversal window_strides"},
    {"dynamic_gather_v1",
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"},
    {"dynamic_gather_v2",
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims "
     "start_index_map start_indices_batching_dims"},
    {"dynamic_iota_v1", "iota_dimension"},
    {"dynamic_slice_v1", "slice_sizes"},
    {"einsum_v1", "einsum_config"},
    {"fft_v1", "fft_length fft_type"},
    {"func_v1", "arg_attrs function_type res_attrs sym_name sym_visibility"},
    {"gather_v1",
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes "
     "start_index_map"},
    {"gather_v2",
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims "
     "slice_sizes start_index_map start_indices_batching_dims"},
    {"get_dimension_size_v1", "dimension"},
    {"get_tuple_element_v1", "index"},
    {"iota_v1", "iota_dimension"},
    {"pad_v1", "edge_padding_high edge_padding_low interior_padding"},
    {"reduce_precision_v1", "exponent_bits mantissa_bits"},
    {"reduce_v1", "dimensions"},
    {"reduce_window_v1",
     "base_dilations padding window_dilations window_dimensions window_strides"},
    {"reverse_v1", "dimensions"},
    {"rng_bit_generator_v1", "rng_algorithm"},
    {"rng_v1", "rng_distribution"},
    {"scatter_v1",
     "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims "
     "unique_indices update_window_dims"},
    {"scatter_v2",
     "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims "
     "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices "
     "update_window_dims"},
    {"select_and_scatter_v1", "padding window_dimensions window_strides"},
    {"set_dimension_size_v1", "dimension"},
    {"slice_v1", "limit_indices start_indices strides"},
    {"sort_v1", "dimension is_stable"},
    {"transpose_v1", "permutation"},
    {"triangular_solve_v1", "left_side lower transpose_a unit_diagonal"},
};

/// The bits of an integer or a float. Up to eight of them are stored as a plain byte.
int64_t read_bits(Cursor& bytes, DType dtype) {
  if (element_size(dtype) > 1) return bytes.signed_varint();
  return dtype == DType::kInt8 ? static_cast<int8_t>(bytes.byte()) : bytes.byte();
}

Attribute read_number(Cursor bytes, DType dtype) {
  using Kind = Attribute::Kind;
  if (!(kInteger | f32 | f64 | DType::kBool).contains(dtype)) return {};
  const int64_t bits = read_bits(bytes, dtype);
  if (dtype == f64) return {.kind = Kind::kFloat, .real = std::bit_cast<double>(bits)};
  if (dtype != f32) return {.kind = Kind::kInteger, .whole = bits};
  return {.kind = Kind::kFloat, .real = std::bit_cast<float>(static_cast<uint32_t>(bits))};
}

Shape read_shape(Cursor& bytes) {
  const size_t rank = bytes.count();
  if (rank > kMaxRank) fail(Code::kDataLoss, "a tensor has {} axes", rank);
  Ints sizes(rank);
  for (int64_t& size : sizes) {
    size = bytes.signed_varint();
    if (size == std::numeric_limits<int64_t>::min()) size = kUnknown;
  }
  return Shape(sizes);
}

}  // namespace

const Type& EntryTable::type(uint64_t index, int depth) {
  Slot<Type>& slot = entry_at(types_, index);
  if (slot.decoded != nullptr) return *slot.decoded;
  check_depth(Limit::kNesting, depth, "types");
  const auto [dialect, bytes] = slot.encoded;
  Type decoded = dialect == "vhlo" && !bytes.empty() ? decode_type(Cursor(bytes), depth) : Type();
  slot.decoded = &type_store_.emplace_back(std::move(decoded));
  return *slot.decoded;
}

Type EntryTable::decode_type(Cursor bytes, int depth) {
  const uint64_t code = bytes.varint();
  if (code == kTokenType) return {.kind = Type::Kind::kToken};
  if (code == kTupleType) return {.kind = Type::Kind::kTuple};
  if (code == kComplexType) {
    const DType part = type(bytes.varint(), depth + 1).dtype;
    if (part != f32 && part != f64) return {};
    return {Type::Kind::kElement, part == f32 ? DType::kComplex64 : DType::kComplex128};
  }
  if (code == kTensorType || code == kBoundedTensorType || code == kUnrankedTensorType) {
    if (code == kBoundedTensorType) bytes.varint();  // The bounds only help XLA to reserve memory.
    Shape shape = code == kUnrankedTensorType ? Shape::unknown() : read_shape(bytes);
    const Type& element = type(bytes.varint(), depth + 1);
    return {Type::Kind::kTensor, element.dtype, element.element_name, std::move(shape)};
  }
  const ElementCode* element = std::ranges::find(kElementCodes, code, &ElementCode::code);
  if (element == std::end(kElementCodes)) return {};
  return {Type::Kind::kElement, element->dtype, element->name};
}

const Attribute& EntryTable::attribute(uint64_t index, int depth) {
  Slot<Attribute>& slot = entry_at(attributes_, index);
  if (slot.decoded != nullptr) return *slot.decoded;
  check_depth(Limit::kNesting, depth, "attributes");
  const auto [dialect, bytes] = slot.encoded;
  Attribute decoded;
  if (!bytes.empty() && dialect == "vhlo") decoded = decode_vhlo_attribute(Cursor(bytes), depth);
  if (!bytes.empty() && dialect == "builtin") {
    decoded = decode_builtin_attribute(Cursor(bytes), depth);
  }
  slot.decoded = &attribute_store_.emplace_back(std::move(decoded));
  return *slot.decoded;
}

Attribute EntryTable::decode_vhlo_attribute(Cursor bytes, int depth) {
  using Kind = Attribute::Kind;
  switch (bytes.varint()) {
    case kArrayCode: {
      Attribute array{.kind = Kind::kArray};
      array.items.resize(bytes.count());
      for (const Attribute*& item : array.items) item = &attribute(bytes.varint(), depth + 1);
      return array;
    }
    case kBooleanCode:
    case kComparisonDirectionCode:
    case kComparisonTypeCode:
    case kFftTypeCode:
    case kRngAlgorithmCode:
    case kRngDistributionCode:
    case kTransposeCode:
      return {.kind = Kind::kInteger, .whole = static_cast<int64_t>(bytes.varint())};
    case kDictionaryCode: return decode_dictionary(bytes, depth);
    case kFloatCode:
    case kIntegerCode: {
      const DType dtype = type(bytes.varint()).dtype;
      return read_number(bytes, dtype);
    }
    case kStringCode: return {.kind = Kind::kString, .bytes = entry_at(strings, bytes.varint())};
    case kTensorCode: {
      const Type& tensor_type = type(bytes.varint());
      return {.kind = Kind::kTensor, .bytes = bytes.blob(), .type = &tensor_type};
    }
    default: return {};
  }
}

// An op's dictionary and the names in it are MLIR's own attributes.
Attribute EntryTable::decode_builtin_attribute(Cursor bytes, int depth) {
  const uint64_t code = bytes.varint();
  if (code == kBuiltinDictionaryCode) return decode_dictionary(bytes, depth);
  if (code != kBuiltinStringCode) return {};
  return {.kind = Attribute::Kind::kString, .bytes = entry_at(strings, bytes.varint())};
}

Attribute EntryTable::decode_dictionary(Cursor bytes, int depth) {
  Attribute dictionary{.kind = Attribute::Kind::kDictionary};
  dictionary.entries.resize(bytes.count());
  for (auto& [name, value] : dictionary.entries) {
    name = attribute(bytes.varint(), depth + 1).string();
    value = &attribute(bytes.varint(), depth + 1);
  }
  std::ranges::sort(dictionary.entries);
  return dictionary;
}

const Attribute& EntryTable::properties(std::string_view op, Cursor bytes) {
  Attribute dictionary{.kind = Attribute::Kind::kDictionary};
  for (auto [known, names] : kPropertyNames) {
    while (known == op && !names.empty()) {
      const std::string_view name = names.substr(0, names.find(' '));
      dictionary.entries.emplace_back(name, &attribute(bytes.varint()));
      names.remove_prefix(std::min(name.size() + 1, names.size()));
    }
  }
  return attribute_store_.emplace_back(std::move(dictionary));
}

void check_producer(std::string_view producer) {
  constexpr std::string_view kPrefix = "StableHLO_v";
  if (!producer.starts_with(kPrefix)) return;  // The first releases did not state their version.
  const std::string_view text = producer.substr(kPrefix.size());
  std::array version{0, 0};
  const char* end = text.data() + text.size();
  const char* dot = std::from_chars(text.data(), end, version[0]).ptr;
  if (dot != end) std::from_chars(dot + 1, end, version[1]);
  if (version <= kNewestVersion) return;
  fail(Code::kUnimplemented,
       "the module is of StableHLO {}.{}, but Tenon reads up to {}.{}; export it with an older JAX",
       version[0], version[1], kNewestVersion[0], kNewestVersion[1]);
}

std::string_view without_version(std::string_view op) { return op.substr(0, op.rfind("_v")); }

}  // namespace tenon::mlir
