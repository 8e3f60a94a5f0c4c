#include "runtime/setup.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "base/fork.h"
#include "graph/evaluate.h"
#include "ops/state/variable.h"
#include "weights/weight.h"

namespace tenon::core {
namespace {

using Entry = WeightStore::Entry;

// The serial number of what comes from a variable that cannot be read.
constexpr uint64_t kUnreadable = std::numeric_limits<uint64_t>::max();

/// Spells out an op and what it is applied to. Equal keys mean equal results.
class EntryKey {
 public:
  const std::string& bytes() const { return bytes_; }
  void clear() { bytes_.clear(); }

  template <class T>
    requires std::is_scalar_v<T>
  void add(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T));  // NOLINT(*-sizeof-*)
  }
  void add(std::string_view text) {
    add(text.size());
    bytes_ += text;
  }
  void add(const Shape& shape) {
    add(shape.rank());
    for (const int64_t size : shape.dims()) add(size);
  }
  /// A large tensor is known by its address. Whoever holds the entry also holds the tensor, so no
  /// other can have that address meanwhile.
  void add(const Tensor& tensor) {
    constexpr int64_t kMostSpeltOut = 32;
    add(tensor.dtype());
    add(tensor.shape());
    if (!kPlain.contains(tensor.dtype()) || tensor.size() > kMostSpeltOut) {
      return add(raw_data(tensor));
    }
    add(std::string_view(storage<char>(tensor), tensor.bytes().size()));
  }
  void add(const FunctionAttr& function) {
    add(std::string_view(function.name));
    add(function.attrs);
  }
  void add(const Attrs& attrs) {
    for (const auto& [name, value] : attrs) {
      if (name == "_output_shapes" || name == "_class") continue;
      add(std::string_view(name));
      add_value(value);
    }
    add(std::numeric_limits<size_t>::max());  // No name has this length.
  }

 private:
  template <class T>
  void add_items(const AttrValue& value) {
    if (!value.is_list()) return add(value.get<T>());
    add(value.get<std::vector<T>>().size());
    for (const T& item : value.get<std::vector<T>>()) add(item);
  }

  void add_value(const AttrValue& value) {
    const std::shared_ptr<Weight> weight = value.weight();
    add(std::array<char, 3>{static_cast<char>(value.kind()), static_cast<char>(value.is_list()),
                            static_cast<char>(weight != nullptr)});
    if (weight) return add(weight->serial());
    switch (value.kind()) {
      case AttrValue::Kind::kString: return add_items<std::string>(value);
      case AttrValue::Kind::kInt: return add_items<int64_t>(value);
      case AttrValue::Kind::kFloat: return add_items<float>(value);
      case AttrValue::Kind::kBool: return add_items<bool>(value);
      case AttrValue::Kind::kType: return add_items<DType>(value);
      case AttrValue::Kind::kShape: return add_items<Shape>(value);
      case AttrValue::Kind::kTensor: return add_items<Tensor>(value);
      case AttrValue::Kind::kFunction: return add_items<FunctionAttr>(value);
      case AttrValue::Kind::kPlaceholder: return add(value.get<AttrPlaceholder>().name);
      case AttrValue::Kind::kNone: return;
    }
  }
  void add(const std::array<char, 3>& tag) { bytes_.append(tag.data(), tag.size()); }

  std::string bytes_;
};

/// For each slot that setup fills, the step that fills it.
std::vector<int32_t> setup_producers(const Plan& plan) {
  std::vector<int32_t> producers(plan.slot_count, -1);
  for (int32_t at = 0; at < std::ssize(plan.setup.steps); ++at) {
    const Range outputs = plan.setup.steps[at].outputs;
    std::fill_n(producers.begin() + outputs.first, outputs.count, at);
  }
  return producers;
}

std::span<const Slot> setup_inputs(const Plan& plan, const Step& step) {
  return std::span(plan.setup.inputs).subspan(step.inputs.first, step.inputs.count);
}

bool gives_weight_object(const Step& step) {
  return step.node->op == "_Weight" || step.node->op == "_ConstantWeight";
}

}  // namespace

/// One pass through the setup program, with the store locked.
class Setup::Filler final : public StepObserver {
 public:
  explicit Filler(const Setup& setup)
      : plan_(setup.plan_),
        steps_(plan_.setup.steps),
        services_(setup.services_),
        entries_(setup.entries_),
        producers_(setup_producers(plan_)),
        is_wanted_(plan_.slot_count, false),
        must_run_(steps_.size(), false),
        execution_(plan_, plan_.setup, services_) {}

  void fill(PlanWeights& weights) {
    errors_ = &weights.errors;
    read_sources();
    const std::vector<Slot> stand_ins = choose_steps();
    execution_.run(errors_, this);

    for (size_t i = 0; i < plan_.weights.size(); ++i) {
      const Tensor* stored = place_in_store(plan_.weights[i]);
      weights.values.push_back(stored != nullptr ? *stored : execution_[plan_.weights[i]]);
      const auto failed = errors_->find(stand_ins[i]);
      if (failed != errors_->end()) errors_->emplace(plan_.weights[i], failed->second);
    }
    // A step may have been reading a weight's raw elements at the time that it was packed.
    for (const Tensor& source : sources_) object_of<Weight>(source).trim();
  }

  bool before(const Step& /*step*/, int32_t at) override { return must_run_[at]; }

