// The field numbers are those of Yggdrasil's abstract_model.proto, data_spec.proto,
// decision_tree.proto, random_forest.proto and gradient_boosted_trees.proto.
#include "ops/forest/read_forest.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "base/polling.h"
#include "codecs/wire.h"
#include "ops/forest/blob_sequence.h"

namespace tenon::core {
namespace {

namespace model_field {
enum : uint32_t { kName = 1, kTask, kLabel, kFeatures = 5, kGivesProbabilities = 8 };
}
namespace column_field {
enum : uint32_t { kType = 1, kName, kNumerical = 5, kCategorical, kDiscretized = 8 };
}
namespace categorical_field {
enum : uint32_t { kCount = 2, kIsIntegers = 5, kItems = 7 };
}
namespace trees_field {  // Of the header of either kind of forest.
enum : uint32_t { kShards = 1, kTrees, kNodeFormat = 7 };
}
namespace voting_field {
enum : uint32_t { kWinnerTakesAll = 3 };
}
namespace boosting_field {
enum : uint32_t { kLoss = 3, kInitial, kTreesPerRound, kGivesLogits = 9 };
}
namespace node_field {
enum : uint32_t { kClassifier = 1, kRegressor, kCondition, kUplift = 5 };
}
namespace condition_field {
enum : uint32_t { kIfMissing = 1, kColumn, kTest };
}
namespace test_field {
enum : uint32_t { kIsMissing = 1, kAtLeast, kIsTrue, kList, kBitmap, kBinAtLeast, kOblique };
}
namespace oblique_field {
enum : uint32_t { kColumns = 1, kWeights, kThreshold, kIfMissing };
}
namespace task {
enum : int64_t { kClassification = 1, kRegression, kRanking, kCategoricalUplift, kNumericalUplift };
}
namespace column_type {
enum : int64_t {
  kNumerical = 1,
  kCategorical = 4,
  kCategoricalSet,
  kBoolean = 7,
  kDiscretized = 9
};
}
namespace loss {
enum : int64_t { kBinomial = 1, kMultinomial = 3, kBinaryFocal = 6, kPoisson, kLast = 9 };
}

int64_t integer_or(std::string_view message, uint32_t number, int64_t otherwise) {
  return count_fields(message, number) > 0 ? find_integer(message, number) : otherwise;
}

CountedVector<int64_t> integers_in(std::string_view message, uint32_t number) {
  CountedVector<int64_t> values;
  for (const WireField& field : WireFields(message)) {
    if (field.lists(number))
      field.for_each_integer([&](int64_t value) { values.push_back(value); });
  }
  return values;
}

/// The values of a field of floats or doubles, repeated or not.
template <class T>
CountedVector<T> reals_in(std::string_view message, uint32_t number) {
  CountedVector<T> values;
  for (const WireField& field : WireFields(message)) {
    if (!field.lists(number, sizeof(T) == 4 ? WireType::kFixed32 : WireType::kFixed64)) continue;
    const std::string_view bytes = field.fixed_values(sizeof(T));
    for (size_t i = 0; i < bytes.size(); i += sizeof(T)) {
      std::memcpy(&values.emplace_back(), &bytes[i], sizeof(T));
    }
  }
  return values;
}

template <class T>
T real_in(std::string_view message, uint32_t number) {
  const CountedVector<T> values = reals_in<T>(message, number);
  return values.empty() ? 0 : values.back();
}

uint32_t end_index(const auto& items) {
  if (!std::in_range<uint32_t>(items.size())) {
    fail(Code::kResourceExhausted, "the forest is too large");
  }
  return static_cast<uint32_t>(items.size());
}

/// A column of the training data.
struct DataColumn {
  std::string_view message;
  /// The rest is set if it is one of the model's features.
  std::optional<Forest::Group> group = {};
  uint32_t place = 0;
  float mean = 0;
  /// The least number of each bin but the first, if training put the numbers into bins.
  CountedVector<float> boundaries = {};
};

class ForestReader {
 public:
  ForestReader(const FileSystem& files, const std::string& prefix)
      : files_(files),
        prefix_(prefix),
        header_(files.read(prefix + "header.pb")),
        data_spec_(files.read(prefix + "data_spec.pb")),
        task_(find_integer(header_, model_field::kTask)) {}

