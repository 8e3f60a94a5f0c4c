#include "models/restore.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/text.h"
#include "codecs/checkpoint.h"
#include "models/random_state.h"
#include "ops/state/trainable.h"
#include "ops/state/variable.h"
#include "tensor/tensors.h"
#include "weights/weight_arena.h"

namespace tenon::core {
namespace {

// Fewer bytes than this are read before another thread would have started.
constexpr int64_t kFewestBytesPerThread = 2 << 20;

/// The slice that TensorFlow's name "whole/part_3" stands for, in the checkpoint ops' notation.
std::optional<StoredTensor> find_part(const Checkpoint& checkpoint, std::string_view name) {
  constexpr std::string_view kInfix = "/part_";
  const size_t at = name.rfind(kInfix);
  if (at == std::string_view::npos) return std::nullopt;
  const auto found = checkpoint.entries().find(name.substr(0, at));
  const std::string_view digits = name.substr(at + kInfix.size());
  const char* end = digits.data() + digits.size();
  size_t part = SIZE_MAX;
  if (found == checkpoint.entries().end() || std::from_chars(digits.data(), end, part).ptr != end ||
      part >= found->second.pieces.size()) {
    return std::nullopt;
  }
  std::vector<TensorSlice> slices;
  for (const CheckpointEntry::Piece& piece : found->second.pieces) slices.push_back(piece.slice);
  std::ranges::sort(slices, [](const TensorSlice& a, const TensorSlice& b) {
    return std::ranges::lexicographical_compare(a, b, {}, &Extent::start, &Extent::start);
  });
  std::string sizes;
  for (const int64_t size : found->second.shape) sizes += fmt::format("{} ", size);
  std::vector<std::string> extents;
  for (const auto [start, length] : slices[part]) {
    extents.push_back(length == Extent::kWhole ? "-" : fmt::format("{},{}", start, length));
  }
  return StoredTensor{found->first, sizes + join(extents, ":")};
}

/// Whether the variable takes a stored tensor of a half type as float32. An optimiser's slots are
/// float32, but in the first release's checkpoints they have the dtype of the variable that they
/// serve.
bool upcasts(const Node& variable, DType stored) {
  return kHalves.contains(stored) && !is_trainable(variable) &&
         variable.attr<DType>("dtype") == f32;
}

class Restorer {
 public:
  Restorer(Session& session, const RestoreRequest& request)
      : session_(session),
        graph_(session.graph()),
        request_(request),
        checkpoint_(request.files, request.prefix, request.memory) {}

  void restore() {
    load(request_.plan.bindings);
    run_steps();
    load(bindings_by_name());
    load(find_bindings(graph_));
    upcast_slots();
    check_some_restored();
    explain_unrestored();
    const RandomStreams::Positions positions = read_random_state(checkpoint_);
    if (!positions.empty()) RandomStreams::of(session_.resources()).seek(positions);
  }

 private:
  std::shared_ptr<Variable> variable(const Node& node) const {
    try {
      return variable_for(node, session_.resources());
    } catch (const Error&) {
      throw current_error(describe(node));
    }
  }

  bool has(const StoredTensor& source) const { return checkpoint_.entries().contains(source.key); }

  Tensor read(const StoredTensor& source) const {
    if (source.slice.empty()) return checkpoint_.read(source.key);
    return checkpoint_.read(source.key, parse_slice_spec(source.slice).slice);
  }

  void check_fit(const Binding& binding) const {
    const Node& node = graph_[binding.variable];
    const StoredTensor& source = binding.source;
    const CheckpointEntry& entry = checkpoint_.entry(source.key);
    const DType dtype = node.attr<DType>("dtype");
    const Shape shape = !source.slice.empty()     ? parse_slice_spec(source.slice).whole
                        : binding.has_fixed_shape ? declared_variable_shape(node)
                                                  : Shape::unknown();
    const bool has_dtype = entry.dtype == dtype || upcasts(node, entry.dtype);
    if (has_dtype && compatible(entry.shape, shape)) return;
    fail(
        "the variable '{}' is {}, but the checkpoint '{}' holds {}{}; use the checkpoint that was "
        "written with this graph",
        node.name, describe(dtype, shape), request_.prefix, describe(entry.dtype, entry.shape),
        source.key == node.name ? "" : fmt::format(" as '{}'", source.key));
  }

  struct Read {
    Variable* target;
    const StoredTensor* source;
    int64_t bytes;
  };

  /// Each thread reads a run of neighbouring tensors, into an arena of just their size.
  void read_all(std::span<const Read> reads) const {
    int64_t total = 0;
    for (const Read& read : reads) total = add_dims(total, read.bytes);
    const int64_t share_count =
        std::clamp<int64_t>(total / kFewestBytesPerThread, 1, request_.threads.count());
    std::vector<std::vector<Read>> shares(share_count);
    int64_t earlier = 0;
    for (const Read& read : reads) {
      shares[(earlier + read.bytes / 2) / (total / share_count + 1)].push_back(read);
      earlier += read.bytes;
    }
    request_.threads.for_each(share_count, [&](int64_t index, int) {
      int64_t bytes = 0;
      for (const Read& one : shares[index]) bytes += one.bytes;
      const WeightArena arena(bytes);
      for (const Read& one : shares[index]) one.target->assign(read(*one.source));
    });
  }

