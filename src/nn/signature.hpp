// Which calls a plan of a network serves.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "graph/lengths/extent.hpp"
#include "nn/network.hpp"

namespace plait::nn {

/// One input of a call.
struct Argument {
  const Shape* shape;
  /// Null for a cache that the plan updates in place.
  const Array* array;
};
using Arguments = std::span<const Argument>;

/// The value of each symbol in a call. Further lengths are compiled as numbers.
using SymbolValues = std::array<std::int64_t, 16>;

/// The capacities that lengths are rounded up to.
enum class Ladder : std::uint8_t {
  coarse,  ///< For kernels that stop at the length, so that spare capacity costs no time.
  fine,
};

/// How a network's inputs go into a plan. Each Obstacle changes something here.
struct Choices {
  std::optional<Ladder> ladder;  ///< Without one, there are no symbols.
  std::set<std::string> built_in{};
  /// The names of the symbols that must be numbers.
  std::set<std::string> fixed{};
};

class Signature {
 public:
  /// Declares the inputs of `graph`, and puts the network's in `tensors`.
  Signature(const Network& network, Arguments arguments, const Choices& choices, Graph& graph,
            Program& program, NamedTensors& tensors);

  struct Input {
    Shape capacities;
    std::vector<int> symbols;  ///< For each axis; negative for none.
    bool is_open = false;
    bool is_cache = false;
    std::optional<std::size_t> port{};  ///< Its position among the plan's inputs.
    // An input that decides a shape is one of these.
    std::optional<Array> constant{};
    std::optional<std::size_t> value_symbol{};
  };

  const std::vector<Input>& inputs() const { return inputs_; }
  /// If there are any, the first input of the plan has their values.
  bool has_symbols() const { return !names_.empty(); }
  const std::string& name_of(std::size_t symbol) const { return names_[symbol]; }

  /// Whether the plan serves `arguments`. If so, `values` are theirs. Allocates nothing.
  bool bind(Arguments arguments, SymbolValues& values) const;

 private:
  void find_symbols(const Network& network, Arguments arguments, const Choices& choices,
                    SymbolValues& values);
  std::int64_t capacity_of(std::size_t symbol, const SymbolValues& values) const;

  Ladder ladder_;
  std::vector<Input> inputs_;
  // For each symbol.
  std::vector<std::string> names_;
  std::vector<bool> grows_;
  Shape capacities_;
  std::shared_ptr<const graph::Symbols> guards_;
};

}  // namespace plait::nn