  Forest read() && {
    const std::string_view name = find_bytes(header_, model_field::kName);
    is_boosted_ = name == "GRADIENT_BOOSTED_TREES";
    if (!is_boosted_ && name != "RANDOM_FOREST") {
      fail(Code::kUnimplemented,
           "only random forests and gradient-boosted trees are supported, not '{}'", name);
    }
    if (task_ < task::kClassification || task_ > task::kNumericalUplift) {
      fail(Code::kUnimplemented,
           "only classification, regression, ranking and uplift are supported, not task {}", task_);
    }
    for_each_bytes(data_spec_, 1, [&](std::string_view message) { columns_.push_back({message}); });
    for (const int64_t index : integers_in(header_, model_field::kFeatures))
      add_feature(column(index));
    name_outputs();
    const std::string trees = files_.read(
        prefix_ + (is_boosted_ ? "gradient_boosted_trees_header.pb" : "random_forest_header.pb"));
    if (is_boosted_) {
      set_up_boosting(trees);
    } else {
      set_up_voting(trees);
    }
    read_trees(trees);
    return std::move(forest_);
  }

 private:
  DataColumn& column(int64_t index) {
    require(index >= 0 && index < std::ssize(columns_), "there is no column {} among {}", index,
            columns_.size());
    return columns_[index];
  }

  void add_feature(DataColumn& feature) {
    const auto part = [&](uint32_t number) { return find_bytes(feature.message, number); };
    const auto place = [&](Forest::Group group, int64_t position) {
      feature.group = group;
      feature.place = static_cast<uint32_t>(position);
    };
    require(!feature.group, "the feature '{}' is listed twice", part(column_field::kName));
    const int64_t categories =
        find_integer(part(column_field::kCategorical), categorical_field::kCount);
    switch (const int64_t type = find_integer(feature.message, column_field::kType)) {
      case column_type::kNumerical:
      case column_type::kDiscretized:
        feature.mean = static_cast<float>(real_in<double>(part(column_field::kNumerical), 1));
        feature.boundaries = reals_in<float>(part(column_field::kDiscretized), 1);
        return place(Forest::Group::kNumber, forest_.number_count++);
      case column_type::kBoolean: return place(Forest::Group::kBoolean, forest_.boolean_count++);
      case column_type::kCategorical:
        place(Forest::Group::kCategory, std::ssize(forest_.category_counts));
        return forest_.category_counts.push_back(categories);
      case column_type::kCategoricalSet:
        place(Forest::Group::kSet, std::ssize(forest_.set_category_counts));
        return forest_.set_category_counts.push_back(categories);
      default:
        fail(Code::kUnimplemented, "the feature '{}' has the unsupported type {}",
             part(column_field::kName), type);
    }
  }

  // Class 0 is the unknown one, which has no output.
  void name_outputs() {
    CountedVector<std::string>& names = forest_.column_names;
    if (task_ != task::kClassification) return names.resize(1);
    const std::string_view label = find_bytes(
        column(find_integer(header_, model_field::kLabel)).message, column_field::kCategorical);
    const int64_t count = find_integer(label, categorical_field::kCount);
    require(count > 1, "the label has no classes");
    if (count == 3 && integer_or(header_, model_field::kGivesProbabilities, 1) == 0) {
      return names.assign(1, "logit");
    }
    check_allocation(count, sizeof(std::string), "the list of classes");
    require(std::in_range<int32_t>(count), "the label has {} classes, which is too many",
            count - 1);
    names.resize(count - 1);
    if (find_integer(label, categorical_field::kIsIntegers) != 0) {
      for (size_t i = 0; i < names.size(); ++i) names[i] = std::to_string(i + 1);
      return;
    }
    for_each_bytes(label, categorical_field::kItems, [&](std::string_view item) {
      const auto [name, value] = decode_map_entry(item);
      const int64_t index = find_integer(value, 1);
      if (index > 0 && index < count) names[index - 1] = name;
    });
  }

  void set_up_voting(std::string_view trees) {
    winner_takes_all_ = integer_or(trees, voting_field::kWinnerTakesAll, 1) != 0;
    forest_.averages = true;
    forest_.initial_sums.resize(forest_.column_names.size());
  }

  void set_up_boosting(std::string_view trees) {
    using enum Forest::Activation;
    const int64_t kind = find_integer(trees, boosting_field::kLoss);
    if (kind < loss::kBinomial || kind > loss::kLast) {
      fail(Code::kUnimplemented, "the loss {} is not supported", kind);
    }
    Forest::Activation& activation = forest_.activation;
    if (kind == loss::kBinomial || kind == loss::kBinaryFocal) activation = kSigmoid;
    if (kind == loss::kMultinomial) activation = kSoftmax;
    if (kind == loss::kPoisson) activation = kExp;
    if (find_integer(trees, boosting_field::kGivesLogits) != 0) activation = kNone;

    const CountedVector<float> initial = reals_in<float>(trees, boosting_field::kInitial);
    forest_.initial_sums.assign(initial.begin(), initial.end());
    const size_t outputs = forest_.column_names.size();
    const bool fits =
        activation == kSigmoid ? initial.size() == 1 && outputs == 2 : initial.size() == outputs;
    require(fits && integer_or(trees, boosting_field::kTreesPerRound, 1) == std::ssize(initial),
            "its trees do not give the {} values that its task needs", outputs);
  }

