#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "tensor/tensors.h"

namespace tenon::core {

/// The program's own code, as the attribute of a `_HostCallback` node holds it.
struct HostFunction : Object {
  using Call = std::function<Tensor(const std::vector<Tensor>&)>;

  explicit HostFunction(Call function) : call(std::move(function)) {}

  static constexpr std::string_view kKind = "host function";
  std::string_view kind() const override { return kKind; }

  Call call;
};

/// Throws unless what a callback returned is of this dtype and fits this shape.
void check_host_result(const Tensor& result, DType dtype, const Shape& shape);

}  // namespace tenon::core
