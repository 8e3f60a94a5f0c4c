// An op that has a `run` is called directly, with what it prepared when it last saw these shapes.
// Any other, such as a call, an If or a While, becomes a plan.
#include "runtime/eager.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <utility>

#include "base/confined_files.h"
#include "base/disk.h"
#include "base/text.h"
#include "graph/evaluate.h"
#include "graph/inference.h"
#include "graph/node_types.h"
#include "ops/random/streams.h"
#include "ops/registry.h"
#include "runtime/calls.h"
#include "runtime/executable.h"
#include "runtime/lru_cache.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

constexpr size_t kMostKernels = 512;
constexpr size_t kMostCallPlans = 64;

using Kind = AttrValue::Kind;

/// A cache key: an op's name, its attributes and its inputs' dtypes, as bytes.
class Key {
 public:
  Key(std::string_view op, const Attrs& attrs, std::span<const Tensor> inputs) {
    bytes_.reserve(kUsualLength);
    add(op);
    add(attrs);
    add(inputs.size());
    for (const Tensor& input : inputs) add(input.dtype());
  }

  /// False if an attribute holds a tensor. The key leaves those out, so such an op is not cached.
  bool is_complete() const { return is_complete_; }
  const std::string& bytes() const { return bytes_; }

  template <class T>
    requires std::is_scalar_v<T>
  void add(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void add(const Shape& shape) {
    add(shape.rank());
    for (const int64_t size : shape) add(size);
  }

 private:
  static constexpr size_t kUsualLength = 160;

  void add(std::string_view text) {
    add(text.size());
    bytes_.append(text);
  }
  void add(const FunctionAttr& function) {
    add(function.name);
    add(function.attrs);
  }
  void add(const Attrs& attrs) {
    add(attrs.end() - attrs.begin());
    for (const Attr& attr : attrs) {
      add(attr.name);
      add(attr.value.kind());
      add(attr.value.is_list());
      is_complete_ &=
          add_any<DType, int64_t, bool, std::string, float, Shape, FunctionAttr>(attr.value);
    }
  }

  template <class... T>
  bool add_any(const AttrValue& value) {
    return (add_if<T>(value) || ...);
  }
  template <class T>
  bool add_if(const AttrValue& value) {
    if (value.holds<T>()) {
      add(value.get<T>());
      return true;
    }
    if (!value.holds<std::vector<T>>()) return false;
    add(value.get<std::vector<T>>().size());
    for (const T& element : value.get<std::vector<T>>()) add(element);
    return true;
  }

  std::string bytes_;
  bool is_complete_ = true;
};

bool names_function(const Attrs& attrs) {
  return std::ranges::any_of(attrs,
                             [](const Attr& attr) { return attr.value.kind() == Kind::kFunction; });
}

FunctionLibrary functions_reached(std::string_view op, const Attrs& attrs,
                                  const FunctionLibrary& library) {
  const Node node{.op = std::string(op), .attrs = attrs};
  return functions_used({&node, 1}, library);
}

void check_arguments(const FunctionAttr& call, std::span<const DType> given,
                     const FunctionLibrary& library) {
  const std::vector<ArgSchema>& declared = find_function(library, call.name).signature().inputs;
  require(given.size() == declared.size(), "the function '{}' takes {} arguments, but was given {}",
          call.name, declared.size(), given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const AttrValue* bound = call.attrs.find(declared[i].type_attr);
    const DType wanted = bound != nullptr ? bound->get<DType>() : declared[i].dtype;
    require(given[i] == wanted || wanted == DType::kInvalid,
            "argument {} ('{}') of the function '{}' must be {}, but is {}", i, declared[i].name,
            call.name, wanted, given[i]);
  }
}

/// A node of a registered op, with its types resolved.
Node resolved_node(std::string_view op, const Attrs& attrs, std::span<const DType> inputs) {
  Node node = make_node(op, std::vector<Output>(inputs.size()), attrs);
  node.name = op;
  try {
    const Schema& schema = node.def->signature();
    if (std::ranges::any_of(schema.inputs, &ArgSchema::is_ref) ||
        std::ranges::any_of(schema.outputs, &ArgSchema::is_ref)) {
      fail(Code::kUnimplemented, "ref variables need a graph; use a resource variable");
    }
    resolve_types(node, inputs);
  } catch (const Error&) {
    throw current_error(op);
  }
  return node;
}

/// Whether the node makes a resource that no other node can name.
bool is_anonymous(const Node& node) {
  const AttrValue* name = node.find_attr("shared_name");
  if (node.def->effect != Effect::kHandle || name == nullptr) return false;
  // As in a graph, variables without a shared name are all one.
  return name->get<std::string>() == kAnonymous ||
         (name->get<std::string>().empty() && node.op != "VarHandleOp");
}

/// An op that is called directly.
class Kernel {
 public:
  explicit Kernel(Node node) : node_(std::move(node)), outputs_(output_ports(node_)) {
    for (const AttrSchema& attr : node_.def->signature().attrs) {
      if (!upcasts_half(*node_.def, attr) || !kHalves.contains(node_.attr<DType>(attr.name)))
        continue;
      node_.attrs.set(attr.name, DType::kFloat32);
      wide_inputs_ = input_ports(node_);
    }
    const size_t flag_count = std::max(node_.inputs.size(), outputs_.size());
    all_true_ = std::make_unique<bool[]>(flag_count);
    std::fill_n(all_true_.get(), flag_count, true);
    if (is_anonymous(node_)) own_resources_ = std::make_unique<Resources>();
  }

