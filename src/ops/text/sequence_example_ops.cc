// Parsing tf.SequenceExample records. Each has a context, which is like a tf.Example, and lists
// that hold a feature for each step of a sequence.
#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/counted.h"
#include "base/polling.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"
#include "ops/text/feature_columns.h"
#include "tensor/text_meter.h"

namespace tenon::core {
namespace {

/// In the order of the ops' keys and outputs.
enum FeatureKind : uint8_t {
  kContextSparse,
  kContextDense,
  kContextRagged,
  kListSparse,
  kListDense,
  kListRagged,
  kFeatureKindCount,
};

/// One feature that a node asks for. Its outputs lie `stride` apart.
struct WantedFeature {
  FeatureKind kind;
  int index;  // Among those of its kind.
  int first_output;
  int stride;
  Shape shape = {};  // Of a dense one.

  int output(int part) const { return first_output + part * stride; }
  bool is_list() const { return kind >= kListSparse; }
};

bool parses_one(const OpContext& op) { return op.node().op == "ParseSingleSequenceExample"; }

std::vector<WantedFeature> wanted_features(const OpContext& op) {
  constexpr std::array<std::string_view, kFeatureKindCount> kTypes = {
      "context_sparse_types",      "Tcontext_dense",           "context_ragged_value_types",
      "feature_list_sparse_types", "feature_list_dense_types", "feature_list_ragged_value_types"};
  const std::array<int, kFeatureKindCount> parts = {3, 1, 2, 3, parses_one(op) ? 1 : 2, 3};
  const auto expect = [&](std::string_view attr, int count) {
    const AttrValue* stated = op.node().find_attr(attr);
    require(stated == nullptr ||
                count == (stated->is_list() ? list_length(op, attr) : stated->get<int64_t>()),
            "the attribute '{}' disagrees with the number of features, which is {}", attr, count);
  };
  constexpr std::array<std::string_view, kFeatureKindCount> kCounts = {
      "Ncontext_sparse",      "Ncontext_dense",      "context_ragged_split_types",
      "Nfeature_list_sparse", "Nfeature_list_dense", "feature_list_ragged_split_types"};
  std::vector<WantedFeature> features;
  int output = 0;
  for (const FeatureKind kind :
       {kContextSparse, kContextDense, kContextRagged, kListSparse, kListDense, kListRagged}) {
    const int count = list_length(op, kTypes[kind]);
    expect(kCounts[kind], count);
    for (int i = 0; i < count; ++i) {
      features.push_back({kind, i, output + i, count});
      if (kind != kContextDense && kind != kListDense) continue;
      const auto& shapes = op.attr<std::vector<Shape>>(
          kind == kListDense ? "feature_list_dense_shapes" : "context_dense_shapes");
      require(std::ssize(shapes) == count && shapes[i].is_known(),
              "each of the {} dense features needs a known shape", count);
      features.back().shape = shapes[i];
    }
    output += parts[kind] * count;
  }
  return features;
}

int default_input(const OpContext& op, int index) {
  return op.input_count() - (parses_one(op) ? 1 : 0) - list_length(op, "Tcontext_dense") + index;
}

void infer_parse_sequences(Infer& op) {
  Shape batch = op.shape(0);
  if (op.node().op != "ParseSequenceExampleV2") {
    batch = with_rank(batch, parses_one(op) ? 0 : 1, "the records");
  }
  require(batch.rank() <= 1, "the records must be a scalar or a vector, but have the shape {}",
          batch);
  const Shape splits = {add_dims(batch.element_count(), 1)};
  for (const WantedFeature& feature : wanted_features(op)) {
    const auto set = [&](std::initializer_list<Shape> shapes) {
      int part = 0;
      for (const Shape& shape : shapes) op.set_output(feature.output(part++), shape);
    };
    const int rank = concat(batch, unknown_dims(feature.is_list() ? 2 : 1)).rank();
    switch (feature.kind) {
      case kContextDense:
        if (const Shape& given = op.shape(default_input(op, feature.index));
            given.element_count() > 0) {
          merge(feature.shape, given, "the shapes of a dense feature and its default");
        }
        set({concat(batch, feature.shape)});
        break;
      case kListDense:
        set({concat(batch, concat({kUnknown}, feature.shape))});
        if (!parses_one(op)) op.set_output(feature.output(1), batch);
        break;
      case kContextRagged: set({Shape{kUnknown}, splits}); break;
      case kListRagged: set({Shape{kUnknown}, splits, Shape{kUnknown}}); break;
      default: set({Shape{kUnknown, rank}, Shape{kUnknown}, Shape{rank}});
    }
  }
}

struct SequenceRequest {
  std::vector<WantedFeature> features;
  std::vector<std::string> keys;
  /// The keys of the dense lists that a record may lack.
  std::vector<std::string> optional_keys;
};

SequenceRequest sequence_request(const Run& op) {
  SequenceRequest request = {wanted_features(op), {}, {}};
  const auto append = [](std::vector<std::string>& keys, std::span<const std::string> more) {
    keys.insert(keys.end(), more.begin(), more.end());
  };
  const auto strings = [&](int input) { return op.value(input)->values<std::string>(); };
  if (op.node().op == "ParseSequenceExample") {
    using Names = std::vector<std::string>;
    for (const char* name : {"context_sparse_keys", "context_dense_keys",
                             "feature_list_sparse_keys", "feature_list_dense_keys"}) {
      append(request.keys, op.attr<Names>(name));
    }
    request.optional_keys = op.attr<Names>("feature_list_dense_missing_assumed_empty");
  } else if (parses_one(op)) {
    append(request.optional_keys, strings(1));
    for (int i = 2; i < default_input(op, 0); ++i) append(request.keys, strings(i));
  } else {
    constexpr int kFirstKeys = 2;
    for (int kind = 0; kind < kFeatureKindCount; ++kind)
      append(request.keys, strings(kFirstKeys + kind));
    const std::span dense = strings(kFirstKeys + kListDense);
    const std::span may_lack = op.value(kFirstKeys + kFeatureKindCount)->values<bool>();
    require(may_lack.size() == dense.size(), "there are {} dense lists, but {} flags for them",
            dense.size(), may_lack.size());
    for (size_t i = 0; i < dense.size(); ++i)
      append(request.optional_keys, dense.subspan(i, may_lack[i] ? 1 : 0));
  }
  require(request.keys.size() == request.features.size(), "there are {} features, but {} keys",
          request.features.size(), request.keys.size());
  return request;
}

/// For each key, what each record has under it.
class FoundFeatures {
 public:
  FoundFeatures(const SequenceRequest& request, std::span<const std::string> records) {
    for (size_t i = 0; i < request.keys.size(); ++i) {
      if (request.features[i].is_list()) {
        lists_[request.keys[i]].resize(records.size());
      } else {
        context_[request.keys[i]].resize(records.size());
      }
    }
    for (size_t row = 0; row < records.size(); ++row) {
      try {
        for_each_feature(records[row], [&](std::string_view key, const Feature& feature) {
          if (const auto found = context_.find(key); found != context_.end())
            found->second[row] = feature;
        });
        for_each_feature_list(records[row], [&](std::string_view key, std::string_view list) {
          if (const auto found = lists_.find(key); found != lists_.end()) found->second[row] = list;
        });
      } catch (const Error& error) {
        fail("record {} is not a serialized tf.SequenceExample: {}", row, error.what());
      }
    }
  }

