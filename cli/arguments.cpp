// The command line's grammar. CLI11 compiles slowly, so no other file includes it.
#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/engine_options.hpp"
#include "bp/ldpc/options.hpp"
#include "bp/options.hpp"
#include "cli/commands.hpp"
#include "cli/common/console.hpp"
#include "cli/common/job.hpp"
#include "plait/devices.hpp"
#include "sparse/options.hpp"

namespace plait::cli {
namespace {

/// Takes a finite number off the front of `text`.
std::optional<double> take_number(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || !std::isfinite(value)) return std::nullopt;
  text.remove_prefix(end - text.data());
  return value;
}

double parse_number(std::string_view text) {
  std::string_view rest = text;
  const std::optional<double> value = take_number(rest);
  if (!value || !rest.empty()) fail("'{}' is not a number", text);
  return *value;
}

std::int64_t parse_count(std::string_view text, std::int64_t least, std::int64_t most) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < least || count > most) {
    fail("'{}' is not a whole number from {} to {}", text, least, most);
  }
  return count;
}

std::vector<double> parse_per_channel(std::string_view text) {
  std::vector<double> values;
  for (std::size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
    end = text.find(',', begin);
    values.push_back(parse_number(text.substr(begin, end - begin)));
  }
  if (values.size() != 1 && values.size() != 3) fail("give one number or three, not {}", values.size());
  return values;
}

std::size_t parse_size(std::string_view text) {
  std::string_view rest = text;
  const double number = take_number(rest).value_or(0);
  std::string unit(rest.substr(rest.starts_with(' ') ? 1 : 0));
  for (char& c : unit) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  double bytes = unit.empty() || unit == "B" ? number : 0;
  double scale = 1;
  for (const std::string prefix : {"K", "M", "G", "T"}) {
    scale *= 1024;
    if (unit == prefix || unit == prefix + "B" || unit == prefix + "IB") bytes = number * scale;
  }
  if (bytes < 1 || bytes > 0x1p62) fail("'{}' is not a size such as 512M or 1.5G", text);
  return static_cast<std::size_t>(bytes);
}

std::filesystem::path parse_path(std::string_view text) {
  if (text.empty()) fail("the path is empty");
  return text;
}

/// An option that sets `target` to `parse` of its value.
template <class Target, class Parse>
CLI::Option* add(CLI::App& app, const std::string& name, const std::string& value, const std::string& help,
                 Target& target, Parse parse) {
  const auto set = [&target, name, parse](const std::string& text) {
    target = with_context([&] { return name; }, [&] { return parse(text); });
  };
  return app.add_option_function<std::string>(name, set, help)->type_name(value);
}

/// An option that may be repeated, with one value each time.
void add_list(CLI::App& app, const std::string& name, const std::string& value, const std::string& help,
              std::vector<std::string>& target) {
  app.add_option(name, target, help)->option_text(value)->allow_extra_args(false);
}

void add_json(CLI::App& app, bool& json) { app.add_flag("--json", json, "Print one JSON object"); }

/// Adds the flag for one row of a library's table. Its present value in `values` is the default.
template <class Struct, class Row>
CLI::Option* add_row(CLI::App& app, Struct& values, const Row& row) {
  using Type = Row::Type;
  std::string help = row.help;
  if (row.when_unset || row.value_in(values))
    help += fmt::format(" (default: {})", row.when_unset ? row.when_unset() : row.text_in(values));
  const auto add_as = [&](const std::string& value, auto parse) {
    return add(app, row.flag(), value, help, values.*row.field, parse);
  };
  if constexpr (NamedEnum<Type>) {
    return add_as(fmt::format("{}", fmt::join(choices_of<Type>(), "|")),
                  [row](std::string_view text) { return enum_named<Type>(row.name, text); });
  } else if constexpr (std::is_same_v<Type, bool>) {
    return app.add_flag(row.flag(), values.*row.field, row.help);
  } else if constexpr (std::is_same_v<Type, std::size_t>) {
    return add_as("SIZE", parse_size);
  } else if constexpr (std::is_integral_v<Type>) {
    return add_as("N", [row](std::string_view text) { return parse_count(text, row.least, row.most); });
  } else if constexpr (std::is_floating_point_v<Type>) {
    return add_as("X", parse_number);
  } else {
    return add_as("NAME", std::identity());
  }
}

