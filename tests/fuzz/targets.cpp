#include "fuzz/targets.hpp"

#include <array>
#include <numeric>
#include <sstream>

#include "base/digest.hpp"
#include "base/element.hpp"
#include "base/interruption.hpp"
#include "base/shape.hpp"
#include "cache/archive.hpp"
#include "codelets/diagnostics.hpp"
#include "codelets/line_markers.hpp"
#include "codelets/outline.hpp"
#include "codelets/stub.hpp"
#include "codelets/type_name.hpp"
#include "compat/poplar/src/state.hpp"
#include "formats/array_file.hpp"
#include "formats/gzip.hpp"
#include "formats/labels.hpp"
#include "formats/matrix_market.hpp"
#include "formats/pictures/exif.hpp"
#include "formats/printable.hpp"
#include "plait/bp.hpp"
#include "plait/decoder.hpp"
#include "plait/nn.hpp"
#include "plait/sparse.hpp"
#include "poplar/IPUModel.hpp"
#include "support/temp_dir.hpp"

namespace plait::fuzz {
namespace {

/// Larger problems are only read, since solving them shows nothing new and takes long.
constexpr std::int64_t kSmall = 1 << 12;

Options frugal() { return {.threads = 1, .max_memory = 1 << 20}; }

std::filesystem::path save(const std::filesystem::path& name, std::string_view bytes) {
  static const test::TempDir folder;
  std::filesystem::remove(folder.path() / name);
  return folder.write(name, bytes);
}

void expect(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(claim);
}

/// Goes on after a refusal.
template <class Work>
void attempt(const Work& work) {
  try {
    work();
  } catch (const InputError& refusal) {
    expect(*refusal.what() != '\0', "a refusal has a message");
  }
}

Array ones(DType dtype, const Shape& shape) {
  const Array array = Array::uninitialized(dtype, shape);
  visit_dtype(dtype, [&]<class T>() {
    std::fill_n(static_cast<T*>(array.mutable_data()), array.size(), convert<T>(1));
  });
  return array;
}

void run_network(const nn::Model& model) {
  NamedArrays inputs;
  for (const nn::Port& port : model.inputs()) {
    Shape shape;
    for (const nn::Dim& dim : port.shape.value_or(std::vector<nn::Dim>(2)))
      shape.push_back(dim.size.value_or(2));
    if (element_count(shape) > kSmall) return;
    inputs[port.name] = ones(port.dtype, shape);
  }
  // A loop need never end, but the user must be able to stop it.
  const Interruption impatience([] { throw InputError("stopped"); });
  model.run(inputs);
}

/// A model, and perhaps its external data.
void take_onnx(const Files& files) {
  if (files.size() > 1) save("weights.bin", files[1]);
  const std::filesystem::path file = save("model.onnx", files[0]);
  run_network(nn::Model(file, frugal()));
}

/// A prototxt and its weights, or either alone.
void take_caffe(const Files& files) {
  const std::filesystem::path net = save("net.prototxt", files[0]);
  const nn::Model model = files.size() > 1 ? nn::Model(net, save("net.caffemodel", files[1]), frugal())
                                           : nn::Model(net, frugal());
  run_network(model.with_random_weights());
}

/// All that goes with a network: its inputs and its labels.
void take_array(const Files& files) {
  const std::filesystem::path file = save("array", files[0]);
  attempt([&] { formats::read_labels(file); });
  // Within a PNG, a checksum would hide the changes to this.
  formats::Picture blank{Array::zeros(DType::uint8, {2, 3, 1})};
  formats::turn_upright(blank,
                        std::string_view(files[0]).substr(std::min(files[0].find("MM"), files[0].size())));

  const auto content = formats::read_array_file(file);
  const auto* picture = std::get_if<formats::Picture>(&content);
  const Array& array = picture != nullptr ? picture->pixels : std::get<Array>(content);
  if (array.size() <= kSmall) to_vector<double>(array);
}

void take_matrix(const Files& files) {
  const std::filesystem::path file = save("matrix.mtx", files[0]);
  const formats::MatrixMarket entries = formats::read_matrix_market(formats::TextFile(file));
  const sparse::Matrix matrix(file, DType::float64, frugal());
  if (std::max(entries.rows, entries.cols) > kSmall / 64) return;
  attempt([&] { formats::read_numbers(file); });

  const std::filesystem::path copy = save("copy.mtx", "");
  matrix.write(copy);
  attempt([&] {
    expect(sparse::Matrix(copy, DType::float64, frugal()).n_nonzero_elements() == matrix.n_nonzero_elements(),
           "what is written reads back");
  });

  // The size of the file chooses among the methods, so that the fuzzer can too.
  const std::size_t choice = files[0].size();
  const sparse::SolverOptions how{.method = static_cast<sparse::Method>(choice % 7),
                                  .precond = static_cast<sparse::Precond>(choice / 7 % 6),
                                  .max_iter = 3,
                                  .restart = 2};
  const Shape shape = matrix.is_complex() ? Shape{matrix.m(), 2} : Shape{matrix.m()};
  sparse::Solver(matrix, how).solve(ones(DType::float64, shape));
}

/// A graph, and perhaps evidence.
void take_factor_graph(const Files& files) {
  const bp::FactorGraph graph(save("graph", files[0]));
  bp::Query query;
  const bool has_data = files.size() > 1 && files[1].find(',') != std::string::npos;
  if (files.size() > 1 && !has_data) query.evidence = graph.read_evidence(save("evidence", files[1]));
  if (element_count(graph.shape()) > kSmall / 16) return;
  if (has_data && graph.variable_count() <= 16) {
    const Array data = graph.read_data(save("data", files[1]));
    expect(graph.to_csv(graph.read_data(save("data", graph.to_csv(data)))) == graph.to_csv(data),
           "CSV is read back");
    bp::Solver(graph, {}, frugal()).query_batch({0}, bp::to_queries(data));
    bp::FactorGraph fitted = graph;
    fitted.fit(data, {.max_iter = 2}, frugal());
    fitted.sample(2, 0, frugal());
  }

  const std::size_t choice = files[0].size();
  bp::Settings settings{.task = static_cast<bp::Task>(choice % 3), .max_iter = 2};
  settings.method = choice / 3 % 2 == 0 || graph.variable_count() > 16 ? bp::Method::bp : bp::Method::exact;
  bp::Solver(graph, settings, frugal()).run(query);

  const bp::Decoder decoder(bp::read_parity_checks(save("graph", files[0])), {.max_iter = 2, .osd = true},
                            frugal());
  const Array llr = Array::zeros(DType::float32, {decoder.bit_count()});
  std::ranges::fill(llr.mutable_values<float>(), -1);
  expect(decoder.decode(llr).satisfied.values<bool>()[0], "ordered statistics meet a syndrome of zeros");
}

/// All that reads a codelet's text, or what the compiler says of it. No compiler is run.
void take_codelet(const Files& files) {
  const std::string& text = files[0];
  const codelets::Outline outline = codelets::outline_of(codelets::trace_origins(text).users_code);
  codelets::write_stub(outline.classes, outline);
  if (const std::optional<std::string> name = codelets::canonical_name(text)) {
    expect(codelets::canonical_name(*name) == name, "a canonical name is its own");
    codelets::write_stub({codelets::instance_name(*name)}, outline);
  }
  formats::printable(text);
  codelets::undefined_constructors(text, {"Scale"});
  try {
    codelets::fail_to_compile(text);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it always throws
  }

  expect(unpack_archive(pack_archive(files)) == files, "an archive holds its parts");
  expect(formats::gunzip(formats::gzip(text)) == text, "gunzip undoes gzip");
  // The fuzzer could not guess the digest that lets a damaged archive past the first check.
  const std::string empty = pack_archive({});
  const std::string digest = plait::digest({text});
  unpack_archive(empty.substr(0, empty.size() - digest.size()) + digest + text);
}

/// The fuzzer could not guess the size and the checksum (FNV-1a) that the first line of an executable gives.
std::string with_right_checksum(std::string_view file) {
  const std::string_view body = file.substr(file.find('\n') + 1);
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : body) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
  return fmt::format("{}1 {} {}\n{}", kExecutableTitle, body.size(), hash, body);
}

void run_executable(poplar::Executable executable) {
  const poplar::detail::Compiled& compiled = poplar::detail::Access::compiled(executable);
  if (!compiled.is_model()) return;
  const std::vector<std::size_t> bytes = compiled.engine.tile_profile().tile_bytes;
  if (std::reduce(bytes.begin(), bytes.end()) > frugal().max_memory / 4) return;
  poplar::Engine engine(std::move(executable));
  std::ostringstream printed;
  engine.setPrintTensorStream(printed);
  const Interruption impatience([] { throw InputError("stopped"); });
  engine.loadAndRun(poplar::IPUModel().createDevice());
}

/// A saved Poplar executable.
void take_poplar(const Files& files) {
  for (const std::string& file : {files[0], with_right_checksum(files[0])}) {
    try {
      return run_executable(poplar::Executable::deserialize(std::istringstream(file)));
    } catch (const poplar::poplar_error& refusal) {
      expect(*refusal.what() != '\0', "a refusal has a message");
    }
  }
}

}  // namespace

std::span<const Target> targets() {
  static constexpr std::array kTargets = std::to_array<Target>({{"array", take_array},
                                                                {"caffe", take_caffe},
                                                                {"codelet", take_codelet},
                                                                {"factor_graph", take_factor_graph},
                                                                {"matrix", take_matrix},
                                                                {"onnx", take_onnx},
                                                                {"poplar", take_poplar}});
  return kTargets;
}

}  // namespace plait::fuzz
