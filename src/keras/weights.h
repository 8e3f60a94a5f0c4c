// Finding each layer's weights in an HDF5 file, in either of Keras's layouts.
#pragma once

#include <functional>

#include "containers/hdf5.h"
#include "keras/architecture.h"

namespace tenon::keras {

/// A variable, and the way to its value.
struct WeightSource {
  Value variable;
  std::function<Tensor()> read;
};

/// For a model that has been translated. Throws unless the file has just the weights that the
/// layers need, in their shapes. The sources point into `file`.
std::vector<WeightSource> match_weights(const Layer& model, const Hdf5Contents& file,
                                        const Version& version);

/// The path of each layer in Keras 3's layout, such as "layers/dense_1". A shared layer has the
/// first.
std::map<const Layer*, std::string> stored_paths(const Layer& model, const Version& version);

}  // namespace tenon::keras
