// The kernel transforms a line in each lane. Lines that are too long for the cache, or too few to fill a
// vector, are seen as matrices, whose columns and then rows are transformed: the four-step method.
#include "kernels/fft.hpp"

#include <fmt/format.h>

#include <numeric>

#include "backends/cpu/odometer.hpp"
#include "ops/fft.hpp"

namespace plait::cpu {
namespace {

/// The kernel's buffer stays within half of a second-level cache.
constexpr std::int64_t kFftBufferBytes = 512 << 10;
/// Under this length, the second step costs more than idle lanes do.
constexpr std::int64_t kShortestSplit = 128;

/// Steps on tensors of complex lines, [others..., length, 2].
template <class T>
class FftSteps {
 public:
  FftSteps(const ops::Fft& op, PlanBuilder& builder)
      : op_(&op), builder_(&builder), length_(op.is_real() ? op.length() / 2 : op.length()) {}

  void add(const Placed& from, const Placed& into) {
    const std::int64_t lines = into.layout.size() / (2 * extent_of(into));
    const bool is_long = buffer_bytes(length_) > kFftBufferBytes + buffer_bytes(0);
    if (!is_long && (length_ < kShortestSplit || 2 * lines > kernels_.lanes))
      return add_stage(from, into, Stage::whole);
    if (!op_->is_real()) return add_four_step(from, into);

    const Placed& spectrum = op_->is_inverse() ? from : into;
    const Layout dense = Layout::row_major(spectrum.layout.shape);
    const bool suits = spectrum.layout.strides.back() == 1 && spectrum.layout.strides.end()[-2] == 2;
    const auto shortened = [&](const Placed& z) {
      return z.with(z.layout.slice(dense.rank() - 2, 0, length_));
    };
    if (op_->is_inverse()) {
      const Placed packed = scratch(dense);
      add_untangling(stage_operand(*builder_, from, suits, dense), packed);
      return add_four_step(shortened(packed), into);
    }
    stage_result(*builder_, into, suits, dense, [&](const Placed& result) {
      add_four_step(from, shortened(result));
      add_untangling(result, result);
    });
  }

 private:
  enum class Stage : std::uint8_t { whole, columns, rows };

  static std::int64_t extent_of(const Placed& lines) { return lines.layout.shape.end()[-2]; }

  std::int64_t buffer_bytes(std::int64_t length) const {
    return 2 * (length + 1) * kernels_.lanes * std::int64_t{sizeof(T)};
  }

  Placed scratch(const Layout& dense) {
    return {builder_->scratch(dense.size() * sizeof(T)), dtype_of<T>(), dense};
  }

  /// A constant of `count` numbers, which `fill` writes. The name and the lengths decide its content.
  template <class Number, class Fill>
  Address table(std::string_view name, std::int64_t length, std::int64_t count, const Fill& fill) {
    const std::string recipe =
        fmt::format("{} {} {} of {} in {}x{}", op_->name(), name, length, length_, kernels_.lanes, sizeof(T));
    return builder_->derive({recipe,
                             {},
                             std::max<std::int64_t>(count, 1) * sizeof(Number),
                             1,
                             [&](std::byte* result, auto /*sources*/, std::int64_t /*task*/) {
                               fill(reinterpret_cast<Number*>(result));
                             }});
  }

  static void append(T*& next, std::complex<double> number) {
    *next++ = static_cast<T>(number.real());
    *next++ = static_cast<T>(number.imag());
  }

  Address order_table(std::int64_t length, const Shape& radices) {
    return table<std::int32_t>("order", length, length + 1, [&](std::int32_t* order) {
      for (std::int64_t k = 0; k < length; ++k) {
        std::int64_t place = 0;
        std::int64_t rest = k;
        for (auto radix = radices.rbegin(); radix != radices.rend(); rest /= *radix++)
          place = place * *radix + rest % *radix;
        order[k] = static_cast<std::int32_t>(place);
      }
      order[length] = static_cast<std::int32_t>(length);
    });
  }

  Address twiddle_table(std::int64_t length, const Shape& radices) {
    const std::int64_t count = std::accumulate(radices.begin(), radices.end(), length - 1);
    return table<T>("twiddles", length, 2 * count, [&](T* next) {
      std::int64_t span = 1;
      for (const std::int64_t radix : radices) {
        for (std::int64_t q = 0; q < radix; ++q) append(next, ops::root_of_unity(q, radix));
        for (std::int64_t k = 0; k < span; ++k) {
          for (std::int64_t q = 1; q < radix; ++q) append(next, ops::root_of_unity(k * q, span * radix));
        }
        span *= radix;
      }
    });
  }

