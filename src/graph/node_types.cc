#include "graph/node_types.h"

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "graph/op.h"

namespace tenon::core {
namespace {

// Far above any real node, and low enough that a damaged count cannot exhaust memory.
constexpr int64_t kMostTensorsPerArg = 1 << 20;

template <class Visit>
void for_each_port(const Node& node, const std::vector<ArgSchema>& args, const Visit& visit) {
  for (const ArgSchema& arg : args) {
    if (arg.is_type_list) {
      for (const DType dtype : node.attr<std::vector<DType>>(arg.type_attr)) visit({&arg, dtype});
    } else {
      const DType dtype = arg.type_attr.empty() ? arg.dtype : node.attr<DType>(arg.type_attr);
      for (int left = arg_size(node, arg); left > 0; --left) visit({&arg, dtype});
    }
  }
}

std::vector<Port> ports(const Node& node, const std::vector<ArgSchema>& args) {
  std::vector<Port> result;
  result.reserve(args.size());
  for_each_port(node, args, [&](Port port) { result.push_back(port); });
  return result;
}

/// Sets the attributes that `arg` refers to from the dtypes of the tensors that it was given.
void deduce_attrs(Node& node, const ArgSchema& arg, std::span<const DType> given) {
  if (!arg.count_attr.empty() && node.attrs.find(arg.count_attr) == nullptr) {
    node.attrs.set(arg.count_attr, static_cast<int64_t>(given.size()));
  }
  if (arg.type_attr.empty() || node.attrs.find(arg.type_attr) != nullptr) return;
  if (arg.is_type_list) {
    node.attrs.set(arg.type_attr, std::vector<DType>(given.begin(), given.end()));
  } else if (!given.empty() && given[0] != DType::kInvalid) {
    const AttrValue* fallback = node.find_attr(arg.type_attr);
    if (fallback == nullptr || fallback->get<DType>() != given[0]) {
      node.attrs.set(arg.type_attr, given[0]);
    }
  }
}

void deduce_attrs(Node& node, std::span<const DType> inputs) {
  const std::vector<ArgSchema>& args = node.def->signature().inputs;
  for (size_t i = 0; i < args.size(); ++i) {
    const ArgSchema& arg = args[i];
    const std::string& size_attr = arg.is_type_list ? arg.type_attr : arg.count_attr;
    // If the length of a list is not stated, each other argument takes one input, and the lists
    // with that length share the rest equally.
    const std::span rest = std::span(args).subspan(i);
    const size_t lists = arg.count_attr.empty()
                             ? 1
                             : std::ranges::count(rest, arg.count_attr, &ArgSchema::count_attr);
    const size_t others = std::min(rest.size() - lists, inputs.size());
    const size_t size = size_attr.empty() || node.find_attr(size_attr) != nullptr
                            ? static_cast<size_t>(arg_size(node, arg))
                            : (inputs.size() - others) / lists;
    if (size > inputs.size()) return;
    deduce_attrs(node, arg, inputs.first(size));
    inputs = inputs.subspan(size);
  }
}

void check_dtype(const AttrSchema& attr, DType dtype) {
  if (!(attr.dtypes.empty() ? kAnyDType : attr.dtypes).contains(dtype)) {
    fail("{} is not supported for the attribute '{}'", dtype, attr.name);
  }
}

void check_attr(const AttrSchema& attr, const AttrValue& value) {
  const bool is_empty_list = value.is_list() && value.kind() == AttrValue::Kind::kNone;
  if (value.is_list() != attr.is_list || (value.kind() != attr.kind && !is_empty_list)) {
    fail("the attribute '{}' must be of the kind {}, but is {}", attr.name,
         kind_name(attr.kind, attr.is_list), kind_name(value.kind(), value.is_list()));
  }
  if (value.holds<DType>()) {
    check_dtype(attr, value.get<DType>());
  } else if (value.holds<std::vector<DType>>()) {
    for (const DType dtype : value.get<std::vector<DType>>()) check_dtype(attr, dtype);
  } else if (value.holds<std::string>() && !attr.choices.empty()) {
    const auto& chosen = value.get<std::string>();
    if (std::find(attr.choices.begin(), attr.choices.end(), chosen) == attr.choices.end()) {
      fail("the attribute '{}' is '{}', but the choices are {}", attr.name, chosen,
           quoted_list(attr.choices));
    }
  }
}

}  // namespace

int arg_size(const Node& node, const ArgSchema& arg) {
  if (arg.is_type_list) {
    return static_cast<int>(node.attr<std::vector<DType>>(arg.type_attr).size());
  }
  if (arg.count_attr.empty()) return 1;
  const int64_t count = node.attr<int64_t>(arg.count_attr);
  require(count >= 0 && count <= kMostTensorsPerArg, "the attribute '{}' cannot be {}",
          arg.count_attr, count);
  if (!is_within(Limit::kGraphNodes, count)) {
    refuse_over(Limit::kGraphNodes, fmt::format("{} tensors are too many for one node", count));
  }
  return static_cast<int>(count);
}

std::vector<Port> input_ports(const Node& node) {
  return ports(node, node.def->signature().inputs);
}

std::vector<Port> output_ports(const Node& node) {
  return ports(node, node.def->signature().outputs);
}

void resolve_types(Node& node, std::span<const DType> inputs) {
  const Schema& schema = node.def->signature();
  deduce_attrs(node, inputs);
  for (const AttrSchema& attr : schema.attrs) check_attr(attr, node.attr_value(attr.name));

  size_t count = 0;
  for (const ArgSchema& arg : schema.inputs) count += arg_size(node, arg);
  require(count == inputs.size(), "it takes {} inputs, but has {}", count, inputs.size());
  size_t i = 0;
  for_each_port(node, schema.inputs, [&](Port expected) {
    require(inputs[i] == expected.dtype || inputs[i] == DType::kInvalid,
            "input {} ('{}') must be {}, but is {}", i, expected.arg->name, expected.dtype,
            inputs[i]);
    ++i;
  });
}

}  // namespace tenon::core
