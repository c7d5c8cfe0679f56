// An iterative method as a compiled program. The matrix and the preconditioner are its inputs, so new values
// need no new program.
#include "base/machine.hpp"
#include "base/mutex.hpp"
#include "runtime/mirror.hpp"
#include "runtime/resident.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/preconditioners/preconditioners.hpp"
#include "sparse/solvers/prepared.hpp"
#include "sparse/solvers/recent_plans.hpp"
#include "sparse/solvers/rounds.hpp"
#include "sparse/solvers/verdict.hpp"

namespace plait::sparse {
namespace {

/// Bounds on what `magnitude_of` bounds, each found when it is first needed. The Frobenius norm is loose, but
/// is ten times as quick and nearly always does.
class Magnitude {
 public:
  Magnitude(Packed matrix, const Share* share) : matrix_(std::move(matrix)), share_(share) {}

  bool is_within(long double limit, long double factor) {
    const std::scoped_lock lock(mutex_);
    if (!loose_)
      loose_ = whole_norm(
          share_, std::hypot(norm_of(matrix_.slots), share_ != nullptr ? norm_of(share_->border.slots) : 0));
    if (factor * *loose_ <= limit) return true;
    if (!close_) close_ = magnitude_of(matrix_, share_);
    return factor * *close_ <= limit;
  }

 private:
  Packed matrix_;
  const Share* share_;
  Mutex mutex_;
  std::optional<long double> loose_;
  std::optional<long double> close_;
};

/// A system with more entries than this takes far longer to solve than to compile.
constexpr std::int64_t kMostEntriesOfKeptPlan = 1'000'000;

class Iterative final : public Prepared {
 public:
  Iterative(const ScaledMatrix& a, const Recipe& recipe, Settings settings)
      : recipe_(recipe), settings_(std::move(settings)), a_(a) {
    take(a);
    precondition();
    compile();
  }

  Attempt solve(const Array& b, const Array& x0, const Array& x,
                const Solver::Progress& progress) const override {
    Attempt attempt{recipe_.method, recipe_.precond};
    attempt.note = preconditioner_.note;
    const double rtol = settings_.tolerance_for(b, share_.get());
    const bool is_in_doubt = run(b, x0, x, rtol, attempt, [&](std::int64_t iteration, double error) {
      attempt.history.resize(iteration + 1);
      attempt.history.back() = error;
      if (progress) progress(iteration, error);
    });
    if (attempt.status == Status::converged) {
      if (a_.scaling ? !is_in_doubt : is_beyond_doubt(b, x, rtol - attempt.residual)) return attempt;
    } else if (!has_stalled_in_float32(attempt, b, x)) {
      return attempt;
    }

    const auto correct = [&](const std::vector<double>& residual, double reduction) {
      const Array correction = Array::uninitialized(x.dtype(), x.shape());
      const std::int64_t done = attempt.iterations;
      const double error = attempt.history.back();
      run(to_array(b.dtype(), b.shape(), residual), Array::zeros(x.dtype(), x.shape()), correction, reduction,
          attempt, [&](std::int64_t iteration, double share) {
            attempt.history.resize(done + iteration + 1, share * error);
            if (progress) progress(done + iteration, share * error);
          });
      return to_vector<double>(correction);
    };
    const Array refined = runtime::on_host(x);
    refine(a_, runtime::on_host(b), refined, rtol, recipe_.max_iter, correct, attempt);
    runtime::copy_elements(refined, x);
    return attempt;
  }

  std::shared_ptr<const Prepared> updated(const ScaledMatrix& a, Solver::Refresh precond) const override {
    const auto next = std::make_shared<Iterative>(*this);
    next->take(a);
    // With no preconditioner there is only the scaling, which must be that of the new values.
    if (precond != Solver::Refresh::keep || recipe_.precond == Precond::none)
      next->precondition(precond == Solver::Refresh::refresh ? &preconditioner_ : nullptr);
    if (next->scales_.size() != scales_.size() || next->preconditioner_.form != preconditioner_.form ||
        next->preconditioner_.arrays.size() != preconditioner_.arrays.size())
      next->compile();
    return next;
  }

