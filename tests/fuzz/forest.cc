// Decision forests. An input is the header, the data's description, the trees' header and the
// nodes, with a line of dashes between them.
#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "base/memory_files.h"
#include "harness.h"
#include "ops/forest/read_forest.h"

namespace tenon::fuzz {
namespace {

std::map<std::string, std::string> forest_files(std::string_view bytes) {
  constexpr std::string_view kSeparator = "\n----\n";
  std::map<std::string, std::string> files;
  for (const char* name :
       {"header.pb", "data_spec.pb", "random_forest_header.pb", "nodes-00000-of-00001"}) {
    const std::string_view part = bytes.substr(0, bytes.find(kSeparator));
    files[name] = part;
    bytes.remove_prefix(std::min(part.size() + kSeparator.size(), bytes.size()));
  }
  files["gradient_boosted_trees_header.pb"] = files["random_forest_header.pb"];
  return files;
}

/// The vectors fit exactly, which shows any index that is out of range.
void predict_with(const core::Forest& forest, float number, int32_t category) {
  const std::vector<float> numbers(forest.number_count, number);
  const std::vector<float> booleans(forest.boolean_count, number);
  const std::vector<int32_t> categories(forest.category_counts.size(), category);
  const std::vector<int32_t> items(forest.set_category_counts.size(), category);
  std::vector<int64_t> splits = {0};
  while (splits.size() <= items.size()) splits.push_back(std::ssize(splits));
  std::vector<double> sums(forest.initial_sums.size());
  std::vector<float> predictions(forest.column_names.size());
  forest.predict({numbers.data(), booleans.data(), categories.data(), items.data(), splits.data()},
                 sums, predictions.data());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = start(data, size);
  attempt([&] {
    const core::Forest forest = core::read_forest(*memory_files(forest_files(bytes)), "");
    predict_with(forest, NAN, -1);
    predict_with(forest, -1, 1);
    predict_with(forest, 1, 1000);
  });
  return 0;
}

}  // namespace tenon::fuzz
