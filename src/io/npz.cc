#include "io/npz.h"

#include "base/fail.h"
#include "codecs/npy.h"

namespace tenon {
namespace {

constexpr std::string_view kNpyEnding = ".npy";

}  // namespace

NpzReader::NpzReader(std::string_view bytes) : archive_(bytes) {
  for (std::string_view name : archive_.names()) {
    if (name.ends_with(kNpyEnding)) name.remove_suffix(kNpyEnding.size());
    names_.emplace_back(name);
  }
}

Tensor NpzReader::read(size_t index) const try {
  return decode_npy(archive_.read(index));
} catch (...) {
  throw current_error(fmt::format("array '{}'", names_[index]));
}

std::string encode_npz(std::span<const std::string> names, std::span<const Tensor> tensors) {
  std::vector<ZipMember> members;
  for (size_t i = 0; i < names.size(); ++i) {
    try {
      members.push_back({names[i] + std::string(kNpyEnding), encode_npy(tensors[i])});
    } catch (const Error&) {
      throw current_error(fmt::format("array '{}'", names[i]));
    }
  }
  return encode_zip(std::move(members));
}

}  // namespace tenon
