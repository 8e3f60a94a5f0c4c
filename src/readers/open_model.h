// Opening a model of any kind. To read a new kind of file, add a reader to the table in the .cc
// file.
#pragma once

#include "models/model.h"

namespace tenon::core {

/// As `load_model`, and also for Keras files and for models inside archives.
LoadedModel open_model(const ModelRequest& request);

}  // namespace tenon::core
