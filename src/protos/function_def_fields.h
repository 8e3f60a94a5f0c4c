// The numbers of the fields of a FunctionDefLibrary and of the messages in it.
#pragma once

#include <cstdint>

namespace tenon::core {

namespace library_field {
enum : uint32_t { kFunction = 1, kGradient = 2, kRegisteredGradient = 3 };
}
namespace gradient_field {
enum : uint32_t { kFunction = 1, kGradient = 2 };
}
namespace registered_field {
enum : uint32_t { kFunction = 1, kOpType = 2 };
}
namespace function_field {
enum : uint32_t {
  kSignature = 1,
  kNode = 3,
  kResult = 4,
  kAttr = 5,
  kControlResult = 6,
  kArgAttrs = 7,
};
}
namespace signature_field {
enum : uint32_t {
  kName = 1,
  kInput = 2,
  kOutput = 3,
  kAttr = 4,
  kDescription = 6,
  kIsStateful = 17,
  kControlOutput = 20,
};
}
namespace arg_attrs_field {
enum : uint32_t { kIndex = 1, kAttrs = 2, kAttr = 1 };  // The last is within `kAttrs`.
}
namespace handle_field {
enum : uint32_t { kType = 1, kShape = 2 };
}
namespace arg_field {
enum : uint32_t {
  kName = 1,
  kType = 3,
  kTypeAttr = 4,
  kCountAttr = 5,
  kTypeListAttr = 6,
  kHandleData = 7,
  kIsRef = 16,
};
}
namespace attr_def_field {
enum : uint32_t { kName = 1, kType = 2, kDefault = 3, kAllowed = 7 };
}

}  // namespace tenon::core
