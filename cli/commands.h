// Each command returns what it has to print, so one that fails prints nothing but its error.
// Only the results of a table are printed as they come.
#pragma once

#include <string>

#include "arguments.h"

namespace tenon::cli {

inline std::string execute(const Help& help) { return help.text; }
std::string execute(const RunOptions& options);
std::string execute(const InspectOptions& options);
std::string execute(const BenchOptions& options);
std::string execute(const ConvertOptions& options);
std::string execute(const DrawOptions& options);
std::string execute(const OpsOptions& options);
std::string execute(const MergeOptions& options);
/// Returns only by throwing.
std::string execute(const ServeOptions& options);

}  // namespace tenon::cli
