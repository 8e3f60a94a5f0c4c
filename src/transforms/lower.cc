#include "transforms/lower.h"

#include <utility>

#include "transforms/frozen_updates.h"
#include "transforms/refs.h"
#include "transforms/stablehlo/translate.h"
#include "transforms/upcast_half.h"

namespace tenon::core {

Body lower(Body body, const FunctionLibrary& library, Tables tables) {
  body = inline_with_xla(std::move(body), library);
  drop_frozen_updates(body);
  body = read_refs(std::move(body));
  body = upcast_half(std::move(body));
  return hoist_weights(std::move(body), tables);
}

}  // namespace tenon::core
