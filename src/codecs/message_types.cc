#include "codecs/message_types.h"

namespace tenon {
namespace {

using enum FieldKind;

constexpr FieldType message(std::string_view name, uint32_t number, const MessageType& type) {
  return {name, number, kMessage, &type};
}

constexpr FieldType choice(std::string_view name, uint32_t number,
                           std::span<const EnumValue> values) {
  return {name, number, kEnum, nullptr, values};
}

// clang-format off
constexpr EnumValue kDTypes[] = {
    {"DT_INVALID", 0}, {"DT_FLOAT", 1}, {"DT_DOUBLE", 2}, {"DT_INT32", 3}, {"DT_UINT8", 4},
    {"DT_INT16", 5}, {"DT_INT8", 6}, {"DT_STRING", 7}, {"DT_COMPLEX64", 8}, {"DT_INT64", 9},
    {"DT_BOOL", 10}, {"DT_QINT8", 11}, {"DT_QUINT8", 12}, {"DT_QINT32", 13}, {"DT_BFLOAT16", 14},
    {"DT_QINT16", 15}, {"DT_QUINT16", 16}, {"DT_UINT16", 17}, {"DT_COMPLEX128", 18},
    {"DT_HALF", 19}, {"DT_RESOURCE", 20}, {"DT_VARIANT", 21}, {"DT_UINT32", 22}, {"DT_UINT64", 23},
    {"DT_FLOAT8_E5M2", 24}, {"DT_FLOAT8_E4M3FN", 25}, {"DT_FLOAT8_E4M3FNUZ", 26},
    {"DT_FLOAT8_E4M3B11FNUZ", 27}, {"DT_FLOAT8_E5M2FNUZ", 28}, {"DT_INT4", 29}, {"DT_UINT4", 30},
    {"DT_FLOAT_REF", 101}, {"DT_DOUBLE_REF", 102}, {"DT_INT32_REF", 103}, {"DT_UINT8_REF", 104},
    {"DT_INT16_REF", 105}, {"DT_INT8_REF", 106}, {"DT_STRING_REF", 107}, {"DT_COMPLEX64_REF", 108},
    {"DT_INT64_REF", 109}, {"DT_BOOL_REF", 110}, {"DT_QINT8_REF", 111}, {"DT_QUINT8_REF", 112},
    {"DT_QINT32_REF", 113}, {"DT_BFLOAT16_REF", 114}, {"DT_QINT16_REF", 115},
    {"DT_QUINT16_REF", 116}, {"DT_UINT16_REF", 117}, {"DT_COMPLEX128_REF", 118},
    {"DT_HALF_REF", 119}, {"DT_RESOURCE_REF", 120}, {"DT_VARIANT_REF", 121},
    {"DT_UINT32_REF", 122}, {"DT_UINT64_REF", 123}, {"DT_FLOAT8_E5M2_REF", 124},
    {"DT_FLOAT8_E4M3FN_REF", 125}, {"DT_FLOAT8_E4M3FNUZ_REF", 126},
    {"DT_FLOAT8_E4M3B11FNUZ_REF", 127}, {"DT_FLOAT8_E5M2FNUZ_REF", 128}, {"DT_INT4_REF", 129},
    {"DT_UINT4_REF", 130},
};
constexpr EnumValue kTypeSpecClasses[] = {
    {"UNKNOWN", 0}, {"SPARSE_TENSOR_SPEC", 1}, {"INDEXED_SLICES_SPEC", 2},
    {"RAGGED_TENSOR_SPEC", 3}, {"TENSOR_ARRAY_SPEC", 4}, {"DATA_DATASET_SPEC", 5},
    {"DATA_ITERATOR_SPEC", 6}, {"OPTIONAL_SPEC", 7}, {"PER_REPLICA_SPEC", 8}, {"VARIABLE_SPEC", 9},
    {"ROW_PARTITION_SPEC", 10}, {"REGISTERED_TYPE_SPEC", 12}, {"EXTENSION_TYPE_SPEC", 13},
};
constexpr EnumValue kFullTypeIds[] = {
    {"TFT_UNSET", 0}, {"TFT_VAR", 1}, {"TFT_ANY", 2}, {"TFT_PRODUCT", 3}, {"TFT_NAMED", 4},
    {"TFT_FOR_EACH", 20}, {"TFT_CALLABLE", 100}, {"TFT_BOOL", 200}, {"TFT_UINT8", 201},
    {"TFT_UINT16", 202}, {"TFT_UINT32", 203}, {"TFT_UINT64", 204}, {"TFT_INT8", 205},
    {"TFT_INT16", 206}, {"TFT_INT32", 207}, {"TFT_INT64", 208}, {"TFT_HALF", 209},
    {"TFT_FLOAT", 210}, {"TFT_DOUBLE", 211}, {"TFT_COMPLEX64", 212}, {"TFT_COMPLEX128", 213},
    {"TFT_STRING", 214}, {"TFT_BFLOAT16", 215}, {"TFT_TENSOR", 1000}, {"TFT_ARRAY", 1001},
    {"TFT_OPTIONAL", 1002}, {"TFT_LITERAL", 1003}, {"TFT_ENCODED", 1004},
    {"TFT_SHAPE_TENSOR", 1005}, {"TFT_DATASET", 10102}, {"TFT_RAGGED", 10103},
    {"TFT_ITERATOR", 10104}, {"TFT_MUTEX_LOCK", 10202}, {"TFT_LEGACY_VARIANT", 10203},
};
constexpr EnumValue kJitChoices[] = {{"DEFAULT", 0}, {"ON", 1}, {"OFF", 2}};
constexpr EnumValue kSynchronizations[] = {
    {"VARIABLE_SYNCHRONIZATION_AUTO", 0}, {"VARIABLE_SYNCHRONIZATION_NONE", 1},
    {"VARIABLE_SYNCHRONIZATION_ON_WRITE", 2}, {"VARIABLE_SYNCHRONIZATION_ON_READ", 3},
};
constexpr EnumValue kAggregations[] = {
    {"VARIABLE_AGGREGATION_NONE", 0}, {"VARIABLE_AGGREGATION_SUM", 1},
    {"VARIABLE_AGGREGATION_MEAN", 2}, {"VARIABLE_AGGREGATION_ONLY_FIRST_REPLICA", 3},
};
constexpr EnumValue kCheckpointVersions[] = {{"LEGACY", 0}, {"V1", 1}, {"V2", 2}};

// Tensors.
constexpr FieldType kDimFields[] = {{"size", 1, kInt64}, {"name", 2, kBytes}};
constexpr MessageType kDim{kDimFields};
constexpr FieldType kShapeFields[] = {message("dim", 2, kDim), {"unknown_rank", 3, kBool}};
constexpr MessageType kShape{kShapeFields};
constexpr FieldType kHandleDataFields[] = {
    choice("dtype", 1, kDTypes), message("shape", 2, kShape),
};
constexpr MessageType kHandleData{kHandleDataFields};
constexpr FieldType kHandleFields[] = {
    {"device", 1, kBytes}, {"container", 2, kBytes}, {"name", 3, kBytes}, {"hash_code", 4, kUInt64},
    {"maybe_type_name", 5, kBytes}, message("dtypes_and_shapes", 6, kHandleData),
};
constexpr MessageType kHandle{kHandleFields};
extern const MessageType kTensor;
constexpr FieldType kVariantFields[] = {
    {"type_name", 1, kBytes}, {"metadata", 2, kBytes}, message("tensors", 3, kTensor),
};
constexpr MessageType kVariant{kVariantFields};
constexpr FieldType kTensorFields[] = {
    choice("dtype", 1, kDTypes), message("tensor_shape", 2, kShape), {"version_number", 3, kInt32},
    {"tensor_content", 4, kBytes}, {"float_val", 5, kFloat}, {"double_val", 6, kDouble},
    {"int_val", 7, kInt32}, {"string_val", 8, kBytes}, {"scomplex_val", 9, kFloat},
    {"int64_val", 10, kInt64}, {"bool_val", 11, kBool}, {"dcomplex_val", 12, kDouble},
    {"half_val", 13, kInt32}, message("resource_handle_val", 14, kHandle),
    message("variant_val", 15, kVariant), {"uint32_val", 16, kUInt32}, {"uint64_val", 17, kUInt64},
    {"float8_val", 18, kBytes},
};
const MessageType kTensor{kTensorFields};

// Attributes, which may hold further attributes.
extern const MessageType kAttrValue;
constexpr FieldType kAttrEntryFields[] = {{"key", 1, kBytes}, message("value", 2, kAttrValue)};
constexpr MessageType kAttrEntry{kAttrEntryFields};
constexpr FieldType kFunctionAttrFields[] = {{"name", 1, kBytes}, message("attr", 2, kAttrEntry)};
constexpr MessageType kFunctionAttr{kFunctionAttrFields};
constexpr FieldType kAttrListFields[] = {
    {"s", 2, kBytes}, {"i", 3, kInt64}, {"f", 4, kFloat}, {"b", 5, kBool},
    choice("type", 6, kDTypes), message("shape", 7, kShape), message("tensor", 8, kTensor),
    message("func", 9, kFunctionAttr),
};
constexpr MessageType kAttrList{kAttrListFields};
constexpr FieldType kAttrValueFields[] = {
    message("list", 1, kAttrList), {"s", 2, kBytes}, {"i", 3, kInt64}, {"f", 4, kFloat},
    {"b", 5, kBool}, choice("type", 6, kDTypes), message("shape", 7, kShape),
    message("tensor", 8, kTensor), {"placeholder", 9, kBytes}, message("func", 10, kFunctionAttr),
};
const MessageType kAttrValue{kAttrValueFields};

// Graphs and functions.
extern const MessageType kFullType;
constexpr FieldType kFullTypeFields[] = {
    choice("type_id", 1, kFullTypeIds), message("args", 2, kFullType), {"s", 3, kBytes},
    {"i", 4, kInt64},
};
const MessageType kFullType{kFullTypeFields};
constexpr FieldType kNodeFields[] = {
    {"name", 1, kBytes}, {"op", 2, kBytes}, {"input", 3, kBytes}, {"device", 4, kBytes},
    message("attr", 5, kAttrEntry), message("experimental_type", 7, kFullType),
};
constexpr MessageType kNode{kNodeFields};
constexpr FieldType kArgFields[] = {
    {"name", 1, kBytes}, {"description", 2, kBytes}, choice("type", 3, kDTypes),
    {"type_attr", 4, kBytes}, {"number_attr", 5, kBytes}, {"type_list_attr", 6, kBytes},
    message("handle_data", 7, kHandleData), {"is_ref", 16, kBool},
    message("experimental_full_type", 17, kFullType),
};
constexpr MessageType kArg{kArgFields};
constexpr FieldType kAttrDefFields[] = {
    {"name", 1, kBytes}, {"type", 2, kBytes}, message("default_value", 3, kAttrValue),
    {"description", 4, kBytes}, {"has_minimum", 5, kBool}, {"minimum", 6, kInt64},
    message("allowed_values", 7, kAttrValue),
};
constexpr MessageType kAttrDef{kAttrDefFields};
constexpr FieldType kDeprecationFields[] = {{"version", 1, kInt32}, {"explanation", 2, kBytes}};
constexpr MessageType kDeprecation{kDeprecationFields};
constexpr FieldType kOpDefFields[] = {
    {"name", 1, kBytes}, message("input_arg", 2, kArg), message("output_arg", 3, kArg),
    message("attr", 4, kAttrDef), {"summary", 5, kBytes}, {"description", 6, kBytes},
    message("deprecation", 8, kDeprecation), {"is_aggregate", 16, kBool},
    {"is_stateful", 17, kBool}, {"is_commutative", 18, kBool},
    {"allows_uninitialized_input", 19, kBool}, {"control_output", 20, kBytes},
    {"is_distributed_communication", 21, kBool},
};
constexpr MessageType kOpDef{kOpDefFields};
constexpr FieldType kStringEntryFields[] = {{"key", 1, kBytes}, {"value", 2, kBytes}};
constexpr MessageType kStringEntry{kStringEntryFields};
constexpr FieldType kArgAttrsFields[] = {message("attr", 1, kAttrEntry)};
constexpr MessageType kArgAttrs{kArgAttrsFields};
constexpr FieldType kArgAttrsEntryFields[] = {{"key", 1, kUInt32}, message("value", 2, kArgAttrs)};
constexpr MessageType kArgAttrsEntry{kArgAttrsEntryFields};
constexpr FieldType kNumberEntryFields[] = {{"key", 1, kUInt32}, {"value", 2, kUInt32}};
constexpr MessageType kNumberEntry{kNumberEntryFields};
constexpr FieldType kFunctionFields[] = {
    message("signature", 1, kOpDef), message("node_def", 3, kNode),
    message("ret", 4, kStringEntry), message("attr", 5, kAttrEntry),
    message("control_ret", 6, kStringEntry), message("arg_attr", 7, kArgAttrsEntry),
    message("resource_arg_unique_id", 8, kNumberEntry),
};
constexpr MessageType kFunction{kFunctionFields};
constexpr FieldType kGradientFields[] = {
    {"function_name", 1, kBytes}, {"gradient_func", 2, kBytes},
};
constexpr MessageType kGradient{kGradientFields};
constexpr FieldType kRegisteredGradientFields[] = {
    {"gradient_func", 1, kBytes}, {"registered_op_type", 2, kBytes},
};
constexpr MessageType kRegisteredGradient{kRegisteredGradientFields};
constexpr FieldType kLibraryFields[] = {
    message("function", 1, kFunction), message("gradient", 2, kGradient),
    message("registered_gradients", 3, kRegisteredGradient),
};
constexpr MessageType kLibrary{kLibraryFields};
constexpr FieldType kVersionsFields[] = {
    {"producer", 1, kInt32}, {"min_consumer", 2, kInt32}, {"bad_consumers", 3, kInt32},
};
constexpr MessageType kVersions{kVersionsFields};
constexpr FieldType kGraphDefFields[] = {
    message("node", 1, kNode), message("library", 2, kLibrary), {"version", 3, kInt32},
    message("versions", 4, kVersions),
};

// Signatures, whose composite tensors hold further tensors.
extern const MessageType kTensorInfo;
constexpr FieldType kSparseFields[] = {
    {"values_tensor_name", 1, kBytes}, {"indices_tensor_name", 2, kBytes},
    {"dense_shape_tensor_name", 3, kBytes},
};
constexpr MessageType kSparse{kSparseFields};
extern const MessageType kStructure;
constexpr FieldType kTypeSpecFields[] = {
    choice("type_spec_class", 1, kTypeSpecClasses), message("type_state", 2, kStructure),
    {"type_spec_class_name", 3, kBytes}, {"num_flat_components", 4, kInt32},
};
constexpr MessageType kTypeSpec{kTypeSpecFields};
constexpr MessageType kNothing{};
constexpr FieldType kTensorSpecFields[] = {
    {"name", 1, kBytes}, message("shape", 2, kShape), choice("dtype", 3, kDTypes),
};
constexpr MessageType kTensorSpec{kTensorSpecFields};
constexpr FieldType kBoundedSpecFields[] = {
    {"name", 1, kBytes}, message("shape", 2, kShape), choice("dtype", 3, kDTypes),
    message("minimum", 4, kTensor), message("maximum", 5, kTensor),
};
constexpr MessageType kBoundedSpec{kBoundedSpecFields};
constexpr FieldType kSequenceFields[] = {message("values", 1, kStructure)};
constexpr MessageType kSequence{kSequenceFields};
constexpr FieldType kPairFields[] = {{"key", 1, kBytes}, message("value", 2, kStructure)};
constexpr MessageType kPair{kPairFields};
constexpr FieldType kDictFields[] = {message("fields", 1, kPair)};
constexpr MessageType kDict{kDictFields};
constexpr FieldType kNamedTupleFields[] = {{"name", 1, kBytes}, message("values", 2, kPair)};
constexpr MessageType kNamedTuple{kNamedTupleFields};
constexpr FieldType kStructureFields[] = {
    message("none_value", 1, kNothing), {"float64_value", 11, kDouble},
    {"int64_value", 12, kSInt64}, {"string_value", 13, kBytes}, {"bool_value", 14, kBool},
    message("tensor_shape_value", 31, kShape), choice("tensor_dtype_value", 32, kDTypes),
    message("tensor_spec_value", 33, kTensorSpec), message("type_spec_value", 34, kTypeSpec),
    message("bounded_tensor_spec_value", 35, kBoundedSpec),
    message("list_value", 51, kSequence), message("tuple_value", 52, kSequence),
    message("dict_value", 53, kDict), message("named_tuple_value", 54, kNamedTuple),
    message("tensor_value", 55, kTensor), message("numpy_value", 56, kTensor),
};
const MessageType kStructure{kStructureFields};
constexpr FieldType kCompositeFields[] = {
    message("type_spec", 1, kTypeSpec), message("components", 2, kTensorInfo),
};
constexpr MessageType kComposite{kCompositeFields};
constexpr FieldType kTensorInfoFields[] = {
    {"name", 1, kBytes}, choice("dtype", 2, kDTypes), message("tensor_shape", 3, kShape),
    message("coo_sparse", 4, kSparse), message("composite_tensor", 5, kComposite),
};
const MessageType kTensorInfo{kTensorInfoFields};
constexpr FieldType kTensorInfoEntryFields[] = {
    {"key", 1, kBytes}, message("value", 2, kTensorInfo),
};
constexpr MessageType kTensorInfoEntry{kTensorInfoEntryFields};
constexpr FieldType kTensorEntryFields[] = {{"key", 1, kBytes}, message("value", 2, kTensor)};
constexpr MessageType kTensorEntry{kTensorEntryFields};
constexpr FieldType kSignatureFields[] = {
    message("inputs", 1, kTensorInfoEntry), message("outputs", 2, kTensorInfoEntry),
    {"method_name", 3, kBytes}, message("defaults", 4, kTensorEntry),
};
constexpr MessageType kSignature{kSignatureFields};
constexpr FieldType kSignatureEntryFields[] = {{"key", 1, kBytes}, message("value", 2, kSignature)};
constexpr MessageType kSignatureEntry{kSignatureEntryFields};

// Collections.
constexpr FieldType kAnyFields[] = {{"type_url", 1, kBytes}, {"value", 2, kBytes}};
constexpr FieldType kBytesListFields[] = {{"value", 1, kBytes}};
constexpr MessageType kBytesListType{kBytesListFields};
constexpr FieldType kInt64ListFields[] = {{"value", 1, kInt64}};
constexpr MessageType kInt64ListType{kInt64ListFields};
constexpr FieldType kFloatListFields[] = {{"value", 1, kFloat}};
constexpr MessageType kFloatListType{kFloatListFields};
constexpr FieldType kAnyListFields[] = {message("value", 1, kAnyType)};
constexpr MessageType kAnyList{kAnyListFields};
constexpr FieldType kCollectionFields[] = {
    message("node_list", 1, kBytesListType), message("bytes_list", 2, kBytesListType),
    message("int64_list", 3, kInt64ListType), message("float_list", 4, kFloatListType),
    message("any_list", 5, kAnyList),
};
constexpr MessageType kCollection{kCollectionFields};
constexpr FieldType kCollectionEntryFields[] = {
    {"key", 1, kBytes}, message("value", 2, kCollection),
};
constexpr MessageType kCollectionEntry{kCollectionEntryFields};

// TensorFlow 2's graph of objects.
constexpr FieldType kChildFields[] = {{"node_id", 1, kInt32}, {"local_name", 2, kBytes}};
constexpr MessageType kChild{kChildFields};
constexpr FieldType kSlotFields[] = {
    {"original_variable_node_id", 1, kInt32}, {"slot_name", 2, kBytes},
    {"slot_variable_node_id", 3, kInt32},
};
constexpr MessageType kSlot{kSlotFields};
constexpr FieldType kUserObjectFields[] = {
    {"identifier", 1, kBytes}, message("version", 2, kVersions), {"metadata", 3, kBytes},
};
constexpr MessageType kUserObject{kUserObjectFields};
constexpr FieldType kSavedAssetFields[] = {{"asset_file_def_index", 1, kInt32}};
constexpr MessageType kSavedAsset{kSavedAssetFields};
constexpr FieldType kFunctionSpecFields[] = {
    message("fullargspec", 1, kStructure), {"is_method", 2, kBool},
    message("input_signature", 5, kStructure), choice("jit_compile", 6, kJitChoices),
};
constexpr MessageType kFunctionSpec{kFunctionSpecFields};
constexpr FieldType kSavedFunctionFields[] = {
    {"concrete_functions", 1, kBytes}, message("function_spec", 2, kFunctionSpec),
};
constexpr MessageType kSavedFunction{kSavedFunctionFields};
extern const MessageType kSavedVariable;
constexpr FieldType kSavedVariableFields[] = {
    choice("dtype", 1, kDTypes), message("shape", 2, kShape), {"trainable", 3, kBool},
    choice("synchronization", 4, kSynchronizations), choice("aggregation", 5, kAggregations),
    {"name", 6, kBytes}, {"device", 7, kBytes},
    message("experimental_distributed_variable_components", 8, kSavedVariable),
};
const MessageType kSavedVariable{kSavedVariableFields};
constexpr FieldType kBareFunctionFields[] = {
    {"concrete_function_name", 1, kBytes}, {"argument_keywords", 2, kBytes},
    {"allowed_positional_arguments", 3, kInt64}, message("function_spec", 4, kFunctionSpec),
};
constexpr MessageType kBareFunction{kBareFunctionFields};
constexpr FieldType kSavedConstantFields[] = {{"operation", 1, kBytes}};
constexpr MessageType kSavedConstant{kSavedConstantFields};
constexpr FieldType kSavedResourceFields[] = {{"device", 1, kBytes}};
constexpr MessageType kSavedResource{kSavedResourceFields};
constexpr FieldType kSaveableFields[] = {
    {"save_function", 2, kInt32}, {"restore_function", 3, kInt32},
};
constexpr MessageType kSaveable{kSaveableFields};
constexpr FieldType kSaveableEntryFields[] = {{"key", 1, kBytes}, message("value", 2, kSaveable)};
constexpr MessageType kSaveableEntry{kSaveableEntryFields};
constexpr FieldType kCapturedFields[] = {{"name", 1, kBytes}, {"concrete_function", 2, kBytes}};
constexpr MessageType kCaptured{kCapturedFields};
constexpr FieldType kSavedObjectFields[] = {
    message("children", 1, kChild), message("slot_variables", 3, kSlot),
    message("user_object", 4, kUserObject), message("asset", 5, kSavedAsset),
    message("function", 6, kSavedFunction), message("variable", 7, kSavedVariable),
    message("bare_concrete_function", 8, kBareFunction), message("constant", 9, kSavedConstant),
    message("resource", 10, kSavedResource), message("saveable_objects", 11, kSaveableEntry),
    message("captured_tensor", 12, kCaptured), {"registered_name", 13, kBytes},
    message("serialized_user_proto", 14, kAnyType), message("dependencies", 15, kChild),
    {"registered_saver", 16, kBytes},
};
constexpr MessageType kSavedObject{kSavedObjectFields};
constexpr FieldType kConcreteFields[] = {
    {"bound_inputs", 2, kInt32}, message("canonicalized_input_signature", 3, kStructure),
    message("output_signature", 4, kStructure),
};
constexpr MessageType kConcrete{kConcreteFields};
constexpr FieldType kConcreteEntryFields[] = {{"key", 1, kBytes}, message("value", 2, kConcrete)};
constexpr MessageType kConcreteEntry{kConcreteEntryFields};
constexpr FieldType kObjectGraphFields[] = {
    message("nodes", 1, kSavedObject), message("concrete_functions", 2, kConcreteEntry),
};
constexpr MessageType kObjectGraph{kObjectGraphFields};

// Models and checkpoints.
constexpr FieldType kOpListFields[] = {message("op", 1, kOpDef)};
constexpr MessageType kOpList{kOpListFields};
constexpr FieldType kMetaInfoFields[] = {
    {"meta_graph_version", 1, kBytes}, message("stripped_op_list", 2, kOpList),
    message("any_info", 3, kAnyType), {"tags", 4, kBytes}, {"tensorflow_version", 5, kBytes},
    {"tensorflow_git_version", 6, kBytes}, {"stripped_default_attrs", 7, kBool},
    message("function_aliases", 8, kStringEntry),
};
constexpr MessageType kMetaInfo{kMetaInfoFields};
constexpr FieldType kSaverFields[] = {
    {"filename_tensor_name", 1, kBytes}, {"save_tensor_name", 2, kBytes},
    {"restore_op_name", 3, kBytes}, {"max_to_keep", 4, kInt32}, {"sharded", 5, kBool},
    {"keep_checkpoint_every_n_hours", 6, kFloat}, choice("version", 7, kCheckpointVersions),
};
constexpr MessageType kSaver{kSaverFields};
constexpr FieldType kAssetFields[] = {
    message("tensor_info", 1, kTensorInfo), {"filename", 2, kBytes},
};
constexpr MessageType kAsset{kAssetFields};
constexpr FieldType kMetaGraphDefFields[] = {
    message("meta_info_def", 1, kMetaInfo), message("graph_def", 2, kGraphDefType),
    message("saver_def", 3, kSaver), message("collection_def", 4, kCollectionEntry),
    message("signature_def", 5, kSignatureEntry), message("asset_file_def", 6, kAsset),
    message("object_graph_def", 7, kObjectGraph),
};
constexpr FieldType kSavedModelFields[] = {
    {"saved_model_schema_version", 1, kInt64}, message("meta_graphs", 2, kMetaGraphDefType),
};
constexpr FieldType kCheckpointStateFields[] = {
    {"model_checkpoint_path", 1, kBytes}, {"all_model_checkpoint_paths", 2, kBytes},
};
// clang-format on

}  // namespace

const MessageType kGraphDefType{kGraphDefFields};
const MessageType kAnyType{kAnyFields};
const MessageType kMetaGraphDefType{kMetaGraphDefFields};
const MessageType kSavedModelType{kSavedModelFields};
const MessageType kCheckpointStateType{kCheckpointStateFields};

const FieldType* MessageType::find(std::string_view name) const {
  for (const FieldType& field : fields) {
    if (field.name == name) return &field;
  }
  return nullptr;
}

const MessageType* find_packed_type(std::string_view url) {
  return url.ends_with("/tensorflow.AssetFileDef") ? &kAsset : nullptr;
}

}  // namespace tenon