  Address untangling_table() {
    return table<T>("untangling", length_, 2 * (length_ / 2 + 1), [&](T* next) {
      for (std::int64_t k = 0; 2 * k <= length_; ++k) append(next, op_->untangling_factor(k));
    });
  }

  // Term k of column c is multiplied by the root of power k * c. That is one factor for the first column of
  // its group and one for its lane, so the tables are far smaller than the data.

  Address common_factor_table(std::int64_t rows) {
    const std::int64_t columns = length_ / rows;
    return table<T>("common factors", rows, 2 * rows * ceil_div(columns, kernels_.lanes), [&](T* next) {
      for (std::int64_t column = 0; column < columns; column += kernels_.lanes) {
        for (std::int64_t k = 0; k < rows; ++k) append(next, ops::root_of_unity(k * column, length_));
      }
    });
  }

  Address lane_factor_table(std::int64_t rows) {
    const std::int64_t lanes = kernels_.lanes;
    return table<T>("lane factors", rows, 2 * rows * lanes, [&](T* factors) {
      for (std::int64_t k = 0; k < rows; ++k) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
          const std::complex<double> root = ops::root_of_unity(k * lane, length_);
          factors[2 * k * lanes + lane] = static_cast<T>(root.real());
          factors[(2 * k + 1) * lanes + lane] = static_cast<T>(root.imag());
        }
      }
    });
  }

  void add_stage(const Placed& from, const Placed& into, Stage stage) {
    const std::int64_t length = std::min(extent_of(from), extent_of(into));
    const Shape radices = ops::fft_radices(length);
    const Address order = order_table(length, radices);
    const Address twiddles = twiddle_table(length, radices);
    const Address untangling = stage == Stage::whole && op_->is_real() ? untangling_table() : Address();
    const Address common_factors = stage == Stage::columns ? common_factor_table(length) : Address();
    const Address lane_factors = stage == Stage::columns ? lane_factor_table(length) : Address();
    const bool swaps_operand = op_->is_inverse() && stage != Stage::rows;
    const bool swaps_result = op_->is_inverse() && stage != Stage::columns;
    const T scale = swaps_result ? T{1} / static_cast<T>(length_) : T{1};

    // A group's lines come from one matrix.
    const int axis = from.layout.rank() - 2;
    const Odometer<2> lines({from.layout, into.layout}, axis);
    const std::int64_t in_matrix = stage == Stage::whole ? lines.size() : from.layout.shape[axis - 1];
    const std::int64_t groups_in_matrix = ceil_div(in_matrix, kernels_.lanes);
    const std::int64_t groups = lines.size() / in_matrix * groups_in_matrix;
    const double cycles = static_cast<double>(groups * length) * (8 + 2 * std::log2(length));
    const std::int64_t tasks = task_count(*builder_, cycles, groups);

    const auto run = [=, kernels = kernels_](const Frame& frame, std::int64_t task) {
      std::array<std::int64_t, kMostFftLanes> sources;
      std::array<std::int64_t, kMostFftLanes> targets;
      FftGroup<T> work{
          .from = {frame.at<const T>(from.origin()), sources.data(), from.layout.strides[axis],
                   from.layout.strides.back()},
          .into = {frame.at<T>(into.origin()), targets.data(), into.layout.strides[axis],
                   into.layout.strides.back()},
          .lines = 0,
          .length = length,
          .radices = radices,
          .order = frame.at<const std::int32_t>(order),
          .twiddles = frame.at<const T>(twiddles),
          .swaps_operand = swaps_operand,
          .swaps_result = swaps_result,
          .scale = scale,
          .untangling = frame.at<const T>(untangling),
          .lane_factors = frame.at<const T>(lane_factors),
          .buffer = frame.local<T>(),
      };
      const Range mine = part_of(groups, tasks, task);
      for (std::int64_t group = mine.begin; group < mine.end; ++group) {
        const std::int64_t place = group % groups_in_matrix;
        const std::int64_t first = group / groups_in_matrix * in_matrix + place * kernels.lanes;
        work.lines = std::min(kernels.lanes, in_matrix - place * kernels.lanes);
        lines.for_each({first, first + work.lines}, [&](std::int64_t line, const auto& offsets) {
          sources[line - first] = offsets[0];
          targets[line - first] = offsets[1];
        });
        if (stage == Stage::columns)
          work.common_factors = frame.at<const T>(common_factors) + 2 * place * length;
        kernels.transform(work);
      }
    };
    builder_->add({op_->name(), tasks, run, static_cast<std::size_t>(buffer_bytes(length)),
                   stage == Stage::whole ? 1 : 0.5});
  }

