// Table contraction. A large one is a step of its own, and the small ones between share a step.
#include "backends/cpu/inference.hpp"

namespace plait::cpu {
namespace {

using ops::Contraction;

/// Below this many entries, the reference loop is quicker than setting up rows.
constexpr std::int64_t kLeastTiled = 32;
/// Rows are as long as the kernel's scratch allows within the first-level cache, and longer if they would
/// otherwise be too short to pay for finding their terms.
constexpr std::int64_t kLongestRow = 512;
constexpr std::int64_t kShortestRow = 32;
/// The rough cost of one entry of a product.
constexpr double kCyclesPerEntry = 10;

/// Which axes a row spans, innermost first.
std::vector<std::size_t> axes_of_rows(const Contraction& contraction) {
  std::vector<std::size_t> axes;
  std::int64_t columns = 1;
  for (std::size_t axis = contraction.extents.size(); axis-- > 0;) {
    // Columns that share a result are combined one by one, so there should be few.
    const std::int64_t longest =
        axis < contraction.summed ? std::min(kLongestRow, contraction.size() / 64) : kLongestRow;
    const std::int64_t enough = axis < contraction.summed ? TiledContraction::kPadding : kShortestRow;
    if (columns >= enough && columns * contraction.extents[axis] > longest) break;
    if (axis < contraction.summed && contraction.result_size() >= 2 * kShortestRow) break;
    axes.push_back(axis);
    columns *= contraction.extents[axis];
  }
  return axes;
}

TiledContraction tile(const Contraction& contraction) {
  const std::vector<std::size_t> inner = axes_of_rows(contraction);
  const std::size_t outer_count = contraction.extents.size() - inner.size();
  const std::size_t summed = std::min(contraction.summed, outer_count);
  std::vector<std::size_t> outer;
  for (std::size_t axis = summed; axis-- > 0;) outer.push_back(axis);
  for (std::size_t axis = outer_count; axis-- > summed;) outer.push_back(axis);

  TiledContraction tiled{{}, {}, 1, 1, 1, contraction.result};
  for (const std::size_t axis : inner) {
    tiled.columns *= contraction.extents[axis];
    if (axis >= contraction.summed) tiled.results = tiled.columns;
  }
  for (const std::size_t axis : outer) {
    tiled.extents.push_back(contraction.extents[axis]);
    if (axis < summed) tiled.rows_per_result *= contraction.extents[axis];
  }
  for (const Contraction::Term& term : contraction.terms) {
    std::vector<std::int32_t> offsets{0};
    for (const std::size_t axis : inner) {
      const std::size_t period = offsets.size();
      for (std::size_t i = period; i < period * contraction.extents[axis]; ++i)
        offsets.push_back(static_cast<std::int32_t>(offsets[i - period] + term.strides[axis]));
    }
    const bool is_constant = offsets.back() == 0;
    offsets.resize(tiled.pitch());
    const auto breaks = [](std::int32_t a, std::int32_t b) { return b != a + 1; };
    if (is_constant || std::ranges::adjacent_find(offsets, breaks) == offsets.end())
      offsets = std::vector<std::int32_t>();
    Shape strides;
    for (const std::size_t axis : outer) strides.push_back(term.strides[axis]);
    tiled.terms.push_back(
        {term.space, term.offset, term.divides, std::move(strides), is_constant, std::move(offsets)});
  }
  return tiled;
}

/// Contractions that run in order, each with its rows if it is large enough.
struct ContractionGroup {
  ops::Contractions contractions;
  std::vector<std::optional<TiledContraction>> tiled{};
  double entries = 0;
  std::size_t scratch_bytes = 0;
};

}  // namespace

void lower_contract(const ir::Instr& instr, const ops::Contract& op, PlanBuilder& builder) {
  if (instr.operands().size() > 2) carry_over(builder, instr.operand(2), instr.result());
  const std::array tensors = {Cases<double>(builder, instr.operand(0)),
                              Cases<double>(builder, instr.operand(1)),
                              Cases<double>(builder, instr.result())};
  const ContractKernel kernel = contract_kernel(op.semiring());
  double all_entries = 0;
  for (const Contraction& contraction : op.contractions())
    all_entries += static_cast<double>(contraction.size());

  const auto add = [&](ContractionGroup own, std::int64_t parts) {
    const auto group = std::make_shared<const ContractionGroup>(std::move(own));
    const auto work = [=, owner = op.owner(), semiring = op.semiring()](
                          const Frame& frame, std::int64_t index, std::int64_t part) {
      const std::array spaces = {tensors[0].at(frame, 0), tensors[1].at(frame, index),
                                 tensors[2].at(frame, index)};
      for (std::size_t i = 0; i < group->tiled.size(); ++i) {
        const Contraction& contraction = group->contractions[i];
        if (const std::optional<TiledContraction>& tiled = group->tiled[i]) {
          const Range rows = part_of(contraction.result_size() / tiled->results, parts, part);
          kernel(*tiled, spaces, rows.begin, rows.end, frame.local<double>());
        } else {
          ops::contract(contraction, semiring,
                        {ops::CaseRow(spaces[0]), ops::CaseRow(spaces[1]), ops::CaseRow(spaces[2])});
        }
      }
    };
    add_batch_step(
        builder,
        {.kernel = "contract", .local_bytes = group->scratch_bytes, .share = group->entries / all_entries},
        instr.result().shape()[0], parts, kCyclesPerEntry * group->entries, work);
  };

  ContractionGroup group;
  for (const Contraction& contraction : op.contractions()) {
    const auto entries = static_cast<double>(contraction.size());
    std::optional<TiledContraction> tiled;
    if (contraction.size() >= kLeastTiled) tiled = tile(contraction);
    const std::int64_t parts =
        tiled ? task_count(builder, kCyclesPerEntry * entries, contraction.result_size() / tiled->results)
              : 1;
    if (parts > 1 && !group.tiled.empty()) add(std::exchange(group, {}), 1);
    group.contractions = {&contraction - group.tiled.size(), &contraction + 1};
    group.entries += entries;
    group.scratch_bytes = std::max(group.scratch_bytes, tiled ? tiled->scratch_bytes() : 0);
    group.tiled.push_back(std::move(tiled));
    if (parts > 1) add(std::exchange(group, {}), parts);
  }
  if (!group.tiled.empty()) add(std::move(group), 1);
}

}  // namespace plait::cpu
