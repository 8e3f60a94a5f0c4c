#include "graph/attr.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "weights/weight.h"

namespace tenon::core {
namespace {

/// Most attributes are a dtype, a flag or a small count, which need no memory of their own.
template <class T>
constexpr auto kSmallValues = [] {
  std::array<T, 32> values{};
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(i);
  return values;
}();

}  // namespace

template <class T>
void AttrValue::hold(T value) {
  is_list_ = kIsList<T>;
  if constexpr (kIsList<T>) {
    if (value.empty()) return;
  }
  kind_ = kind_of<T>();
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    if (const auto index = static_cast<uint64_t>(value); index < kSmallValues<T>.size()) {
      value_ = {std::shared_ptr<const void>(), &kSmallValues<T>[index]};
      return;
    }
  }
  value_ = std::make_shared<const T>(std::move(value));
}

AttrValue::AttrValue(std::string value) { hold(std::move(value)); }
AttrValue::AttrValue(int64_t value) { hold(value); }
AttrValue::AttrValue(float value) { hold(value); }
AttrValue::AttrValue(bool value) { hold(value); }
AttrValue::AttrValue(DType value) { hold(value); }
AttrValue::AttrValue(Shape value) { hold(std::move(value)); }
AttrValue::AttrValue(FunctionAttr value) { hold(std::move(value)); }
AttrValue::AttrValue(AttrPlaceholder value) { hold(std::move(value)); }
AttrValue::AttrValue(EmptyList /*value*/) : is_list_(true) {}
AttrValue::AttrValue(std::vector<std::string> values) { hold(std::move(values)); }
AttrValue::AttrValue(std::vector<int64_t> values) { hold(std::move(values)); }
AttrValue::AttrValue(std::vector<float> values) { hold(std::move(values)); }
AttrValue::AttrValue(std::vector<bool> values) { hold(std::move(values)); }
AttrValue::AttrValue(std::vector<DType> values) { hold(std::move(values)); }
AttrValue::AttrValue(std::vector<Shape> values) { hold(std::move(values)); }
AttrValue::AttrValue(std::vector<Tensor> values) { hold(std::move(values)); }
AttrValue::AttrValue(std::vector<FunctionAttr> values) { hold(std::move(values)); }

AttrValue::AttrValue(Tensor value)
    : kind_(Kind::kTensor),
      is_weight_(value.dtype() == f32 && value.rank() >= 2 &&
                 value.size() >= Weight::kFewestElements) {
  if (is_weight_) {
    value_ = std::make_shared<Weight>(std::move(value));
  } else {
    hold(std::move(value));
  }
}

std::shared_ptr<Weight> AttrValue::weight() const {
  if (!is_weight_) return nullptr;
  return std::static_pointer_cast<Weight>(std::const_pointer_cast<void>(value_));
}

Tensor AttrValue::tensor() const { return is_weight_ ? weight()->value() : get<Tensor>(); }

const Tensor& AttrValue::raw_weight() const { return weight()->keep_raw(); }

void AttrValue::refuse_kind(Kind wanted, bool wanted_list) const {
  fail("expected an attribute of the kind {}, but got {}", kind_name(wanted, wanted_list),
       kind_name(kind_, is_list_));
}

std::string kind_name(AttrValue::Kind kind, bool is_list) {
  constexpr std::array kNames{"string", "int",    "float", "bool",        "type",
                              "shape",  "tensor", "func",  "placeholder", "nothing"};
  const char* name = kNames[static_cast<size_t>(kind)];
  return is_list ? fmt::format("list({})", name) : name;
}

Attrs::Attrs(std::initializer_list<Attr> attrs) : Attrs(std::vector<Attr>(attrs)) {}

Attrs::Attrs(std::vector<Attr> attrs) {
  if (attrs.empty()) return;
  const auto out_of_order = [](const Attr& a, const Attr& b) { return a.name >= b.name; };
  if (std::ranges::adjacent_find(attrs, out_of_order) != attrs.end()) {
    std::ranges::reverse(attrs);
    std::ranges::stable_sort(attrs, {}, &Attr::name);
    attrs.erase(std::ranges::unique(attrs, {}, &Attr::name).begin(), attrs.end());
  }
  attrs_ = std::make_shared<const std::vector<Attr>>(std::move(attrs));
}

const AttrValue* Attrs::find(std::string_view name) const {
  for (const Attr& attr : *this) {
    if (attr.name == name) return &attr.value;
  }
  return nullptr;
}

void Attrs::set(std::string_view name, AttrValue value) {
  const Attr* place = std::ranges::lower_bound(*this, name, {}, &Attr::name);
  std::vector<Attr> attrs;
  attrs.reserve(end() - begin() + 1);
  attrs.assign(begin(), place);
  attrs.push_back({std::string(name), std::move(value)});
  attrs.insert(attrs.end(), place != end() && place->name == name ? place + 1 : place, end());
  attrs_ = std::make_shared<const std::vector<Attr>>(std::move(attrs));
}

void Attrs::erase(std::string_view name) {
  if (find(name) == nullptr) return;
  std::vector<Attr> attrs(begin(), end());
  std::erase_if(attrs, [&](const Attr& attr) { return attr.name == name; });
  *this = Attrs(std::move(attrs));
}

}  // namespace tenon::core
