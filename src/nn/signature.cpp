#include "nn/signature.hpp"

#include <algorithm>
#include <bit>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/memory.hpp"
#include "base/shape.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/lengths/symbolic.hpp"
#include "runtime/resident.hpp"

namespace plait::nn {
namespace {

/// Extents of 0 and 1 mean other things to a network, as in broadcasting, so they have plans of their own.
constexpr std::int64_t kLeastLength = 2;
/// A larger number is hardly a length.
constexpr std::int64_t kGreatestValue = 1 << 24;

std::int64_t round_up_on(Ladder ladder, std::int64_t length) {
  const auto power = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)));
  if (ladder == Ladder::fine) return std::max<std::int64_t>(power, 8);
  // A thousand tokens take three capacities. Further on, it is memory that counts.
  for (const std::int64_t rung : {128, 512, 2048}) {
    if (length <= rung) return rung;
  }
  return length <= power / 4 * 3 ? power / 4 * 3 : power;
}

/// Whether an open axis of an input is better a length than a number.
bool suits_symbol(const Port& port, const Shape& shape, int axis, bool is_extended) {
  if (!port.shape || (*port.shape)[axis].size || shape[axis] < kLeastLength || element_count(shape) == 0)
    return false;
  // A batch seldom changes, and a short list is likely to be a shape.
  if (axis == 0) return shape.size() == 1 && shape[0] > 2 * limits::kRank;
  // Pictures, and keys that never grow, would only be copied for nothing.
  return shape.size() < 4 || is_extended ||
         std::all_of(shape.begin(), shape.end() - 2, [](auto n) { return n == 1; });
}

std::int64_t integer_in(const Array& array) {
  return load_as<std::int64_t>(array.dtype(), runtime::on_host(array).data());
}

}  // namespace

Signature::Signature(const Network& network, Arguments arguments, const Choices& choices, Graph& graph,
                     Program& program, NamedTensors& tensors)
    : ladder_(choices.ladder.value_or(Ladder::fine)), guards_(graph::share_symbols(graph)) {
  SymbolValues values{};
  find_symbols(network, arguments, choices, values);
  std::size_t ports = has_symbols() ? 1 : 0;
  const Tensor list = has_symbols() ? graph.input("(symbols)", DType::int64, {std::ssize(values)}) : Tensor();
  graph::Extents symbols;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    capacities_.push_back(capacity_of(i, values));
    symbols.push_back(graph::add_symbol(list[static_cast<std::int64_t>(i)], values.at(i),
                                        {kLeastLength, static_cast<double>(capacities_[i])}));
  }

  for (std::size_t i = 0; Input & input : inputs_) {
    const Port& port = network.inputs()[i++];
    graph::Extents extents = graph::to_extents(input.capacities);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (input.symbols[axis] < 0) continue;
      extents[axis] = symbols[input.symbols[axis]];
      input.capacities[axis] = capacities_[input.symbols[axis]];
    }
    Tensor& tensor = tensors[port.name];
    if (input.value_symbol) {
      tensor = graph::as_type(program, graph::spell(list, {symbols[*input.value_symbol]}), port.dtype)
                   .reshape(input.capacities);
    } else if (input.constant || (input.is_cache && element_count(input.capacities) == 0)) {
      tensor = graph.constant(input.constant.value_or(Array::zeros(port.dtype, input.capacities)));
    } else if (input.port = ports++; input.is_cache) {
      tensor = graph::with_extents(graph::external_variable(graph, port.name, port.dtype, input.capacities),
                                   extents);
    } else if (input.is_open) {
      tensor = graph::unpack(graph.input(port.name, port.dtype, {element_count(input.capacities)}), extents,
                             input.capacities);
    } else {
      tensor = graph.input(port.name, port.dtype, input.capacities);
    }
  }
}

/// Axes of one name and length share a symbol.
void Signature::find_symbols(const Network& network, Arguments arguments, const Choices& choices,
                             SymbolValues& values) {
  const auto symbol_for = [&](const std::string& kind, std::int64_t value) {
    const std::string name = fmt::format("{} = {}", kind, value);
    const auto symbol = static_cast<std::size_t>(std::ranges::find(names_, name) - names_.begin());
    if (!choices.ladder || !network.follows_lengths() || choices.fixed.contains(name) ||
        symbol == values.size())
      return -1;
    if (symbol == names_.size()) names_.push_back(name);
    grows_.resize(names_.size());
    values.at(symbol) = value;
    return static_cast<int>(symbol);
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Port& port = network.inputs()[i];
    const auto [shape, array] = arguments[i];
    Input& input =
        inputs_.emplace_back(Input{*shape, std::vector(shape->size(), -1), false, array == nullptr});
    if (choices.built_in.contains(port.name)) {
      const std::int64_t value = array->size() == 1 && is_integer(port.dtype) ? integer_in(*array) : 0;
      const int symbol = value >= kLeastLength && value <= kGreatestValue
                             ? symbol_for("the value of " + port.name, value)
                             : -1;
      if (symbol >= 0) {
        input.value_symbol = symbol;
      } else {
        input.constant = runtime::on_host(*array).copy();
      }
      continue;
    }
    const bool is_extended = network.extends(i);
    for (int axis = 0; axis < std::ssize(*shape); ++axis) {
      if (!suits_symbol(port, *shape, axis, is_extended)) continue;
      const int symbol = input.symbols[axis] = symbol_for((*port.shape)[axis].symbol, (*shape)[axis]);
      input.is_open = input.is_open || symbol >= 0;
      if (symbol >= 0 && is_extended) grows_[symbol] = true;
    }
  }
}

/// It follows from the call alone, so that no device's results can depend on earlier calls. A length shares
/// the capacity of one that is not much greater, as the past does that of the mask, so that both move on at
/// once.
std::int64_t Signature::capacity_of(std::size_t symbol, const SymbolValues& values) const {
  std::int64_t needed = 0;
  for (std::size_t other = 0; other < names_.size(); ++other) {
    if (values.at(other) <= 2 * values.at(symbol))
      needed = std::max(needed, values.at(other) + (grows_[other] ? 1 : 0));
  }
  return round_up_on(ladder_, needed);
}

bool Signature::bind(Arguments arguments, SymbolValues& values) const {
  values = {};
  const auto agrees = [&](std::size_t symbol, std::int64_t value) {
    if (values.at(symbol) == 0) values.at(symbol) = value;
    return value >= kLeastLength && value <= capacities_[symbol] && values.at(symbol) == value;
  };
  for (std::size_t i = 0; const Input& input : inputs_) {
    const auto [shape, array] = arguments[i++];
    if (shape->size() != input.capacities.size() || input.is_cache != (array == nullptr)) return false;
    for (std::size_t axis = 0; axis < shape->size(); ++axis) {
      const int symbol = input.symbols[axis];
      if (symbol < 0 ? (*shape)[axis] != input.capacities[axis] : !agrees(symbol, (*shape)[axis]))
        return false;
    }
    if (input.constant && !same_bits(runtime::on_host(*array), *input.constant)) return false;
    if (input.value_symbol && !agrees(*input.value_symbol, integer_in(*array))) return false;
  }
  for (std::size_t symbol = 0; symbol < names_.size(); ++symbol) {
    if (capacity_of(symbol, values) != capacities_[symbol]) return false;
  }
  return guards_->admit(values);
}

}  // namespace plait::nn
