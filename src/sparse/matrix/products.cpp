// A Matrix's products. Each kind is a small program, compiled when it is first asked for.
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/memory.hpp"
#include "graph/front_end.hpp"
#include "runtime/mirror.hpp"
#include "sparse/matrix/matrix.hpp"

namespace plait::sparse {
namespace {

using Work = Structure::Work;

/// The other operand is the addend, b or u. Outputs are the vector "y" and the scalar "sum", as far as they
/// apply.
graph::PlanCache::Plan compile(const Matrix& matrix, const DeviceMatrix& operand, const Structure::Key& key) {
  const auto& [work, transposed, shape] = key;
  Graph graph;
  Program program;
  const GraphMatrix placed = as_input(graph, "matrix", operand);
  Tensor y = multiply_as(matrix, transposed, program, placed, graph.input("x", matrix.dtype(), shape));
  const Shape result = y.shape();
  y = y.flatten();
  if (work != Work::product) {
    const Tensor other = graph.input("other", matrix.dtype(), result).flatten();
    const auto output_dot = [&](const Tensor& a) {
      graph.output("sum", reduce(program, Reduction::sum, mul(program, a, y), {0}));
    };
    if (work == Work::added_product) y = add(program, other, y);
    if (work == Work::residual) output_dot(y = sub(program, other, y));
    if (work == Work::scalar_product) output_dot(other);
  }
  if (work != Work::scalar_product) graph.output("y", y.reshape(result));
  Structure& structure = *Access::impl(matrix).structure;
  return structure.plans().compile(graph, program, structure.options());
}

void copy_on_device(Structure& structure, const Array& from, const Array& into) {
  const auto compile_copy = [&] {
    Graph graph;
    graph.output("into", graph.input("from", from.dtype(), from.shape()));
    return structure.plans().compile(graph, Program(), structure.options());
  };
  const auto entry = structure.plans().get(Structure::Key{Work::copy, false, from.shape()}, compile_copy);
  structure.plans().with_engine(*entry, [&](Engine& engine) {
    lend(engine, "from", from);
    engine.bind_output("into", runtime::lent(into, runtime::Mirror::Use::write));
    engine.run();
  });
}

struct Named {
  std::string_view name;
  const VectorRef* vector = nullptr;

