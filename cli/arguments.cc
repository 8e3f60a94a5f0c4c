// The only file that includes CLI11, which is slow to compile.
#include "arguments.h"

#include <CLI/CLI.hpp>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "layout.h"

namespace tenon::cli {
namespace {

constexpr int kMostThreads = 1024;

constexpr const char* kRunFooter = R"(
A NAME is a signature key or a tensor's name, and may be left out where only one is possible.
A VALUE is a literal such as 0.5, true, "some text" or [[1,2],[3,4]], or a file: .npy, .npz,
JSON, an image, WAV, or a table (.csv, .tsv or .jsonl) whose columns are named as the inputs are.
A string input takes the bytes of a file as they are.

Examples:
  tenon run saved_model/ -i cat.jpg --scale 1/255 --labels labels.txt
  tenon run saved_model/ -i customers.csv --keep id --save scores.csv
  tenon run frozen.pb -i x=[[1,2,3]] -i keep_prob=1 -o logits --save results.npz)";

constexpr const char* kInspectFooter = R"(
MODEL may also be a checkpoint.

Examples:
  tenon inspect saved_model/
  tenon inspect training/model.ckpt-1000)";

constexpr const char* kDrawFooter = R"(
OUT ends in .svg, .png or .pdf, which need Graphviz, or in .dot.

Examples:
  tenon draw saved_model/ --to model.svg
  tenon draw frozen.pb --to model.pdf --depth all --color memory)";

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

constexpr const char* kMergeFooter = R"(
concat puts the models side by side. The key x of model K, from 0, becomes graph_K_x.
compose takes the models in the order that data flows: the outputs of each feed the inputs of the
next. They are paired by --connect, then by name, and the rest by position.
--checkpoint, --tags and --signature are given once for all the models, or once for each.
OUT's ending gives the format, as for convert.

Examples:
  tenon merge concat first/ second/ --to ensemble/
  tenon merge compose decode.pb classifier/ --to served/ --connect resized=image)";

constexpr const char* kOpsFooter = R"(
Example:
  tenon ops | grep Conv)";

