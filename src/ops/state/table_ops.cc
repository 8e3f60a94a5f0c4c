// Lookup tables. The ops without "V2" name theirs by a reference, which at run time is a handle
// too.
#include <utility>

#include "graph/environment.h"
#include "ops/family.h"
#include "ops/state/table.h"
#include "ops/state/vocabulary.h"

namespace tenon::core {
namespace {

Table& table(const Run& op) { return object_of<Table>(op.input(0)); }

Shape declared_value_shape(const OpContext& op) {
  const AttrValue* shape = op.node().find_attr("value_shape");
  return shape != nullptr ? shape->get<Shape>() : Shape::scalar();
}

bool is_dense(const OpContext& op) { return op.input_count() > 0; }

// The shapes that other ops infer hold only for scalar keys, and a dense table exports buckets.
void infer_handle(Infer& op) {
  infer_scalars(op);
  if (!is_dense(op)) op.set_held_shape(0, declared_value_shape(op));
}

Table::Type table_type(const Run& op) {
  const bool is_mutable = op.node().op.find("Mutable") != std::string::npos;
  return {op.attr<DType>("key_dtype"), op.attr<DType>("value_dtype"),
          is_mutable ? declared_value_shape(op) : Shape::scalar(), is_mutable,
          is_dense(op) ? op.shape(0) : Shape::scalar()};
}

ObjectPtr new_table(const Run& op) {
  if (!is_dense(op)) return make_hash_table(op.node().name, table_type(op));
  return make_dense_table(
      op.node().name, table_type(op),
      {op.input(0).clone(), op.input(1).clone(), op.attr<int64_t>("initial_num_buckets"),
       op.attr<float>("max_load_factor")});
}

Tensor make_handle(const Run& op) {
  ObjectPtr found = op.environment().resources().find_or_create(table_key(op.node()),
                                                                [&] { return new_table(op); });
  Tensor handle = object_tensor(DType::kResource, std::move(found));
  require(object_of<Table>(handle).type() == table_type(op),
          "a table of another type has the same shared name");
  return handle;
}

constexpr OpDef handle(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_handle,
          .run = [](Run& op) { op.set_output(0, op.prepared([&] { return make_handle(op); })); },
          .effect = Effect::kHandle};
}

/// Each run makes another table, which lasts for as long as its handle does.
constexpr OpDef anonymous(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_handle,
          .run = [](Run& op) { op.set_output(0, object_tensor(DType::kResource, new_table(op))); },
          .effect = Effect::kHandle};
}

constexpr OpDef finding(std::string_view schema) {
  return {.schema = schema,
          .infer = [](Infer& op) { op.set_output(0, concat(op.shape(1), op.held_shape(0))); },
          .run =
              [](Run& op) {
                const Table& source = table(op);
                const Shape shape = source.values_shape(op.shape(1));
                source.find(op.input(1), op.input(2), op.allocate_output(0, shape));
              },
          .effect = Effect::kRead};
}

constexpr OpDef sizing(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_scalars,
          .run = [](Run& op) { *op.output(0).data<int64_t>() = table(op).size(); },
          .effect = Effect::kRead};
}

constexpr OpDef kExport{
    .schema =
        "LookupTableExportV2(table_handle: resource) -> (keys: Tkeys, values: Tvalues) "
        "where Tkeys: type, Tvalues: type",
    .infer =
        [](Infer& op) {
          if (op.held_shape(0).has_rank()) op.set_output(0, {kUnknown});
          op.set_output(1, concat({kUnknown}, op.held_shape(0)));
        },
    .run =
        [](Run& op) {
          table(op).check_dtypes(op.output_dtype(0), op.output_dtype(1));
          auto [keys, values] = table(op).contents();
          op.set_output(0, std::move(keys));
          op.set_output(1, std::move(values));
        },
    .effect = Effect::kRead,
};

void run_import(Run& op) { table(op).import(op.input(1), op.input(2)); }
void run_insert(Run& op) { table(op).insert(op.input(1), op.input(2)); }
void run_remove(Run& op) { table(op).remove(op.input(1)); }

