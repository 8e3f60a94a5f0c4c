#include <csignal>

#include "serve/server.h"

int main(int count, char** words) {
  using namespace tenon::serve;
  constexpr int kFailure = 1;
  constexpr int kBadUsage = 2;
  // A write to a client that has left then returns an error instead of ending the process.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    if (const std::optional<ServerOptions> options = parse_flags({words + 1, words + count})) {
      run_server(*options);
    }
    return 0;
  } catch (const UsageError& error) {
    log(error.what());
    return kBadUsage;
  } catch (const std::exception& error) {
    log(error.what());
    return kFailure;
  }
}
