// A sweep's expression becomes moves of an accumulator. Each block's part of a sum is kept, so that how the
// blocks are split into tasks changes no bit.
#include "ops/vector_sweep.hpp"

#include <bitset>

#include "backends/cpu/sparse_product.hpp"
#include "kernels/sweep.hpp"

namespace plait::cpu {
namespace {

using ops::Function;
using ops::VectorSweep;
using ValueSet = std::bitset<ops::Elementwise::kMaxValues>;
constexpr std::int64_t kBlockRows = ops::SlicedPattern::kBlockRows;

class MoveWriter {
 public:
  explicit MoveWriter(const VectorSweep& op) {
    ValueSet summed;
    for (const auto [value, is_sum] : op.results()) (is_sum ? summed : in_memory_).set(value);
    const int operands = op.expression().operand_count();
    for (int value = 0; value < op.expression().value_count(); ++value) {
      if (value >= operands) compute(value, op.expression().nodes()[value - operands]);
      if (summed[value]) sum(value);
    }
    std::erase_if(
        moves_, [&](const Move& move) { return move.kind == Move::Kind::store && !in_memory_[move.value]; });
  }

  const std::vector<Move>& moves() const { return moves_; }

 private:
  void read(Move::Kind kind, int value) {
    moves_.push_back({kind, value});
    in_memory_.set(value);
  }

  void hold(int value) {
    if (std::exchange(held_, value) != value) read(Move::Kind::load, value);
  }

  void sum(int value) {
    hold(value);
    moves_.push_back({Move::Kind::sum, value});
  }

  void compute(int value, const ops::Elementwise::Node& node) {
    const int left = node.arguments[0];
    const int right = node.arguments[arity(node.function) - 1];
    const auto combine = [&](Move::Kind forward, Move::Kind backward) {
      if (held_ == right) {
        read(backward, left);
      } else {
        hold(left);
        read(forward, right);
      }
      moves_.push_back({Move::Kind::store, held_ = value});
    };
    if (node.function == Function::add) return combine(Move::Kind::add, Move::Kind::add);
    if (node.function == Function::sub) return combine(Move::Kind::subtract, Move::Kind::subtract_from);
    if (node.function == Function::mul) return combine(Move::Kind::multiply, Move::Kind::multiply);
    moves_.push_back({Move::Kind::call, value, left, right, map_kernel(node.function, node.dtype),
                      ops::element_loop(node.function, node.dtype, node.dtype)});
    in_memory_.set(left).set(right);
    held_ = kNothing;
  }

  static constexpr int kNothing = -1;
  std::vector<Move> moves_;
  ValueSet in_memory_;
  int held_ = kNothing;
};

template <class T>
class BlockedSweep {
 public:
  BlockedSweep(const ir::Instr& instr, const VectorSweep& op, PlanBuilder& builder)
      : length_(op.product() != nullptr ? op.product()->pattern()->rows : instr.operand(0).shape()[0]),
        blocks_(ceil_div(length_, kBlockRows)),
        values_(op.expression().value_count()),
        moves_(MoveWriter(op).moves()) {
    if (op.product() != nullptr) product_.emplace(instr, *op.product(), builder);
    for (int index = op.first_loaded(); index < op.expression().operand_count(); ++index) {
      const ir::Object& operand = instr.operand(op.operand_of(index));
      values_[index].is_repeated = operand.layout().strides[0] == 0;
      values_[index].home =
          (values_[index].is_repeated ? builder.place(operand) : place_densely(builder, operand)).origin();
    }
    for (std::size_t index = 0; index < op.results().size(); ++index) {
      const auto [value, is_sum] = op.results()[index];
      const Address result = builder.place(instr.result(index)).origin();
      if (is_sum) {
        sums_.push_back({value, builder.scratch(blocks_ * sizeof(T)), result});
      } else {
        values_[value].home = result;
      }
    }
    for (int index = op.first_loaded(); length_ > kCachedLength && index < std::ssize(values_); ++index) {
      if (values_[index].home && !values_[index].is_repeated)
        moves_.insert(moves_.begin(), {Move::Kind::fetch, index});
    }
  }

