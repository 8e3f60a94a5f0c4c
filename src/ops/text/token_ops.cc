// Splitting strings into tokens, and joining runs of tokens into n-grams.
#include <algorithm>
#include <bitset>
#include <cstring>

#include "base/polling.h"
#include "ops/family.h"
#include "ops/sparse/rows.h"
#include "ops/text/strings.h"

namespace tenon::core {
namespace {

/// Takes each token in turn.
using Tokens = FunctionRef<void(std::string_view)>;

constexpr size_t kNowhere = std::string_view::npos;

void infer_split(Infer& op) {
  with_rank(op.shape(0), 1, "the input");
  with_rank(op.shape(1), 0, "the separator");
  op.set_output(0, {kUnknown, 2});
  op.set_output(1, {kUnknown});
  op.set_output(2, {2});
}

// Makes a sparse tensor of the tokens that `split` gives for each string. They are counted first,
// so that each is made once and in its place.
void split_each(Run& op, FunctionRef<void(std::string_view, Tokens)> split) {
  const std::span<const std::string> texts = op.input(0).values<std::string>();
  Ints splits = {0};
  int64_t count = 0;
  for (const std::string& text : texts) {
    split(text, [&](std::string_view) { ++count; });
    splits.push_back(count);
  }
  std::string* next = op.allocate_output(1, {count}).data<std::string>();
  TextMeter meter(op.output(1));
  for (const std::string& text : texts) {
    split(text, [&](std::string_view token) { meter.append(*next++, token); });
  }
  SparseLayout layout = sparse_layout(op.shape(0), splits);
  op.set_output(0, std::move(layout.indices));
  op.set_output(2, std::move(layout.dense_shape));
}

void split_at_any(std::string_view text, const std::bitset<256>& is_delimiter, bool skip_empty,
                  Tokens take) {
  if (text.empty()) return;
  for (size_t start = 0, end = 0; end <= text.size(); ++end) {
    if (end < text.size() && !is_delimiter[static_cast<uint8_t>(text[end])]) continue;
    if (end > start || !skip_empty) take(text.substr(start, end - start));
    start = end + 1;
  }
}

void run_split(Run& op) {
  std::bitset<256> is_delimiter;
  for (const char byte : op.input(1).item<std::string>()) {
    is_delimiter[static_cast<uint8_t>(byte)] = true;
  }
  const bool splits_bytes = is_delimiter.none();
  const bool skip_empty = op.attr<bool>("skip_empty");
  split_each(op, [&](std::string_view text, Tokens take) {
    if (!splits_bytes) return split_at_any(text, is_delimiter, skip_empty, take);
    for (const char& byte : text) take({&byte, 1});
  });
}

// In these two a negative `max_splits` is no limit.

void split_at_whitespace(std::string_view text, int64_t max_splits, Tokens take) {
  const auto is_space = [](char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); };
  for (int64_t count = 0; count != max_splits; ++count) {
    const auto* start = std::ranges::find_if_not(text, is_space);
    if (start == text.end()) return;
    const auto* end = std::find_if(start, text.end(), is_space);
    take({start, end});
    text = {std::find_if_not(end, text.end(), is_space), text.end()};
  }
  take(text);
}

void split_at_separator(std::string_view text, std::string_view separator, int64_t max_splits,
                        Tokens take) {
  for (int64_t count = 0; count != max_splits; ++count) {
    // Unlike `find`, this takes linear time on any text.
    const void* found = memmem(text.data(), text.size(), separator.data(), separator.size());
    if (found == nullptr) break;
    const size_t end = static_cast<const char*>(found) - text.data();
    take(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  take(text);
}

void run_split_v2(Run& op) {
  const auto& separator = op.input(1).item<std::string>();
  const int64_t max_splits = op.attr<int64_t>("maxsplit");
  split_each(op, [&](std::string_view text, Tokens take) {
    if (separator.empty()) return split_at_whitespace(text, max_splits, take);
    split_at_separator(text, separator, max_splits, take);
  });
}

/// All the windows of one width over some tokens, which have `padding` pads at both ends.
struct Windows {
  std::span<const std::string> tokens;
  int64_t width;
  int64_t padding;

  int64_t count() const {
    return std::max<int64_t>(std::ssize(tokens) + 2 * padding - width + 1, 0);
  }
};

class NGramStyle {
 public:
  explicit NGramStyle(const Run& op)
      : separator_(op.attr<std::string>("separator")),
        left_pad_(op.attr<std::string>("left_pad")),
        right_pad_(op.attr<std::string>("right_pad")),
        widths_(op.attr<Ints>("ngram_widths")),
        pad_width_(op.attr<int64_t>("pad_width")),
        preserves_short_(op.attr<bool>("preserve_short_sequences")) {}

  /// Visits the windows that make a row's n-grams.
  void for_windows(std::span<const std::string> tokens,
                   FunctionRef<void(const Windows&)> visit) const {
    poll_interruption(std::ssize(widths_));
    bool has_any = false;
    for (const int64_t width : widths_) {
      const Windows windows{tokens, width,
                            pad_width_ < 0 ? width - 1 : std::min(pad_width_, width - 1)};
      has_any |= windows.count() > 0;
      visit(windows);
    }
    if (has_any || !preserves_short_ || tokens.empty()) return;
    require(pad_width_ >= 0, "preserving short sequences needs a pad_width of 0 or more");
    visit({tokens, std::ssize(tokens) + 2 * pad_width_, pad_width_});
  }

  void join(const Windows& windows, int64_t index, std::string& ngram, TextMeter& meter) const {
    const int64_t start = index - windows.padding;
    const int64_t length = std::ssize(windows.tokens);
    for (int64_t i = start; i < start + windows.width; ++i) {
      if (i > start) meter.append(ngram, separator_);
      meter.append(ngram, i < 0 ? left_pad_ : i < length ? windows.tokens[i] : right_pad_);
    }
  }

 private:
  const std::string& separator_;
  const std::string& left_pad_;
  const std::string& right_pad_;
  const Ints& widths_;
  int64_t pad_width_;
  bool preserves_short_;
};

void infer_ngrams(Infer& op) {
  // Padding makes text out of nothing, in an amount that grows with the square of the width.
  constexpr int64_t kMaxWidth = 1 << 12;
  for (const int64_t width : op.attr<Ints>("ngram_widths")) {
    require(width > 0 && width <= kMaxWidth, "an n-gram's width must be in [1, {}], but is {}",
            kMaxWidth, width);
  }
  const int64_t pad_width = op.attr<int64_t>("pad_width");
  require(pad_width <= kMaxWidth, "pad_width must be {} at most, but is {}", kMaxWidth, pad_width);
  with_rank(op.shape(0), 1, "the data");
  op.set_output(0, {kUnknown});
  op.set_output(1, with_rank(op.shape(1), 1, "the row splits"));
}

void run_ngrams(Run& op) {
  const std::span<const std::string> data = op.input(0).values<std::string>();
  if (data.empty()) {
    op.set_output(0, op.input(0));
    return fill_zeros(op.output(1));
  }
  const NGramStyle style(op);
  const Ints splits = checked_splits(op.input(1), std::ssize(data));
  const auto tokens_of = [&](size_t row) {
    return data.subspan(splits[row], splits[row + 1] - splits[row]);
  };

  Ints ngram_splits = {0};
  int64_t count = 0;
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    style.for_windows(tokens_of(row),
                      [&](const Windows& windows) { count = add_dims(count, windows.count()); });
    ngram_splits.push_back(count);
  }
  op.set_output(1, from_ints(ngram_splits, op.output_dtype(1)));

  std::string* next = op.allocate_output(0, {count}).data<std::string>();
  TextMeter meter(op.output(0));
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    style.for_windows(tokens_of(row), [&](const Windows& windows) {
      for (int64_t i = 0; i < windows.count(); ++i) style.join(windows, i, *next++, meter);
    });
  }
}

}  // namespace

void register_token_ops(OpRegistry& registry) {
  registry.add({
      {"StringSplit(input: string, delimiter: string) -> "
       "(indices: int64, values: string, shape: int64) where skip_empty: bool = true",
       infer_split, run_split},
      {"StringSplitV2(input: string, sep: string) -> "
       "(indices: int64, values: string, shape: int64) where maxsplit: int = -1",
       infer_split, run_split_v2},
      {"StringNGrams(data: string, data_splits: Tsplits) -> (ngrams: string, ngrams_splits: "
       "Tsplits) "
       "where separator: string, ngram_widths: list(int), left_pad: string, right_pad: string, "
       "pad_width: int, preserve_short_sequences: bool, Tsplits: index = int64",
       infer_ngrams, run_ngrams},
  });
}

}  // namespace tenon::core
