#pragma once

#include "serve/flags.h"

namespace tenon::serve {

/// Loads the models, and serves them until SIGTERM or SIGINT. It then finishes the open requests.
void run_server(const ServerOptions& options);

}  // namespace tenon::serve
