// The server is a program of its own, which this process becomes.
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/disk.h"
#include "base/fail.h"
#include "base/paths.h"
#include "commands.h"

namespace tenon::cli {
namespace {

std::string find_server() {
  const std::string home = parent_path(disk()->real_path("/proc/self/exe"));
  // In the wheel, in the build folder, and once it is installed.
  for (const char* folder : {".", "compat", "../lib/tenon/compat/bin"}) {
    std::string path = join_path(join_path(home, folder), "tensorflow_model_server");
    if (::access(path.c_str(), X_OK) == 0) return path;
  }
  fail(Code::kNotFound,
       "the server, tensorflow_model_server, is not installed with this command; build Tenon with "
       "TENON_BUILD_SERVER=ON");
}

}  // namespace

std::string execute(const ServeOptions& options) {
  std::vector<std::string> words{
      find_server(),
      "--model=" + options.model.path,
      "--checkpoint=" + options.model.checkpoint,
      "--host=" + options.host,
      fmt::format("--port={}", options.grpc_port),
      fmt::format("--rest_api_port={}", options.rest_port),
      fmt::format("--precision={}", to_string(options.precision)),
      fmt::format("--tensorflow_intra_op_parallelism={}", options.threads),
      fmt::format("--enable_batching={}", options.batches)};
  if (!options.name.empty()) words.push_back("--model_name=" + options.name);
  if (options.model.tags) words.push_back("--saved_model_tags=" + *options.model.tags);
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execv(arguments[0], arguments.data());
  fail("cannot start '{}': {}", words[0], std::generic_category().message(errno));
}

}  // namespace tenon::cli