  using List = std::optional<std::string_view>;

  std::span<const Feature> context(std::string_view key) const { return context_.at(key); }
  std::span<const List> lists(std::string_view key) const { return lists_.at(key); }

 private:
  std::unordered_map<std::string_view, CountedVector<Feature>> context_;
  std::unordered_map<std::string_view, CountedVector<List>> lists_;
};

void set_context_outputs(Run& op, const WantedFeature& wanted, std::span<const Feature> features) {
  const int values = wanted.output(wanted.kind == kContextSparse ? 1 : 0);
  const Column column = read_column(features, op.output_dtype(values));
  if (wanted.kind == kContextDense) {
    return fill_fixed_length(column, wanted.shape, op.input(default_input(op, wanted.index)),
                             op.output(values));
  }
  op.set_output(values, column.values);
  if (wanted.kind == kContextRagged) {
    return op.set_output(wanted.output(1),
                         from_ints(column.splits, op.output_dtype(wanted.output(1))));
  }
  SparseLayout layout = sparse_layout(op.shape(0), column.splits);
  op.set_output(wanted.output(0), std::move(layout.indices));
  op.set_output(wanted.output(2), std::move(layout.dense_shape));
}

// In these, `steps` has a row for each step of all the records, which `records` splits among them.

void set_dense_list(Run& op, const WantedFeature& wanted, const Column& steps,
                    const Ints& records) {
  const int64_t width = wanted.shape.element_count();
  const int64_t longest = longest_row(records);
  Tensor& values =
      op.allocate_output(wanted.output(0), concat(op.shape(0), concat({longest}, wanted.shape)));
  fill_zeros(values);
  TextMeter meter(values);
  for (int64_t row = 0; row + 1 < std::ssize(records); ++row) {
    const int64_t length = records[row + 1] - records[row];
    for (int64_t step = 0; step < length; ++step) {
      require(steps.length(records[row] + step) == width,
              "its shape is {}, but step {} of record {} has {} values", wanted.shape, step, row,
              steps.length(records[row] + step));
    }
    meter.copy(steps.values, steps.splits[records[row]], values, row * longest * width,
               length * width);
    if (!parses_one(op)) op.output(wanted.output(1)).data<int64_t>()[row] = length;
  }
}

void set_sparse_list(Run& op, const WantedFeature& wanted, const Column& steps,
                     const Ints& records) {
  const size_t rank = op.shape(0).rank() + 2;
  const auto put = [&](int64_t* to, std::array<int64_t, 3> place) {
    return std::copy(place.end() - rank, place.end(), to);
  };
  auto* index =
      op.allocate_output(wanted.output(0), {steps.values.size(), static_cast<int64_t>(rank)})
          .data<int64_t>();
  const int64_t rows = std::ssize(records) - 1;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t step = records[row]; step < records[row + 1]; ++step) {
      for (int64_t i = 0; i < steps.length(step); ++i)
        index = put(index, {row, step - records[row], i});
    }
  }
  op.set_output(wanted.output(1), steps.values);
  put(op.output(wanted.output(2)).data<int64_t>(),
      {rows, longest_row(records), longest_row(steps.splits)});
}

