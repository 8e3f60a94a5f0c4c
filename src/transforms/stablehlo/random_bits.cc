// XLA's two counter-based generators (Salmon et al., "Parallel random numbers: as easy as 1, 2,
// 3"). The specification leaves their bits open. These are XLA's, so that a seed gives what it does
// in JAX.
#include <algorithm>

#include "transforms/stablehlo/operations.h"

namespace tenon::core::hlo {
namespace {

constexpr DType kWord = DType::kUInt32;
constexpr DType kDoubleWord = DType::kUInt64;

/// The low word and the high one.
Arrays split_words(const Array& x) { return {cast_to(x, kWord), cast_to(x >> 32, kWord)}; }

Array join_words(const Array& low, const Array& high) {
  return cast_to(low, kDoubleWord) | cast_to(high, kDoubleWord) << 32;
}

Array state_element(const Array& state, int64_t index) {
  return cast_to(reshape(slice_axis(state, 0, index, index + 1), {}), kDoubleWord);
}

Array double_word(const Size& size) { return cast_to(Array::of(size), kDoubleWord); }

/// The arrays' elements in turn, along a new axis after `axis`.
Array interleave(Arrays xs, int64_t axis) {
  Sizes sizes = xs[0].sizes;
  sizes.insert(sizes.begin() + axis + 1, 1);
  for (Array& x : xs) x = reshape(x, sizes);
  return concatenate(xs, axis + 1);
}

Array to_state(Arrays elements, const Array& old) {
  elements.resize(old.sizes[0].number());
  for (Array& element : elements) element = reshape(element, {1});
  return cast_to(concatenate(elements, 0), old.dtype());
}

Array narrow_bits(const Array& bits, DType dtype) {
  if (!kInteger.contains(dtype)) fail(Code::kUnimplemented, "random bits as {}", dtype);
  return cast_to(bits, dtype);
}

Arrays philox_rounds(Arrays words, Arrays key) {
  constexpr int kRounds = 10;
  const auto times = [](const Array& word, uint32_t factor) {
    return split_words(cast_to(word, kDoubleWord) * Array::scalar(factor, kDoubleWord));
  };
  for (int round = 0; round < kRounds; ++round) {
    const Arrays first = times(words[0], 0xD2511F53);
    const Arrays second = times(words[2], 0xCD9E8D57);
    words = {second[1] ^ words[1] ^ key[0], second[0], first[1] ^ words[3] ^ key[1], first[0]};
    key = {key[0] + Array::scalar(0x9E3779B9, kWord), key[1] + Array::scalar(0xBB67AE85, kWord)};
  }
  return words;
}

Arrays threefry_rounds(const Arrays& counter, Arrays key) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  constexpr int kInjections = 5;
  key.push_back(key[0] ^ key[1] ^ Array::scalar(0x1BD11BDA, kWord));
  Array a = counter[0] + key[0];
  Array b = counter[1] + key[1];
  for (int injection = 1; injection <= kInjections; ++injection) {
    for (const int rotation : kRotations[(injection - 1) % 2]) {
      a = a + b;
      b = a ^ (b << rotation | b >> (32 - rotation));
    }
    a = a + key[injection % 3];
    b = b + (key[(injection + 1) % 3] + like(b, injection));
  }
  return {a, b};
}

/// Each counter gives two words, which XLA lays along the first even axis, or else the longest.
int64_t axis_to_halve(const Sizes& sizes) {
  const Ints lengths = to_numbers(sizes, "ThreeFry bits of a size");
  const auto even = std::ranges::find_if(lengths, [](int64_t length) { return length % 2 == 0; });
  return (even != lengths.end() ? even : std::ranges::max_element(lengths)) - lengths.begin();
}

}  // namespace

Arrays philox_bits(const Array& state, const Sizes& sizes, DType dtype) {
  require(state.sizes == Sizes{2} || state.sizes == Sizes{3},
          "the state must have 2 or 3 elements");
  const Array key = state_element(state, 0);
  const Array low = state_element(state, 1);
  const Array high = state.sizes[0] == 3 ? state_element(state, 2) : key;
  const auto advanced = [&](const Array& steps) {
    const Array sum = low + steps;
    return Arrays{sum, high + cast_to(compare(Comparison::kLt, sum, low), kDoubleWord)};
  };
  const int64_t each = element_size(dtype) == 8 ? 2 : 4;
  const Size total = product(sizes);
  const Size count = (total + (each - 1)) / each;
  const Arrays counters = advanced(iota({count}, 0, kDoubleWord));
  Arrays words =
      philox_rounds(chain(split_words(counters[0]), split_words(counters[1])), split_words(key));
  if (each == 2) words = {join_words(words[0], words[1]), join_words(words[2], words[3])};
  const Array bits = slice_axis(reshape(interleave(words, 0), {count * each}), 0, 0, total);
  return {to_state(chain({key}, advanced(double_word(count))), state),
          narrow_bits(reshape(bits, sizes), dtype)};
}

Arrays threefry_bits(const Array& state, const Sizes& sizes, DType dtype) {
  require(state.sizes == Sizes{2}, "the state must have 2 elements");
  const Array key = state_element(state, 0);
  const Array first = state_element(state, 1);
  const bool is_wide = element_size(dtype) == 8;
  Sizes counted = sizes.empty() ? Sizes{1} : sizes;
  const int64_t axis = is_wide ? 0 : axis_to_halve(counted);
  const Size length = counted[axis];
  if (!is_wide) counted[axis] = (length + 1) / 2;
  const Size count = product(counted);
  const Array counters = reshape(first + iota({count}, 0, kDoubleWord), counted);
  const Arrays words = threefry_rounds(split_words(counters), split_words(key));
  if (!is_wide) counted[axis] = counted[axis] * 2;
  const Array bits = is_wide
                         ? join_words(words[0], words[1])
                         : slice_axis(reshape(interleave(words, axis), counted), axis, 0, length);
  return {to_state({key, first + double_word(count)}, state),
          narrow_bits(reshape(bits, sizes), dtype)};
}

}  // namespace tenon::core::hlo
