// Optionals, in which the branches of a conditional hand their intermediates to its gradient.
#include <utility>

#include "ops/family.h"
#include "ops/state/optional.h"
#include "ops/state/variant.h"
#include "ops/vjp.h"

namespace tenon::core {
namespace {

class Optional final : public Variant {
 public:
  static constexpr std::string_view kKind = "optional value";

  /// No components means no value.
  explicit Optional(std::vector<Tensor> components) : components_(std::move(components)) {
    for (const Tensor& component : components_) admit(component);
  }

  std::string_view kind() const override { return kKind; }
  const std::vector<Tensor>& components() const { return components_; }

  ObjectPtr zeros_like() const override {
    std::vector<Tensor> zeros = components_;
    for (Tensor& component : zeros) component = zeros_like_variant(component);
    return std::make_shared<Optional>(std::move(zeros));
  }

  ObjectPtr plus(const Variant& other) const override {
    std::vector<Tensor> sums = static_cast<const Optional&>(other).components_;
    require(sums.size() == components_.size(), "cannot add optionals of {} and {} components",
            components_.size(), sums.size());
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = add_variants(components_[i], sums[i]);
    return std::make_shared<Optional>(std::move(sums));
  }

 private:
  std::vector<Tensor> components_;
};

void run_make(Run& op) {
  std::vector<Tensor> components(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) components[i] = op.take_input(i);
  op.set_output(0, optional_of(std::move(components)));
}

void run_get_value(Run& op) {
  const std::vector<Tensor>& components = object_of<Optional>(op.input(0)).components();
  require(!components.empty(), "the optional has no value");
  output_components(op, components, "the optional");
}

void run_has_value(Run& op) {
  *op.output(0).data<bool>() = !object_of<Optional>(op.input(0)).components().empty();
}

// The cotangent of an optional holds one for each component, which is zeros for an integer.

void vjp_from_value(Vjp& op) {
  std::vector<Shape> shapes(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) shapes[i] = op.input(i).shape();
  const std::vector<Value> parts = emit_all(
      "OptionalGetValue", {op.cotangent(0)},
      {{"output_types", op.node().attr_value("Toutput_types")}, {"output_shapes", shapes}});
  for (int i = 0; i < op.input_count(); ++i) {
    if (op.input(i).dtype() != DType::kResource) op.set_gradient(i, parts[i]);
  }
}

void vjp_get_value(Vjp& op) {
  std::vector<Operand> parts;
  parts.reserve(op.output_count());
  for (int i = 0; i < op.output_count(); ++i) parts.emplace_back(op.cotangent(i));
  op.set_gradient(0, emit("OptionalFromValue", parts));
}

}  // namespace

Tensor optional_of(std::vector<Tensor> components) {
  return object_tensor(DType::kVariant, std::make_shared<Optional>(std::move(components)));
}

void infer_components(Infer& op) {
  const auto& shapes = op.attr<std::vector<Shape>>("output_shapes");
  require(std::ssize(shapes) == op.output_count(), "it has {} output types but {} shapes",
          op.output_count(), shapes.size());
  for (int i = 0; i < op.output_count(); ++i) op.set_output(i, shapes[i]);
}

void output_components(Run& op, const std::vector<Tensor>& components, std::string_view what) {
  require(std::ssize(components) == op.output_count(), "{} has {} components, not {}", what,
          components.size(), op.output_count());
  for (int i = 0; i < op.output_count(); ++i) {
    const Tensor& component = components[i];
    if (component.dtype() != op.output_dtype(i) ||
        !compatible(component.shape(), op.output_shape(i))) {
      fail("component {} of {} is {}, not {}", i, what, describe(component),
           describe(op.output_dtype(i), op.output_shape(i)));
    }
    op.set_output(i, component);
  }
}

void register_optional_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "OptionalFromValue(components: Toutput_types) -> (optional: variant) "
                 "where Toutput_types: list(type)",
       .infer = infer_scalars,
       .run = run_make,
       .vjp = vjp_from_value},
      {"OptionalNone() -> (optional: variant)", infer_scalars, run_make},
      {.schema = "OptionalGetValue(optional: variant) -> (components: output_types) "
                 "where output_types: list(type), output_shapes: list(shape)",
       .infer = infer_components,
       .run = run_get_value,
       .vjp = vjp_get_value},
      {"OptionalHasValue(optional: variant) -> (has_value: bool)", infer_scalars, run_has_value},
  });
}

}  // namespace tenon::core