  /// Reads those that the checkpoint has, for variables that have no value yet.
  void load(std::span<const Binding> bindings) {
    std::vector<Read> reads;
    std::set<Variable*> taken;
    for (const Binding& binding : bindings) {
      if (!has(binding.source)) continue;
      Variable* target = variable(graph_[binding.variable]).get();
      if (target->is_initialized() || !taken.insert(target).second) continue;
      check_fit(binding);
      if (binding.is_left_to_step) continue;
      const CheckpointEntry& entry = checkpoint_.entry(binding.source.key);
      const std::string& slice = binding.source.slice;
      if (entry.leave_in_file && slice.empty()) {
        target->assign_weight(entry.leave_in_file());
        continue;
      }
      const Shape shape =
          slice.empty() ? entry.shape : slice_shape(parse_slice_spec(slice).slice, entry.shape);
      reads.push_back({target, &binding.source, arena_bytes(entry.dtype, shape)});
    }
    read_all(reads);
  }

  using Sources = std::map<std::string, StoredTensor>;

  /// The stored tensors that a step needs, by the names of the outputs that would read them.
  /// Nothing if it needs an op that Tenon lacks.
  std::optional<Sources> sources_of(NodeId step) const {
    Sources sources;
    std::set<NodeId> seen;
    for (std::vector<NodeId> pending = {step}; !pending.empty();) {
      const Node& node = graph_[pending.back()];
      pending.pop_back();
      if (node.def == nullptr && !graph_.functions.contains(node.op)) return std::nullopt;
      for (const Output& input : node.inputs) {
        if (std::optional<StoredTensor> source = stored_tensor(graph_, input)) {
          sources.emplace(graph_.name_of(input), *std::move(source));
        } else if (seen.insert(input.node).second) {
          pending.push_back(input.node);
        }
      }
    }
    return sources;
  }

  /// One checkpoint op often reads every tensor, so the few that steps need are fed past it.
  void run_steps() {
    Sources sources;
    std::vector<std::string> targets;
    const auto is_stored = [&](const auto& named) { return has(named.second); };
    for (const NodeId step : request_.plan.steps) {
      std::optional<Sources> needed = sources_of(step);
      if (!needed) continue;
      // A variable without a value is noticed when it is read. An empty table would not be.
      if (is_assignment(graph_[step]) && !std::ranges::all_of(*needed, is_stored)) continue;
      sources.merge(*needed);
      targets.push_back(graph_[step].name);
    }
    if (targets.empty()) return;
    std::vector<Feed> feeds(request_.feeds.begin(), request_.feeds.end());
    for (const auto& [name, source] : sources) feeds.push_back({name, read(source)});
    try {
      session_.run({.feeds = feeds, .targets = targets});
    } catch (const Error&) {
      throw current_error(fmt::format("cannot restore the checkpoint '{}'", request_.prefix));
    }
    has_run_steps_ = true;
  }

  std::vector<Binding> bindings_by_name() const {
    std::vector<Binding> bindings;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (!is_variable(node)) continue;
      bindings.push_back({id, {node.name}});
      bindings.push_back({id, {variable(node)->name()}});
      if (auto part = find_part(checkpoint_, node.name)) bindings.push_back({id, *std::move(part)});
    }
    return bindings;
  }

  void upcast_slots() const {
    for (const Node& node : graph_) {
      if (!is_variable(node) || node.fault || !upcasts(node, DType::kFloat16)) continue;
      const std::shared_ptr<Variable> slot = variable(node);
      if (kHalves.contains(slot->dtype())) slot->assign(cast(slot->snapshot(), f32));
    }
  }

  void check_some_restored() const {
    std::vector<std::string> wanted;
    for (const Node& node : graph_) {
      if (!is_variable(node)) continue;
      if (variable(node)->is_initialized()) return;
      wanted.push_back(node.name);
    }
    if (wanted.empty() || has_run_steps_ || !request_.is_needed) return;
    std::vector<std::string> held;
    for (const auto& [key, entry] : checkpoint_.entries()) held.push_back(key);
    constexpr size_t kShown = 4;
    fail(
        Code::kNotFound,
        "the checkpoint '{}' has none of the graph's variables, which are {}; it holds {}. Use the "
        "checkpoint that was written with this graph",
        request_.prefix, quoted_list(wanted, kShown),
        held.empty() ? "nothing" : quoted_list(held, kShown));
  }

  void explain_unrestored() const {
    for (const Node& node : graph_) {
      if (!is_variable(node) || node.fault || variable(node)->is_initialized()) continue;
      variable(node)->set_advice(fmt::format(
          "the checkpoint '{}' lacks it, so use another, or run the variable's initializer",
          request_.prefix));
    }
  }

  Session& session_;
  const Graph& graph_;
  const RestoreRequest& request_;
  Checkpoint checkpoint_;
  bool has_run_steps_ = false;
};

}  // namespace

void restore_variables(Session& session, const RestoreRequest& request) {
  Restorer(session, request).restore();
}

}  // namespace tenon::core
