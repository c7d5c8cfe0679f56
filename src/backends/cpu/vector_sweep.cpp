// A sweep takes a block of each vector at a time, with all its values in the first-level cache. Each block's
// part of a sum is kept, so that how the blocks are dealt out changes no bit.
#include "ops/vector_sweep.hpp"

#include "backends/cpu/sparse_product.hpp"

namespace plait::cpu {
namespace {

using ops::VectorSweep;
constexpr std::int64_t kBlockRows = ops::SlicedPattern::kBlockRows;

template <class T>
class BlockedSweep {
 public:
  BlockedSweep(const ir::Instr& instr, const VectorSweep& op, PlanBuilder& builder)
      : length_(op.product() != nullptr ? op.product()->pattern()->rows : instr.operand(0).shape()[0]),
        blocks_(ceil_div(length_, kBlockRows)),
        values_(op.expression().value_count()) {
    const int operands = op.expression().operand_count();
    if (op.product() != nullptr) product_.emplace(instr, *op.product(), builder);
    for (int index = op.first_loaded(); index < operands; ++index) {
      const ir::Object& operand = instr.operand(op.operand_of(index));
      values_[index].is_repeated = operand.layout().strides[0] == 0;
      values_[index].home =
          (values_[index].is_repeated ? builder.place(operand) : place_densely(builder, operand)).origin();
    }
    for (int index = operands; const ops::Elementwise::Node& node : op.expression().nodes()) {
      Value& value = values_[index++];
      value.arguments = node.arguments;
      value.kernel = map_kernel(node.function, node.dtype);
      value.loop = ops::element_loop(node.function, node.dtype, node.dtype);
    }
    for (std::size_t index = 0; index < op.results().size(); ++index) {
      Value& value = values_[op.results()[index].value];
      const Address result = builder.place(instr.result(index)).origin();
      if (!op.results()[index].is_sum) {
        value.home = result;
        continue;
      }
      if (!value.parts) value.parts = builder.scratch(blocks_ * sizeof(T));
      sums_.push_back({*value.parts, result});
    }
    plan_fetches();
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
  static constexpr std::int64_t kLine = kAlignment / sizeof(T);
  /// A few vectors of this length stay in the second-level cache.
  static constexpr std::int64_t kCachedLength = 16384;

  struct Value {
    std::optional<Address>
        home;                  // where it comes from or goes to; otherwise it lives in the thread's scratch
    bool is_repeated = false;  // `home` holds one element
    std::optional<Address> parts;  // of its sum
    Range fetches{0, 0};           // of the next block
    // Of a node.
    std::array<int, 3> arguments{};
    MapKernel kernel = nullptr;
    ops::ElementLoop loop = nullptr;  // for want of a kernel
  };

  struct Sum {
    Address parts;
    Address result;
  };

  void sweep(const Frame& frame, Range blocks) const {
    std::array<T*, ops::Elementwise::kMaxValues> places{};
    for (std::size_t i = 0; i < values_.size(); ++i) {
      places[i] = frame.local<T>() + i * kBlockRows;
      if (values_[i].is_repeated)
        std::fill_n(places[i], std::min(length_, kBlockRows), *frame.at<T>(*values_[i].home));
    }
    for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
      const std::int64_t count = std::min(kBlockRows, length_ - block * kBlockRows);
      const bool looks_ahead = length_ > kCachedLength && block + 2 < blocks_;
      for (std::size_t i = 0; i < values_.size(); ++i) {
        const Value& value = values_[i];
        if (value.home && !value.is_repeated) places[i] = frame.at<T>(*value.home) + block * kBlockRows;
        if (i == 0 && product_) product_->multiply(frame, block, {places[0], 1});
        if (looks_ahead) fetch(frame, (block + 1) * kBlockRows, value.fetches);
        if (value.loop != nullptr) compute(value, places, places[i], count);
        if (value.parts) sum_({places[i], 0}, frame.at<T>(*value.parts) + block, 0, 1, count);
      }
    }
  }

  /// Nodes read one vector at a time, and memory is quickest with many at once. So each node is preceded by
  /// requests for a part of the next block of them all.
  void plan_fetches() {
    std::vector<Value*> workers;
    for (Value& value : values_) {
      if (value.home && !value.is_repeated) streams_.push_back(*value.home);
      if (value.loop != nullptr || value.parts) workers.push_back(&value);
    }
    for (std::int64_t i = 0; i < std::ssize(workers); ++i)
      workers[i]->fetches = part_of(kBlockRows, std::ssize(workers), i, kLine);
  }

  void fetch(const Frame& frame, std::int64_t first, Range part) const {
    for (std::int64_t at = first + part.begin; at < first + part.end; at += kLine) {
      for (const Address& stream : streams_) __builtin_prefetch(frame.at<T>(stream) + at);
    }
  }

  static void compute(const Value& node, std::span<T* const> places, T* into, std::int64_t count) {
    const auto bytes = [&](int argument) {
      return reinterpret_cast<const std::byte*>(places[node.arguments[argument]]);
    };
    if (node.kernel == nullptr)
      return node.loop(into, std::array<const void*, 3>{bytes(0), bytes(1)}.data(), count);
    const std::array<Rows<const std::byte>, 2> arguments = {{{bytes(0)}, {bytes(1)}}};
    node.kernel({reinterpret_cast<std::byte*>(into)}, arguments.data(), 1, count);
  }

  void add_up(const Frame& frame) const {
    for (const auto& [parts, result] : sums_)
      sum_({frame.at<T>(parts), 0}, frame.at<T>(result), 0, 1, blocks_);
  }

  std::int64_t length_;
  std::int64_t blocks_;
  std::optional<BlockedProduct<T>> product_;
  std::vector<Value> values_;
  std::vector<Sum> sums_;
  std::vector<Address> streams_;
  decltype(ReduceKernels<T>::along_rows) sum_ = pick<T>(reduce_kernels(ops::Reduce::Kind::sum)).along_rows;
};

}  // namespace

bool lower_linear_algebra(const ir::Instr& instr, PlanBuilder& builder) {
  if (const auto* product = ops::op_of<ops::SparseProduct>(instr)) {
    lower_sparse_product(instr, *product, builder);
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