  void read_trees(std::string_view trees) {
    const std::string_view format = find_bytes(trees, trees_field::kNodeFormat);
    if (!format.starts_with("BLOB_SEQUENCE")) {
      fail(Code::kUnimplemented, "the nodes must be stored as BLOB_SEQUENCE, not as {}",
           format.empty() ? "TFE_RECORDIO" : format);
    }
    const int64_t tree_count = find_integer(trees, trees_field::kTrees);
    const int64_t shards = find_integer(trees, trees_field::kShards);
    const auto lacks_nodes = [&] { return is_in_tree_ || std::ssize(forest_.roots) < tree_count; };
    for (int64_t shard = 0; shard < shards && lacks_nodes(); ++shard) {
      const std::string path = fmt::format("{}nodes-{:05}-of-{:05}", prefix_, shard, shards);
      for_each_blob(files_.read(path), [&](std::string_view node) {
        poll_interruption(1 + std::ssize(node));
        add_node(node);
        return lacks_nodes();
      });
    }
    if (lacks_nodes()) fail(Code::kDataLoss, "the nodes end before its {} trees do", tree_count);
    require(is_boosted_ || tree_count > 0, "it has no trees");
  }

  void add_node(std::string_view message) {
    const uint32_t index = end_index(forest_.nodes);
    if (!is_in_tree_) {
      forest_.roots.push_back(index);
      leaf_count_ = 0;
    } else if (forest_.nodes.back().test == Forest::Test::kLeaf) {
      forest_.nodes[waiting_.back()].passed = index;
      waiting_.pop_back();
    }
    if (count_fields(message, node_field::kCondition) > 0) {
      forest_.nodes.push_back(read_condition(find_bytes(message, node_field::kCondition)));
      waiting_.push_back(index);
    } else {
      forest_.nodes.push_back(read_leaf(message));
    }
    is_in_tree_ = !waiting_.empty();
  }

  Forest::Node read_leaf(std::string_view message) {
    CountedVector<float>& values = forest_.leaf_values;
    Forest::Node leaf{.passed = leaf_count_++, .begin = end_index(values)};
    const size_t sums = forest_.initial_sums.size();
    if (!is_boosted_ && task_ == task::kClassification) {
      leaf.feature = add_votes(find_bytes(message, node_field::kClassifier));
    } else if (task_ >= task::kCategoricalUplift) {
      constexpr uint32_t kEffects = 4;
      const auto effects = reals_in<float>(find_bytes(message, node_field::kUplift), kEffects);
      require(effects.size() == 1, "a leaf must have one treatment's effect, not {}",
              effects.size());
      values.push_back(effects[0]);
    } else {
      leaf.feature = static_cast<uint32_t>((forest_.roots.size() - 1) % sums);
      values.push_back(real_in<float>(find_bytes(message, node_field::kRegressor), 1));
    }
    leaf.end = end_index(values);
    return leaf;
  }

  /// Returns the first class that gets one.
  uint32_t add_votes(std::string_view output) {
    const int64_t classes = std::ssize(forest_.initial_sums);
    if (winner_takes_all_) {
      const int64_t winner = find_integer(output, 1);
      require(winner >= 0 && winner <= classes, "a leaf votes for class {} of {}", winner, classes);
      if (winner == 0) return 0;
      forest_.leaf_values.push_back(1);
      return static_cast<uint32_t>(winner - 1);
    }
    const std::string_view distribution = find_bytes(output, 2);
    const CountedVector<double> counts = reals_in<double>(distribution, 1);
    const auto total = real_in<double>(distribution, 2);
    require(std::ssize(counts) == classes + 1, "a leaf has counts for {} classes, not for {}",
            std::ssize(counts) - 1, classes);
    for (int64_t i = 1; i <= classes; ++i) {
      forest_.leaf_values.push_back(total > 0 ? static_cast<float>(counts[i] / total) : 0);
    }
    return 0;
  }

  const DataColumn& tested_column(int64_t index, std::optional<Forest::Group> group) {
    const DataColumn& tested = column(index);
    require(tested.group && tested.group == group.value_or(*tested.group),
            "a node tests column {}, which is not a feature of the kind that the test needs",
            index);
    return tested;
  }

