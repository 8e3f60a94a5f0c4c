#include "models/merge_joints.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "models/signature.h"
#include "tensor/tensors.h"
#include "transforms/merge.h"

namespace tenon::core {
namespace {

using Entries = std::vector<SignatureEntry>;
using Strings = std::vector<std::string>;

std::string with_type(const SignatureEntry& entry) {
  return fmt::format("'{}' ({})", entry.key, describe(entry.dtype, entry.shape));
}

/// Pairs the outputs of one part with the inputs of the next.
class Matcher {
 public:
  Matcher(std::span<const ModelPart> parts, size_t first)
      : outputs_(parts[first].signature.outputs),
        inputs_(parts[first + 1].signature.inputs),
        giver_(describe_graph(first, parts[first].name)),
        taker_(describe_graph(first + 1, parts[first + 1].name)),
        sources_(inputs_.size()) {}

  /// Says whether the two parts have its ends.
  bool connect(const Connection& connection) {
    const SignatureEntry* output = match_entry(outputs_, connection.output);
    const SignatureEntry* input = match_entry(inputs_, connection.input);
    if (output == nullptr || input == nullptr) return false;
    const SignatureEntry*& source = sources_[input - inputs_.data()];
    require(source == nullptr || source == output, "the input {} is connected to two outputs",
            end_of(*input, taker_).label);
    source = output;
    return true;
  }

  Entries finish() && {
    match_keys();
    match_types();
    Entries sources;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      check_joint(end_of(*sources_[i], giver_), end_of(inputs_[i], taker_));
      sources.push_back(*sources_[i]);
    }
    return sources;
  }

 private:
  static JointEnd end_of(const SignatureEntry& entry, const std::string& owner) {
    const bool is_alias = parse_tensor_name(entry.key).node != parse_tensor_name(entry.tensor).node;
    const std::string tensor = is_alias ? fmt::format(" ('{}')", entry.tensor) : "";
    return {fmt::format("'{}'{} of {}", entry.key, tensor, owner), entry.dtype, entry.shape};
  }

  /// Tells whether an output could feed that input.
  auto fitting(size_t input) const {
    return [&wanted = inputs_[input]](const SignatureEntry* output) {
      return can_join({{}, output->dtype, output->shape}, {{}, wanted.dtype, wanted.shape});
    };
  }

  void match_keys() {
    std::map<std::string_view, const SignatureEntry*> by_key;
    for (const SignatureEntry& output : outputs_) by_key.emplace(output.key, &output);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (sources_[i] == nullptr) sources_[i] = by_key[inputs_[i].key];
    }
  }

  /// Keys have no order, so an input takes a spare output only if no other one fits it. That may
  /// in turn leave another input one choice.
  void match_types() {
    require(!inputs_.empty(), "{} has no input for the outputs of {}", taker_, giver_);
    const std::set<const SignatureEntry*> taken(sources_.begin(), sources_.end());
    std::vector<const SignatureEntry*> spare;
    for (const SignatureEntry& output : outputs_) {
      if (!taken.contains(&output)) spare.push_back(&output);
    }
    std::map<size_t, int64_t> choices;  // For each input that has no source yet.
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (sources_[i] == nullptr) choices[i] = std::ranges::count_if(spare, fitting(i));
    }
    while (!choices.empty()) {
      const auto next = std::ranges::find_if(choices, [](auto entry) { return entry.second == 1; });
      if (next == choices.end()) return refuse_unpaired(choices, spare);
      const auto output = std::ranges::find_if(spare, fitting(next->first));
      sources_[next->first] = *output;
      choices.erase(next);
      for (auto& [input, count] : choices) count -= fitting(input)(*output) ? 1 : 0;
      spare.erase(output);
    }
  }

  void refuse_unpaired(const std::map<size_t, int64_t>& choices,
                       std::span<const SignatureEntry* const> spare) const {
    if (choices.size() == 1 && spare.size() == 1) {
      check_joint(end_of(*spare[0], giver_), end_of(inputs_[choices.begin()->first], taker_));
    }
    Strings wanted;
    for (const auto& [input, count] : choices) wanted.push_back(with_type(inputs_[input]));
    Strings offered;
    for (const SignatureEntry* output : spare) offered.push_back(with_type(*output));
    fail("cannot tell what feeds {} of {}, since {} has {} to spare; connect an output to each",
         join(wanted, ", "), taker_, giver_, offered.empty() ? "no output" : join(offered, ", "));
  }

  const Entries& outputs_;
  const Entries& inputs_;
  std::string giver_;
  std::string taker_;
  std::vector<const SignatureEntry*> sources_;  // By input.
};

std::string list_with_types(const Entries& entries) {
  Strings texts;
  for (const SignatureEntry& entry : entries) texts.push_back(with_type(entry));
  return texts.empty() ? "none" : join(texts, ", ");
}

/// `entries` in the order of their partners among `wanted`. Nothing if one has no sure partner.
std::optional<Entries> in_order_of(const Entries& wanted, const Entries& entries) {
  if (wanted.size() != entries.size()) return std::nullopt;
  const auto fit = [](const SignatureEntry& a, const SignatureEntry& b) {
    return can_join({{}, a.dtype, a.shape}, {{}, b.dtype, b.shape});
  };
  const auto has_key = [](const Entries& among, const SignatureEntry& entry) {
    return std::ranges::count(among, entry.key, &SignatureEntry::key) > 0;
  };
  Entries ordered;
  for (const SignatureEntry& first : wanted) {
    const bool is_keyed = has_key(entries, first);
    const auto is_partner = [&](const SignatureEntry& entry) {
      return fit(first, entry) && (is_keyed ? entry.key == first.key : !has_key(wanted, entry));
    };
    if (std::ranges::count_if(entries, is_partner) != 1) return std::nullopt;
    const SignatureEntry& partner = *std::ranges::find_if(entries, is_partner);
    if (has_key(ordered, partner)) return std::nullopt;
    ordered.push_back(partner);
  }
  return ordered;
}

}  // namespace

Joints find_joints(std::span<const ModelPart> parts, std::span<const Connection> connections) {
  std::vector<Matcher> matchers;
  for (size_t first = 0; first + 1 < parts.size(); ++first) matchers.emplace_back(parts, first);
  for (const Connection& connection : connections) {
    bool is_used = false;
    for (Matcher& matcher : matchers) is_used |= matcher.connect(connection);
    require(is_used, "no model with an output '{}' is followed by one with an input '{}'",
            connection.output, connection.input);
  }
  Joints joints;
  for (Matcher& matcher : matchers) joints.push_back(std::move(matcher).finish());
  return joints;
}

void align_signatures(std::span<ModelPart> parts) {
  for (size_t k = 0; k < parts.size(); ++k) {
    Signature& signature = parts[k].signature;
    const std::string name = describe_graph(k, parts[k].name);
    std::erase_if(signature.outputs,
                  [](const SignatureEntry& output) { return !kFloating.contains(output.dtype); });
    require(!signature.outputs.empty(), "{} has no floating-point output to average", name);
    for (const auto side : {&Signature::inputs, &Signature::outputs}) {
      const Entries& wanted = parts[0].signature.*side;
      std::optional<Entries> ordered = in_order_of(wanted, signature.*side);
      require(
          ordered.has_value(),
          "the {} of an ensemble must pair off by key, or by dtype and shape, but {} has {} and "
          "{} has {}",
          side == &Signature::inputs ? "inputs" : "outputs", describe_graph(0, parts[0].name),
          list_with_types(wanted), name, list_with_types(signature.*side));
      signature.*side = std::move(*ordered);
    }
  }
}

}  // namespace tenon::core