  /// Stores results at once, so that a run which is stopped halfway has not worked in vain.
  void after(const Step& step, int32_t at) override {
    execution_.forget(at);
    for (Slot slot = step.outputs.first; slot < step.outputs.first + step.outputs.count; ++slot) {
      Tensor* stored = is_wanted_[slot] ? place_in_store(slot) : nullptr;
      if (stored != nullptr && !stored->is_valid()) *stored = execution_[slot];
    }
  }

  bool recovers(const Step& step, const Error& error) override {
    for (Slot slot = step.outputs.first; slot < step.outputs.first + step.outputs.count; ++slot) {
      execution_[slot] = {};
      errors_->emplace(slot, error);
    }
    return true;
  }

 private:
  /// Takes each variable's current value once, and empties the entries that come from older ones.
  void read_sources() {
    for (const Slot slot : plan_.weights) is_wanted_[slot] = true;
    for (int32_t at = 0; at < std::ssize(steps_); ++at) {
      if (!entries_[at]) continue;
      const Step& step = steps_[at];
      uint64_t serial = gives_weight_object(step) ? read_source(step) : 0;
      for (const Slot slot : setup_inputs(plan_, step)) {
        serial = std::max(serial, entries_[producers_[slot]]->serial);
      }
      Entry& entry = *entries_[at];
      if (std::exchange(entry.serial, serial) != serial) entry.outputs.clear();
      if (gives_weight_object(step)) after(step, at);
    }
  }

  uint64_t read_source(const Step& step) {
    constexpr bool kIsNeeded = true;
    Tensor& source = execution_[step.outputs.first];
    try {
      Preparation preparation;
      run_node(*step.node, {nullptr, nullptr, &source, &kIsNeeded}, preparation, services_);
    } catch (const Error& error) {
      recovers(step, error);
      return kUnreadable;
    }
    return object_of<Weight>(sources_.emplace_back(source)).serial();
  }

  /// Marks the steps that the missing weights need. Of several equal weights only the first is
  /// computed, so this gives for each weight the slot that stands for it.
  std::vector<Slot> choose_steps() {
    std::map<const Tensor*, Slot> missing;
    std::vector<Slot> stand_ins;
    for (const Slot slot : plan_.weights) {
      const Tensor* stored = place_in_store(slot);
      if (stored != nullptr && stored->is_valid()) {
        stand_ins.push_back(kNoSlot);
        continue;
      }
      stand_ins.push_back(stored != nullptr ? missing.emplace(stored, slot).first->second : slot);
      must_run_[producers_[stand_ins.back()]] = true;
    }
    for (auto at = std::ssize(steps_) - 1; at >= 0; --at) {
      if (!must_run_[at]) continue;
      for (const Slot slot : setup_inputs(plan_, steps_[at])) must_run_[producers_[slot]] = true;
      if (gives_weight_object(steps_[at])) must_run_[at] = false;
    }
    return stand_ins;
  }

  /// Null if the slot's step has no entry.
  Tensor* place_in_store(Slot slot) {
    const Range outputs = steps_[producers_[slot]].outputs;
    Entry* entry = entries_[producers_[slot]].get();
    if (entry == nullptr) return nullptr;
    entry->outputs.resize(outputs.count);
    return &entry->outputs[slot - outputs.first];
  }

  const Plan& plan_;
  const std::vector<Step>& steps_;
  const RunServices& services_;
  const std::vector<std::shared_ptr<Entry>>& entries_;
  const std::vector<int32_t> producers_;
  std::vector<bool> is_wanted_;  // For each slot, whether the plan's runs read it.
  std::vector<bool> must_run_;   // For each step.
  std::vector<Tensor> sources_;
  WeightErrors* errors_ = nullptr;
  Execution execution_;
};

// There is no buffer pool, so that each weight takes no more memory than it needs.
Setup::Setup(const Plan& plan, Environment& environment, Threads threads)
    : plan_(plan),
      services_{.threads = threads, .environment = &environment},
      store_(environment.resources().singleton<WeightStore>()) {
  for (const Node* node : plan.variables) {
    variables_.push_back(variable_for(*node, environment.resources()));
  }
  const std::vector<int32_t> producers = setup_producers(plan);
  std::vector<bool> is_read(plan.setup.steps.size(), false);
  for (const Slot slot : plan.setup.inputs) is_read[producers[slot]] = true;

  EntryKey key;
  for (const Step& step : plan.setup.steps) {
    if (step.node->op == "Const" && !is_read[entries_.size()]) {
      entries_.emplace_back();
      continue;
    }
    key.clear();
    key.add(step.node->def);
    key.add(step.node->attrs);
    for (const Slot slot : setup_inputs(plan, step)) {
      key.add(entries_[producers[slot]]->id);
      key.add(slot - plan.setup.steps[producers[slot]].outputs.first);
    }
    entries_.push_back(store_->entry(key.bytes()));
  }
}

PlanWeights Setup::run() const {
  const ForkGuard while_locked;
  const std::lock_guard lock(store_->filling_mutex());
  PlanWeights weights;
  for (const auto& variable : variables_) weights.versions.push_back(variable->version());
  Filler(*this).fill(weights);
  return weights;
}

bool Setup::is_current(const PlanWeights& weights) const {
  for (size_t i = 0; i < variables_.size(); ++i) {
    if (variables_[i]->version() != weights.versions[i]) return false;
  }
  // What failed for want of memory may succeed now.
  return std::ranges::none_of(weights.errors, [](const auto& failure) {
    return failure.second.code() == Code::kResourceExhausted;
  });
}

}  // namespace tenon::core
