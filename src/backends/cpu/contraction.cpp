// Table contraction. A large one is a step of its own, and the small ones between share a step. A batch on a
// small tree is interleaved instead, since its tables are too small to fill vectors.
#include "kernels/contraction.hpp"

#include "backends/cpu/inference.hpp"

namespace plait::cpu {
namespace {

using ops::Contraction;

/// Rows are as long as the kernel's scratch allows within the first-level cache, and longer if they would
/// otherwise be too short to pay for finding their terms.
constexpr std::int64_t kLongestRow = 512;
constexpr std::int64_t kShortestRow = 32;
/// The rough cost of one entry of a product.
constexpr double kCyclesPerEntry = 10;
/// The unaries and the work of interleaved cases stay in the second-level cache, up to this many for each.
constexpr std::int64_t kMostInterleavedNumbers = 1 << 14;

/// The first axis that a row spans. It spans all those after that too.
std::size_t first_axis_of_rows(const Contraction& contraction) {
  const std::int64_t size = contraction.size();
  const std::int64_t results = contraction.result_size();
  std::size_t first = contraction.extents.size();
  for (std::int64_t columns = 1; first > 0; columns *= contraction.extents[--first]) {
    const bool is_summed = first <= contraction.summed;
    // Columns that share a result are combined one by one, so there should be few.
    const std::int64_t longest = is_summed ? std::min(kLongestRow, size / 64) : kLongestRow;
    const std::int64_t enough = is_summed ? TiledContraction::kPadding : kShortestRow;
    if (columns >= enough && columns * contraction.extents[first - 1] > longest) break;
    if (is_summed && (results >= 2 * kShortestRow || size <= TiledContraction::kRowsAtOnce * results)) break;
  }
  return first;
}

void add_term(TiledContraction& tiled, const Contraction& contraction, const Contraction::Term& term,
              std::size_t first_inner) {
  std::vector<std::int32_t>& all = tiled.offsets;
  const auto first = std::ssize(all);
  all.resize(first + tiled.pitch());
  const std::span offsets = std::span(all).subspan(first);
  for (std::size_t axis = contraction.extents.size(), period = 1; axis-- > first_inner;) {
    for (std::size_t i = period; i < period * contraction.extents[axis]; ++i)
      offsets[i] = static_cast<std::int32_t>(offsets[i - period] + term.strides[axis]);
    period *= contraction.extents[axis];
  }
  const bool is_constant = offsets[tiled.columns - 1] == 0;
  const auto breaks = [](std::int32_t a, std::int32_t b) { return b != a + 1; };
  const bool is_plain = is_constant || std::ranges::adjacent_find(offsets, breaks) == offsets.end();
  if (is_plain) all.resize(first);
  tiled.terms.push_back({term.offset, is_plain ? -1 : first, term.space, term.divides, is_constant});
}

TiledContraction tile(const Contraction& contraction) {
  const std::size_t first_inner = first_axis_of_rows(contraction);
  TiledContraction tiled{.result = contraction.result};
  for (std::size_t axis = contraction.extents.size(); axis-- > first_inner;) {
    tiled.columns *= contraction.extents[axis];
    if (axis >= contraction.summed) tiled.results = tiled.columns;
  }
  tiled.extents.reserve(first_inner);
  tiled.strides.reserve(first_inner * contraction.terms.size());
  const auto add_outer = [&](std::size_t axis) {
    tiled.extents.push_back(contraction.extents[axis]);
    for (const Contraction::Term& term : contraction.terms) tiled.strides.push_back(term.strides[axis]);
  };
  const std::size_t summed = std::min(contraction.summed, first_inner);
  for (std::size_t axis = summed; axis-- > 0;) {
    add_outer(axis);
    tiled.rows_per_result *= contraction.extents[axis];
  }
  for (std::size_t axis = first_inner; axis-- > summed;) add_outer(axis);

  tiled.terms.reserve(contraction.terms.size());
  tiled.offsets.reserve(2 * tiled.pitch());
  for (const Contraction::Term& term : contraction.terms) add_term(tiled, contraction, term, first_inner);
  return tiled;
}

/// Contractions that run in order.
struct ContractionGroup {
  struct Member {
    TiledContraction tiled;
    std::int64_t rows;  ///< Of its result.
  };

  void add(TiledContraction tiled, const Contraction& contraction) {
    const std::int64_t rows = contraction.result_size() / tiled.results;
    members.push_back({std::move(tiled), rows});
    entries += static_cast<double>(contraction.size());
  }

  std::size_t scratch_bytes(std::int64_t cases) const {
    std::size_t most = 0;
    for (const Member& member : members) most = std::max(most, member.tiled.scratch_bytes(cases));
    return most;
  }

