// Decision trees. A branch at each node would be mispredicted half of the time, so several walks go down a
// level at a time with no branch, and their loads overlap. The walks are of one tree for neighbouring rows,
// or of neighbouring trees for a row that is left over.
#include "ops/forest.hpp"

#include "backends/cpu/families.hpp"

namespace plait::cpu {
namespace {

using ops::Forest;

/// A step of one walk takes some 25 cycles from end to end, and a core can start one every 2 or 3.
constexpr std::int64_t kWalks = 12;
using Walks = std::array<std::uint32_t, kWalks>;

template <class T>
class TreeWalker {
 public:
  explicit TreeWalker(const Forest& forest)
      : forest_(&forest),
        nodes_(static_cast<const Forest::Node<T>*>(forest.nodes().data())),
        votes_(static_cast<const Forest::Vote<T>*>(forest.votes().data())) {}

  void sum_votes(Rows<const T> x, Rows<T> totals, std::int64_t rows) const {
    for (std::int64_t row = 0; row < rows; ++row) std::fill_n(totals.at(row), forest_->targets(), T{0});
    const std::int64_t grouped = rows / kWalks * kWalks;
    Walks at;
    for (std::uint32_t tree = 0; grouped > 0 && tree < forest_->trees(); ++tree) {
      for (std::int64_t row = 0; row < grouped; row += kWalks) {
        at.fill(tree);
        descend(at, x.from(row), forest_->depths()[tree]);
        count(at, kWalks, totals.from(row));
      }
    }
    for (std::int64_t row = grouped; row < rows; ++row) {
      for (std::int64_t tree = 0; tree < forest_->trees(); tree += kWalks) {
        const std::int64_t trees = std::min(kWalks, forest_->trees() - tree);
        std::uint32_t depth = 0;
        for (std::int64_t i = 0; i < kWalks; ++i) {
          at[i] = static_cast<std::uint32_t>(tree + std::min(i, trees - 1));
          depth = std::max(depth, forest_->depths()[at[i]]);
        }
        descend(at, {x.at(row), 0}, depth);
        count(at, trees, {totals.at(row), 0});
      }
    }
  }

 private:
  /// Takes walk i to its leaf for row i of `x`.
  [[gnu::noinline]] void descend(Walks& at, Rows<const T> x, std::uint32_t depth) const {
    const Forest::Node<T>* nodes = nodes_;
    for (std::uint32_t moved = 1; depth > 0 && moved != 0; --depth) {
      moved = 0;
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < kWalks; ++i) {
        const Forest::Node<T>& node = nodes[at[i]];
        const std::uint32_t child = node.child(*x.at(i, node.feature));
        moved |= child ^ std::exchange(at[i], child);
      }
    }
  }

  void count(const Walks& leaves, std::int64_t walks, Rows<T> totals) const {
    for (std::int64_t i = 0; i < walks; ++i) {
      for (const Forest::Vote<T>* vote = votes_ + nodes_[leaves[i]].first_vote();; ++vote) {
        *totals.at(i, vote->target) += vote->weight;
        if (vote->is_last != 0) break;
      }
    }
  }

  const Forest* forest_;
  const Forest::Node<T>* nodes_;
  const Forest::Vote<T>* votes_;
};

/// How many rows go through one tree before the next. They stay in the first-level cache, unless a tree is so
/// large that fetching it for so few would cost more.
std::int64_t rows_in_block(const Forest& forest, std::int64_t row_bytes) {
  constexpr std::int64_t kLeastBytes = 16 << 10;
  constexpr std::int64_t kMostBytes = 512 << 10;
  const std::int64_t bytes = std::clamp(4 * forest.nodes().size() / forest.trees(), kLeastBytes, kMostBytes);
  return kWalks * std::max<std::int64_t>(bytes / row_bytes / kWalks, 4);
}

void add_forest_step(const std::shared_ptr<const Forest>& forest, const Placed& x, const Placed& totals,
                     PlanBuilder& builder) {
  const std::int64_t rows = x.layout.shape[0];
  const std::int64_t block =
      rows_in_block(*forest, x.layout.shape[1] * static_cast<std::int64_t>(size_of(x.dtype)));
  const auto run = [=](const Frame& frame, Range groups) {
    ops::visit_wide_float(x.dtype, [&]<class T>() {
      const Rows<const T> from{frame.at<const T>(x.origin()), x.layout.strides[0]};
      const Rows<T> into{frame.at<T>(totals.origin()), totals.layout.strides[0]};
      const std::int64_t end = std::min(rows, groups.end * kWalks);
      for (std::int64_t row = groups.begin * kWalks; row < end; row += block)
        TreeWalker<T>(*forest).sum_votes(from.from(row), into.from(row), std::min(block, end - row));
    });
  };
  add_split_step(builder, {"forest"}, ceil_div(rows, kWalks), 4 * kWalks * (1 + forest->path_length()), run);
}

}  // namespace

bool lower_forest(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::ForestVotes>(instr);
  if (op == nullptr || op->combine() != ops::ForestVotes::Combine::sum) return false;
  const Placed given = builder.place(instr.operand(0));
  const Placed x =
      stage_operand(builder, given, is_contiguous(given.layout, 1), Layout::row_major(given.layout.shape));
  const Placed result = builder.place(instr.result());
  stage_result(builder, result, is_contiguous(result.layout, 1), Layout::row_major(result.layout.shape),
               [&](const Placed& totals) { add_forest_step(op->forest(), x, totals, builder); });
  return true;
}

}  // namespace plait::cpu