void run_import_file(Run& op) {
  Table& target = table(op);
  require(!target.type().is_mutable, "a mutable table cannot be filled from a file");
  if (target.is_initialized()) return;
  const auto& delimiter = op.attr<std::string>("delimiter");
  require(delimiter.size() == 1, "the delimiter must be one character, not '{}'", delimiter);
  const VocabularyFormat format = {.key_column = op.attr<int64_t>("key_index"),
                                   .value_column = op.attr<int64_t>("value_index"),
                                   .line_count = op.attr<int64_t>("vocab_size"),
                                   .delimiter = delimiter.front(),
                                   .offset = op.attr<int64_t>("offset")};
  const auto& path = op.input(1).item<std::string>();
  std::string text = op.environment().files().read(path);
  try {
    const auto [keys, values] = parse_vocabulary(std::move(text), format, target.type());
    target.import(keys, values);
  } catch (const Error&) {
    throw current_error(fmt::format("vocabulary file '{}'", path));
  }
}

constexpr OpDef writing(void (*run)(Run&), std::string_view schema) {
  return {.schema = schema, .run = run, .effect = Effect::kWrite};
}

}  // namespace

#define TENON_DENSE_TABLE                                                       \
  "(empty_key: key_dtype, deleted_key: key_dtype) -> (table_handle: resource) " \
  "where key_dtype: type, value_dtype: type, value_shape: shape = [], "         \
  "initial_num_buckets: int = 131072, max_load_factor: float = 0.8"

void register_table_ops(OpRegistry& registry) {
  registry.add({
      handle("HashTable() -> (table_handle: Ref(string)) where container: string = '', "
             "shared_name: string = '', use_node_name_sharing: bool = false, "
             "key_dtype: type, value_dtype: type"),
      handle("HashTableV2() -> (table_handle: resource) where container: string = '', "
             "shared_name: string = '', use_node_name_sharing: bool = false, "
             "key_dtype: type, value_dtype: type"),
      handle("MutableHashTableV2() -> (table_handle: resource) where container: string = '', "
             "shared_name: string = '', use_node_name_sharing: bool = false, "
             "key_dtype: type, value_dtype: type"),
      handle("MutableHashTableOfTensorsV2() -> (table_handle: resource) "
             "where container: string = '', shared_name: string = '', "
             "use_node_name_sharing: bool = false, key_dtype: type, value_dtype: type, "
             "value_shape: shape = []"),
      handle("MutableDenseHashTableV2" TENON_DENSE_TABLE ", container: string = '', "
             "shared_name: string = '', use_node_name_sharing: bool = false"),
      anonymous("AnonymousHashTable() -> (table_handle: resource) "
                "where key_dtype: type, value_dtype: type"),
      anonymous("AnonymousMutableHashTable() -> (table_handle: resource) "
                "where key_dtype: type, value_dtype: type"),
      anonymous("AnonymousMutableHashTableOfTensors() -> (table_handle: resource) "
                "where key_dtype: type, value_dtype: type, value_shape: shape = []"),
      anonymous("AnonymousMutableDenseHashTable" TENON_DENSE_TABLE),
      finding("LookupTableFind(table_handle: Ref(string), keys: Tin, default_value: Tout) -> "
              "(values: Tout) where Tin: type, Tout: type"),
      finding("LookupTableFindV2(table_handle: resource, keys: Tin, default_value: Tout) -> "
              "(values: Tout) where Tin: type, Tout: type"),
      sizing("LookupTableSize(table_handle: Ref(string)) -> (size: int64)"),
      sizing("LookupTableSizeV2(table_handle: resource) -> (size: int64)"),
      kExport,
      writing(run_import,
              "InitializeTable(table_handle: Ref(string), keys: Tkey, values: Tval) -> () "
              "where Tkey: type, Tval: type"),
      writing(run_import,
              "InitializeTableV2(table_handle: resource, keys: Tkey, values: Tval) -> () "
              "where Tkey: type, Tval: type"),
      writing(run_import,
              "LookupTableImportV2(table_handle: resource, keys: Tin, values: Tout) -> () "
              "where Tin: type, Tout: type"),
      writing(run_insert,
              "LookupTableInsertV2(table_handle: resource, keys: Tin, values: Tout) -> () "
              "where Tin: type, Tout: type"),
      writing(run_remove,
              "LookupTableRemoveV2(table_handle: resource, keys: Tin) -> () where Tin: type"),
      writing(run_import_file,
              "InitializeTableFromTextFile(table_handle: Ref(string), filename: string) -> () "
              "where key_index: int, value_index: int, vocab_size: int = -1, "
              "delimiter: string = '\t', offset: int = 0"),
      writing(run_import_file,
              "InitializeTableFromTextFileV2(table_handle: resource, filename: string) -> () "
              "where key_index: int, value_index: int, vocab_size: int = -1, "
              "delimiter: string = '\t', offset: int = 0"),
  });
}

}  // namespace tenon::core
