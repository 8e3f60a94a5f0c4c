#include "layers/shaping.h"

#include "ops/emit/emit.h"
#include "tenon/array.h"
#include "tenon/indexing.h"

namespace tenon::core {

Value reshaped(const Value& x, Extents extents) {
  const auto is_open = [](const Extent& extent) { return extent.number() <= 0; };
  if (std::ranges::count_if(extents, is_open) == 1) {
    Extent& open = *std::ranges::find_if(extents, is_open);
    if (!open.is_known()) open = -1;
  }
  return reshape_to(x, extents);
}

Value pad_with_zeros(const Value& x, const std::vector<std::pair<int64_t, int64_t>>& widths) {
  Extents margins;
  for (const auto& [before, after] : widths) margins.insert(margins.end(), {before, after});
  return emit("Pad", {x, to_pairs(margins)});
}

Value dilate_filter(const Value& filter, int axis, int64_t rate) {
  if (rate == 1) return filter;
  const int rank = known_rank(filter, "a dilated filter");
  Extents sizes = extents_of(filter, rank);
  sizes[axis] = sizes[axis] * rate;
  std::vector<std::pair<int64_t, int64_t>> gaps(rank + 1);
  gaps[axis + 1].second = rate - 1;
  std::vector<Index> trimmed(axis + 1, Slice{});
  trimmed.back() = Slice{.stop = 1 - rate};
  return slice(reshape_to(pad(expand_dims(filter, axis + 1), gaps), sizes), trimmed);
}

}  // namespace tenon::core
