#include "graph/environment.h"

namespace tenon::core {

ObjectPtr Resources::find_or_create(const std::string& key, FunctionRef<ObjectPtr()> create) {
  const std::lock_guard lock(mutex_);
  ObjectPtr& object = objects_[key];
  if (!object) object = create();
  return object;
}

ObjectPtr Resources::find(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = objects_.find(key);
  return found == objects_.end() ? nullptr : found->second;
}

std::string resource_key(const Node& node, std::string_view kind) {
  const auto text = [&](std::string_view name) -> std::string_view {
    const AttrValue* value = node.find_attr(name);
    return value != nullptr ? value->get<std::string>() : std::string_view();
  };
  const std::string_view shared_name = text("shared_name");
  return fmt::format("{}:{}:{}", kind, text("container"),
                     shared_name.empty() ? node.name : shared_name);
}

}  // namespace tenon::core