  Forest::Node read_condition(std::string_view message) {
    using enum Forest::Test;
    const WireFields tests(find_bytes(message, condition_field::kTest));
    require(tests != WireFields::end(), "a node has no test");
    const uint32_t kind = (*tests).number();
    const std::string_view test = (*tests).bytes();
    if (kind == test_field::kOblique) return read_oblique(test);

    const int64_t index = find_integer(message, condition_field::kColumn);
    const DataColumn& tested = tested_column(index, std::nullopt);
    Forest::Node node{.group = tested.group.value_or(Forest::Group::kNumber),
                      .passes_if_missing = find_integer(message, condition_field::kIfMissing) != 0,
                      .feature = tested.place};
    const auto choose = [&](Forest::Test chosen, Forest::Group group) {
      tested_column(index, group);
      node.test = chosen;
    };
    switch (kind) {
      case test_field::kIsMissing: node.test = kIsMissing; break;
      case test_field::kIsTrue: choose(kIsTrue, Forest::Group::kBoolean); break;
      case test_field::kAtLeast:
        choose(kAtLeast, Forest::Group::kNumber);
        node.threshold = real_in<float>(test, 1);
        break;
      case test_field::kBinAtLeast:
        choose(kAtLeast, Forest::Group::kNumber);
        node.threshold = start_of_bin(tested, find_integer(test, 1));
        break;
      case test_field::kList:
      case test_field::kBitmap:
        node.test = kOverlaps;
        if (node.group != Forest::Group::kSet) choose(kIsAmong, Forest::Group::kCategory);
        add_members(node, test, kind == test_field::kBitmap);
        break;
      default: fail(Code::kUnimplemented, "a node has a test of the unsupported kind {}", kind);
    }
    return node;
  }

  static float start_of_bin(const DataColumn& feature, int64_t bin) {
    using Float = std::numeric_limits<float>;
    if (bin <= 0) return -Float::infinity();
    return bin > std::ssize(feature.boundaries) ? Float::quiet_NaN() : feature.boundaries[bin - 1];
  }

  void add_members(Forest::Node& node, std::string_view test, bool is_bitmap) {
    CountedVector<int32_t>& members = forest_.members;
    node.begin = end_index(members);
    if (is_bitmap) {
      const std::string_view bytes = find_bytes(test, 1);
      for (size_t i = 0; i < bytes.size(); ++i) {
        for (unsigned bits = static_cast<uint8_t>(bytes[i]); bits != 0; bits &= bits - 1) {
          members.push_back(static_cast<int32_t>(8 * i + std::countr_zero(bits)));
        }
      }
    } else {
      for (const int64_t member : integers_in(test, 1))
        members.push_back(static_cast<int32_t>(member));
    }
    std::sort(members.begin() + node.begin, members.end());
    node.end = end_index(members);
  }

  // Older models state no values for missing numbers, and Yggdrasil then takes the means.
  Forest::Node read_oblique(std::string_view test) {
    const CountedVector<int64_t> indices = integers_in(test, oblique_field::kColumns);
    const CountedVector<float> weights = reals_in<float>(test, oblique_field::kWeights);
    const CountedVector<float> stand_ins = reals_in<float>(test, oblique_field::kIfMissing);
    require(weights.size() == indices.size() &&
                (stand_ins.empty() || stand_ins.size() == indices.size()),
            "an oblique test has lists of different lengths");
    Forest::Node node{.test = Forest::Test::kOblique,
                      .threshold = real_in<float>(test, oblique_field::kThreshold),
                      .begin = end_index(forest_.terms)};
    for (size_t i = 0; i < indices.size(); ++i) {
      const DataColumn& term = tested_column(indices[i], Forest::Group::kNumber);
      forest_.terms.push_back(
          {term.place, weights[i], stand_ins.empty() ? term.mean : stand_ins[i]});
    }
    node.end = end_index(forest_.terms);
    return node;
  }

  const FileSystem& files_;
  const std::string& prefix_;
  std::string header_;
  std::string data_spec_;
  int64_t task_;
  bool is_boosted_ = false;
  bool winner_takes_all_ = false;
  CountedVector<DataColumn> columns_;
  Forest forest_;

  // Of the tree that is being read.
  bool is_in_tree_ = false;
  uint32_t leaf_count_ = 0;
  CountedVector<uint32_t> waiting_;  // The nodes that still lack their second child.
};

}  // namespace

Forest read_forest(const FileSystem& files, const std::string& prefix) {
  try {
    return ForestReader(files, prefix).read();
  } catch (const Error&) {
    throw current_error(fmt::format("the decision forest '{}header.pb'", prefix));
  }
}

}  // namespace tenon::core
