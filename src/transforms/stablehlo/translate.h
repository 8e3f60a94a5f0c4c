// Turning XLA's ops into TensorFlow's: the StableHLO module in an XlaCallModule node, which is how
// JAX exports a model, and the older ops such as XlaConvV2. The same pass replaces the composite
// ops of transforms/composites.
#pragma once

#include <vector>

#include "graph/function.h"
#include "graph/op_context.h"

namespace tenon::core {

/// Who is to run a translation.
enum class Target : uint8_t {
  /// A plan, which has kernels for XlaDynamicSlice and XlaDynamicUpdateSlice.
  kTenon,
  /// Anything that knows TensorFlow's plain ops. Saved gradients are translated too.
  kTensorFlow,
};

/// Whether `translate_xla` replaces the node.
bool needs_translation(const Node& node, Target target = Target::kTenon);

/// Replaces each of XLA's ops with a call of a new function, in the body and in the functions that
/// it may run. `library` gains the new functions, and the changed ones under their old names. A
/// node that cannot be translated gets a fault, which lists all that stands in the way.
Body translate_xla(Body body, FunctionLibrary& library, Target target);

/// The same, and then `inline_calls`. For TensorFlow, If, Case and While stay.
Body translate_and_inline(Body body, FunctionLibrary& library, Target target);

/// `translate_and_inline` for a plan, which has no further need of the new functions.
Body inline_with_xla(Body body, const FunctionLibrary& library);

/// Leaves the modules as they are, and only drops the assignments by which a model stores a
/// variable that a module has handed back unchanged. `translate_xla` does that too.
Body drop_idle_assignments(Body body, FunctionLibrary& library);

/// In the call that `translate_node` gives: for each output, the input that it is, or -1.
inline constexpr const char* kForwardedInputs = "_forwarded_inputs";

/// A call without edges that computes what the node does, given what is known of its inputs. Its
/// functions are added to `library`. Throws if the node cannot be translated.
Node translate_node(const Node& node, const std::vector<Fact>& inputs, FunctionLibrary& library,
                    Target target);

}  // namespace tenon::core