  const Array& array() const { return Access::elements(*vector); }
};

/// Returns the sum, if the work has one.
double run(const Matrix& matrix, Work work, bool transposed, const Named& dst, const Named& x,
           const Named& other = {}) {
  const Shape& shape = x.array().shape();
  check_vectors(matrix, x.name, x.array().dtype(), shape, transposed ? matrix.m() : matrix.n());
  Shape result = shape;
  result[0] = transposed ? matrix.n() : matrix.m();
  for (const Named* each : {&dst, &other}) {
    if (each->vector == nullptr ||
        (each->array().dtype() == matrix.dtype() && each->array().shape() == result))
      continue;
    fail("{} must be {} {} to go with a {}x{} matrix and {} {}, not {} {}", each->name, matrix.dtype(),
         result, matrix.m(), matrix.n(), x.name, shape, each->array().dtype(), each->array().shape());
  }

  auto& impl = Access::impl(matrix);
  const DeviceMatrix operand = impl.operand(transposed);
  const Structure::Key key{work, transposed, shape};
  graph::PlanCache& plans = impl.structure->plans();
  const auto entry = plans.get(key, [&] { return compile(matrix, operand, key); });
  const auto overlaps_dst = [&](const Named& each) {
    return dst.vector != nullptr && each.vector != nullptr && overlap(each.array(), dst.array());
  };
  const bool is_aliased = overlaps_dst(x) || overlaps_dst(other);
  const Array spare = is_aliased ? impl.structure->take_spare(matrix.dtype(), result) : Array();
  double sum = 0;
  plans.with_engine(*entry, [&](Engine& engine) {
    lend(engine, "matrix", operand);
    lend(engine, "x", x.array());
    if (other.vector != nullptr) lend(engine, "other", other.array());
    if (work == Work::residual || work == Work::scalar_product)
      engine.bind_output("sum", Array::borrow(matrix.dtype(), {}, &sum));
    if (dst.vector != nullptr)
      engine.bind_output("y", runtime::lent(is_aliased ? spare : dst.array(), runtime::Mirror::Use::write));
    engine.run();
  });
  if (is_aliased) {
    copy_on_device(*impl.structure, spare, dst.array());
    impl.structure->keep_spare(spare);
  }
  return load_as<double>(matrix.dtype(), &sum);
}

/// The conjugates of complex vectors.
Tensor conjugated(Program& program, const Tensor& x) {
  return concat({x.slice(-1, 0, 1), neg(program, x.slice(-1, 1, 2))}, -1);
}

}  // namespace

std::shared_ptr<const ops::SlicedPattern> Structure::transposed_pattern(const HostMatrix& transposed) {
  const std::scoped_lock lock(mutex_);
  if (transposed_ == nullptr) transposed_ = std::make_shared<ops::SlicedPattern>(transposed.pattern());
  return transposed_;
}

Array Structure::take_spare(DType dtype, const Shape& shape) {
  const std::scoped_lock lock(mutex_);
  auto* const found = std::ranges::find(spares_, shape, &Array::shape);
  return found != spares_.end() ? std::exchange(*found, {})
                                : runtime::mirrored(Array::uninitialized(dtype, shape));
}

void Structure::keep_spare(Array spare) {
  const std::scoped_lock lock(mutex_);
  if (spares_[0].size() > 0) spares_[1] = spares_[0];
  spares_[0] = std::move(spare);
}

DeviceMatrix Matrix::Impl::operand(bool transposed) {
  const std::scoped_lock lock(mutex_);
  std::optional<DeviceMatrix>& made = operands_[transposed ? 1 : 0];
  if (made) return *made;
  if (!transposed) return made.emplace(packed);
  const Workers workers = workers_for_pass(packed.pattern->entries, structure->options().threads);
  const HostMatrix host = sparse::transposed(unpack(packed, workers), workers);
  return made.emplace(
      pack(structure->transposed_pattern(host), borrowed(host.values), packed.dtype(), workers));
}

std::int64_t check_vectors(const Matrix& matrix, std::string_view what, DType dtype, const Shape& shape,
                           std::int64_t length) {
  const std::int64_t rank = std::ssize(shape) - (matrix.is_complex() ? 1 : 0);
  if (dtype != matrix.dtype() || rank < 1 || rank > 2 || shape[0] != length ||
      (matrix.is_complex() && shape.back() != 2)) {
    fail("{0} must be {1} [{2}{3}] or [{2}, k{3}] to go with a {4}x{5} matrix, not {6} {7}", what,
         matrix.dtype(), length, matrix.is_complex() ? ", 2" : "", matrix.m(), matrix.n(), dtype, shape);
  }
  return rank == 2 ? shape[1] : 1;
}

Tensor multiply_as(const Matrix& matrix, bool transposed, Program& program, const GraphMatrix& placed,
                   const Tensor& x) {
  if (!matrix.is_complex()) return placed(program, x);
  const std::int64_t rows = placed.pattern->rows / 2;
  const auto product = [&](const Tensor& z) {
    if (z.rank() == 2) return placed(program, z.flatten()).reshape({rows, 2});
    const Tensor y = placed(program, z.transpose().reshape({placed.pattern->cols, z.dim(1)}));
    return y.reshape({rows, 2, z.dim(1)}).transpose();
  };
  return transposed ? conjugated(program, product(conjugated(program, x))) : product(x);
}

void Matrix::vmult(const VectorRef& dst, const VectorRef& src) const {
  run(*this, Work::product, false, {"dst", &dst}, {"src", &src});
}

void Matrix::Tvmult(const VectorRef& dst, const VectorRef& src) const {
  run(*this, Work::product, true, {"dst", &dst}, {"src", &src});
}

void Matrix::vmult_add(const VectorRef& dst, const VectorRef& src) const {
  run(*this, Work::added_product, false, {"dst", &dst}, {"src", &src}, {"dst", &dst});
}

void Matrix::Tvmult_add(const VectorRef& dst, const VectorRef& src) const {
  run(*this, Work::added_product, true, {"dst", &dst}, {"src", &src}, {"dst", &dst});
}

double Matrix::residual(const VectorRef& dst, const VectorRef& x, const VectorRef& b) const {
  const FloatMode mode(false);
  const double squares = run(*this, Work::residual, false, {"dst", &dst}, {"x", &x}, {"b", &b});
  // Squares leave the type's range long before the norm does.
  const bool is_safe =
      std::isfinite(squares) && squares > (dtype() == DType::float32 ? 1e-25 : kLeastSafeSquares);
  return is_safe ? std::sqrt(squares) : static_cast<double>(norm_of(runtime::fetched(Access::elements(dst))));
}

double Matrix::matrix_norm_square(const VectorRef& v) const { return matrix_scalar_product(v, v); }

double Matrix::matrix_scalar_product(const VectorRef& u, const VectorRef& v) const {
  if (is_complex()) fail("u'Av is not a real number for a complex matrix; use vmult");
  return run(*this, Work::scalar_product, false, {}, {"v", &v}, {"u", &u});
}

Vector::Vector(DType dtype, const Shape& shape, const std::string& device) {
  if (!is_wide_float(dtype)) fail("a Vector must be float32 or float64, not {}", dtype);
  graph::check_options({.device = device, .threads = 1});
  elements_ = runtime::mirrored(Array::zeros(dtype, shape));
}

Vector::Vector(const Array& values, const std::string& device)
    : Vector(values.dtype(), values.shape(), device) {
  write(values);
}

Array Vector::read() const { return runtime::fetched(elements_).copy(); }

void Vector::write(const Array& values) {
  if (values.dtype() != dtype() || values.shape() != shape())
    fail("the Vector is {} {}, not {} {}", dtype(), shape(), values.dtype(), values.shape());
  if (values.size() > 0)
    std::memcpy(runtime::touched(elements_).mutable_data(), values.data(), values.size_bytes());
}

}  // namespace plait::sparse