  /// Where an anonymous resource lives. Null if the op uses the context's resources.
  Resources* own_resources() const { return own_resources_.get(); }

  std::vector<Tensor> run(std::vector<Tensor>& inputs, const RunServices& services) {
    for (size_t i = 0; i < wide_inputs_.size(); ++i) {
      inputs[i] = cast(inputs[i], wide_inputs_[i].dtype);
    }
    std::vector<Tensor*> pointers;
    pointers.reserve(inputs.size());
    for (Tensor& input : inputs) pointers.push_back(&input);
    std::vector<Tensor> outputs(outputs_.size());

    // The cached preparation serves one thread at a time. Another thread prepares the op anew.
    const bool is_free = !is_running_.exchange(true, std::memory_order_acquire);
    const auto release = [](std::atomic<bool>* flag) {
      flag->store(false, std::memory_order_release);
    };
    const std::unique_ptr<std::atomic<bool>, decltype(release)> claim(
        is_free ? &is_running_ : nullptr, release);
    Preparation spare;
    run_node(node_, {pointers.data(), all_true_.get(), outputs.data(), all_true_.get()},
             is_free ? preparation_ : spare, services);

    for (size_t i = 0; i < outputs.size(); ++i) {
      if (kHalves.contains(outputs_[i].dtype)) outputs[i] = cast(outputs[i], outputs_[i].dtype);
    }
    return outputs;
  }

 private:
  Node node_;  // With float32 for the half types that are computed through it.
  std::vector<Port> outputs_;
  std::vector<Port> wide_inputs_;  // Empty if nothing is upcast.
  std::unique_ptr<bool[]> all_true_;
  std::unique_ptr<Resources> own_resources_;
  std::atomic<bool> is_running_ = false;
  Preparation preparation_;
};

}  // namespace

class EagerContext::State {
 public:
  explicit State(SessionConfig config) : config_(std::move(config)) {}

