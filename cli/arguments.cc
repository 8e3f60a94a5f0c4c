// The only file that includes CLI11, which is slow to compile.
#include "arguments.h"

#include <CLI/CLI.hpp>

#include "base/text.h"

namespace tenon::cli {
namespace {

constexpr int kMostThreads = 1024;

constexpr const char* kRunFooter = R"(
A NAME is a signature key or a tensor's name, and may be left out where only one is possible.
A VALUE is a .npy or .npz file, or a literal such as 0.5, true, "some text" or [[1,2],[3,4]].
A string input also takes the bytes of any other file, such as a JPEG.

Examples:
  tenon run saved_model/ -i images.npy
  tenon run frozen.pb -i x=[[1,2,3]] -i keep_prob=1 -o logits --save results.npz)";

constexpr const char* kInspectFooter = R"(
Example:
  tenon inspect saved_model/)";

constexpr const char* kBenchFooter = R"(
Inputs that are not given are made up, with 1 for each unknown dimension.

Example:
  tenon bench frozen.pb --threads 1 --profile)";

constexpr const char* kConvertFooter = R"(
OUT's ending gives the format: .pb or .pbtxt for a GraphDef, .meta or .meta.pbtxt for a MetaGraph
with its checkpoint, or none for a SavedModel folder.

Examples:
  tenon convert saved_model/ --to frozen.pb --freeze --optimize
  tenon convert frozen.pb --to saved_model/ -i image -o logits)";

constexpr const char* kOpsFooter = R"(
Example:
  tenon ops | grep Conv)";

/// An option that takes one word each time it is given. CLI11's own lists would split "[1,2]".
void add_repeated(CLI::App& command, const std::string& flags, const std::string& word,
                  std::vector<std::string>& values, const std::string& description) {
  const auto append = [&values](const std::string& value) { values.push_back(value); };
  command.add_option_function<std::string>(flags, append, description + "; may be repeated")
      ->trigger_on_parse()
      ->type_name(word);
}

void add_model_options(CLI::App& command, ModelOptions& options) {
  command.add_option("MODEL", options.path, "A SavedModel, GraphDef or MetaGraph")
      ->required()
      ->type_name("");
  command.add_option("--checkpoint", options.checkpoint, "The checkpoint that has its variables")
      ->type_name("PATH");
  const auto set_tags = [&options](const std::string& tags) { options.tags = tags; };
  command.add_option_function<std::string>("--tags", set_tags, "Which graph of a SavedModel")
      ->type_name("A,B");
  command.add_option("--signature", options.signature, "Which of the model's signatures")
      ->type_name("KEY");
}

void add_run_options(CLI::App& command, RunOptions& options) {
  add_repeated(command, "-i,--input", "NAME=VALUE", options.inputs, "A value to feed");
  add_repeated(command, "-o,--output", "NAME", options.outputs, "A tensor to compute");
  add_repeated(command, "--init", "OP", options.init_ops, "An op to run once, first");
  command.add_option("--save", options.save_path, "Also write the outputs to this file")
      ->type_name("OUT.npz");
  command
      .add_option("--threads", options.threads, "The most threads to use (default: one per core)")
      ->check(CLI::Range(1, kMostThreads).description(""))
      ->type_name("N");
  add_model_options(command, options.model);
}

void add_convert_options(CLI::App& command, ConvertOptions& options) {
  command.add_option("--to", options.destination, "Where to write it")
      ->required()
      ->type_name("OUT");
  command.add_flag("--freeze", options.freeze, "Turn variables into constants");
  command.add_flag("--optimize", options.optimize, "Fold constants and remove needless work");
  add_repeated(command, "-i,--input", "NAME", options.inputs, "A tensor to become an input");
  add_repeated(command, "-o,--output", "NAME", options.outputs, "A tensor or an op to keep");
  add_model_options(command, options.model);
}

/// Why the words name no command.
std::string command_problem(const CLI::App& app, int count, const char* const* words) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  const std::string choices = "; the commands are " + quoted_list(names);
  if (count < 2) return "a command is needed" + choices;
  const std::string near = suggest(words[1], names);
  return "there is no command '" + std::string(words[1]) + "'" + (near.empty() ? choices : near);
}

}  // namespace

Command parse_arguments(int count, const char* const* words) {
  CLI::App app("Runs TensorFlow's models without TensorFlow.", "tenon");
  app.set_version_flag("--version", "tenon " TENON_VERSION);
  app.require_subcommand(1);
  app.footer("Example:\n  tenon inspect saved_model/\n\n'tenon COMMAND --help' says more.");

  Command command;
  const auto add_command = [&](const char* name, const char* purpose, const char* footer,
                               const auto& options) -> CLI::App& {
    return *app.add_subcommand(name, purpose)->footer(footer + 1)->callback([&] {
      command = options;
    });
  };

  RunOptions run;
  add_run_options(add_command("run", "Run a model and print its outputs", kRunFooter, run), run);

  InspectOptions inspect;
  CLI::App& inspector = add_command("inspect", "Describe a model", kInspectFooter, inspect);
  add_model_options(inspector, inspect.model);
  inspector.add_flag("--nodes", inspect.nodes, "Also list every node, with its op");
  inspector.add_flag("--json", inspect.json, "Print JSON");

  BenchOptions bench;
  CLI::App& bencher = add_command("bench", "Time a model", kBenchFooter, bench);
  add_run_options(bencher, bench.run);
  bencher.add_flag("--profile", bench.profile, "Also show the time by op and by node");
  bencher.add_flag("--json", bench.json, "Print JSON");

  ConvertOptions convert;
  add_convert_options(
      add_command("convert", "Write a model in another format", kConvertFooter, convert), convert);

  OpsOptions ops;
  add_command("ops", "List the supported ops", kOpsFooter, ops)
      .add_flag("--json", ops.json, "Print JSON");

  try {
    app.parse(count, words);
  } catch (const CLI::CallForHelp&) {
    return Help{app.help()};
  } catch (const CLI::CallForVersion& version) {
    return Help{std::string(version.what()) + '\n'};
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty()) throw UsageError(command_problem(app, count, words));
    const std::string& name = app.get_subcommands().front()->get_name();
    throw UsageError(error.what() + ("; see 'tenon " + name + " --help'"));
  }
  return command;
}

}  // namespace tenon::cli
