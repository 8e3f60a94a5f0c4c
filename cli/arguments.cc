// The only file that includes CLI11, which is slow to compile.
#include "arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>

#include "base/text.h"
#include "codecs/text_encoding.h"
#include "data/input_file.h"
#include "layout.h"
#include "tenon/error.h"

namespace tenon::cli {
namespace {

constexpr int kMostThreads = 1024;

constexpr const char* kRunFooter = R"(
A NAME is a signature key or a tensor's name, and may be left out where only one is possible.
A VALUE is a literal such as 0.5, true, "some text" or [[1,2],[3,4]], or a file: .npy, .npz,
JSON, an image, WAV, or a table (.csv, .tsv or .jsonl) whose columns are named as the inputs are.
A string input takes the bytes of a file as they are. A file may be a pipe, or - for standard input.

Examples:
  tenon run saved_model/ -i cat.jpg --scale 1/255 --labels labels.txt
  tenon run saved_model/ -i customers.csv --keep id --save scores.csv
  tenon run frozen.pb -i x=[[1,2,3]] -i keep_prob=1 -o logits --save results.npz)";

constexpr const char* kInspectFooter = R"(
MODEL may also be a checkpoint, or a typed computation.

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
next. They are paired by --connect, then by name, then by dtype and shape.
average gives all the models the same inputs, and takes the mean of their outputs.
--checkpoint, --tags and --signature are given once for all the models, or once for each.
OUT's ending gives the format, as for convert.

Examples:
  tenon merge average first/ second/ --to ensemble/
  tenon merge compose decode.pb classifier/ --to served/ --connect resized=image)";

constexpr const char* kServeFooter = R"(
It answers as TensorFlow Serving does, until it is stopped. MODEL may also be a folder with a
numbered folder for each version, and the highest one is then served as soon as it appears.

Examples:
  tenon serve saved_model/
  tenon serve classifier.keras --name flowers --host 0.0.0.0 --precision int8)";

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

void add_loading_options(CLI::App& command, ModelOptions& options) {
  command.add_option("MODEL", options.path, "A SavedModel, GraphDef or MetaGraph")
      ->required()
      ->type_name("");
  command.add_option("--checkpoint", options.checkpoint, "The checkpoint that has its variables")
      ->type_name("PATH");
  const auto set_tags = [&options](const std::string& tags) { options.tags = tags; };
  command.add_option_function<std::string>("--tags", set_tags, "Which graph of a SavedModel")
      ->type_name("A,B");
}

void add_model_options(CLI::App& command, ModelOptions& options) {
  add_loading_options(command, options);
  command.add_option("--signature", options.signature, "Which of the model's signatures")
      ->type_name("KEY");
}

/// An option that takes a path or a list. An empty one is most likely a shell's unset variable.
CLI::Option* add_text(CLI::App& command, const std::string& flag, const std::string& word,
                      std::string& text, const std::string& description) {
  const auto problem = [](const std::string& given) { return given.empty() ? "it is empty" : ""; };
  return command.add_option(flag, text, description)
      ->check(CLI::Validator(problem, ""))
      ->type_name(word);
}

/// An option that takes one of two words, and tells whether that was the second.
template <class Set>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, const std::string& first,
                        const std::string& second, Set set, const std::string& description) {
  const auto parse = [=](const std::string& word) {
    if (word != first && word != second) {
      throw CLI::ValidationError("'" + word + "' is neither " + first + " nor " + second);
    }
    set(word == second);
  };
  return command.add_option_function<std::string>(flag, parse, description)
      ->type_name(first + "|" + second);
}

/// CLI11's own conversion would read "010" as eight.
int whole_number(const std::string& flag, const std::string& word, int least, int most = INT_MAX) {
  int number = 0;
  const char* const end = word.data() + word.size();
  const bool is_number =
      std::from_chars(word.data(), end, number) == std::from_chars_result{end, std::errc()};
  if (is_number && number >= least && number <= most) return number;
  throw CLI::ValidationError(flag, "'" + word + "' is not a whole number from " +
                                       std::to_string(least) + " to " + std::to_string(most));
}

template <class Count>
CLI::Option* add_count(CLI::App& command, const std::string& flag, Count& count,
                       const std::string& description, int least = 1, int most = INT_MAX) {
  const auto parse = [=, &count](const std::string& word) {
    count = whole_number(flag, word, least, most);
  };
  return command.add_option_function<std::string>(flag, parse, description)->type_name("N");
}

/// NaN unless all of `word` is a number.
double real_number(const std::string& word) {
  char* end = nullptr;
  const double number = std::strtod(word.c_str(), &end);
  return word.empty() || *end != '\0' ? NAN : number;
}

