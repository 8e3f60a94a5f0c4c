// The numbers of the fields of a SavedModel and a MetaGraphDef, and the keys that loaders know.
#pragma once

#include "base/integers.h"

namespace tenon::core {

namespace saved_model_field {
enum : uint32_t { kSchemaVersion = 1, kMetaGraph = 2 };
}
namespace meta_graph_field {
enum : uint32_t {
  kInfo = 1,
  kGraph = 2,
  kSaver = 3,
  kCollection = 4,
  kSignature = 5,
  kAsset = 6,
  kObjectGraph = 7,
};
}
namespace info_field {
enum : uint32_t { kTag = 4, kWriterVersion = 5 };
}
namespace saver_field {
enum : uint32_t {
  kFilenameTensor = 1,
  kSaveTensor = 2,
  kRestoreOp = 3,
  kMostKept = 4,
  kHoursBetweenKept = 6,
  kVersion = 7,
};
}
namespace collection_field {
enum : uint32_t { kNodes = 1, kBytes = 2, kAnys = 5, kListItem = 1, kAnyValue = 2 };
}
namespace asset_field {
enum : uint32_t { kTensorInfo = 1, kFilename = 2, kTensorName = 1 };
}
namespace variable_field {
enum : uint32_t {
  kVariable = 1,
  kInitializer = 2,
  kSnapshot = 3,
  kIsResource = 5,
  kInitialValue = 6,
  kIsTrainable = 7,
};
}
// Of a SavedObjectGraph. The last of each list are within the messages of the first.
namespace object_graph_field {
enum : uint32_t { kObject = 1, kFunction = 2, kBoundInput = 2, kOutputSignature = 4 };
}
namespace object_field {
enum : uint32_t {
  kChild = 1,
  kVariable = 7,
  kCapturedTensor = 12,
  kChildId = 1,
  kChildName = 2,
  kIsTrainable = 3,
  kTensorName = 1,
  kTensorFunction = 2,
};
}

inline constexpr const char* kInitSignature = "__saved_model_init_op";
inline constexpr const char* kTrainSignature = "__saved_model_train_op";
inline constexpr const char* kMainOp = "saved_model_main_op";
inline constexpr const char* kLegacyInitOp = "legacy_init_op";
inline constexpr const char* kTableInitializers = "table_initializer";
inline constexpr const char* kAssetsCollection = "saved_model_assets";

}  // namespace tenon::core
