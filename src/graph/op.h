#pragma once

#include <atomic>
#include <initializer_list>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/integers.h"
#include "graph/schema.h"

namespace tenon::core {

class Infer;
class Run;
class Vjp;
class Vmap;

/// What an op does besides computing outputs from inputs. Only pure ops are folded or fused.
enum class Effect : uint8_t {
  kPure,
  kHandle,  // Names or makes a resource, and neither reads nor changes its contents.
  kRead,    // Reads a resource or a file.
  kWrite,   // Changes a resource or the world outside, or exists to raise an error.
  kRandom,
};

/// A set of input positions, each below 32.
class InputSet {
 public:
  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<int> inputs) {
    for (const int input : inputs) bits_ |= 1U << input;
  }
  constexpr uint32_t bits() const { return bits_; }

 private:
  uint32_t bits_ = 0;
};

/// All there is to an op. docs/contributing.md shows how to write one.
struct OpDef {
  /// In the notation of schema.h. A name that starts with `_` is internal to plans.
  std::string_view schema;
  /// Checks shapes and attributes, and states the outputs' shapes. It is called with what little
  /// may be known of a graph, and again with everything known before `run` sees new shapes.
  void (*infer)(Infer& op) = nullptr;
  /// Null for the ops that plans rewrite or carry out themselves, such as Placeholder and Switch.
  /// A pure op is not run if `infer` finds all its outputs empty.
  void (*run)(Run& op) = nullptr;
  Effect effect = Effect::kPure;
  /// Inputs whose buffer may serve as output 0, if it has the same dtype and number of elements.
  InputSet may_overwrite = {};
  /// Plans compute a pure op's float16 and bfloat16 through float32 wherever the schema restricts a
  /// type attribute to a choice of dtypes. This turns that off.
  bool native_halves = false;
  /// The derivative: see ops/vjp.h. If null, differentiating through the op is an error.
  void (*vjp)(Vjp& op) = nullptr;
  /// The batching rule: see ops/vmap.h. If null, `vmap` runs the op in a loop.
  void (*vmap)(Vmap& op) = nullptr;
};

/// A registered op.
class Op : public OpDef {
 public:
  explicit Op(const OpDef& def) : OpDef(def) {}
  ~Op() { delete signature_.load(); }
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  std::string_view name() const { return schema.substr(0, schema.find('(')); }
  bool is_internal() const { return schema.starts_with('_'); }
  /// The schema, parsed at its first use so that start-up stays short.
  const Schema& signature() const;

 private:
  mutable std::atomic<const Schema*> signature_ = nullptr;
};

class OpRegistry {
 public:
  OpRegistry();

  /// The schemas' text must outlive the registry.
  void add(const OpDef& def);
  void add(std::initializer_list<OpDef> defs);

  /// Null for an unknown op.
  const Op* find(std::string_view name) const;
  /// Sorted by name.
  std::vector<const Op*> all() const;

 private:
  std::unordered_map<std::string_view, Op> ops_;
};

}  // namespace tenon::core
