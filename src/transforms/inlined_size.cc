#include "transforms/inlined_size.h"

#include <algorithm>
#include <unordered_map>

#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

int64_t capped_sum(int64_t a, int64_t b) { return std::min(a + b, int64_t{1} << 61); }

/// A function whose size is being added up.
struct Count {
  const Function* function = nullptr;
  int64_t size = 0;
  std::vector<const Function*> callees = {};  // One for each call that is still to be added.
};

Count start_count(const Function* function, const Body& body, const FunctionLibrary& library,
                  ControlFlow control_flow) {
  Count count{function, std::ssize(body.nodes)};
  for (const Node& node : body.nodes) {
    if (node.fault || !is_inlined(node, library, control_flow)) continue;
    for (const FunctionAttr& callee : callees_of(node, library)) {
      const auto found = library.find(callee.name);
      if (found != library.end()) count.callees.push_back(found->second.get());
    }
  }
  return count;
}

Count start_count(const Function& function, const FunctionLibrary& library,
                  ControlFlow control_flow) try {
  return start_count(&function, function.body(), library, control_flow);
} catch (const Error&) {
  return {&function};  // A damaged function is not inlined.
}

}  // namespace

int64_t inlined_size(const Body& body, const FunctionLibrary& library, ControlFlow control_flow) {
  // Zero while a function is being counted, since a call by which it recurses stays a call.
  std::unordered_map<const Function*, int64_t> sizes;
  std::vector<Count> open{start_count(nullptr, body, library, control_flow)};
  while (true) {
    Count& count = open.back();
    if (count.callees.empty()) {
      if (open.size() == 1) return count.size;
      sizes[count.function] = count.size;
      open.pop_back();
    } else if (const auto [known, is_new] = sizes.emplace(count.callees.back(), 0); is_new) {
      open.push_back(start_count(*known->first, library, control_flow));
    } else {
      count.size = capped_sum(count.size, known->second);
      count.callees.pop_back();
    }
  }
}

}  // namespace tenon::core