/// An option that takes numbers or fractions, such as "1/255" or "0.5,0.4,0.3".
CLI::Option* add_numbers(CLI::App& command, const std::string& flag, std::vector<float>& numbers,
                         const std::string& description) {
  const auto parse = [flag, &numbers](const std::string& text) {
    for (const std::string& item : split(text + ',', ',')) {
      const size_t slash = item.find('/');
      const double divisor = slash == std::string::npos ? 1 : real_number(item.substr(slash + 1));
      numbers.push_back(static_cast<float>(real_number(item.substr(0, slash)) / divisor));
      if (!std::isfinite(numbers.back())) {
        throw CLI::ValidationError(flag, "'" + item + "' is not a number or a fraction");
      }
    }
  };
  return command.add_option_function<std::string>(flag, parse, description)->type_name("X|R,G,B");
}

void add_timeout(CLI::App& command, CommandLine& line) {
  const auto parse = [&line](const std::string& word) {
    const double seconds = real_number(word);
    if (!std::isfinite(seconds) || seconds <= 0) {
      throw CLI::ValidationError("--timeout", "'" + word + "' is not a number of seconds above 0");
    }
    line.timeout.emplace(seconds);
  };
  command.add_option_function<std::string>("--timeout", parse, "Stop the model after this long")
      ->type_name("SECONDS");
}

void add_pixel_options(CLI::App& command, PixelOptions& options) {
  const std::string group = "Images, whose pixels go from 0 to 255";
  add_numbers(command, "--mean", options.mean, "Subtract this from each pixel")->group(group);
  add_numbers(command, "--scale", options.scale, "Then multiply by this, such as 1/255")
      ->group(group);
  command.add_flag("--bgr", options.is_bgr, "Feed the colours as blue, green, red")->group(group);
}

void add_text_options(CLI::App& command, TextOptions& options) {
  const auto set_encoding = [&options](const std::string& name) {
    try {
      const TextDecoder is_known(name);
    } catch (const Error& error) {
      throw CLI::ValidationError("--encoding", error.what());
    }
    options.encoding = name;
  };
  const auto set_format = [&options](const std::string& name) {
    options.format = format_in_name("." + name);
    if (!options.format) {
      throw CLI::ValidationError("--format", "'" + name + "' is not csv, json or jsonl");
    }
  };
  command
      .add_option_function<std::string>("--encoding", set_encoding,
                                        "Of text without a byte order mark (default: UTF-8)")
      ->type_name("NAME")
      ->group("Text files");
  command
      .add_option_function<std::string>("--format", set_format,
                                        "Of a pipe, or a file whose name does not say")
      ->type_name("csv|json|jsonl")
      ->group("Text files");
}

void add_table_options(CLI::App& command, TableOptions& options) {
  const auto set_mark = [&options](bool is_comma) { options.decimal_mark = is_comma ? ',' : '.'; };
  const auto set_empty_rows = [&options](bool keeps) { options.keeps_empty_rows = keeps; };
  for (CLI::Option* option :
       {add_repeated(command, "--keep", "COLUMN", options.kept_columns,
                     "A column to copy to the results"),
        add_text(command, "--columns", "A,B", options.columns,
                 "The columns that make up the one input"),
        add_count(command, "--header", options.header_row, "The header's row, or 0 for none", 0)
            ->type_name("ROW"),
        add_choice(command, "--decimal", "point", "comma", set_mark, "The decimal mark"),
        add_choice(command, "--empty-rows", "skip", "keep", set_empty_rows,
                   "What to do with a row whose cells are all empty"),
        add_count(command, "--batch-size", options.batch_size, "The most rows to run at once")}) {
    option->group("Tables");
  }
}

void add_endpoint_options(CLI::App& command, RunOptions& options) {
  add_repeated(command, "-i,--input", "NAME=VALUE", options.inputs, "A value to feed");
  add_repeated(command, "-o,--output", "NAME", options.outputs, "A tensor to compute");
}

void add_speed_options(CLI::App& command, int& threads, Precision& precision) {
  add_count(command, "--threads", threads, "The most threads to use (default: one per core)", 1,
            kMostThreads);
  const auto set_precision = [&precision](const std::string& name) {
    try {
      precision = parse_precision(name);
    } catch (const Error& error) {
      throw CLI::ValidationError("--precision", error.what());
    }
  };
  command
      .add_option_function<std::string>("--precision", set_precision,
                                        "Of the products with weights (default: float32)")
      ->type_name("float32|bfloat16|int8");
}

/// Those that `run` and `bench` share.
void add_job_options(CLI::App& command, RunOptions& options) {
  add_endpoint_options(command, options);
  add_repeated(command, "--init", "OP", options.init_ops, "An op to run once, first");
  add_text(command, "--save", "OUT", options.save_path,
           "Write the outputs as .npz, .npy, .json, .jsonl, .csv, .png or .jpg");
  add_speed_options(command, options.threads, options.precision);
  add_model_options(command, options.model);
  add_pixel_options(command, options.pixels);
  add_text_options(command, options.text);
}

void add_run_options(CLI::App& command, RunOptions& options) {
  add_job_options(command, options);
  CLI::Option* labels = add_text(command, "--labels", "FILE", options.labels_path,
                                 "Name the top classes, from a line each");
  add_count(command, "--top", options.top, "How many classes (default: 5, or 1 for a table)")
      ->needs(labels);
  add_table_options(command, options.table);
}

