#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/body.h"
#include "graph/schema.h"

namespace tenon::core {

class Function;

/// What a FunctionDefLibrary says of a function beside its signature, attributes and body.
struct FunctionTraits {
  /// Whether two calls with the same arguments may differ, or have an effect.
  bool is_stateful = false;
  /// A name for each of the body's effects. If empty, they are named after their nodes.
  std::vector<std::string> effect_names = {};
  /// The function that gives this one's derivative. If empty, the body is differentiated.
  std::string gradient = {};
  /// The names by which nodes ask for this function as their gradient (see custom_gradient.h).
  std::vector<std::string> registered_as = {};
  /// For a decoded function, its FunctionDef, which is written back as it came. A copy with another
  /// signature, attributes or body must leave this and `as_saved` null.
  std::shared_ptr<const std::string> encoded = {};
  /// If loading attached custom gradients to the body, the function as its file had it. That is the
  /// form which the file's object graph describes.
  std::shared_ptr<const Function> as_saved = {};
};

/// An immutable function. Its body is made at first use, since models carry many that never run.
class Function {
 public:
  Function(Schema signature, Attrs attrs, std::function<Body()> make_body,
           FunctionTraits traits = {})
      : signature_(std::move(signature)),
        attrs_(std::move(attrs)),
        traits_(std::move(traits)),
        make_body_(std::move(make_body)) {}

  const std::string& name() const { return signature_.name; }
  const Schema& signature() const { return signature_; }
  const Attrs& attrs() const { return attrs_; }
  const FunctionTraits& traits() const { return traits_; }
  /// Has an `_Arg` node for each input, and a result for each output. Throws if it is damaged.
  const Body& body() const;

 private:
  Schema signature_;
  Attrs attrs_;
  FunctionTraits traits_;
  mutable std::mutex mutex_;
  mutable std::function<Body()> make_body_;  // Empty once the body is made.
  mutable Body body_;
};

/// Functions by name.
using FunctionLibrary = std::map<std::string, std::shared_ptr<const Function>, std::less<>>;

/// A copy of the function with other traits.
std::shared_ptr<const Function> with_traits(const std::shared_ptr<const Function>& function,
                                            FunctionTraits traits);

/// Throws `Code::kNotFound` if the library lacks it.
const Function& find_function(const FunctionLibrary& library, std::string_view name);

/// The functions that the nodes refer to, directly or through others, with their custom gradients.
FunctionLibrary functions_used(std::span<const Node> nodes, const FunctionLibrary& library);

/// Whether TensorFlow counts the node as stateful. An unknown op is taken to be.
bool is_stateful(const Node& node, const FunctionLibrary& library);

// An `_Arg` states its shape in the attribute `shape`. One that is a variable's handle may state
// the variable's dtype and shape in these, each a list of one.
inline constexpr const char* kHandleDTypes = "_handle_dtypes";
inline constexpr const char* kHandleShapes = "_handle_shapes";

/// The body's `_Arg` nodes, by position. Throws unless they are numbered from 0 without a gap.
std::vector<NodeId> argument_nodes(const Body& body);

struct FunctionOptions {
  /// If empty, the results are named after their nodes.
  std::vector<std::string> result_names = {};
  /// Needed only where a result comes from an unknown op.
  std::vector<DType> result_dtypes = {};
  std::vector<std::string> effect_names = {};
  Attrs attrs = {};
};

/// A function of `body`, which `cut` makes from a stretch of a graph. Its effects become control
/// returns. Arguments are named after their nodes, and all names are made legal and distinct.
/// `library` has the functions that the body calls.
std::shared_ptr<const Function> make_function(std::string name, Body body,
                                              const FunctionLibrary& library,
                                              FunctionOptions options = {});

/// Whether the two have the same nodes, by name and in any order, arguments, results and effects.
/// Their own names do not count, and their callees count by name alone.
bool same_body(const Function& a, const Function& b);

/// Adds `function`, and those of `callees` that it uses, unless they are there already. Throws, and
/// adds nothing, if one's name is taken by a function with another body or another gradient.
void add_function(FunctionLibrary& library, const std::shared_ptr<const Function>& function,
                  const FunctionLibrary& callees);

}  // namespace tenon::core
