// The ops with which TensorFlow Decision Forests and YDF load their models and predict.
#include <algorithm>
#include <vector>

#include "base/polling.h"
#include "ops/family.h"
#include "ops/forest/forest_resource.h"
#include "ops/forest/read_forest.h"
#include "ops/sparse/rows.h"

namespace tenon::core {
namespace {

void run_create_forest(Run& op) {
  op.set_output(0, op.prepared([&] {
    return object_tensor(DType::kResource,
                         op.environment().resources().find_or_create(forest_key(op.node()), [] {
                           return std::make_shared<ForestResource>();
                         }));
  }));
}

// A SavedModel finds the folder by cutting the name of one of the forest's files off that asset's
// path. Merging puts a prefix on the names of assets, which is then left at the end of the path.
void run_load_forest(Run& op) {
  auto& resource = object_of<ForestResource>(op.input(0));
  const FileSystem& files = op.environment().files();
  const auto& path = op.input(1).item<std::string>();
  const auto& prefix = op.attr<std::string>("file_prefix");
  const bool is_renamed =
      path.ends_with('_') && files.kind(path + prefix + "header.pb") == FileSystem::Kind::kFile;
  const bool is_complete = is_renamed || path.empty() || path.ends_with('/');
  resource.set_forest(
      std::make_shared<const Forest>(read_forest(files, path + (is_complete ? "" : "/") + prefix)));
}

enum ForestInput : uint8_t {
  kNumbers,
  kBooleans,
  kCategories,
  kSetItems,
  kItemSplits,
  kSetSplits,
  kForest,
};

/// A group of features that the model does not use has no rows.
int64_t example_count(const OpContext& op) {
  int64_t count = 0;
  bool is_unsure = false;
  for (const int input : {kNumbers, kBooleans, kCategories, kSetSplits}) {
    const int64_t rows = input == kSetSplits
                             ? row_count(op.shape(input))
                             : with_rank(op.shape(input), 2, "each group of features")[0];
    is_unsure |= rows == kUnknown;
    if (rows > 0)
      count = count == 0 ? rows : merge_dims(count, rows, "the features' numbers of rows");
  }
  return count == 0 && is_unsure ? kUnknown : count;
}

/// The op's features, checked against what the forest needs.
class ForestBatch {
 public:
  explicit ForestBatch(const Run& op)
      : op_(op),
        forest_(object_of<ForestResource>(op.input(kForest)).forest()),
        size_(example_count(op)) {
    if (!forest_) {
      fail(Code::kFailedPrecondition,
           "the decision forest is not loaded; run its initializer first");
    }
    check_group(kNumbers, forest_->number_count, "numerical");
    check_group(kBooleans, forest_->boolean_count, "boolean");
    check_group(kCategories, std::ssize(forest_->category_counts), "categorical");
    const int64_t sets = multiply_dims(size_, std::ssize(forest_->set_category_counts));
    if (sets == 0) return;
    item_splits_ = checked_splits(op.input(kItemSplits), op.input(kSetItems).size());
    require(std::ssize(item_splits_) - 1 == sets,
            "the forest needs {} sets for {} examples, not {}", sets, size_,
            item_splits_.size() - 1);
  }

  const Forest& forest() const { return *forest_; }
  int64_t size() const { return size_; }

  ForestExample operator[](int64_t row) const {
    poll_interruption(std::ssize(forest_->roots) * 8 + 1);
    return {op_.input(kNumbers).data<float>() + row * forest_->number_count,
            op_.input(kBooleans).data<float>() + row * forest_->boolean_count,
            op_.input(kCategories).data<int32_t>() + row * forest_->category_counts.size(),
            op_.input(kSetItems).data<int32_t>(),
            item_splits_.data() + row * forest_->set_category_counts.size()};
  }

  void for_ranges(FunctionRef<void(int64_t, int64_t)> body) const {
    constexpr double kCyclesPerTree = 60;
    op_.threads().for_ranges(size_, kCyclesPerTree * static_cast<double>(forest_->roots.size()),
                             body);
  }

 private:
  void check_group(int input, int64_t count, std::string_view kind) const {
    const Shape& shape = op_.shape(input);
    require(shape[1] == count && (count == 0 || shape[0] == size_),
            "the forest has {} {} features, so {} examples cannot have the shape {}", count, kind,
            size_, shape);
  }

  const Run& op_;
  std::shared_ptr<const Forest> forest_;
  int64_t size_;
  Ints item_splits_;
};

void infer_predict(Infer& op) {
  const auto width = op.attr<int64_t>("dense_output_dim");
  require(width > 0, "dense_output_dim must be positive, but is {}", width);
  op.set_output(0, {example_count(op), width});
  op.set_output(1, {width});
}

void run_predict(Run& op) {
  const ForestBatch batch(op);
  const Forest& forest = batch.forest();
  const int64_t width = op.output_shape(1)[0];
  require(width == std::ssize(forest.column_names),
          "dense_output_dim is {}, but the forest gives {}", width, forest.column_names.size());
  if (op.needs_output(1)) std::ranges::copy(forest.column_names, op.output(1).data<std::string>());
  auto* predictions = op.output(0).data<float>();
  batch.for_ranges([&](int64_t begin, int64_t end) {
    std::vector<double> sums(forest.initial_sums.size());
    for (int64_t row = begin; row < end; ++row) {
      forest.predict(batch[row], sums, predictions + row * width);
    }
  });
}

void run_find_leaves(Run& op) {
  const ForestBatch batch(op);
  const Forest& forest = batch.forest();
  const int64_t trees = std::ssize(forest.roots);
  auto* leaves = op.allocate_output(0, {batch.size(), trees}).data<int32_t>();
  batch.for_ranges([&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const ForestExample example = batch[row];
      std::ranges::transform(forest.roots, leaves + row * trees, [&](uint32_t root) {
        return static_cast<int32_t>(forest.find_leaf(example, root).passed);
      });
    }
  });
}

}  // namespace

#define TENON_FOREST_INPUTS                                                                    \
  "(numerical_features: float32, boolean_features: float32, categorical_int_features: int32, " \
  "categorical_set_int_features_values: int32, "                                               \
  "categorical_set_int_features_row_splits_dim_1: int64, "                                     \
  "categorical_set_int_features_row_splits_dim_2: int64, model_handle: resource) -> "

void register_forest_ops(OpRegistry& registry) {
  registry.add({
      {"SimpleMLCreateModelResource() -> (model_handle: resource) "
       "where container: string = '', shared_name: string = ''",
       infer_scalars, run_create_forest, Effect::kHandle},
      {"SimpleMLLoadModelFromPathWithHandle(model_handle: resource, path: string) -> () "
       "where output_types: list(string) = [], file_prefix: string = '', "
       "allow_slow_inference: bool = true",
       infer_scalars, run_load_forest, Effect::kWrite},
      {"SimpleMLInferenceOpWithHandle" TENON_FOREST_INPUTS
       "(dense_predictions: float32, dense_col_representation: string) where dense_output_dim: int",
       infer_predict, run_predict, Effect::kRead},
      {"SimpleMLInferenceLeafIndexOpWithHandle" TENON_FOREST_INPUTS "(leaves: int32)",
       [](Infer& op) { op.set_output(0, {example_count(op), kUnknown}); }, run_find_leaves,
       Effect::kRead},
  });
}

}  // namespace tenon::core