 private:
  bool has_stalled_in_float32(const Attempt& attempt, const Array& b, const Array& x) const {
    if (attempt.status != Status::breakdown || x.dtype() != DType::float32 ||
        matrix_.rows() != matrix_.cols())
      return false;
    const Residual residual = residual_of(a_, runtime::on_host(b), runtime::on_host(x));
    return residual.scaled <= kRoundingMargin * residual.rounding;
  }

  void take(const ScaledMatrix& a) {
    a_ = a;
    matrix_ = Access::impl(a.matrix).operand();
    share_ = Access::impl(a.matrix).share;
    scales_ = a.scaling ? arrays_of(*a.scaling, matrix_.dtype()) : std::vector<Array>();
    for (Array& array : scales_) array = runtime::mirrored(array);
    magnitude_ = std::make_shared<Magnitude>(matrix_, share_.get());
    if (recipe_.method == Method::lsqr) transposed_ = Access::impl(a.matrix).operand(true);
  }

  void precondition(const ApproximateInverse* earlier = nullptr) {
    preconditioner_ = make_preconditioner(recipe_, a_, settings_, earlier);
    for (Array& array : preconditioner_.arrays) array = runtime::mirrored(array);
  }

  /// Whether the plan is small, and depends on no more than its `key`.
  bool is_worth_keeping() const {
    const Options& options = settings_.options;
    return matrix_.pattern->entries + matrix_.rows() + matrix_.cols() <= kMostEntriesOfKeptPlan && !share_ &&
           !preconditioner_.form && !settings_.preconditioner && !settings_.null_space &&
           options.device == "cpu" && !options.after_pass && options.skip_passes.empty();
  }

  PlanKey key() const {
    const Options& options = settings_.options;
    return {matrix_.pattern->digest(),
            matrix_.dtype(),
            a_.matrix.is_complex(),
            recipe_.method,
            recipe_.precond,
            settings_.restart,
            scales_.size(),
            preconditioner_.arrays.size(),
            thread_count(options.threads),
            options.math,
            options.max_memory};
  }

  void compile() {
    if (share_) exchanges_ = std::make_shared<graph::Exchanges>(share_->ranks);
    plans_ = std::make_shared<graph::PlanCache>(
        graph::PlanCache::Policy{.max_memory = settings_.options.max_memory});
    plan_ = plans_->get(recipe_.method, [&] {
      return is_worth_keeping() ? recent_plan(key(), [&] { return make_plan(); }) : make_plan();
    });
  }

  graph::PlanCache::Plan make_plan() const {
    Graph graph;
    Program program;
    RankScript script(graph, program, exchanges_.get());
    const DType dtype = matrix_.dtype();
    const auto input = [&](const std::string& name, DType type, const Shape& shape) {
      return Value(script, graph.input(name, type, shape));
    };
    std::size_t held = 0;
    const auto hold = [&](const Array& array) {
      return graph.input(std::to_string(held++), array.dtype(), array.shape());
    };
    const GraphRows matrix{as_input(graph, "matrix", matrix_), share_.get(),
                           share_ ? as_input(graph, "border", share_->border) : GraphMatrix()};
    const System system{matrix.product(script),
                        transposed_ ? Map(as_input(graph, "transposed", *transposed_)) : Map(),
                        preconditioner_.bind(script, hold),
                        matrix_.rows() != matrix_.cols(),
                        settings_.restart,
                        share_ ? std::optional(share_->unknowns) : std::nullopt,
                        field_for(a_.matrix, recipe_),
                        std::nullopt,
                        settings_.null_space ? settings_.null_space->solution_projection(script) : Map()};
    const Value b = input("b", dtype, {matrix_.rows()});
    const Value x0 = input("x0", dtype, {matrix_.cols()});
    Goal goal{input("rtol", dtype, {}), input("max_iter", DType::int64, {})};
    if (a_.scaling) goal.scales = scales_from(script, scales_, hold, matrix.magnitudes(script));
    const Outcome outcome = append_rounds(recipe_.method, system, b, x0, goal, "history");
    graph.output("x", outcome.x);
    graph.output("status", outcome.status);
    graph.output("iterations", outcome.iterations);
    graph.output("residual", outcome.residual);
    graph.output("is_in_doubt", outcome.is_in_doubt);
    return plans_->compile(graph, program, settings_.options);
  }

