#include "sparse/matrix/share.hpp"

#include "sparse/matrix/padded_rows.hpp"

namespace plait::sparse {

long double whole_norm(const Share* share, long double own) {
  if (share == nullptr) return own;
  long double squares = 0;
  for (const long double each : share->ranks->all_gather(own)) squares += each * each;
  return std::sqrt(squares);
}

double whole_max(const Share* share, double own) { return share != nullptr ? share->ranks->max(own) : own; }

std::vector<double> with_ghosts(const Share* share, std::vector<double> own) {
  if (share == nullptr) return own;
  const std::vector<double> ghosts = share->halo.fetch<double>(own);
  own.insert(own.end(), ghosts.begin(), ghosts.end());
  return own;
}

std::vector<double> asymmetry_of_rows(const Packed& own, const Share* share, std::span<const double> scales) {
  const auto scale = [scales](std::int64_t i) { return scales.empty() ? 1 : scales[i]; };
  std::vector<double> probe = noise(own.rows());
  for (std::int64_t i = 0; i < own.rows(); ++i)
    probe[i] = (probe[i] + std::copysign(0.5, probe[i])) * scale(i);
  probe = with_ghosts(share, std::move(probe));
  std::vector<double> skews(probe.size());
  std::vector<double> sizes(own.rows());
  for_each_row(own, share, Workers(1), [&](const PaddedRow& row) {
    double size = 0;
    double product = 0;
    row.for_each([&, element = probe[row.index]](std::int32_t j, double value) {
      size += std::abs(value) * scale(j);
      product += value * probe[j];
      skews[j] -= value * element;
    });
    sizes[row.index] = size;
    skews[row.index] += product;
  });
  if (const std::span all(skews); share != nullptr)
    share->halo.add_back<double>(all.subspan(own.rows()), all);
  for (std::int64_t i = 0; i < own.rows(); ++i)
    sizes[i] = skews[i] == 0 || scale(i) == 0 ? 0 : std::abs(skews[i]) / sizes[i];
  return sizes;
}

bool is_symmetric(const Packed& own, const Share* share) {
  double most = 0;
  for (const double each : asymmetry_of_rows(own, share)) most = std::max(most, each);
  return whole_max(share, most) <= symmetry_tolerance(own.dtype());
}

Map GraphRows::product(Script& script) const {
  if (share == nullptr) return Map(own);
  const Tensor rows = script.graph().constant(borrowed(share->border_rows).copy());
  return {own,
          [rows, border = border, halo = &share->halo](
              const Value& x, const std::function<void()>& meanwhile) -> std::optional<Map::Patch> {
            const Tensor ghosts = RankScript::exchanges_of(x.script())
                                      ->ghosts(x.script().graph(), x.program(), *halo, x.tensor(), meanwhile);
            if (rows.size() == 0) return std::nullopt;
            return Map::Patch{rows, border(x.program(), ghosts)};
          }};
}

Map GraphRows::magnitudes(Script& script) const {
  GraphRows absolute = *this;
  absolute.own.slots = abs(script.program(), own.slots);
  if (share != nullptr) absolute.border.slots = abs(script.program(), border.slots);
  return absolute.product(script);
}

}  // namespace plait::sparse
