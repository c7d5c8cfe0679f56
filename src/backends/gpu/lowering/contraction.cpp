// Table contraction. A work-item makes one entry of a result, or of a part of a long sum.
#include "backends/gpu/lowering/inference.hpp"

namespace plait::gpu {
namespace {

/// Contractions as tables for kernels/contraction.cl.
class ContractionTables {
 public:
  /// Cuts a long sum with few results into parts, which further tasks add up.
  void add_contraction(const ops::Contraction& contraction) {
    // A sum of kShortSum terms is quicker than one more task, and kEnoughItems work-items fill any device.
    constexpr std::int64_t kShortSum = 32;
    constexpr std::int64_t kEnoughItems = 1 << 18;

    const std::int64_t results = contraction.result_size();
    std::int64_t summed = contraction.size() / results;
    auto first_term = term_count();
    for (const ops::Contraction::Term& term : contraction.terms) {
      add_term(static_cast<std::int32_t>(term.space), term.offset, term.divides);
      add_digits(contraction.extents, term.strides, contraction.summed, contraction.extents.size());
      terms_.back().first_summed_digit = digit_count();
      add_digits(contraction.extents, term.strides, 0, contraction.summed);
      terms_.back().end_digit = digit_count();
    }
    for (std::int64_t partial = 0;;) {
      const std::int64_t parts = std::min(divide_up(summed, kShortSum), kEnoughItems / results);
      if (parts <= 1) break;
      tasks_.push_back({results, summed, parts, partial, kPartials, first_term, term_count(), 0});
      first_term = term_count();
      add_term(kPartials, partial, false);
      add_digits({results}, {1}, 0, 1);
      terms_.back().first_summed_digit = digit_count();
      add_digits({parts}, {results}, 0, 1);
      terms_.back().end_digit = digit_count();
      summed = parts;
      partial += parts * results;
      partial_size_ = std::max(partial_size_, partial);
    }
    tasks_.push_back({results, summed, 1, contraction.result, kWork, first_term, term_count(), 0});
  }

  /// For tracing back, a Digit has a variable in the place of its divisor.
  void add_choice(const ops::Contraction& contraction) {
    const auto first_term = term_count();
    for (const ops::Contraction::Term& term : contraction.terms) {
      add_term(static_cast<std::int32_t>(term.space), term.offset, term.divides);
      for (std::size_t axis = 0; axis < term.strides.size(); ++axis) {
        if (term.strides[axis] != 0)
          digits_.push_back({contraction.variables[axis], 0, static_cast<std::int32_t>(term.strides[axis])});
      }
      terms_.back().end_digit = digit_count();
    }
    tasks_.push_back(
        {1, contraction.extents[0], 1, 0, kWork, first_term, term_count(), contraction.variables[0]});
  }

  std::int64_t partial_size() const { return partial_size_; }
  std::int64_t task_count() const { return std::ssize(tasks_); }

  std::vector<std::int64_t> items() const {
    std::vector<std::int64_t> counts(tasks_.size());
    std::ranges::transform(tasks_, counts.begin(),
                           [](const Task& task) { return task.results * task.parts; });
    return counts;
  }

  double entries(std::int64_t first, std::int64_t end) const {
    double count = 0;
    for (; first < end; ++first) count += static_cast<double>(tasks_[first].results * tasks_[first].summed);
    return count;
  }

  Kernel kernel(std::string name, const Placed& work, Rows& rows, Lowering& gpu) const {
    const Placed unaries = rows.read(1);
    Kernel kernel("contraction.cl", std::move(name));
    kernel.pass("tables", rows.read(0))
        .pass("unaries", unaries)
        .pass("work", work)
        .pass("tasks", gpu.table(tasks_))
        .pass("terms", gpu.table(terms_))
        .pass("digits", gpu.table(digits_))
        .pass("unary_size", unaries.layout.shape[1])
        .pass("work_size", work.layout.shape[1]);
    for (const Task& task : tasks_) kernel.reach(task.summed);
    return kernel;
  }

 private:
  /// The memory spaces are a Contraction's, and then one for partial sums.
  static constexpr auto kWork = static_cast<std::int32_t>(ops::Contraction::Space::work);
  static constexpr std::int32_t kPartials = kWork + 1;

  /// Adds `position / divisor % extent * stride` to the place in a term.
  struct Digit {
    std::int64_t divisor;
    std::int32_t extent, stride;
  };
  /// A Term lists the Digits of the position in the result, and then those of the position in the sum.
  struct Term {
    std::int64_t offset;
    std::int32_t space, divides, first_digit, first_summed_digit, end_digit, unused;
  };
  /// A Task writes [parts, results] at `result` in `space`. Its `summed` products are interleaved among the
  /// parts.
  struct Task {
    std::int64_t results, summed, parts, result;
    std::int32_t space, first_term, end_term, variable;
  };

  std::int32_t term_count() const { return static_cast<std::int32_t>(terms_.size()); }
  std::int32_t digit_count() const { return static_cast<std::int32_t>(digits_.size()); }

  void add_term(std::int32_t space, std::int64_t offset, bool divides) {
    terms_.push_back({offset, space, divides ? 1 : 0, digit_count(), 0, 0, 0});
  }

  /// Adds the Digits of the axes [first, end). Axes that are contiguous in the term make one Digit.
  void add_digits(const Shape& extents, const Shape& strides, std::size_t first, std::size_t end) {
    std::int64_t divisor = 1;
    for (std::int64_t next_stride = 0; end-- > first; divisor *= extents[end]) {
      const auto extent = static_cast<std::int32_t>(extents[end]);
      if (strides[end] != 0 && strides[end] == next_stride) {
        digits_.back().extent *= extent;
      } else if (strides[end] != 0) {
        digits_.push_back({divisor, extent, static_cast<std::int32_t>(strides[end])});
      }
      next_stride = strides[end] * extent;
    }
  }

  std::vector<Task> tasks_;
  std::vector<Term> terms_;
  std::vector<Digit> digits_;
  std::int64_t partial_size_ = 0;
};

}  // namespace

void add_inference(const ops::Contract& op, Rows& rows, Lowering& gpu) {
  ContractionTables tables;
  for (const ops::Contraction& contraction : op.contractions()) tables.add_contraction(contraction);
  Kernel kernel =
      tables.kernel("contract", rows.operand_count() > 2 ? rows.update(2, 0) : rows.write(0), rows, gpu);
  kernel.pass("partials", rows.scratch(DType::float64, tables.partial_size()))
      .pass("partial_size", tables.partial_size())
      .pass("sums", op.semiring() == ops::Semiring::sum ? 1 : 0);
  const double all_entries = tables.entries(0, tables.task_count());
  for (const auto [first, end, groups] : launches_of(tables.items())) {
    gpu.add(op.name(),
            Kernel(kernel)
                .pass("groups", groups)
                .pass("first_task", first)
                .pass("end_task", end)
                .launch(rows.cases() * groups),
            tables.entries(first, end) / all_entries);
  }
}

void add_inference(const ops::TraceBack& op, Rows& rows, Lowering& gpu) {
  ContractionTables tables;
  for (const ops::Contraction& contraction : op.contractions()) {
    if (contraction.summed > 0) tables.add_choice(contraction);
  }
  gpu.add(op.name(), tables.kernel("trace_back", rows.read(2), rows, gpu)
                         .pass("states", rows.write(0))
                         .pass("cases", rows.cases())
                         .pass("task_count", tables.task_count())
                         .launch_over(rows.cases()));
}

}  // namespace plait::gpu
