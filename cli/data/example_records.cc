#include "data/example_records.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "codecs/example_features.h"
#include "codecs/tfrecord.h"
#include "graph/function.h"
#include "graph/node_sets.h"

namespace tenon::cli {
namespace {

class ExampleRecords final : public Records {
 public:
  ExampleRecords(InputStream& input, const std::string& whole_column)
      : input_(input),
        reader_(source_of(input), *find_record_compression(input.peek(kRecordProbeBytes))) {
    reader_.read(bytes_);
    for (const auto& [name, feature] : features()) add_column(std::string(name));
    feature_count_ = columns().size();
    if (!whole_column.empty() && !find_column(whole_column)) add_column(whole_column);
  }

  bool read(Record& record) override {
    if (!std::exchange(is_first_, false) && !reader_.read(bytes_)) return false;
    record.number = reader_.count();
    record.cells.assign(columns().size(), {});
    const FeatureMap found = features();
    try {
      for (size_t i = 0; i < feature_count_; ++i) {
        const auto feature = found.find(columns()[i]);
        if (feature == found.end() || feature->second.dtype == DType::kInvalid) continue;
        record.cells[i] = {Cell::Kind::kValues, {}, feature_values(feature->second)};
      }
    } catch (const Error&) {
      throw current_error(fmt::format("row {}", reader_.count()));
    }
    if (columns().size() > feature_count_) {
      record.cells.back() = {Cell::Kind::kValues, {}, Tensor::of({1}, std::vector{bytes_})};
    }
    return true;
  }

  double progress() const override { return input_.progress(); }

 private:
  static ByteSource source_of(InputStream& input) {
    return [&input, held = std::string(), taken = size_t{0}](std::span<std::byte> to) mutable {
      if (taken == held.size()) {
        held = input.take_some();
        taken = 0;
      }
      const size_t count = held.copy(reinterpret_cast<char*>(to.data()), to.size(), taken);
      taken += count;
      return count;
    };
  }

  FeatureMap features() const try { return read_features(bytes_); } catch (const Error&) {
    throw current_error(fmt::format("row {}", reader_.count()));
  }

  InputStream& input_;
  RecordReader reader_;
  std::string bytes_;
  size_t feature_count_ = 0;
  bool is_first_ = true;
};

bool is_example_parser(const core::Node& node) {
  return node.op.starts_with("Parse") && node.op.find("Example") != std::string::npos;
}

}  // namespace

bool takes_examples(const core::Graph& graph, const Endpoint& input) {
  if (input.dtype != DType::kString) return false;
  std::vector<core::NodeId> parsers;
  for (core::NodeId id = 0; id < graph.size(); ++id) {
    bool parses = is_example_parser(graph[id]);
    for (const auto& [name, callee] : core::functions_used({&graph[id], 1}, graph.functions)) {
      parses = parses || std::ranges::any_of(callee->body().nodes, is_example_parser);
    }
    if (parses) parsers.push_back(id);
  }
  return ancestors(graph, std::move(parsers))[input.tensor.node];
}

std::unique_ptr<Records> open_example_records(InputFile& file, const std::string& whole_column) {
  return std::make_unique<ExampleRecords>(file.stream(), whole_column);
}

}  // namespace tenon::cli