  void add_steps(const std::string& name, PlanBuilder& builder) const {
    const double cycles_per_row = static_cast<double>(values_.size()) / 3;
    std::vector<std::int64_t> bounds = product_ ? product_->task_bounds(builder, cycles_per_row) : Shape();
    if (!product_) {
      const std::int64_t tasks = task_count(builder, cycles_per_row * static_cast<double>(length_), blocks_);
      for (std::int64_t task = 0; task <= tasks; ++task) bounds.push_back(blocks_ * task / tasks);
    }
    const std::int64_t tasks = std::ssize(bounds) - 1;
    const auto run = [*this, bounds, tasks](const Frame& frame, std::int64_t task) {
      sweep(frame, {bounds[task], bounds[task + 1]});
      if (tasks == 1) add_up(frame);
    };
    builder.add(
        {name, tasks, run, values_.size() * kBlockRows * sizeof(T), product_ ? product_->share() : 1});
    if (tasks == 1 || sums_.empty()) return;
    builder.add({.kernel = "sum",
                 .run = [*this](const Frame& frame, std::int64_t /*task*/) { add_up(frame); },
                 .share = 0});
  }

 private:
  /// A few vectors of this length stay in the second-level cache.
  static constexpr std::int64_t kCachedLength = 16384;

  struct Storage {
    /// The tensor that the value is read from or stored to. With none, it lives in the thread's scratch.
    std::optional<Address> home;
    bool is_repeated = false;  ///< `home` holds one element.
  };

  struct Sum {
    int value;
    Address parts;
    Address result;
  };

  void sweep(const Frame& frame, Range blocks) const {
    std::array<Place<T>, ops::Elementwise::kMaxValues> places;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const auto& [home, is_repeated] = values_[i];
      places[i] = home && !is_repeated ? Place<T>{frame.at<T>(*home), -1}
                                       : Place<T>{frame.local<T>() + i * kBlockRows, kBlockRows - 1};
      if (!home || !is_repeated) continue;
      places[i].mask = 0;
      copy_({frame.at(*home), 0, 0}, {reinterpret_cast<std::byte*>(places[i].data), 0, 1}, 1,
            kMostMovedBytes / sizeof(T));
    }
    std::array<T, ops::Elementwise::kMaxValues> totals{};
    for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
      const std::int64_t first = block * kBlockRows;
      if (product_) product_->multiply(frame, block, {places[0].at(first), 1});
      run_(moves_, places.data(), first, std::min(length_, first + kBlockRows), totals.data());
      for (const Sum& sum : sums_) frame.at<T>(sum.parts)[block] = totals[sum.value];
    }
  }

  void add_up(const Frame& frame) const {
    for (const Sum& sum : sums_) sum_({frame.at<T>(sum.parts), 0}, frame.at<T>(sum.result), 0, 1, blocks_);
  }

  std::int64_t length_;
  std::int64_t blocks_;
  std::optional<BlockedProduct<T>> product_;
  std::vector<Storage> values_;
  std::vector<Move> moves_;
  std::vector<Sum> sums_;
  CopyKernel copy_ = copy_kernel(sizeof(T));
  decltype(SweepKernels<T>::run) run_ = pick<T>(sweep_kernels()).run;
  decltype(ReduceKernels<T>::along_rows) sum_ = pick<T>(reduce_kernels(ops::Reduce::Kind::sum)).along_rows;
};

}  // namespace

bool lower_linear_algebra(const ir::Instr& instr, PlanBuilder& builder) {
  if (const auto* product = ops::op_of<ops::SparseProduct>(instr)) {
    lower_sparse_product(instr, *product, builder);
    return true;
  }
  if (const auto* product = ops::op_of<ops::BlockProduct>(instr)) {
    lower_block_product(instr, *product, builder);
    return true;
  }
  if (const auto* solve = ops::op_of<ops::TriangularSolve>(instr)) {
    lower_triangular_solve(instr, *solve, builder);
    return true;
  }
  const auto* sweep = ops::op_of<VectorSweep>(instr);
  if (sweep == nullptr) return false;
  ops::visit_wide_float(instr.operand(0).dtype(), [&]<class T>() {
    BlockedSweep<T>(instr, *sweep, builder).add_steps(sweep->name(), builder);
  });
  return true;
}

}  // namespace plait::cpu
