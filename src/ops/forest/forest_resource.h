#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "graph/environment.h"

namespace tenon::core {

struct Forest;

/// What a forest's handle refers to. Many threads may use it.
class ForestResource final : public Object {
 public:
  static constexpr std::string_view kKind = "decision forest";
  std::string_view kind() const override { return kKind; }

  explicit ForestResource(std::shared_ptr<const Forest> forest = nullptr)
      : forest_(std::move(forest)) {}

  /// Null until it is loaded.
  std::shared_ptr<const Forest> forest() const {
    const std::lock_guard lock(mutex_);
    return forest_;
  }
  void set_forest(std::shared_ptr<const Forest> forest) {
    const std::lock_guard lock(mutex_);
    forest_ = std::move(forest);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Forest> forest_;
};

/// Nodes with the same key name the same forest.
inline std::string forest_key(const Node& node) { return resource_key(node, "forest"); }

}  // namespace tenon::core