/// The program computes in float64, so it offers no option that chooses an element type.
template <class Struct>
std::vector<CLI::Option*> add_table(CLI::App& app, Struct& values) {
  std::vector<CLI::Option*> added;
  for_each_option<Struct>([&]<class Row>(const Row& row) {
    if constexpr (!std::is_same_v<typename Row::Type, DType>) added.push_back(add_row(app, values, row));
  });
  return added;
}

void add_options(CLI::App& app, Options& options) {
  options.warn = warn_once;
  add_table(app, options);
}

void add_network(CLI::App& app, NetworkCommand& command, const std::string& help) {
  add(app, "MODEL", "FILE", help, command.model, parse_path)->required();
  add(app, "WEIGHTS", "FILE", "A Caffe network's .caffemodel file", command.weights, parse_path);
  add_list(app, "-i", "[NAME=]FILE", "An array (.npy, .pb) or a picture; one for each input", command.inputs);
  add_options(app, command.options);
  add_json(app, command.json);
}

void add_profile(CLI::App& app, ProfileOptions& profile) {
  app.add_flag("--profile", profile.table, "Print the time of each step");
  add(app, "--trace", "FILE", "Write the steps as a Chrome trace", profile.trace, parse_path);
}

void add_html(CLI::App& app, const std::string& content, std::optional<std::filesystem::path>& html) {
  add(app, "--html", "FILE", "Write a self-contained page " + content, html, parse_path);
}

/// The options of the commands that can do without real inputs.
void add_shapes_and_passes(CLI::App& app, NetworkCommand& command) {
  add_list(app, "--shape", "[NAME=]1x3x224x224", "The shape of an input that the model leaves open",
           command.shapes);
  add_list(app, "--skip-pass", "PASS", "Leave out a compiler pass", command.options.skip_passes);
}

void declare(CLI::App& app, Run& run) {
  add_network(app, run, "An ONNX or Caffe network");
  add_list(app, "--shape", "[NAME=]1x3x224x224", "Resize a picture to this, where the model leaves it open",
           run.shapes);
  add(app, "-o", "DIR", "Write each output there as a .npy file", run.output_folder, parse_path);
  add(app, "--top", "K", "Show the K best classes (default: 5)", run.top,
      [](std::string_view text) { return parse_count(text, 1, limits::kElements); });
  add(app, "--labels", "FILE", "The classes' names, one on each line", run.labels, parse_path);
  add(app, "--scale", "S", "A picture becomes (pixel * scale - mean) / std (default: 1/255)",
      run.picture.scale, parse_number);
  add(app, "--mean", "A,B,C", "One number, or one for each channel (default: 0)", run.picture.mean,
      parse_per_channel);
  add(app, "--std", "A,B,C", "One number, or one for each channel (default: 1)", run.picture.stddev,
      parse_per_channel);
  app.add_flag("--bgr", run.picture.bgr, "Order a picture's channels blue, green, red");
  add_profile(app, run.profile);
  app.footer("With none of --scale, --mean, --std and --bgr, a Caffe network gets BGR from 0 to 255.");
}

void declare(CLI::App& app, Solve& solve) {
  add(app, "MATRIX", "FILE", "A Matrix Market file", solve.matrix, parse_path)->required();
  add(app, "--rhs", "FILE", "b, or a column for each b (default: A times all ones)", solve.rhs, parse_path);
  add(app, "--x0", "FILE", "A first guess (default: zeros)", solve.x0, parse_path);
  add_table(app, solve.how);
  add(app, "--coordinates", "FILE", "For a solid, a row of 2 or 3 for each node", solve.coordinates,
      parse_path);
  add(app, "--near-null-space", "FILE", "Or else the vectors that A nearly annihilates, as columns",
      solve.near_null_space, parse_path);
  add(app, "--null-space", "FILE", "The vectors that A annihilates, to project out of b and x",
      solve.null_space, parse_path);
  app.add_flag("--history", solve.history, "Print the residual after each iteration");
  add(app, "-o", "FILE", "Write x as Matrix Market, or as NumPy if FILE ends in .npy", solve.output,
      parse_path);
  add_html(app, "with the convergence curve", solve.html);
  add_table(app, solve.sharing);
  add_options(app, solve.options);
  add_json(app, solve.json);
  add_profile(app, solve.profile);
}

