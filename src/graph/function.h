#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "graph/body.h"
#include "graph/schema.h"

namespace tenon::core {

/// An immutable function. Its body is made at first use, since models carry many that never run.
class Function {
 public:
  Function(Schema signature, Attrs attrs, std::function<Body()> make_body)
      : signature_(std::move(signature)),
        attrs_(std::move(attrs)),
        make_body_(std::move(make_body)) {}

  const std::string& name() const { return signature_.name; }
  const Schema& signature() const { return signature_; }
  const Attrs& attrs() const { return attrs_; }
  /// Has an `_Arg` node for each input, and a result for each output. Throws if it is damaged.
  const Body& body() const;

 private:
  Schema signature_;
  Attrs attrs_;
  mutable std::mutex mutex_;
  mutable std::function<Body()> make_body_;  // Empty once the body is made.
  mutable Body body_;
};

/// Functions by name.
using FunctionLibrary = std::map<std::string, std::shared_ptr<const Function>, std::less<>>;

/// Throws `Code::kNotFound` if the library lacks it.
const Function& find_function(const FunctionLibrary& library, std::string_view name);

}  // namespace tenon::core