  std::vector<Member> members;
  double entries = 0;
};

using ContractionTensors = std::array<Cases<double>, 3>;

void add_interleaved(PlanBuilder& builder, const ops::Contract& op, const ContractionTensors& tensors,
                     std::int64_t cases, std::int64_t unary_size, std::int64_t work_size) {
  const auto group = std::make_shared<ContractionGroup>();
  for (const Contraction& contraction : op.contractions()) group->add(tile(contraction), contraction);
  const auto work = [=, kernel = contract_kernel(op.semiring())](const Frame& frame, std::int64_t block,
                                                                 std::int64_t /*part*/) {
    const std::array spaces = {tensors[0].at(frame, 0), frame.local<double>(),
                               frame.local<double>() + unary_size * kInterleavedCases};
    for (std::int64_t lane = 0; lane < kInterleavedCases; ++lane) {
      const double* const unaries = tensors[1].at(frame, block * kInterleavedCases + lane);
      for (std::int64_t i = 0; i < unary_size; ++i) spaces[1][i * kInterleavedCases + lane] = unaries[i];
    }
    for (const auto& [tiled, rows] : group->members)
      kernel(tiled, spaces, kInterleavedCases, 0, rows, spaces[2] + work_size * kInterleavedCases);
    for (std::int64_t lane = 0; lane < kInterleavedCases; ++lane) {
      double* const result = tensors[2].at(frame, block * kInterleavedCases + lane);
      for (std::int64_t i = 0; i < work_size; ++i) result[i] = spaces[2][i * kInterleavedCases + lane];
    }
  };
  const std::size_t bytes =
      (unary_size + work_size) * kInterleavedCases * sizeof(double) + group->scratch_bytes(kInterleavedCases);
  add_batch_step(builder, {.kernel = "contract", .local_bytes = bytes}, cases / kInterleavedCases, 1,
                 kCyclesPerEntry * kInterleavedCases * group->entries, work);
}

void add_case_by_case(PlanBuilder& builder, const ops::Contract& op, const ContractionTensors& tensors,
                      std::int64_t cases) {
  double all_entries = 0;
  for (const Contraction& contraction : op.contractions())
    all_entries += static_cast<double>(contraction.size());

  const auto add = [&](ContractionGroup own, std::int64_t parts) {
    const auto group = std::make_shared<const ContractionGroup>(std::move(own));
    const auto work = [=, kernel = contract_kernel(op.semiring())](const Frame& frame, std::int64_t index,
                                                                   std::int64_t part) {
      const std::array spaces = {tensors[0].at(frame, 0), tensors[1].at(frame, index),
                                 tensors[2].at(frame, index)};
      for (const auto& [tiled, rows] : group->members) {
        const Range range = parts > 1 ? part_of(rows, parts, part) : Range{0, rows};
        kernel(tiled, spaces, 1, range.begin, range.end, frame.local<double>());
      }
    };
    add_batch_step(
        builder,
        {.kernel = "contract", .local_bytes = group->scratch_bytes(1), .share = group->entries / all_entries},
        cases, parts, kCyclesPerEntry * group->entries, work);
  };

  ContractionGroup group;
  for (const Contraction& contraction : op.contractions()) {
    TiledContraction tiled = tile(contraction);
    const std::int64_t parts = task_count(builder, kCyclesPerEntry * static_cast<double>(contraction.size()),
                                          contraction.result_size() / tiled.results);
    if (parts > 1 && !group.members.empty()) add(std::exchange(group, {}), 1);
    group.add(std::move(tiled), contraction);
    if (parts > 1) add(std::exchange(group, {}), parts);
  }
  if (!group.members.empty()) add(std::move(group), 1);
}

}  // namespace

void lower_contract(const ir::Instr& instr, const ops::Contract& op, PlanBuilder& builder) {
  const bool is_first = instr.operands().size() == 2;
  if (!is_first) carry_over(builder, instr.operand(2), instr.result());
  const std::array tensors = {Cases<double>(builder, instr.operand(0)),
                              Cases<double>(builder, instr.operand(1)),
                              Cases<double>(builder, instr.result())};
  const std::int64_t cases = instr.result().shape()[0];
  const std::int64_t unary_size = instr.operand(1).shape()[1];
  const std::int64_t work_size = instr.result().shape()[1];
  if (is_first && cases % kInterleavedCases == 0 && unary_size + work_size <= kMostInterleavedNumbers)
    return add_interleaved(builder, op, tensors, cases, unary_size, work_size);
  add_case_by_case(builder, op, tensors, cases);
}

}  // namespace plait::cpu