  /// The number of rows that leaves the fewest lanes idle, and keeps both buffers small.
  std::int64_t best_rows() const {
    const auto cost = [&](std::int64_t length) {
      return static_cast<double>(round_up(length_ / length, kernels_.lanes) * length) *
             static_cast<double>(kFftBufferBytes + buffer_bytes(length));
    };
    const auto total = [&](std::int64_t rows) { return cost(rows) + cost(length_ / rows); };
    std::int64_t best = 1;
    for (std::int64_t rows = 2; rows * rows <= length_; ++rows) {
      if (length_ % rows == 0 && total(rows) < total(best)) best = rows;
    }
    return best;
  }

  void add_four_step(const Placed& from, const Placed& into) {
    const std::int64_t rows = best_rows();
    const std::int64_t columns = length_ / rows;
    const int axis = from.layout.rank() - 2;
    const auto as_columns = [&](const Placed& lines, std::int64_t count) {
      const std::int64_t stride = lines.layout.strides[axis];
      return lines.with({splice(lines.layout.shape, axis, axis + 1, {count, length_ / count}),
                         splice(lines.layout.strides, axis, axis + 1, {stride, count * stride}),
                         lines.layout.offset});
    };
    // Each column's real parts and then its imaginary parts. An odd number of vectors between them spreads
    // them over the sets of the cache.
    const std::int64_t pitch = (ceil_div(rows, kernels_.lanes) | 1) * kernels_.lanes;
    Placed middle =
        scratch(Layout::row_major(splice(from.layout.shape, axis, axis + 2, {columns, 2, pitch})));
    const auto exchange_axes = [&](int a, int b) {
      std::swap(middle.layout.shape[a], middle.layout.shape[b]);
      std::swap(middle.layout.strides[a], middle.layout.strides[b]);
    };
    middle.layout.shape.back() = rows;
    exchange_axes(axis + 1, axis + 2);
    add_stage(as_columns(from, columns), middle, Stage::columns);
    exchange_axes(axis, axis + 1);
    add_stage(middle, as_columns(into, rows), Stage::rows);
  }

  void add_untangling(const Placed& from, const Placed& into) {
    const Address factors = untangling_table();
    const Odometer<2> lines({from.layout, into.layout}, from.layout.rank() - 2);
    const std::int64_t pairs = length_ / 2 + 1;
    const std::int64_t tasks = task_count(*builder_, static_cast<double>(2 * lines.size() * pairs), pairs);
    const auto run = [=, untangle = kernels_.untangle, length = length_, is_inverse = op_->is_inverse()](
                         const Frame& frame, std::int64_t task) {
      const Range mine = part_of(pairs, tasks, task);
      lines.for_each({0, lines.size()}, [&](std::int64_t /*line*/, const auto& offsets) {
        untangle({frame.at<const T>(from.origin()) + offsets[0], frame.at<T>(into.origin()) + offsets[1],
                  frame.at<const T>(factors), length, is_inverse, mine.begin, mine.end});
      });
    };
    builder_->add({.kernel = "untangle", .tasks = tasks, .run = run, .share = 0});
  }

  const ops::Fft* op_;
  PlanBuilder* builder_;
  std::int64_t length_;  // of the complex transform
  FftKernels<T> kernels_ = pick<T>(fft_kernels());
};

}  // namespace

bool lower_fft(const ir::Instr& instr, PlanBuilder& builder) {
  const auto* op = ops::op_of<ops::Fft>(instr);
  if (op == nullptr) return false;
  const Placed from = builder.place(instr.operand(0));
  const Placed into = builder.place(instr.result());
  if (into.layout.size() == 0) return true;
  ops::visit_wide_float(into.dtype, [&]<class T>() {
    FftSteps<T>(*op, builder)
        .add(from.with(op->operand_lines(from.layout)), into.with(op->result_lines(into.layout)));
  });
  return true;
}

}  // namespace plait::cpu
