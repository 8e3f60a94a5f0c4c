#include "commands.h"
#include "json.h"
#include "ops/registry.h"

namespace tenon::cli {

std::string execute(const OpsOptions& options) {
  std::string text;
  Json list = Json::array();
  for (const core::Op* op : core::builtin_ops().all()) {
    if (op->is_internal()) continue;
    text.append(op->name()) += op->vjp != nullptr ? "  gradient\n" : "\n";
    list.push_back({{"name", op->name()}, {"gradient", op->vjp != nullptr}});
  }
  return options.json ? json_text(list) : text;
}

}  // namespace tenon::cli
