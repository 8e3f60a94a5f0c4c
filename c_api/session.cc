// Sessions and their options.
#include <algorithm>
#include <climits>

#include "base/disk.h"
#include "c_api/boundary.h"
#include "codecs/wire.h"

using namespace tenon;
using namespace tenon::c_api;

struct TF_SessionOptions {
  std::string target;
  core::SessionConfig config = decode_config({});
};

namespace tenon::c_api {

core::SessionConfig decode_config(std::string_view proto) {
  constexpr uint32_t kIntraOpThreads = 2;
  core::SessionConfig config = {.check_feed_shapes = false, .files = disk()};
  try {
    for (const WireField& field : WireFields(proto)) {
      if (field.number() == kIntraOpThreads && field.type() == WireType::kVarint) {
        config.threads = std::max(static_cast<int32_t>(field.integer()), 0);
      }
    }
  } catch (const Error& error) {
    fail("the bytes are no ConfigProto: {}", error.what());
  }
  return config;
}

}  // namespace tenon::c_api

TF_SessionOptions* TF_NewSessionOptions() {
  return guard(nullptr, [] { return new TF_SessionOptions; });
}

void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

void TF_SetTarget(TF_SessionOptions* options, const char* target) {
  guard(nullptr, [&] { deref(options, "the options").target = text_of(target, "the target"); });
}

void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t length, TF_Status* status) {
  guard(status, [&] {
    deref(options, "the options").config = decode_config(bytes_of(proto, length, "the config"));
  });
}
