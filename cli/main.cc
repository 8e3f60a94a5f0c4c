#include <csignal>
#include <cstdio>

#include "base/fail.h"
#include "base/interruption.h"
#include "base/printable.h"
#include "commands.h"
#include "layout.h"

namespace tenon::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

/// A message may quote names from a model, which must not reach the terminal as they are.
void print_error(std::string_view message) {
  std::string text = "tenon: ";
  for (const std::string& line : split(message, '\n')) text += printable(line) + '\n';
  std::fputs(text.c_str(), stderr);
}

}  // namespace
}  // namespace tenon::cli

int main(int count, char** words) {
  using namespace tenon::cli;
  // A write that fails then returns an error instead of ending the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const CommandLine line = parse_arguments(count, words);
    tenon::run_within({.timeout = line.timeout}, [&] {
      print(std::visit([](const auto& options) { return execute(options); }, line.command));
    });
    return 0;
  } catch (const UsageError& error) {
    print_error(error.what());
    return kBadUsage;
  } catch (...) {
    print_error(tenon::current_error("").what());
    return kFailure;
  }
}
