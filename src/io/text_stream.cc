#include "io/text_stream.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/limits.h"

namespace tenon {
namespace {

void append_within_limit(std::string& text, std::string_view more, std::string_view what) {
  // While a string grows, it has its old memory and twice as much new.
  const size_t size = text.size() + more.size();
  if (size > text.capacity()) check_allocation(static_cast<int64_t>(size), 3, what);
  text += more;
}

}  // namespace

TextStream::TextStream(InputStream input, TextEncoding encoding)
    : input_(std::move(input)), encoding_(std::move(encoding)) {
  constexpr size_t kLongestMark = 4;
  input_.peek(kLongestMark);
  undecoded_ = input_.take_some();
  std::string_view bytes = undecoded_;
  if (const std::string_view marked = take_byte_order_mark(bytes); !marked.empty()) {
    encoding_ = {std::string(marked), ", though its byte order mark says so"};
    undecoded_.erase(0, undecoded_.size() - bytes.size());
  }
  decoder_.emplace(encoding_.name);
}

bool TextStream::refill() {
  if (look_aheads_ == 0) {
    text_.clear();
    text_.shrink_to_fit();
    at_ = 0;
  }
  while (at_ == text_.size()) {
    require(problem_.empty(), "{}", problem_);
    if (has_ended_) return false;
    decode_more();
  }
  return true;
}

void TextStream::decode_more() {
  const std::string more = input_.take_some();
  has_ended_ = more.empty();
  undecoded_ += more;
  std::string_view rest = undecoded_;
  std::string decoded;
  if (!decoder_->decode(rest, decoded) || (has_ended_ && !rest.empty())) {
    problem_ = fmt::format("the text is not valid {}{}", encoding_.name, encoding_.advice);
  } else if (has_ended_) {
    decoder_->finish(decoded);
  }
  undecoded_.erase(0, undecoded_.size() - rest.size());
  if (const size_t zero = decoded.find('\0'); zero != std::string::npos) {
    decoded.resize(zero);
    problem_ = fmt::format("it holds a zero byte, so it is not text in {}{}", encoding_.name,
                           encoding_.advice);
  }
  append_lines(decoded);
}

// A line ends in LF, CR or CR LF, or in the CR CR LF that Python's csv module writes on Windows.
void TextStream::append_lines(std::string_view decoded) {
  std::string lines;
  lines.reserve(decoded.size());
  for (const char c : decoded) {
    if (c == '\r' && pending_returns_ < 2) {
      ++pending_returns_;
    } else if (c == '\r') {
      lines += '\n';
    } else {
      if (c != '\n' && pending_returns_ > 0) lines.append(pending_returns_, '\n');
      pending_returns_ = 0;
      lines += c;
    }
  }
  if (has_ended_ || !problem_.empty()) lines.append(std::exchange(pending_returns_, 0), '\n');
  append_within_limit(text_, lines, "the text");
}

bool TextStream::take_line(std::string& line) {
  line.clear();
  if (peek() == kEnd) return false;
  while (peek() != kEnd) {
    const std::string_view rest = std::string_view(text_).substr(at_);
    const std::string_view part = rest.substr(0, rest.find('\n'));
    append_within_limit(line, part, "the line");
    at_ += part.size();
    if (part.size() < rest.size()) break;
  }
  take();
  return true;
}

std::string TextStream::take_all() {
  std::string all;
  try {
    for (; peek() != kEnd; at_ = text_.size()) {
      append_within_limit(all, std::string_view(text_).substr(at_), "the text");
    }
  } catch (const Error&) {
    throw current_error(fmt::format("line {}", std::ranges::count(all, '\n') + 1));
  }
  return all;
}

std::string_view without_padding(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\u00A0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

}  // namespace tenon
