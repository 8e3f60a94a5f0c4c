// Opening a Keras model's files.
#pragma once

#include <string_view>

#include "models/model.h"

namespace tenon::keras {

/// Whether `head` is the start of an HDF5 file or of a model's config in JSON.
bool starts_model(std::string_view head);

/// Whether it is the name that Keras 3 gives a file of weights alone.
bool names_weights(std::string_view path);

/// The request names such a file, and has its `files`. A "config.json" takes the weights, metadata
/// and assets beside it, as in a .keras archive.
core::LoadedModel read(const core::ModelRequest& request);

}  // namespace tenon::keras