void add_factor_graph(CLI::App& app, GraphCommand& command) {
  add(app, "MODEL", "FILE", "A factor graph", command.model, parse_path)->required();
  add(app, "--evidence", "FILE", "Observations, in a UAI evidence file", command.evidence, parse_path);
  add_list(app, "--observe", "VAR=STATE", "One observation", command.observations);
}

void declare(CLI::App& app, Infer& infer) {
  add_factor_graph(app, infer);
  add_list(app, "--query", "VAR", "A variable to show (default: all)", infer.queries);
  app.add_flag("--joint", infer.joint, "Print the joint probabilities of those variables, as CSV")
      ->needs("--query");
  add(app, "--cases", "FILE", "Observations as CSV; prints a row of CSV for each", infer.cases, parse_path);
  if (is_launched()) infer.settings.schedule = bp::Schedule::parallel;
  for (CLI::Option* option : add_table(app, infer.settings)) {
    if (option->get_name() != "--task" && option->get_name() != "--method" &&
        option->get_name() != "--factor-marginals")
      option->each([&infer](const std::string& /*value*/) { infer.tunes_propagation = true; });
  }
  app.get_option("--iterations")->excludes("--max-iter");
  app.add_flag("--compare", infer.compare, "Show the chosen device beside the CPU and brute force");
  add(app, "-o", "FILE", "Write the result in the UAI format", infer.output, parse_path);
  add_html(app, "with the answer and the convergence curve", infer.html);
  add_table(app, infer.sharing);
  add_options(app, infer.options);
  add_json(app, infer.json);
  add_profile(app, infer.profile);
  for (const char* table : {"--joint", "--cases"}) {
    for (const char* other : {"--factor-marginals", "--compare", "--html", "--json", "--profile", "--trace"})
      app.get_option(table)->excludes(other);
  }
}

void declare(CLI::App& app, Fit& fit) {
  add(app, "MODEL", "FILE", "A Bayesian network, for its structure", fit.model, parse_path)->required();
  add(app, "DATA", "FILE", "CSV with a column for each variable that was recorded", fit.data, parse_path)
      ->required();
  add(app, "-o", "FILE", "The BIF file to write", fit.output, parse_path)->required();
  add_table(app, fit.settings);
  add_options(app, fit.options);
  add_json(app, fit.json);
}

void declare(CLI::App& app, Sample& sample) {
  const auto parse = [](std::string_view text) { return parse_count(text, 0, INT64_MAX); };
  add_factor_graph(app, sample);
  add(app, "-n", "N", "The number of samples", sample.count, parse)->required();
  add(app, "--seed", "N", "The same seed gives the same samples (default: 0)", sample.seed, parse);
  add(app, "-o", "FILE", "Write the CSV there, and not to standard output", sample.output, parse_path);
  add_options(app, sample.options);
}

void declare(CLI::App& app, Decode& decode) {
  add(app, "CODE", "FILE", "A parity-check matrix, in alist or .qc", decode.code, parse_path)->required();
  add(app, "LLR", "FILE", "log P(0) / P(1), as [frames, bits], or [bits] for all frames", decode.llr,
      parse_path)
      ->required();
  add(app, "--syndrome", "FILE", "Zeros and ones, as [frames, checks] (default: zeros)", decode.syndrome,
      parse_path);
  add_table(app, decode.settings);
  app.remove_option(app.get_option("--posteriors"));  // here it takes a file
  add(app, "--posteriors", "FILE", "Write each bit's LLR after decoding, as NumPy", decode.posteriors,
      parse_path);
  add(app, "-o", "FILE", "Write the bits as NumPy, rather than print them", decode.output, parse_path);
  add_options(app, decode.options);
  add_json(app, decode.json);
}

