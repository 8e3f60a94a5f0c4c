#include "graph/op.h"

#include <algorithm>
#include <memory>

#include "base/fail.h"

namespace tenon::core {

const Schema& Op::signature() const {
  const Schema* known = signature_.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  auto parsed = std::make_unique<const Schema>(parse_schema(schema));
  return signature_.compare_exchange_strong(known, parsed.get()) ? *parsed.release() : *known;
}

OpRegistry::OpRegistry() {
  constexpr size_t kExpectedOps = 600;
  ops_.reserve(kExpectedOps);
}

void OpRegistry::add(const OpDef& def) {
  const std::string_view name = Op(def).name();
  if (!ops_.try_emplace(name, def).second) fail(Code::kInternal, "{} is registered twice", name);
}

void OpRegistry::add(std::initializer_list<OpDef> defs) {
  for (const OpDef& def : defs) add(def);
}

const Op* OpRegistry::find(std::string_view name) const {
  const auto found = ops_.find(name);
  return found == ops_.end() ? nullptr : &found->second;
}

std::vector<const Op*> OpRegistry::all() const {
  std::vector<const Op*> ops;
  ops.reserve(ops_.size());
  for (const auto& [name, op] : ops_) ops.push_back(&op);
  std::ranges::sort(ops, {}, &Op::name);
  return ops;
}

}  // namespace tenon::core
