#include <algorithm>

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "graph/budget.hpp"
#include "nn/runner.hpp"
#include "plait/nn.hpp"

namespace plait::nn {
namespace {

Options with_defaults(Options options) {
  options.math = options.math.value_or(Math::fast);
  graph::check_options(options);
  return options;
}

std::shared_ptr<Runner> open_runner(const MappedFile& file,
                                    const std::optional<std::filesystem::path>& weights,
                                    const Options& options) {
  const FloatMode mode(false);
  const graph::Budget budget(options.max_memory);
  std::unique_ptr<Network> network = open_network(file, weights);
  return std::make_shared<Runner>(file.path().string(), std::move(network), with_defaults(options));
}

}  // namespace

std::string to_string(const Port& port) {
  const std::string_view type = port.is_text && port.keys.empty() ? "string" : to_string(port.dtype);
  if (!port.shape) return fmt::format("{} of any shape", type);
  std::vector<std::string> extents;
  for (const auto& [size, symbol] : *port.shape) {
    const std::string open = symbol.empty() ? "?" : symbol;
    extents.push_back(size ? fmt::to_string(*size) : open);
  }
  return fmt::format("{} [{}]", type, fmt::join(extents, ", "));
}

const std::vector<std::string>& Network::strings() const {
  static const std::vector<std::string> none;
  return none;
}

std::unique_ptr<Network> Network::with_inputs(const std::vector<std::string>& /*initializers*/) const {
  fail("only an ONNX model has initializers");
}

bool has_open_shape(const Port& port) {
  return !port.shape || std::ranges::any_of(*port.shape, [](const Dim& dim) { return !dim.size; });
}

const Port& find_input(const std::vector<Port>& inputs, const std::string& name) {
  if (const auto port = std::ranges::find(inputs, name, &Port::name); port != inputs.end()) return *port;
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &Port::name);
  fail("there is no input named {:?}; the inputs are {}", name, names);
}

void check_input(const Port& port, DType dtype, const Shape& shape) {
  const auto agrees = [&](const Dim& dim, std::int64_t extent) {
    return port.resizable || dim.size.value_or(extent) == extent;
  };
  if (dtype == port.dtype && (!port.shape || std::ranges::equal(*port.shape, shape, agrees))) return;
  fail("the input {:?} must be {}{}, not {} {}", port.name, to_string(port),
       port.resizable ? " or another shape of that rank" : "", dtype, shape);
}

void refuse_missing(const Port& input) {
  fail("the input {:?}, {}, is missing", input.name, to_string(input));
}

Model::Model(const std::filesystem::path& file, const Options& options)
    : runner_(open_runner(MappedFile(file), std::nullopt, options)) {}

Model::Model(const std::filesystem::path& file, const std::filesystem::path& weights, const Options& options)
    : runner_(open_runner(MappedFile(file), weights, options)) {}

Model Model::from_bytes(std::string_view bytes, const Options& options, const std::filesystem::path& folder) {
  Model model;
  model.runner_ = open_runner(MappedFile(folder / "<bytes>", bytes), std::nullopt, options);
  return model;
}

const std::vector<Port>& Model::inputs() const { return runner_->network().inputs(); }
const std::vector<Port>& Model::outputs() const { return runner_->network().outputs(); }
const std::vector<std::string>& Model::strings() const { return runner_->network().strings(); }
Metadata Model::metadata() const { return runner_->network().metadata(); }
std::vector<Port> Model::overridable_inputs() const { return runner_->network().overridable_inputs(); }

std::vector<Port> Model::infer_outputs() const {
  const FloatMode mode(false);
  return nn::infer_outputs(runner_->network(), options().max_memory);
}

Model Model::with_inputs(const std::vector<std::string>& initializers) const {
  Model model;
  model.runner_ =
      std::make_shared<Runner>(runner_->file(), runner_->network().with_inputs(initializers), options());
  return model;
}

const Options& Model::options() const { return runner_->options(); }

bool Model::lacks_weights() const { return runner_->network().lacks_weights(); }

Model Model::with_random_weights() const {
  Model model = *this;
  if (auto network = runner_->network().with_random_weights())
    model.runner_ = std::make_shared<Runner>(runner_->file(), std::move(network), options());
  return model;
}

NamedArrays Model::run(const NamedArrays& inputs) const {
  return runner_->naming_file([&] { return runner_->run(inputs); });
}

Engine Model::compile(const NamedArrays& inputs) const {
  return runner_->naming_file([&] { return runner_->engine_for(inputs); });
}

NamedTensors Model::append(Graph& graph, Program& program, const NamedTensors& inputs) const {
  return runner_->naming_file([&] { return runner_->append(graph, program, inputs); });
}

}  // namespace plait::nn