  /// Sets the attempt's status and residual, and adds to its iterations. Returns Outcome::is_in_doubt.
  bool run(const Array& b, const Array& x0, const Array& x, double rtol, Attempt& attempt,
           const Solver::Progress& progress) const {
    const DType dtype = matrix_.dtype();
    const Array tolerance = to_array(dtype, {}, std::vector{rtol});
    const Array residual = Array::uninitialized(dtype, {});
    const std::int64_t max_iter = recipe_.max_iter - attempt.iterations;
    std::int32_t status = 0;
    std::int64_t iterations = 0;
    bool is_in_doubt = false;
    plans_->with_engine(*plan_, [&](Engine& engine) {
      lend(engine, "matrix", matrix_);
      if (share_) lend(engine, "border", share_->border);
      if (transposed_) lend(engine, "transposed", *transposed_);
      std::size_t held = 0;
      for (const std::vector<Array>* arrays : {&preconditioner_.arrays, &scales_}) {
        for (const Array& array : *arrays) lend(engine, std::to_string(held++), array);
      }
      lend(engine, "b", b);
      lend(engine, "x0", x0);
      engine.bind_input("rtol", tolerance);
      engine.bind_input("max_iter", Array::borrow(DType::int64, {}, &max_iter));
      engine.bind_output("x", runtime::lent(x, runtime::Mirror::Use::write));
      engine.bind_output("status", Array::borrow(DType::int32, {}, &status));
      engine.bind_output("iterations", Array::borrow(DType::int64, {}, &iterations));
      engine.bind_output("residual", residual);
      engine.bind_output("is_in_doubt", Array::borrow(DType::boolean, {}, &is_in_doubt));
      engine.connect("history", [&](const Array& entry) {
        progress(static_cast<std::int64_t>(entry.values<double>()[0]), entry.values<double>()[1]);
      });
      if (exchanges_) {
        exchanges_->serve(engine, [&] { engine.run(); });
      } else {
        engine.run();
      }
    });
    attempt.status = static_cast<Status>(status);
    attempt.iterations += iterations;
    attempt.residual = load_as<double>(dtype, residual.data());
    return is_in_doubt;
  }

  /// Whether the device's own rounding errors in the residual are too small to change the verdict.
  bool is_beyond_doubt(const Array& b, const Array& x, double margin) const {
    const long double size = whole_norm(share_.get(), norm_of(b));
    // Each of up to 2^32 entries may have underflowed.
    const long double underflow = size == 0 ? 0 : 0x1p16L * least_normal_of(x.dtype());
    const long double slack = margin * size - underflow;
    return matrix_.rows() == matrix_.cols() &&
           magnitude_->is_within(slack, 4 * epsilon_of(x.dtype()) * whole_norm(share_.get(), norm_of(x)));
  }

  Recipe recipe_;
  Settings settings_;
  ScaledMatrix a_;
  std::vector<Array> scales_;
  DeviceMatrix matrix_;
  std::shared_ptr<const Share> share_;
  std::shared_ptr<graph::Exchanges> exchanges_;
  std::optional<DeviceMatrix> transposed_;
  std::shared_ptr<Magnitude> magnitude_;
  ApproximateInverse preconditioner_;
  std::shared_ptr<graph::PlanCache> plans_;
  std::shared_ptr<graph::PlanCache::Entry> plan_;
};

}  // namespace

std::shared_ptr<const Prepared> prepare_iterative(const ScaledMatrix& a, const Recipe& recipe,
                                                  const Settings& settings) {
  return std::make_shared<Iterative>(a, recipe, settings);
}

}  // namespace plait::sparse
