#include "backends/cpu/message_values.hpp"

#include "base/fail.hpp"

namespace plait::cpu {
namespace {

using Group = MessageGraph::Group;

std::int64_t values_per_factor(const MessageGraph& graph, const Group& group) {
  if (MessageGraph::is_binary_pair(group) || group.kind == FactorKind::distance) return 4;
  if (group.kind != FactorKind::table) return group.kind == FactorKind::clause ? group.arity : 1;
  std::int64_t entries = 1;
  for (const MessageGraph::Slot& slot : graph.slots_of(group)) entries *= slot.states;
  return entries;
}

/// Calls `put(index, value)` with each of a factor's `count` values.
template <class Put>
void pack_factor(const Group& group, const double* values, std::int64_t count, ops::Semiring semiring,
                 DType dtype, const Put& put) {
  const auto put_logs = [&](std::span<const double> logs, double peak) {
    for (std::int64_t i = 0; i < count; ++i) {
      const double log = peak > kImpossible ? logs[i] - peak : kImpossible;
      put(i, semiring == ops::Semiring::sum ? std::exp(log) : ops::saturate(log, dtype));
    }
  };
  if (MessageGraph::is_binary_pair(group)) {
    const std::array<double, 4> logs = ops::binary_pair_table(group.kind, values);
    return put_logs(logs, std::ranges::max(logs));
  }
  switch (group.kind) {
    case FactorKind::table:
      return put_logs({values, values + count}, *std::max_element(values, values + count));
    case FactorKind::clause:
      for (std::int64_t i = 0; i < count; ++i) put(i, 2 * values[i] - 1);
      return;
    case FactorKind::parity: return put(0, 1 - 2 * values[0]);
    case FactorKind::distance: {
      // Where one step reaches the cap, that is all there is, and it may be a reward.
      const double step = group.reach == 1 ? kImpossible : -values[0];
      return put_logs(std::array{0.0, step, -values[1], step * group.reach}, std::max(0.0, -values[1]));
    }
  }
}

/// Calls `visit(group, first factor, place, is new)` for each vector of factors, and returns the room that
/// their values take. A vector with the same values as the one before shares its place.
template <class Visit>
std::int64_t place_vectors(const MessageGraph& graph, std::int32_t lanes, const Visit& visit) {
  std::int64_t end = 0;
  for (const Group& group : graph.groups) {
    const std::int64_t size = values_per_factor(graph, group) * std::min(group.count, lanes);
    for (std::int32_t first = 0; first < round_up(group.count, MessageGraph::kBlock); first += lanes) {
      const std::uint32_t* own = graph.values.data() + group.values + first;
      const bool is_new = first == 0 || (first < group.count && !std::equal(own, own + lanes, own - lanes));
      if (is_new) end += size;
      visit(group, first, end - size, is_new);
    }
  }
  return end + lanes;  // a Group with fewer factors than lanes reads past its own
}

}  // namespace

DerivedRuns::DerivedRuns(PlanBuilder& builder, const MessageGraph& graph, std::string_view name,
                         std::span<const std::int32_t> positions, std::int32_t length)
    : chunks_(std::ssize(positions) / length) {
  const auto is_run = [&](std::int64_t chunk) {
    const std::span<const std::int32_t> own = positions.subspan(chunk * length, length);
    return std::ranges::adjacent_find(own, [](std::int32_t a, std::int32_t b) { return b != a + 1; }) ==
           own.end();
  };
  std::int64_t scattered = 0;
  for (std::int64_t chunk = 0; chunk < chunks_; ++chunk) scattered += is_run(chunk) ? 0 : length;
  if (4 * scattered > std::ssize(positions)) whole_list_ = positions.data();

  const auto find = [&](std::byte* result, auto /*sources*/, std::int64_t /*task*/) {
    auto* const starts = reinterpret_cast<std::int32_t*>(result);
    for (std::int32_t chunk = 0, copied = 0; chunk < chunks_; ++chunk) {
      if (is_run(chunk)) {
        starts[chunk] = positions[chunk * length];
      } else if (whole_list_) {
        starts[chunk] = ~(chunk * length);
      } else {
        std::copy_n(positions.begin() + chunk * length, length, starts + chunks_ + copied);
        starts[chunk] = ~std::exchange(copied, copied + length);
      }
    }
  };
  const std::size_t count = chunks_ + (whole_list_ ? 0 : scattered);
  starts_ = builder.derive(
      {fmt::format("runs of {} {} {}", name, graph.id, length), {}, count * sizeof(std::int32_t), 1, find});
}

PackedValues derive_values(PlanBuilder& builder, const MessageGraph& graph, ops::Semiring semiring,
                           DType dtype, std::int32_t lanes) {
  const std::size_t places_bytes = align(graph.values.size() / lanes * sizeof(std::int64_t));
  const std::int64_t size = place_vectors(graph, lanes, [](auto&&...) {});
  const auto pack = [&](std::byte* result, auto /*sources*/, std::int64_t /*task*/) {
    const auto put = [&](std::int64_t index, double value) {
      if (dtype == DType::float32) {
        store(result + places_bytes, index, static_cast<float>(value));
      } else {
        store(result + places_bytes, index, value);
      }
    };
    place_vectors(graph, lanes, [&](const Group& group, std::int32_t first, std::int64_t place, bool is_new) {
      store(result, (group.values + first) / lanes, place);
      const std::int32_t pitch = std::min(group.count, lanes);
      for (std::int32_t lane = 0; is_new && lane < pitch; ++lane) {
        pack_factor(group, graph.values_of(group, first + lane), values_per_factor(graph, group), semiring,
                    dtype,
                    [&](std::int64_t index, double value) { put(place + index * pitch + lane, value); });
      }
    });
    for (std::int64_t index = size - lanes; index < size; ++index) put(index, 0);
  };
  const Address places = builder.derive(
      {fmt::format("factor values {} {} {} {}", graph.id, semiring == ops::Semiring::sum, dtype, lanes),
       {},
       places_bytes + size * size_of(dtype),
       1,
       pack});
  return {places, {places.region, places.offset + places_bytes}};
}

}  // namespace plait::cpu
