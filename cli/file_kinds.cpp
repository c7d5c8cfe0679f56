// `inspect` and `bench` take a file of any kind.
#include "base/fail.hpp"
#include "commands.hpp"
#include "formats/factor_graphs/factor_graph_file.hpp"
#include "formats/matrix_market.hpp"
#include "pages.hpp"

namespace plait::cli {
namespace {

enum class Kind : std::uint8_t { network, matrix, factor_graph };

Kind kind_of(const std::filesystem::path& path) {
  std::error_code unreadable;
  // A pipe can be read only once.
  constexpr std::size_t kEnough = 128 << 10;
  const std::string beginning =
      is_regular_file(path, unreadable) ? formats::beginning_of(MappedFile(path, kEnough)) : std::string();
  if (formats::is_matrix_market(path, beginning)) return Kind::matrix;
  return formats::is_factor_graph_file(path, beginning) ? Kind::factor_graph : Kind::network;
}

template <class Command>
Kind checked_kind(const Command& command) {
  const Kind kind = kind_of(command.model);
  if (kind != Kind::network && (command.weights || !command.inputs.empty() || !command.shapes.empty()))
    fail("{}: only a network takes weights, -i or --shape", command.model.string());
  return kind;
}

}  // namespace

void execute(const Inspect& command) {
  switch (checked_kind(command)) {
    case Kind::network: return inspect_network(command);
    case Kind::matrix: return inspect_matrix(command);
    case Kind::factor_graph: return inspect_factor_graph(command);
  }
}

void execute(const Bench& command) {
  switch (checked_kind(command)) {
    case Kind::network: return bench_network(command);
    case Kind::matrix: return bench_matrix(command);
    case Kind::factor_graph: return bench_factor_graph(command);
  }
}

}  // namespace plait::cli
