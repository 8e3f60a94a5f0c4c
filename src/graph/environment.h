// What stateful ops reach beyond their inputs. The runtime provides it.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_system.h"
#include "base/function_ref.h"
#include "graph/node.h"
#include "tensor/dtypes.h"

namespace tenon::core {

/// A session's variables, tables and other long-lived objects, by key. Safe to use from many
/// threads.
class Resources {
 public:
  /// The object under `key`, which `create` makes if there is none.
  ObjectPtr find_or_create(const std::string& key, FunctionRef<ObjectPtr()> create);
  /// Null if there is none.
  ObjectPtr find(const std::string& key) const;
  /// The one object of a class that the runtime keeps for each session.
  template <class T>
  std::shared_ptr<T> singleton() {
    return std::static_pointer_cast<T>(
        find_or_create(std::string(T::kKind), [] { return std::make_shared<T>(); }));
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, ObjectPtr> objects_;
};

/// The key of a resource that nodes share by their `container` and `shared_name` attributes, or
/// that is the node's own if it has no shared name. Each `kind` of resource has its own keys.
std::string resource_key(const Node& node, std::string_view kind);

class Environment {
 public:
  virtual ~Environment() = default;

  virtual Resources& resources() = 0;
  /// The files that this session may touch.
  virtual FileSystem& files() = 0;
  /// Runs a function of the graph's library.
  virtual std::vector<Tensor> call(const FunctionAttr& function, std::vector<Tensor> arguments) = 0;
};

}  // namespace tenon::core
