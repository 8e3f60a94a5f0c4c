#include "transforms/extension.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <utility>

#include "base/fail.h"
#include "ops/registry.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

// These two attributes are followed by the number of outputs of the form that they describe. The
// op is empty for a node whose op was the name of its function.
constexpr std::string_view kFormOp = "_op_with_outputs_";
constexpr std::string_view kFormCallees = "_callees_with_outputs_";

// The first lists the types of the first outputs. XLA cannot compile values whose shapes vary.
constexpr std::array kSetAside{"_unheld_fields", "_XlaMustCompile"};

std::string form_attr(std::string_view stem, int64_t outputs) {
  return fmt::format("{}{}", stem, outputs);
}

std::string aside_attr(std::string_view name) { return fmt::format("_before_gradient{}", name); }

void rename_attr(Attrs& attrs, const std::string& from, const std::string& to) {
  const AttrValue* value = attrs.find(from);
  if (value == nullptr) return;
  attrs.set(to, *value);
  attrs.erase(from);
}

/// The numbers of outputs of the node's earlier forms.
std::set<int32_t> recorded_forms(const Node& node) {
  std::set<int32_t> forms;
  for (const Attr& attr : node.attrs) {
    if (!attr.name.starts_with(kFormOp)) continue;
    int32_t outputs = 0;
    std::from_chars(attr.name.data() + kFormOp.size(), attr.name.data() + attr.name.size(),
                    outputs);
    forms.insert(outputs);
  }
  return forms;
}

template <class T>
void shorten_list(Attrs& attrs, std::string_view name, size_t size) {
  const AttrValue* value = attrs.find(name);
  if (value == nullptr || !value->holds<std::vector<T>>()) return;
  std::vector<T> items = value->get<std::vector<T>>();
  items.resize(std::min(size, items.size()));
  attrs.set(name, std::move(items));
}

}  // namespace

void record_form(Node& extended, const Node& node, int32_t output_count,
                 const FunctionLibrary& library) {
  Attrs& attrs = extended.attrs;
  if (attrs.find(kAwaitedOutputs) == nullptr) attrs.set(kAwaitedOutputs, output_count);
  for (const char* name : kSetAside) rename_attr(attrs, name, aside_attr(name));
  // A gradient that added no output has left the record of the earlier form.
  if (attrs.find(form_attr(kFormOp, output_count)) != nullptr) return;
  attrs.set(form_attr(kFormOp, output_count), node.def != nullptr ? node.op : "");
  attrs.set(form_attr(kFormCallees, output_count), callees_of(node, library));
}

bool retract(Node& node, int32_t last_read) {
  if (node.def == nullptr || node.fault || node.attrs.find(kAwaitedOutputs) == nullptr) {
    return false;
  }
  const std::set<int32_t> forms = recorded_forms(node);
  const auto form = forms.upper_bound(last_read);
  if (form == forms.end()) return false;
  const int32_t outputs = *form;
  const std::string op = node.attr<std::string>(form_attr(kFormOp, outputs));
  const auto callees = node.attr<std::vector<FunctionAttr>>(form_attr(kFormCallees, outputs));
  require(!callees.empty(), "{} records a form without a function", describe(node));

  node.op = op.empty() ? callees[0].name : op;
  node.def = op.empty() ? nullptr : builtin_ops().find(op);
  if (op.empty()) {
    node.attrs = callees[0].attrs;
    return true;
  }
  set_callees(node, callees);
  if (functional_kind(node, {}) == Functional::kLoop) {
    node.inputs.resize(std::min<size_t>(outputs, node.inputs.size()));
  }
  for (const char* name : {"T", "Tout"}) shorten_list<DType>(node.attrs, name, outputs);
  for (const char* name : {"output_shapes", "_output_shapes"}) {
    shorten_list<Shape>(node.attrs, name, outputs);
  }
  for (auto later = form; later != forms.end(); ++later) {
    node.attrs.erase(form_attr(kFormOp, *later));
    node.attrs.erase(form_attr(kFormCallees, *later));
  }
  if (node.attr<int64_t>(kAwaitedOutputs) == outputs) {
    node.attrs.erase(kAwaitedOutputs);
    for (const char* name : kSetAside) rename_attr(node.attrs, aside_attr(name), name);
  }
  return true;
}

Body retract_extensions(Body body) {
  std::vector<int32_t> last_read(body.nodes.size());
  const auto note = [&](Output read) {
    last_read[read.node] = std::max(last_read[read.node], read.index);
  };
  std::ranges::for_each(body.results, note);
  for (const Node& node : body.nodes) std::ranges::for_each(node.inputs, note);
  bool is_changed = false;
  for (size_t id = 0; id < body.nodes.size(); ++id) {
    is_changed |= retract(body.nodes[id], last_read[id]);
  }
  return is_changed ? prune(std::move(body)) : std::move(body);
}

}  // namespace tenon::core