/// An option that takes one word each time it is given. CLI11's own lists would split "[1,2]".
CLI::Option* add_repeated(CLI::App& command, const std::string& flags, const std::string& word,
                          std::vector<std::string>& values, const std::string& description) {
  const auto append = [&values](const std::string& value) { values.push_back(value); };
  return command.add_option_function<std::string>(flags, append, description + "; may be repeated")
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

/// A whole number from `least` on.
CLI::Validator at_least(int least) {
  const auto problem = [least](const std::string& word) -> std::string {
    int number = 0;
    if (CLI::detail::lexical_cast(word, number) && number >= least) return "";
    return "'" + word + "' is not a whole number from " + std::to_string(least) + " on";
  };
  return {problem, ""};
}

/// An option that takes numbers or fractions, such as "1/255" or "0.5,0.4,0.3".
CLI::Option* add_numbers(CLI::App& command, const std::string& flag, std::vector<float>& numbers,
                         const std::string& description) {
  const auto parse = [flag, &numbers](const std::string& text) {
    for (const std::string& item : split(text, ',')) {
      char* end = nullptr;
      double number = std::strtod(item.c_str(), &end);
      if (*end == '/') number /= std::strtod(end + 1, &end);
      if (item.empty() || *end != '\0' || !std::isfinite(static_cast<float>(number))) {
        throw CLI::ValidationError(flag, "'" + item + "' is not a number or a fraction");
      }
      numbers.push_back(static_cast<float>(number));
    }
  };
  return command.add_option_function<std::string>(flag, parse, description)->type_name("X|R,G,B");
}

void add_pixel_options(CLI::App& command, PixelOptions& options) {
  const std::string group = "Images, whose pixels go from 0 to 255";
  add_numbers(command, "--mean", options.mean, "Subtract this from each pixel")->group(group);
  add_numbers(command, "--scale", options.scale, "Then multiply by this, such as 1/255")
      ->group(group);
  command.add_flag("--bgr", options.is_bgr, "Feed the colours as blue, green, red")->group(group);
}

void add_table_options(CLI::App& command, TableOptions& options) {
  const auto set_header = [&options](int row) { options.header_row = row; };
  const auto set_mark = [&options](const std::string& name) {
    options.decimal_mark = name == "comma" ? ',' : '.';
  };
  for (CLI::Option* option :
       {add_repeated(command, "--keep", "COLUMN", options.kept_columns,
                     "A column to copy to the results"),
        command.add_option("--columns", options.columns, "The columns that make up the one input")
            ->type_name("A,B"),
        command.add_option_function<int>("--header", set_header, "The header's row, or 0 for none")
            ->check(at_least(0))
            ->type_name("ROW"),
        command.add_option_function<std::string>("--decimal", set_mark, "The decimal mark")
            ->check(CLI::IsMember({"point", "comma"}).description(""))
            ->type_name("point|comma"),
        command.add_option("--batch-size", options.batch_size, "The most rows to run at once")
            ->check(at_least(1))
            ->type_name("N")}) {
    option->group("Tables");
  }
}

void add_endpoint_options(CLI::App& command, RunOptions& options) {
  add_repeated(command, "-i,--input", "NAME=VALUE", options.inputs, "A value to feed");
  add_repeated(command, "-o,--output", "NAME", options.outputs, "A tensor to compute");
}

/// Those that `run` and `bench` share.
void add_job_options(CLI::App& command, RunOptions& options) {
  add_endpoint_options(command, options);
  add_repeated(command, "--init", "OP", options.init_ops, "An op to run once, first");
  command
      .add_option("--save", options.save_path,
                  "Write the outputs as .npz, .npy, .json, .jsonl, .csv, .png or .jpg")
      ->type_name("OUT");
  command
      .add_option("--threads", options.threads, "The most threads to use (default: one per core)")
      ->check(CLI::Range(1, kMostThreads).description(""))
      ->type_name("N");
  add_model_options(command, options.model);
  add_pixel_options(command, options.pixels);
}

void add_run_options(CLI::App& command, RunOptions& options) {
  add_job_options(command, options);
  CLI::Option* labels =
      command.add_option("--labels", options.labels_path, "Name the top classes, from a line each")
          ->type_name("FILE");
  command.add_option("--top", options.top, "How many classes (default: 5, or 1 for a table)")
      ->check(at_least(1))
      ->needs(labels)
      ->type_name("N");
  add_table_options(command, options.table);
}

void add_draw_options(CLI::App& command, DrawOptions& options) {
  command.add_option("--to", options.destination, "Where to write the picture")
      ->required()
      ->type_name("OUT");
  const auto all_as_number = [](const std::string& word) {
    return word == "all" ? std::to_string(std::numeric_limits<int>::max()) : word;
  };
  command
      .add_option("--depth", options.depth, "Levels of names to show (default: what fits a page)")
      ->check(at_least(1))
      ->transform(all_as_number)
      ->type_name("N|all");
  const auto set_color = [&options](const std::string& by) {
    options.colors_memory = by == "memory";
  };
  command
      .add_option_function<std::string>("--color", set_color,
                                        "Colour by kind of op (default) or by memory block")
      ->check(CLI::IsMember({"op", "memory"}).description(""))
      ->type_name("op|memory");
  add_endpoint_options(command, options.run);
  add_model_options(command, options.run.model);
}

void add_writing_options(CLI::App& command, ConvertOptions& options) {
  command.add_option("--to", options.destination, "Where to write it")
      ->required()
      ->type_name("OUT");
  command.add_flag("--freeze", options.freeze, "Turn variables into constants");
  command.add_flag("--optimize", options.optimize, "Fold constants and remove needless work");
}

void add_convert_options(CLI::App& command, ConvertOptions& options) {
  add_writing_options(command, options);
  add_repeated(command, "-i,--input", "NAME", options.inputs, "A tensor to become an input");
  add_repeated(command, "-o,--output", "NAME", options.outputs, "A tensor or an op to keep");
  add_model_options(command, options.model);
}

void add_merge_options(CLI::App& command, MergeOptions& options) {
  const auto set_way = [&options](const std::string& way) { options.composes = way == "compose"; };
  command.add_option_function<std::string>("HOW", set_way, "concat or compose")
      ->required()
      ->check(CLI::IsMember({"concat", "compose"}).description(""))
      ->type_name("");
  command.add_option("MODEL", options.paths, "Two or more SavedModels, GraphDefs or MetaGraphs")
      ->required()
      ->type_name("");
  add_writing_options(command, options.result);
  add_repeated(command, "--connect", "OUTPUT=INPUT", options.connections, "What feeds an input");
  add_repeated(command, "-o,--output", "NAME", options.result.outputs,
               "A tensor or an op of the merged model to keep");
  add_repeated(command, "--checkpoint", "PATH", options.checkpoints, "A model's checkpoint");
  add_repeated(command, "--tags", "A,B", options.tags, "Which graph of a SavedModel");
  add_repeated(command, "--signature", "KEY", options.signatures, "Which of a model's signatures");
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
  inspector.add_flag("--variables", inspect.variables, "List every variable, however many");
  inspector.add_flag("--json", inspect.json, "Print JSON");

  BenchOptions bench;
  CLI::App& bencher = add_command("bench", "Time a model", kBenchFooter, bench);
  add_job_options(bencher, bench.run);
  bencher.add_flag("--profile", bench.profile, "Also show the time by op and by node");
  bencher.add_flag("--json", bench.json, "Print JSON");

  ConvertOptions convert;
  add_convert_options(
      add_command("convert", "Write a model in another format", kConvertFooter, convert), convert);

  MergeOptions merge;
  add_merge_options(add_command("merge", "Make one model of several", kMergeFooter, merge), merge);

  DrawOptions draw;
  add_draw_options(add_command("draw", "Draw a model's graph", kDrawFooter, draw), draw);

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
