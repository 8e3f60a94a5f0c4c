// How a call that takes names also takes values, and can tell which graph those came from.
#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/value.h"

namespace tenon {

/// The name of a tensor or a node. One that is made from a `Value` remembers it, so that a call on
/// another graph refuses it. To mean that graph's node of the same name, pass `value.name()`.
class ValueName : public std::string {
 public:
  ValueName() = default;
  ValueName(std::string text) : std::string(std::move(text)) {}
  ValueName(std::string_view text) : std::string(text) {}
  ValueName(const char* text) : std::string(text) {}
  ValueName(const Value& value) : std::string(value.name()), value_(value) {}

  /// Not valid if the name was given as text.
  const Value& value() const { return value_; }

 private:
  Value value_;
};

/// A list of names. It converts from a vector of strings or of values, and to one of strings.
class ValueNames : public std::vector<ValueName> {
 public:
  using std::vector<ValueName>::vector;
  ValueNames() = default;
  ValueNames(std::initializer_list<ValueName> names) : std::vector<ValueName>(names) {}
  template <std::convertible_to<ValueName> T>
  ValueNames(const std::vector<T>& items) : std::vector<ValueName>(items.begin(), items.end()) {}

  operator std::vector<std::string>() const { return {begin(), end()}; }
};

}  // namespace tenon