void set_list_outputs(Run& op, const WantedFeature& wanted,
                      std::span<const FoundFeatures::List> lists, bool is_required) {
  CountedVector<Feature> features;
  Ints records = {0};
  for (const FoundFeatures::List& list : lists) {
    require(list || !is_required, "it is required, but record {} lacks it", records.size() - 1);
    for_each_step(list.value_or(""), [&](const Feature& feature) { features.push_back(feature); });
    records.push_back(std::ssize(features));
  }
  const Column steps =
      read_column(features, op.output_dtype(wanted.output(wanted.kind == kListSparse ? 1 : 0)));
  if (wanted.kind == kListDense) return set_dense_list(op, wanted, steps, records);
  if (wanted.kind == kListSparse) return set_sparse_list(op, wanted, steps, records);
  op.set_output(wanted.output(0), steps.values);
  op.set_output(wanted.output(1), from_ints(records, op.output_dtype(wanted.output(1))));
  op.set_output(wanted.output(2), from_ints(steps.splits, op.output_dtype(wanted.output(2))));
}

void run_parse_sequences(Run& op) {
  const SequenceRequest& request = op.prepared([&] { return sequence_request(op); });
  const FoundFeatures found(request, op.input(0).values<std::string>());
  for (size_t i = 0; i < request.features.size(); ++i) {
    const WantedFeature& wanted = request.features[i];
    const std::string& key = request.keys[i];
    poll_interruption(op.input(0).size() + std::ssize(request.optional_keys));
    try {
      if (wanted.is_list()) {
        set_list_outputs(
            op, wanted, found.lists(key),
            wanted.kind == kListDense && std::ranges::count(request.optional_keys, key) == 0);
      } else {
        set_context_outputs(op, wanted, found.context(key));
      }
    } catch (const Error& error) {
      if (error.code() == Code::kResourceExhausted) throw;
      fail("feature '{}': {}", key, error.what());
    }
  }
}

}  // namespace

