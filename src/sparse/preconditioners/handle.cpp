// A preconditioner as an object of its own.
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/memory.hpp"
#include "runtime/mirror.hpp"
#include "sparse/matrix/columns.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/preconditioners/preconditioners.hpp"
#include "sparse/solvers/traits.hpp"

namespace plait::sparse {

/// It would otherwise be exported with Preconditioner.
class [[gnu::visibility("hidden")]] Preconditioner::Impl {
 public:
  Impl(Matrix given, SolverOptions asked)
      : matrix(std::move(given)), how(std::move(asked)), plans_({.max_memory = options().max_memory}) {
    if (matrix.m() != matrix.n())
      fail("a preconditioner needs a square matrix, and this one is {}x{}", matrix.m(), matrix.n());
    if (how.preconditioner) fail("a preconditioner cannot be made from another");
    check_finite_entries(matrix);
    for (std::optional<Array>* array : {&how.coordinates, &how.near_null_space, &how.null_space}) {
      if (*array) *array = (*array)->copy();
    }
    const Settings settings(matrix, how, options());
    const ScaledMatrix a(matrix);
    const Traits traits(a);
    kind = how.precond != Precond::automatic ? how.precond : precond_for(traits, settings);
    is_symmetric = traits.symmetric || (kind == Precond::jacobi && !matrix.is_complex());
    // As for these two methods, it is exactly linear, and symmetric if the matrix is. Jacobi keeps its signs.
    const Method method = traits.symmetric && kind != Precond::jacobi ? Method::minres : Method::gmres;
    inverse = make_preconditioner({.method = method, .precond = kind, .max_iter = 0, .may_round = false}, a,
                                  settings);
    for (Array& array : inverse.arrays) array = runtime::mirrored(array);
  }

  const Options& options() const { return options_of(matrix); }

  void apply(const Array& dst, const Array& src) {
    plans_.with_engine(*plans_.get(0, [&] { return compile(); }), [&](Engine& engine) {
      for (std::size_t held = 0; const Array& array : inverse.arrays)
        lend(engine, std::to_string(held++), array);
      lend(engine, "r", src.reshape({src.size()}));
      engine.bind_output("z", runtime::lent(dst.reshape({dst.size()}), runtime::Mirror::Use::write));
      engine.run();
    });
  }

  Matrix matrix;
  SolverOptions how;
  Precond kind;
  bool is_symmetric;
  ApproximateInverse inverse;

 private:
  graph::PlanCache::Plan compile() {
    Graph graph;
    Program program;
    Script script(graph, program);
    std::size_t held = 0;
    const Map map = inverse.bind(script, [&](const Array& array) {
      return graph.input(std::to_string(held++), array.dtype(), array.shape());
    });
    graph.output("z", map({script, graph.input("r", matrix.dtype(), {packed_of(matrix).rows()})}).tensor());
    return plans_.compile(graph, program, options());
  }

  graph::PlanCache plans_;
};

const ApproximateInverse& Access::inverse(const Preconditioner& preconditioner) {
  return preconditioner.impl_->inverse;
}

Preconditioner Access::transposed(const Preconditioner& preconditioner) {
  if (preconditioner.is_symmetric() && !preconditioner.matrix().is_complex()) return preconditioner;
  const SolverOptions& how = preconditioner.impl_->how;
  return {preconditioner.matrix().transposed(),
          {.precond = preconditioner.kind(),
           .coordinates = how.coordinates,
           .near_null_space = how.near_null_space}};
}

void check_preconditioner(const Preconditioner& preconditioner, DType dtype, std::int64_t rows,
                          bool is_complex) {
  const auto describe = [](std::int64_t count, bool has_parts, DType type) {
    return fmt::format("{} {}{} unknowns", count, has_parts ? "complex " : "", type);
  };
  const Matrix& own = preconditioner.matrix();
  if (own.n() != rows || own.is_complex() != is_complex || own.dtype() != dtype) {
    fail("the preconditioner is for {}, but the system has {}",
         describe(own.n(), own.is_complex(), own.dtype()), describe(rows, is_complex, dtype));
  }
}

Preconditioner::Preconditioner(const Matrix& matrix, Precond kind)
    : Preconditioner(matrix, SolverOptions{.precond = kind}) {}

Preconditioner::Preconditioner(const Matrix& matrix, const SolverOptions& how) {
  const FloatMode mode(false);
  impl_ = std::make_shared<Impl>(matrix, how);
}

const Matrix& Preconditioner::matrix() const { return impl_->matrix; }
Precond Preconditioner::kind() const { return impl_->kind; }
bool Preconditioner::is_symmetric() const { return impl_->is_symmetric; }
const std::string& Preconditioner::note() const { return impl_->inverse.note; }

void Preconditioner::vmult(const VectorRef& dst, const VectorRef& src) const {
  const Array& from = Access::elements(src);
  const Array& into = Access::elements(dst);
  const std::int64_t width = check_vectors(matrix(), "src", from.dtype(), from.shape(), matrix().n());
  if (into.dtype() != from.dtype() || into.shape() != from.shape())
    fail("dst must be {} {} like src, not {} {}", from.dtype(), from.shape(), into.dtype(), into.shape());
  if (width == 1 && !overlap(from, into)) return impl_->apply(into, from);
  const Array all = runtime::fetched(from).copy();
  const std::int64_t parts = Access::impl(matrix()).parts();
  const Array column = Array::uninitialized(from.dtype(), {parts * matrix().n()});
  for (std::int64_t index = 0; index < width; ++index) {
    impl_->apply(column, Columns(all, width, parts, index).read());
    Columns(runtime::touched(into), width, parts, index).write(column);
  }
}

}  // namespace plait::sparse