void declare(CLI::App& app, Inspect& inspect) {
  add_network(app, inspect, "A network, a matrix or a factor graph");
  add_shapes_and_passes(app, inspect);
  app.add_flag("--ir", inspect.ir, "Print each compiler pass, then the final IR");
  add(app, "--ir-after", "PASS", "Print the IR after this pass instead", inspect.ir_after, std::identity());
  app.add_flag("--plan", inspect.plan, "Print the steps and the memory that they use");
  add_html(app, "of pictures and tables", inspect.html);
}

void declare(CLI::App& app, Bench& bench) {
  add_network(app, bench, "A network, a matrix or a factor graph");
  add_shapes_and_passes(app, bench);
  add_profile(app, bench.profile);
  add_html(app, "with each step against the roofline", bench.html);
}

void declare(CLI::App& app, Codelets& codelets) {
  const auto set_sources = [&codelets](const std::vector<std::string>& paths) {
    std::ranges::transform(paths, std::back_inserter(codelets.sources), parse_path);
  };
  app.add_option_function<std::vector<std::string>>("SOURCE", set_sources, "C++ files with vertex classes")
      ->type_name("FILE")
      ->required();
  add(app, "-o", "FILE", "The file to write", codelets.output, parse_path)->required();
  app.add_flag("--checked", codelets.options.checked, "Make an index outside a Vector an error");
  app.footer("Arguments after -- go to the C++ compiler.");
}

void declare(CLI::App& app, Devices& devices) { add_json(app, devices.json); }

/// Adds a command that becomes `chosen` if the user names it.
template <class Kind>
void add_command(CLI::App& app, const std::string& name, const std::string& help, Command& chosen) {
  const auto command = std::make_shared<Kind>();
  CLI::App& subcommand = *app.add_subcommand(name, help);
  // Declaring the options of every command would take longer than a small job does.
  subcommand.preparse_callback(
      [command, &subcommand](std::size_t /*left*/) { declare(subcommand, *command); });
  subcommand.callback([command, &chosen] { chosen = *command; });
}

std::vector<Argument> arguments_given(const CLI::App& command) {
  std::vector<Argument> arguments;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& value : option->results()) arguments.push_back({option->get_name(), value});
  }
  return arguments;
}

}  // namespace

Invocation parse_arguments(int argc, const char* const* argv) {
  CLI::App app("Plait compiles numerical programs and runs them.", "plait");
  app.set_version_flag("--version", "plait " + version() + "\n", "Print the version and exit");
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);

  Command chosen;
  add_command<Run>(app, "run", "Run a network on arrays or pictures", chosen);
  add_command<Solve>(app, "solve", "Solve a sparse system Ax = b", chosen);
  add_command<Infer>(app, "infer", "Find a factor graph's marginals, likeliest assignment or log Z", chosen);
  add_command<Decode>(app, "decode", "Decode frames of a parity-check code", chosen);
  add_command<Fit>(app, "fit", "Learn the tables of a Bayesian network from data", chosen);
  add_command<Sample>(app, "sample", "Draw samples from a factor graph", chosen);
  add_command<Inspect>(app, "inspect", "Describe a network, matrix or factor graph, and how it is compiled",
                       chosen);
  add_command<Bench>(app, "bench", "Time a network, a matrix or a factor graph", chosen);
  add_command<Codelets>(app, "codelets", "Compile vertex classes, for a machine with no compiler", chosen);
  add_command<Devices>(app, "devices", "List the devices on this machine", chosen);

  // CLI11 would take the compiler's flags for more sources.
  const char* const* const end = argv + argc;
  const bool takes_flags = argc > 1 && argv[1] == std::string_view("codelets");
  const char* const* const dashes = takes_flags ? std::find(argv, end, std::string_view("--")) : end;

  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::CallForHelp&) {
    return {Show{app.help()}};
  } catch (const CLI::CallForVersion& call) {
    return {Show{call.what()}};
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> named = app.get_subcommands();
    fail("{}; see `plait {}--help`", error.what(), named.empty() ? "" : named.front()->get_name() + " ");
  }
  if (app.get_subcommands().empty()) fail("name a command, such as `plait run`; see `plait --help`");
  if (dashes != end) std::get<Codelets>(chosen).options.flags.assign(dashes + 1, end);
  const CLI::App& named = *app.get_subcommands().front();
  return {chosen, named.get_name(), arguments_given(named)};
}

}  // namespace plait::cli
