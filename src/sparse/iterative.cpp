// An iterative method as a compiled program. The matrix and the preconditioner are its inputs, so new values
// need no new program.
#include <cfloat>

#include "base/mutex.hpp"
#include "runtime/mirror.hpp"
#include "sparse/matrix.hpp"
#include "sparse/preconditioner.hpp"
#include "sparse/prepared.hpp"
#include "sparse/rounds.hpp"
#include "sparse/verdict.hpp"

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

class Iterative final : public Prepared {
 public:
  Iterative(const Matrix& matrix, const Recipe& recipe, Settings settings)
      : recipe_(recipe), settings_(std::move(settings)) {
    take(matrix);
    precondition();
    compile();
  }

  Attempt solve(const Array& b, const Array& x0, const Array& x,
                const Solver::Progress& progress) const override {
    Attempt attempt{recipe_.method, recipe_.precond};
    attempt.note = preconditioner_.note;
    run(b, x0, x, settings_.rtol, attempt, [&](std::int64_t iteration, double error) {
      attempt.history.resize(iteration + 1);
      attempt.history.back() = error;
      if (progress) progress(iteration, error);
    });
    if (attempt.status != Status::converged || is_beyond_doubt(b, x, attempt.residual)) return attempt;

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
    refine(matrix_, share_.get(), b, x, settings_.rtol, recipe_.max_iter, correct, attempt);
    return attempt;
  }

  std::shared_ptr<const Prepared> updated(const Matrix& matrix, Solver::Refresh precond) const override {
    const auto next = std::make_shared<Iterative>(*this);
    next->take(matrix);
    if (precond == Solver::Refresh::keep) return next;
    next->precondition();
    if (preconditioner_.depends_on_values) next->compile();
    return next;
  }

 private:
  void take(const Matrix& matrix) {
    matrix_ = Access::impl(matrix).operand();
    share_ = Access::impl(matrix).share;
    magnitude_ = std::make_shared<Magnitude>(matrix_, share_.get());
    if (recipe_.method == Method::lsqr) transposed_ = Access::impl(matrix).operand(true);
  }

  void precondition() {
    preconditioner_ = make_preconditioner(recipe_, matrix_, settings_.options.threads, share_.get());
    for (Array& array : preconditioner_.arrays) array = runtime::mirrored(array);
  }

  void compile() {
    Graph graph;
    Program program;
    if (share_) exchanges_ = std::make_shared<graph::Exchanges>(share_->ranks);
    Script script(graph, program, exchanges_.get());
    const DType dtype = matrix_.dtype();
    const auto input = [&](const std::string& name, DType type, const Shape& shape) {
      return Value(script, graph.input(name, type, shape));
    };
    std::size_t held = 0;
    const auto hold = [&](const Array& array) {
      return graph.input(std::to_string(held++), array.dtype(), array.shape());
    };
    const System system{with_border(script, as_input(graph, "matrix", matrix_), share_.get()),
                        transposed_ ? Map(as_input(graph, "transposed", *transposed_)) : Map(),
                        preconditioner_.bind(script, hold),
                        matrix_.rows() != matrix_.cols(),
                        settings_.restart,
                        share_ ? std::optional(share_->unknowns) : std::nullopt};
    const Value b = input("b", dtype, {matrix_.rows()});
    const Value x0 = input("x0", dtype, {matrix_.cols()});
    const auto [x, status, iterations, residual] =
        append_rounds(recipe_.method, system, b, x0,
                      {input("rtol", dtype, {}), input("max_iter", DType::int64, {})}, "history");
    graph.output("x", x);
    graph.output("status", status);
    graph.output("iterations", iterations);
    graph.output("residual", residual);
    engines_ = std::make_shared<graph::EnginePool>(Engine(graph, program, settings_.options));
  }

  /// Sets the attempt's status and residual, and adds to its iterations.
  void run(const Array& b, const Array& x0, const Array& x, double rtol, Attempt& attempt,
           const Solver::Progress& progress) const {
    const DType dtype = matrix_.dtype();
    const Array tolerance = to_array(dtype, {}, std::vector{rtol});
    const Array residual = Array::uninitialized(dtype, {});
    const std::int64_t max_iter = recipe_.max_iter - attempt.iterations;
    std::int32_t status = 0;
    std::int64_t iterations = 0;
    engines_->with_engine([&](Engine& engine) {
      lend(engine, "matrix", matrix_);
      if (transposed_) lend(engine, "transposed", *transposed_);
      for (std::size_t i = 0; i < preconditioner_.arrays.size(); ++i)
        lend(engine, std::to_string(i), preconditioner_.arrays[i]);
      lend(engine, "b", b);
      lend(engine, "x0", x0);
      engine.bind_input("rtol", tolerance);
      engine.bind_input("max_iter", Array::borrow(DType::int64, {}, &max_iter));
      engine.bind_output("x", Array::borrow(dtype, x.shape(), x.mutable_data()));
      engine.bind_output("status", Array::borrow(DType::int32, {}, &status));
      engine.bind_output("iterations", Array::borrow(DType::int64, {}, &iterations));
      engine.bind_output("residual", residual);
      engine.connect("history", [&](const Array& entry) {
        progress(static_cast<std::int64_t>(entry.values<double>()[0]), entry.values<double>()[1]);
      });
      exchanges_ ? exchanges_->serve(engine, [&] { engine.run(); }) : engine.run();
    });
    attempt.status = static_cast<Status>(status);
    attempt.iterations += iterations;
    attempt.residual = load_as<double>(dtype, residual.data());
  }

  /// Whether the device's own rounding errors in the residual are too small to change the verdict.
  bool is_beyond_doubt(const Array& b, const Array& x, double residual) const {
    const long double size = whole_norm(share_.get(), norm_of(b));
    // Each of up to 2^32 entries may have underflowed.
    const long double underflow = size == 0 ? 0 : 0x1p16L * (x.dtype() == DType::float32 ? FLT_MIN : DBL_MIN);
    const long double slack = (settings_.rtol - residual) * size - underflow;
    return matrix_.rows() == matrix_.cols() &&
           magnitude_->is_within(slack, 4 * epsilon_of(x.dtype()) * whole_norm(share_.get(), norm_of(x)));
  }

  Recipe recipe_;
  Settings settings_;
  Operand matrix_;
  std::shared_ptr<const Share> share_;
  std::shared_ptr<graph::Exchanges> exchanges_;
  std::optional<Operand> transposed_;
  std::shared_ptr<Magnitude> magnitude_;
  Preconditioner preconditioner_;
  std::shared_ptr<graph::EnginePool> engines_;
};

}  // namespace

std::shared_ptr<const Prepared> prepare_iterative(const Matrix& matrix, const Recipe& recipe,
                                                  const Settings& settings) {
  return std::make_shared<Iterative>(matrix, recipe, settings);
}

}  // namespace plait::sparse