  /// `library` is null for the context's own.
  std::vector<Tensor> run(std::string_view op, const Attrs& attrs, std::vector<Tensor>& inputs,
                          const FunctionLibrary* library) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      require(inputs[i].is_valid(), "{}: input {} is no tensor", op, i);
    }
    const Op* def = builtin_ops().find(op);
    const bool is_direct = def != nullptr && def->run != nullptr && !names_function(attrs);
    std::vector<Tensor> results;
    run_guarded([&] {
      results = is_direct ? run_kernel(*def, attrs, inputs) : run_plan(op, attrs, inputs, library);
    });
    return results;
  }

  template <class Read>
  auto read_functions(const Read& read) const {
    const std::shared_lock lock(functions_mutex_);
    return read(functions_);
  }

  void change_functions(FunctionRef<void(FunctionLibrary&)> change) {
    const std::lock_guard lock(functions_mutex_);
    const auto count_held = [&](const Planned& plan) {
      return std::ranges::count_if(plan.library, [&](const FunctionLibrary::value_type& used) {
        const auto found = functions_.find(used.first);
        return found != functions_.end() && found->second == used.second;
      });
    };
    // Drop each plan that used a function which the change removes or replaces. That includes plans
    // whose library came from the caller, since it may have been copied from this one.
    std::map<const Planned*, int64_t> held_before;
    plans_.for_each([&](const Planned& plan) { held_before[&plan] = count_held(plan); });
    change(functions_);
    plans_.erase_if([&](const Planned& plan) { return count_held(plan) < held_before[&plan]; });
  }

  void clear_caches() {
    kernels_.clear();
    plans_.clear();
    random_streams().rewind();
  }

  RandomStreams& random_streams() { return RandomStreams::of(resources_); }

 private:
  /// The environment that an op or a plan runs in.
  class View final : public Environment {
   public:
    /// `library` is null for the context's own.
    View(State& context, Resources& resources, const FunctionLibrary* library)
        : context_(context), resources_(resources), library_(library) {}

    Resources& resources() override { return resources_; }
    FileSystem& files() override { return *context_.files_; }
    std::vector<Tensor> call(const FunctionAttr& function, std::vector<Tensor> arguments) override {
      const NestedCall nested(function);
      return context_.run_plan(function.name, function.attrs, arguments, library_);
    }

   private:
    State& context_;
    Resources& resources_;
    const FunctionLibrary* library_;
  };

  struct Planned {
    Planned(State& context, Body body, size_t argument_count, FunctionLibrary functions,
            bool is_of_context)
        : library(std::move(functions)),
          view(context, context.resources_, is_of_context ? nullptr : &library),
          executable([body = std::move(body)] { return body; }, argument_count, library,
                     context.config_, view) {}

    FunctionLibrary library;  // All that it may call.
    View view;
    Executable executable;
  };

  std::vector<Tensor> run_kernel(const Op& op, const Attrs& attrs, std::vector<Tensor>& inputs) {
    Key key(op.name(), attrs, inputs);
    for (const Tensor& input : inputs) key.add(input.shape());
    const bool is_kept = key.is_complete() && op.effect != Effect::kHandle;
    std::shared_ptr<Kernel> kernel = is_kept ? kernels_.find(key.bytes()) : nullptr;
    if (!kernel) {
      kernel = std::make_shared<Kernel>(resolved_node(op.name(), attrs, dtypes_of(inputs)));
      if (is_kept) kernel = kernels_.keep(key.bytes(), std::move(kernel));
    }
    Resources* own = kernel->own_resources();
    View view(*this, own != nullptr ? *own : resources_, nullptr);
    return kernel->run(inputs, {.threads = threads_, .environment = &view});
  }

  std::vector<Tensor> run_plan(std::string_view op, const Attrs& attrs, std::vector<Tensor>& inputs,
                               const FunctionLibrary* library) {
    const std::shared_ptr<Planned> plan = library != nullptr
                                              ? plan_for(op, attrs, inputs, *library)
                                              : read_functions([&](const FunctionLibrary& own) {
                                                  return plan_for(op, attrs, inputs, own);
                                                });
    return plan->executable.run([&](size_t i) { return std::move(inputs[i]); });
  }

  std::shared_ptr<Planned> plan_for(std::string_view op, const Attrs& attrs,
                                    std::span<const Tensor> inputs,
                                    const FunctionLibrary& library) {
    const bool is_of_context = &library == &functions_;
    Key key(op, attrs, inputs);
    key.add(is_of_context);
    if (!is_of_context) {
      // Addresses identify the functions, since the cached plan keeps them alive.
      for (const auto& [name, function] : library)
        key.add(static_cast<const void*>(function.get()));
    }
    if (std::shared_ptr<Planned> cached = plans_.find(key.bytes())) return cached;

    auto plan = std::make_shared<Planned>(
        *this, checked_body(op, attrs, dtypes_of(inputs), library), inputs.size(),
        is_of_context ? functions_reached(op, attrs, library) : library, is_of_context);
    return key.is_complete() ? plans_.keep(key.bytes(), std::move(plan)) : plan;
  }

  const SessionConfig config_;
  const Threads threads_{config_.threads};
  const std::shared_ptr<FileSystem> files_ =
      config_.files ? config_.files : confined_files(disk(), {});
  Resources resources_;
  mutable std::shared_mutex functions_mutex_;
  FunctionLibrary functions_;
  LruCache<Kernel> kernels_{kMostKernels};
  LruCache<Planned> plans_{kMostCallPlans};
};

