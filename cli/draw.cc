#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/disk.h"
#include "base/printable.h"
#include "base/staging.h"
#include "commands.h"
#include "drawing/dot.h"
#include "job.h"
#include "layout.h"
#include "readers/open_model.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): only glibc declares it.

namespace tenon::cli {
namespace {

void write_file(const std::string& path, std::string_view bytes) {
  disk()->write(path, std::span(&bytes, 1));
}

void run_graphviz(std::vector<std::string> words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  const int error =
      ::posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ);
  require(error != ENOENT,
          "drawing needs Graphviz, whose program 'dot' is not on the PATH; install it with 'sudo "
          "apt install graphviz' or 'brew install graphviz', or write a .dot file");
  require(error == 0, "cannot start Graphviz's 'dot': {}", std::generic_category().message(error));
  int status = 0;
  const bool has_ended = ::waitpid(child, &status, 0) == child;
  require(has_ended && WIFEXITED(status) && WEXITSTATUS(status) == 0,
          "Graphviz could not draw the graph; try a smaller --depth");
}

/// The picture in the format of `path`'s ending.
std::string render(const std::string& dot, const std::string& path) {
  const std::string format = ending_of(path).substr(1);
  if (format == "dot") return dot;
  const StagingFolder folder(real_path(path));
  const std::string source = folder.path() + "/graph.dot";
  const std::string picture = folder.path() + "/picture";
  write_file(source, dot);
  std::vector<std::string> words{"dot", "-T" + format, "-o" + picture, source};
  if (format == "png") words.emplace_back("-Gdpi=144");
  run_graphviz(std::move(words));
  return disk()->read(picture);
}

core::DrawOptions choose_ends(const core::LoadedModel& model, const RunOptions& options) {
  const Interface interface(model, options.model.signature);
  std::vector<Endpoint> outputs;
  if (options.outputs.empty()) outputs = interface.required_outputs();
  for (const std::string& name : options.outputs) outputs.push_back(interface.output(name));

  core::DrawOptions drawing;
  for (const Endpoint& output : outputs) drawing.outputs.push_back({output.name, output.tensor});
  const std::vector<core::NodeId> roots = nodes_of(outputs);
  const Inputs given = read_inputs(interface, options, roots);
  require(!given.table, "only 'tenon run' takes a table");
  for (size_t i = 0; i < given.values.size(); ++i) {
    const Endpoint& input = given.endpoints[i];
    drawing.inputs.push_back({input.name, input.tensor, given.values[i].shape()});
  }
  for (const Endpoint& input :
       interface.without_defaults(interface.open_inputs(roots, given.endpoints))) {
    // A signature may have two keys for one tensor.
    if (std::ranges::count(drawing.inputs, input.tensor, &core::DrawnTensor::tensor) > 0) continue;
    drawing.inputs.push_back({input.name, input.tensor, input.shape});
  }
  return drawing;
}

}  // namespace

std::string execute(const DrawOptions& options) {
  const std::string& path = options.destination;
  const std::string ending = ending_of(path);
  if (ending != ".svg" && ending != ".png" && ending != ".pdf" && ending != ".dot") {
    throw UsageError(fmt::format("--to: '{}' must end in .svg, .png, .pdf or .dot", path));
  }
  core::ModelRequest request = model_request(options.run.model);
  request.initialize = options.colors_memory;
  const core::LoadedModel model = core::open_model(request);
  core::DrawOptions drawing = choose_ends(model, options.run);
  drawing.depth = options.depth;
  std::vector<core::Placement> placements;
  if (options.colors_memory) {
    const Job job(model, options.run, Job::MissingInputs::kMakeUp);
    job.run();  // The first run fills the pool of buffers.
    job.run(nullptr, &placements);
    drawing.placements = placements;
  }
  write_file(path, render(core::to_dot(*model.graph, drawing), path));
  return fmt::format("Wrote {}\n", printable(path));
}

}  // namespace tenon::cli
