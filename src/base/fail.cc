#include "base/fail.h"

#include <new>
#include <string>

namespace tenon {

void throw_formatted(Code code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

Error current_error(std::string_view context) {
  const auto with_context = [&](Code code, const char* cause) {
    return Error(code,
                 context.empty() ? std::string(cause) : fmt::format("{}: {}", context, cause));
  };
  try {
    throw;
  } catch (const Error& error) {
    return with_context(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return with_context(Code::kResourceExhausted, "out of memory");
  } catch (const std::length_error&) {
    return with_context(Code::kResourceExhausted, "the result is too large for memory");
  } catch (const std::exception& error) {
    return with_context(Code::kInternal, error.what());
  }
}

}  // namespace tenon