#define TENON_FEATURE_TYPES ": list(float32 | int64 | string) = [], "
#define TENON_CONTEXT_OUTPUTS                                                     \
  " -> (context_sparse_indices: Ncontext_sparse * int64, context_sparse_values: " \
  "context_sparse_types, "                                                        \
  "context_sparse_shapes: Ncontext_sparse * int64, context_dense_values: Tcontext_dense, "
#define TENON_LIST_OUTPUTS                                      \
  "feature_list_sparse_indices: Nfeature_list_sparse * int64, " \
  "feature_list_sparse_values: feature_list_sparse_types, "     \
  "feature_list_sparse_shapes: Nfeature_list_sparse * int64, "  \
  "feature_list_dense_values: feature_list_dense_types"
#define TENON_LIST_LENGTHS ", feature_list_dense_lengths: Nfeature_list_dense * int64"
#define TENON_SEQUENCE_ATTRS                                                                     \
  "Ncontext_sparse: int = 0, Nfeature_list_sparse: int = 0, Nfeature_list_dense: int = 0, "      \
  "context_sparse_types" TENON_FEATURE_TYPES "Tcontext_dense" TENON_FEATURE_TYPES                \
  "feature_list_sparse_types" TENON_FEATURE_TYPES "feature_list_dense_types" TENON_FEATURE_TYPES \
  "context_dense_shapes: list(shape) = [], feature_list_dense_shapes: list(shape) = []"

void register_sequence_example_ops(OpRegistry& registry) {
  registry.add({
      {"ParseSingleSequenceExample(serialized: string, "
       "feature_list_dense_missing_assumed_empty: string, "
       "context_sparse_keys: Ncontext_sparse * string, context_dense_keys: Ncontext_dense * "
       "string, "
       "feature_list_sparse_keys: Nfeature_list_sparse * string, "
       "feature_list_dense_keys: Nfeature_list_dense * string, "
       "context_dense_defaults: Tcontext_dense, debug_name: "
       "string)" TENON_CONTEXT_OUTPUTS TENON_LIST_OUTPUTS
       ") where Ncontext_dense: int = 0, " TENON_SEQUENCE_ATTRS,
       infer_parse_sequences, run_parse_sequences},
      {"ParseSequenceExample(serialized: string, debug_name: string, "
       "context_dense_defaults: Tcontext_dense)" TENON_CONTEXT_OUTPUTS
           TENON_LIST_OUTPUTS TENON_LIST_LENGTHS
       ") where feature_list_dense_missing_assumed_empty: list(string), "
       "context_sparse_keys: list(string), context_dense_keys: list(string), "
       "feature_list_sparse_keys: list(string), feature_list_dense_keys: list(string), "
       "Ncontext_dense: int = 0, " TENON_SEQUENCE_ATTRS,
       infer_parse_sequences, run_parse_sequences},
      {"ParseSequenceExampleV2(serialized: string, debug_name: string, context_sparse_keys: "
       "string, "
       "context_dense_keys: string, context_ragged_keys: string, feature_list_sparse_keys: string, "
       "feature_list_dense_keys: string, feature_list_ragged_keys: string, "
       "feature_list_dense_missing_assumed_empty: bool, context_dense_defaults: "
       "Tcontext_dense)" TENON_CONTEXT_OUTPUTS "context_ragged_values: context_ragged_value_types, "
       "context_ragged_row_splits: "
       "context_ragged_split_types, " TENON_LIST_OUTPUTS TENON_LIST_LENGTHS
       ", feature_list_ragged_values: feature_list_ragged_value_types, "
       "feature_list_ragged_outer_splits: feature_list_ragged_split_types, "
       "feature_list_ragged_inner_splits: feature_list_ragged_split_types) "
       "where context_ragged_value_types" TENON_FEATURE_TYPES
       "context_ragged_split_types: list(index) = [], "
       "feature_list_ragged_value_types" TENON_FEATURE_TYPES
       "feature_list_ragged_split_types: list(index) = [], " TENON_SEQUENCE_ATTRS,
       infer_parse_sequences, run_parse_sequences},
  });
}

}  // namespace tenon::core
