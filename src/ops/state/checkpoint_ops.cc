// Ops that read and write checkpoints and files.
#include <utility>

#include "base/paths.h"
#include "codecs/checkpoint.h"
#include "codecs/checkpoint_index.h"
#include "codecs/checkpoint_v1.h"
#include "codecs/checkpoint_v2.h"
#include "graph/environment.h"
#include "ops/family.h"

namespace tenon::core {
namespace {

// The inputs with which the restoring and saving ops start.
enum Input : uint8_t { kPrefix, kNames, kSlices, kFirstTensor };

const std::string& text(const Run& op, int input) { return op.input(input).item<std::string>(); }

void check_count(const OpContext& op, int input, int64_t count, std::string_view what) {
  const int64_t given = op.shape(input).element_count();
  require(given == count || given == kUnknown, "it needs {} {}, but has {}", count, what, given);
}

bool has_slices(const OpContext& op) { return op.node().op != "Save" && op.node().op != "Restore"; }

void check_description(const OpContext& op, int64_t tensor_count) {
  check_count(op, kPrefix, 1, "checkpoint path");
  check_count(op, kNames, tensor_count, "tensor name(s)");
  if (has_slices(op)) check_count(op, kSlices, tensor_count, "slice(s)");
}

// The slice that the op names for one of its tensors, unless it means the whole.
std::optional<SliceSpec> slice_spec(const OpContext& op, int tensor) {
  const Tensor* specs = has_slices(op) ? op.value(kSlices) : nullptr;
  if (specs == nullptr || specs->data<std::string>()[tensor].empty()) return std::nullopt;
  return parse_slice_spec(specs->data<std::string>()[tensor]);
}

void infer_restore(Infer& op) {
  check_description(op, op.output_count());
  for (int i = 0; i < op.output_count(); ++i) {
    if (const auto part = slice_spec(op, i))
      op.set_output(i, slice_shape(part->slice, part->whole));
  }
}

void run_restore(Run& op) {
  const std::string& prefix = text(op, kPrefix);
  const Checkpoint checkpoint(op.environment().files(), prefix);
  for (int i = 0; i < op.output_count(); ++i) {
    if (!op.needs_output(i)) continue;
    const std::string& name = op.input(kNames).data<std::string>()[i];
    const CheckpointEntry& entry = checkpoint.entry(name);
    const std::optional<SliceSpec> part = slice_spec(op, i);
    require(entry.dtype == op.output_dtype(i),
            "the variable '{}' is {} in the graph, but {} in the checkpoint '{}'", name,
            op.output_dtype(i), entry.dtype, prefix);
    if (part && part->whole != entry.shape) {
      fail("the variable '{}' has the shape {} in the graph, but {} in the checkpoint '{}'", name,
           part->whole, entry.shape, prefix);
    }
    op.set_output(i, part ? checkpoint.read(name, part->slice) : checkpoint.read(name));
  }
}

constexpr OpDef restoring(std::string_view schema) {
  return {.schema = schema, .infer = infer_restore, .run = run_restore, .effect = Effect::kRead};
}

int first_saved(const OpContext& op) { return has_slices(op) ? kFirstTensor : kSlices; }

void infer_save(Infer& op) { check_description(op, op.input_count() - first_saved(op)); }

std::vector<SavedTensor> saved_tensors(const Run& op) {
  std::vector<SavedTensor> tensors;
  for (const std::string& name : op.input(kNames).values<std::string>()) {
    const auto i = static_cast<int>(tensors.size());
    tensors.push_back({name, op.input(first_saved(op) + i), slice_spec(op, i)});
  }
  return tensors;
}

void run_save(Run& op) {
  save_checkpoint(op.environment().files(), text(op, kPrefix), saved_tensors(op));
}

void write_file(Run& op, std::string_view contents) {
  op.environment().files().write(text(op, 0), {&contents, 1});
}

constexpr OpDef saving_v1(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_save,
          .run = [](Run& op) { write_file(op, encode_v1_checkpoint(saved_tensors(op))); },
          .effect = Effect::kWrite};
}

constexpr OpDef kSave{
    .schema =
        "SaveV2(prefix: string, tensor_names: string, shape_and_slices: string, "
        "tensors: dtypes) -> () where dtypes: list(type)",
    .infer = infer_save,
    .run = run_save,
    .effect = Effect::kWrite,
};

void run_merge(Run& op) {
  FileSystem& files = op.environment().files();
  const std::span given = op.input(0).values<std::string>();
  std::vector<std::string> prefixes(given.begin(), given.end());
  if (op.attr<bool>("allow_missing_files")) {
    std::erase_if(prefixes, [&](const std::string& prefix) {
      return files.kind(index_path(prefix)) == FileSystem::Kind::kMissing;
    });
  }
  merge_checkpoints(files, prefixes, text(op, 1));
  if (!op.attr<bool>("delete_old_dirs")) return;
  for (const std::string& prefix : prefixes) {
    const std::string folder = parent_path(prefix);
    const bool is_empty = folder != "." && files.kind(folder) == FileSystem::Kind::kFolder &&
                          files.list(folder).empty();
    if (is_empty) files.remove(folder);
  }
}

constexpr OpDef kMerge{
    .schema =
        "MergeV2Checkpoints(checkpoint_prefixes: string, destination_prefix: string) -> () "
        "where delete_old_dirs: bool = true, allow_missing_files: bool = false",
    .infer = [](Infer& op) { check_count(op, 1, 1, "destination"); },
    .run = run_merge,
    .effect = Effect::kWrite,
};

void infer_scalar_of_scalars(Infer& op) {
  for (int i = 0; i < op.input_count(); ++i) with_rank(op.shape(i), 0, "each input");
  infer_scalars(op);
}

void set_text(Run& op, std::string result) {
  *op.output(0).data<std::string>() = std::move(result);
}

constexpr OpDef kShardedFilename{
    .schema =
        "ShardedFilename(basename: string, shard: int32, num_shards: int32) -> "
        "(filename: string)",
    .infer = infer_scalar_of_scalars,
    .run =
        [](Run& op) {
          set_text(op, fmt::format("{}-{:05}-of-{:05}", text(op, 0), op.input(1).item<int32_t>(),
                                   op.input(2).item<int32_t>()));
        },
};

constexpr OpDef kShardedFilespec{
    .schema = "ShardedFilespec(basename: string, num_shards: int32) -> (filename: string)",
    .infer = infer_scalar_of_scalars,
    .run =
        [](Run& op) {
          set_text(op,
                   fmt::format("{}-{:?>5}-of-{:05}", text(op, 0), "", op.input(1).item<int32_t>()));
        },
};

constexpr OpDef kReadFile{
    .schema = "ReadFile(filename: string) -> (contents: string)",
    .infer = infer_scalar_of_scalars,
    .run = [](Run& op) { set_text(op, op.environment().files().read(text(op, 0))); },
    .effect = Effect::kRead,
};

constexpr OpDef kWriteFile{
    .schema = "WriteFile(filename: string, contents: string) -> ()",
    .infer = infer_scalar_of_scalars,
    .run = [](Run& op) { write_file(op, text(op, 1)); },
    .effect = Effect::kWrite,
};

}  // namespace

void register_checkpoint_ops(OpRegistry& registry) {
  registry.add({
      restoring("Restore(file_pattern: string, tensor_name: string) -> (tensor: dt) "
                "where dt: type, preferred_shard: int = -1"),
      restoring("RestoreSlice(file_pattern: string, tensor_name: string, shape_and_slice: string) "
                "-> (tensor: dt) where dt: type, preferred_shard: int = -1"),
      restoring("RestoreV2(prefix: string, tensor_names: string, shape_and_slices: string) -> "
                "(tensors: dtypes) where dtypes: list(type)"),
      saving_v1("Save(filename: string, tensor_names: string, data: T) -> () where T: list(type)"),
      saving_v1("SaveSlices(filename: string, tensor_names: string, shapes_and_slices: string, "
                "data: T) -> () where T: list(type)"),
      kSave,
      kMerge,
      kShardedFilename,
      kShardedFilespec,
      kReadFile,
      kWriteFile,
  });
}

}  // namespace tenon::core