void add_draw_options(CLI::App& command, DrawOptions& options) {
  add_text(command, "--to", "OUT", options.destination, "Where to write the picture")->required();
  const auto set_depth = [&options](const std::string& word) {
    options.depth = word == "all" ? INT_MAX : whole_number("--depth", word, 1);
  };
  command
      .add_option_function<std::string>("--depth", set_depth,
                                        "Levels of names to show (default: what fits a page)")
      ->type_name("N|all");
  const auto set_color = [&options](bool by_memory) { options.colors_memory = by_memory; };
  add_choice(command, "--color", "op", "memory", set_color,
             "Colour by kind of op (default) or by memory block");
  add_endpoint_options(command, options.run);
  add_model_options(command, options.run.model);
}

void add_writing_options(CLI::App& command, ConvertOptions& options) {
  add_text(command, "--to", "OUT", options.destination, "Where to write it")->required();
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
  const auto set_way = [&options](const std::string& word) {
    constexpr std::string_view kWays[] = {"concat", "compose", "average"};
    const auto* found = std::ranges::find(kWays, word);
    if (found == std::end(kWays)) {
      throw CLI::ValidationError("'" + word + "' is not concat, compose or average");
    }
    options.way = static_cast<MergeOptions::Way>(found - std::begin(kWays));
  };
  command
      .add_option_function<std::string>("HOW", set_way,
                                        "Side by side, one into the next, or an ensemble")
      ->type_name("concat|compose|average")
      ->required();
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

void add_serve_options(CLI::App& command, ServeOptions& options) {
  constexpr int kHighestPort = 65535;
  add_text(command, "--name", "NAME", options.name,
           "What requests call it (default: from its path)");
  add_text(command, "--host", "ADDRESS", options.host, "Where to listen (default: 127.0.0.1)");
  add_count(command, "--port", options.grpc_port, "For gRPC, or 0 for none (default: 8500)", 0,
            kHighestPort);
  add_count(command, "--rest-port", options.rest_port,
            "For REST and the page, or 0 for none (default: 8501)", 0, kHighestPort);
  command.add_flag("--batch", options.batches, "Run requests that wait together as one batch");
  add_speed_options(command, options.threads, options.precision);
  add_loading_options(command, options.model);
}

/// Why the words cannot be parsed, and what may have been meant.
std::string usage_problem(const CLI::App& app, const CLI::ParseError& error,
                          std::string_view first_word) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (std::ranges::count(names, first_word) == 0) {
    const std::string choices = "; the commands are " + quoted_list(names) + "; see 'tenon --help'";
    if (first_word.empty()) return "a command is needed" + choices;
    const std::string near = suggest(first_word, names);
    return "there is no command '" + std::string(first_word) + "'" +
           (near.empty() ? choices : near);
  }
  const CLI::App& command = *app.get_subcommand(std::string(first_word));
  const std::string advice = "; see 'tenon " + command.get_name() + " --help'";
  for (const std::string& word : command.remaining()) {
    if (!word.starts_with("--") || word == "--") continue;
    std::vector<std::string> flags;
    for (const CLI::Option* option : command.get_options()) flags.push_back(option->get_name());
    const std::string flag = word.substr(0, word.find('='));
    const std::string near = suggest(flag, flags);
    const bool is_vague = near.find(" or ") != std::string::npos;  // The dashes make all seem near.
    return "there is no option '" + flag + "'" + (near.empty() || is_vague ? advice : near);
  }
  return error.what() + advice;
}

}  // namespace

CommandLine parse_arguments(int count, const char* const* words) {
  CLI::App app("Runs TensorFlow's models without TensorFlow.", "tenon");
  app.set_version_flag("--version", "tenon " TENON_VERSION);
  app.require_subcommand(1);
  app.get_formatter()->column_width(32);
  app.footer("Example:\n  tenon inspect saved_model/\n\n'tenon COMMAND --help' says more.");

  CommandLine line;
  const auto add_command = [&](const char* name, const char* purpose, const char* footer,
                               const auto& options) -> CLI::App& {
    return *app.add_subcommand(name, purpose)->footer(footer + 1)->callback([&] {
      line.command = options;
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

  ServeOptions serve;
  add_serve_options(add_command("serve", "Serve a model over REST and gRPC", kServeFooter, serve),
                    serve);

  OpsOptions ops;
  add_command("ops", "List the supported ops", kOpsFooter, ops)
      .add_flag("--json", ops.json, "Print JSON");

  for (const char* name : {"run", "bench", "convert", "merge", "draw"}) {
    add_timeout(*app.get_subcommand(name), line);
  }

  try {
    app.parse(count, words);
  } catch (const CLI::CallForHelp&) {
    line.command = Help{app.help()};
  } catch (const CLI::CallForVersion& version) {
    line.command = Help{std::string(version.what()) + '\n'};
  } catch (const CLI::ParseError& error) {
    throw UsageError(usage_problem(app, error, count > 1 ? words[1] : ""));
  }
  return line;
}

}  // namespace tenon::cli
