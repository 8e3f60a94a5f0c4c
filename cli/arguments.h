// What the command line asks for.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace tenon::cli {

struct ModelOptions {
  std::string path;
  std::string checkpoint;
  /// Separated by commas. An empty string is the empty set.
  std::optional<std::string> tags;
  std::string signature;
};

struct RunOptions {
  ModelOptions model;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> init_ops;
  std::string save_path;
  /// Zero means one for each core.
  int threads = 0;
};

struct InspectOptions {
  ModelOptions model;
  bool nodes = false;
  bool json = false;
};

struct BenchOptions {
  RunOptions run;
  bool profile = false;
  bool json = false;
};

struct ConvertOptions {
  ModelOptions model;
  std::string destination;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool freeze = false;
  bool optimize = false;
};

struct OpsOptions {
  bool json = false;
};

/// The answer to --help or --version.
struct Help {
  std::string text;
};

using Command =
    std::variant<Help, RunOptions, InspectOptions, BenchOptions, ConvertOptions, OpsOptions>;

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws `UsageError`.
Command parse_arguments(int count, const char* const* words);

}  // namespace tenon::cli
