#include "ops/nn/product.h"

#include "graph/op.h"
#include "tensor/tensors.h"

namespace tenon::core {

int64_t Product::channels() const {
  return type == Kind::kDepthwise ? filter[-2] * filter[-1] : filter[-1];
}

kernels::Packing Product::packing() const {
  kernels::Packing packing = type == Kind::kDepthwise
                                 ? kernels::Packing::by_rows(depth(), channels())
                                 : kernels::Packing::for_products(precision, depth(), channels());
  packing.is_transposed = is_transposed;
  return packing;
}

std::string_view Product::op() const {
  if (type == Kind::kMatrix) return "_FusedProduct";
  return type == Kind::kConvolution ? "_FusedConvolution" : "_FusedDepthwise";
}

const Product* product_of(const Node& node) {
  if (node.def == nullptr || node.fault || !node.def->is_internal()) return nullptr;
  const AttrValue* attr = node.attrs.find("product");
  return attr != nullptr ? &object_of<Product>(attr->get<Tensor>()) : nullptr;
}

Ints packing_attr(const kernels::Packing& packing) {
  return {static_cast<int64_t>(packing.precision), packing.depth, packing.columns,
          packing.is_transposed ? 1 : 0,           packing.lanes, packing.panel_columns};
}

kernels::Packing packing_of(const Ints& attr) {
  return {static_cast<Precision>(attr.at(0)),
          attr.at(1),
          attr.at(2),
          attr.at(3) != 0,
          attr.at(4),
          attr.at(5)};
}

}  // namespace tenon::core
