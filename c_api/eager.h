// What the eager API's contexts and handles hold.
#pragma once

#include <map>
#include <string>

#include "c_api/boundary.h"
#include "runtime/eager.h"
#include "tensorflow/c/eager/c_api_experimental.h"

struct TFE_ContextOptions {
  tenon::core::SessionConfig config = tenon::c_api::decode_config({});
  /// Whether an op that asks for a missing device runs on the CPU.
  bool places_softly = false;
};

struct TFE_Context {
  explicit TFE_Context(const TFE_ContextOptions& options)
      : core(tenon::c_api::with_chosen_precision(options.config)),
        places_softly(options.places_softly) {}

  tenon::core::EagerContext core;
  bool places_softly;
  /// How often each function was added and not removed. Used only in `core.change_functions`.
  std::map<std::string, int64_t, std::less<>> additions;
};

struct TFE_Executor {};

struct TFE_TensorHandle {
  tenon::Tensor tensor;
};