EagerContext::EagerContext(SessionConfig config)
    : state_(std::make_unique<State>(std::move(config))) {}

EagerContext::~EagerContext() = default;

std::vector<Tensor> EagerContext::run(std::string_view op, const Attrs& attrs,
                                      std::vector<Tensor> inputs) {
  return state_->run(op, attrs, inputs, nullptr);
}

std::vector<Tensor> EagerContext::run(std::string_view op, const Attrs& attrs,
                                      std::vector<Tensor> inputs, const FunctionLibrary& library) {
  return state_->run(op, attrs, inputs, &library);
}

std::shared_ptr<const Function> EagerContext::function(std::string_view name) const {
  return state_->read_functions([&](const FunctionLibrary& library) {
    const auto found = library.find(name);
    return found != library.end() ? found->second : nullptr;
  });
}

FunctionLibrary EagerContext::function_with_callees(std::string_view name) const {
  return state_->read_functions(
      [&](const FunctionLibrary& library) { return functions_reached(name, {}, library); });
}

void EagerContext::change_functions(FunctionRef<void(FunctionLibrary&)> change) {
  state_->change_functions(change);
}

RandomStreams& EagerContext::random_streams() { return state_->random_streams(); }

void EagerContext::clear_caches() { state_->clear_caches(); }

Body checked_body(std::string_view op, const Attrs& attrs, const std::vector<DType>& inputs,
                  const FunctionLibrary& library) {
  if (builtin_ops().find(op) != nullptr) {
    Node node = resolved_node(op, attrs, inputs);
    if (op.ends_with("PartitionedCall")) {
      check_arguments(node.attr<FunctionAttr>("f"), inputs, library);
    }
    const size_t output_count = output_ports(node).size();
    return body_around(std::move(node), inputs, output_count);
  }
  if (!library.contains(op)) refuse_callable(op);
  check_arguments({std::string(op), attrs}, inputs, library);
  Node node = make_node(op, {}, attrs);
  node.name = op;
  return body_around(std::move(node), inputs,
                     find_function(library, op).signature().outputs.size());
}

void add_callable(FunctionLibrary& library, const std::shared_ptr<const Function>& function,
                  const FunctionLibrary& callees) {
  require(builtin_ops().find(function->name()) == nullptr,
          "cannot add the function '{}': an op has that name", function->name());
  add_function(library, function, callees);
}

void refuse_callable(std::string_view name) {
  std::vector<std::string> ops;
  for (const Op* op : builtin_ops().all()) {
    if (!op->is_internal()) ops.emplace_back(op->name());
  }
  fail(Code::kNotFound, "there is no op or function named '{}'{}", name, suggest(name, ops));
}

}  // namespace tenon::core
