// Graphs with typed, structured parameters and results, in TensorFlow Federated's format. Every
// failure is an `Error`.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/merge.h"
#include "tenon/tensor.h"
#include "tenon/type.h"

namespace tenon {

/// An argument or a result: a tensor, or a list that holds a struct's fields or a sequence's
/// elements, in order. The names are in the type.
class Datum {
 public:
  Datum(Tensor tensor) : tensor_(std::move(tensor)) {}
  static Datum list(std::vector<Datum> items);

  bool is_tensor() const { return tensor_.has_value(); }
  /// These throw if the datum is of the other kind, or has no such item.
  const Tensor& tensor() const;
  const std::vector<Datum>& items() const;
  const Datum& operator[](std::size_t index) const;

 private:
  Datum() = default;

  std::optional<Tensor> tensor_;
  std::vector<Datum> items_;
};

/// A function that a graph computes. Copies are cheap, and any number of threads may call it.
class Computation {
 public:
  /// `type` is a function type. The tensors and sequences of its parameter, depth first, are bound
  /// to the spec's inputs, and those of its result to the outputs. A sequence is bound to a variant
  /// that holds a dataset. The graph is shared, not copied.
  Computation(const GraphSpec& spec, const Type& type);

  /// From a serialised `Computation` message of the kind `tensorflow`.
  static Computation parse(std::string_view bytes);
  static Computation load(const std::string& path);

  /// A computation that was read gives the very bytes that it was read from.
  std::string serialize() const;
  void save(const std::string& path) const;

  const Type& type() const;
  const GraphSpec& spec() const;

  /// Runs the init op, and then computes the result. No state lasts from one call to the next.
  Datum operator()(const std::optional<Datum>& argument = std::nullopt) const;

 private:
  struct Impl;

  explicit Computation(std::shared_ptr<Impl> impl);

  friend Computation concatenate_computations(const std::vector<Computation>& computations);
  friend Computation chain_computations(const std::vector<Computation>& computations);

  std::shared_ptr<Impl> impl_;
};

/// Two or more side by side. The result is a struct of their results. The parameter is a struct of
/// the parameters that they have, but a lone one stands bare, and there is none if they have none.
Computation concatenate_computations(const std::vector<Computation>& computations);

/// Two or more composed, in the order that data flows. The type of each one's result must equal
/// that of the next one's parameter.
Computation chain_computations(const std::vector<Computation>& computations);

}  // namespace tenon
