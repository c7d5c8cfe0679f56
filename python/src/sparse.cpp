// A Matrix is a value. Work without the GIL takes a copy first, so another thread may change the original
// meanwhile.
#include "plait/sparse.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "convert.hpp"
#include "definitions.hpp"
#include "options.hpp"
#include "solvers.hpp"
#include "sparse/options.hpp"

namespace plait::python {
namespace {

using sparse::Matrix;
using sparse::Preconditioner;
using sparse::Solver;
using sparse::Vector;
using sparse::VectorRef;

VectorRef to_vector_ref(nb::handle vector) {
  return nb::isinstance<Vector>(vector) ? VectorRef(nb::cast<const Vector&>(vector))
                                        : VectorRef(share_anywhere(vector));
}

/// Csr or Triplets.
template <class Entries>
Matrix from_arrays(std::int64_t rows, std::int64_t cols, nb::handle first, nb::handle columns,
                   nb::handle values, const Options& options) {
  const Entries entries{rows, cols, borrow_array(first), borrow_array(columns), borrow_array(values)};
  return without_gil([&] { return Matrix(entries, options); });
}

template <class Result, class... Vectors>
auto released(Result (Matrix::*work)(Vectors...) const) {
  return [work](Matrix matrix, std::conditional_t<true, nb::handle, Vectors>... vectors) {
    const std::tuple operands{to_vector_ref(vectors)...};
    return without_gil(
        [&] { return std::apply([&](const auto&... each) { return (matrix.*work)(each...); }, operands); });
  };
}

/// `A @ x` in one call, since a small product takes less time than Python's checks. It returns None unless x
/// has the matrix's precision and a shape that suits, and is complex if the matrix is.
nb::object product(Matrix matrix, nb::handle x, bool is_transposed) {
  nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu> given;
  if (!nb::try_cast(x, given) || given.ndim() == 0 || given.ndim() > 2) return nb::none();
  const std::size_t size = size_of(matrix.dtype());
  const auto code = static_cast<nb::dlpack::dtype_code>(given.dtype().code);
  const bool is_complex = code == nb::dlpack::dtype_code::Complex;
  if ((!is_complex && (code != nb::dlpack::dtype_code::Float || matrix.is_complex())) ||
      given.itemsize() != (is_complex ? 2 : 1) * size ||
      reinterpret_cast<std::uintptr_t>(given.data()) % size != 0 ||
      std::cmp_not_equal(given.shape(0), is_transposed ? matrix.m() : matrix.n()))
    return nb::none();
  Shape shape(given.shape_ptr(), given.shape_ptr() + given.ndim());
  // To a real matrix, real and imaginary parts are columns of their own.
  if (is_complex && (matrix.is_complex() || given.ndim() == 1)) {
    shape.push_back(2);
  } else if (is_complex) {
    shape.back() *= 2;
  }
  const Array from = Array::borrow(matrix.dtype(), shape, given.data());
  shape[0] = is_transposed ? matrix.n() : matrix.m();
  const Array into = Array::uninitialized(matrix.dtype(), shape);
  without_gil([&] { is_transposed ? matrix.Tvmult(into, from) : matrix.vmult(into, from); });
  if (!is_complex) return to_numpy_array(into);
  const Shape parts = given.ndim() == 1 ? Shape{into.size()} : Shape{shape[0], 2 * given.shape_ptr()[1]};
  return to_numpy_array(into.reshape(parts)).attr("view")(x.attr("dtype"));
}

nb::tuple describe(const sparse::Attempt& attempt) {
  return nb::make_tuple(to_text(to_string(attempt.method)), to_text(to_string(attempt.precond)),
                        to_text(to_string(attempt.status)), attempt.iterations, attempt.residual,
                        to_numpy_array(Array::from({std::ssize(attempt.history)}, attempt.history)),
                        attempt.note);
}

/// `function` takes a tensor, and returns a Program of its own with the result.
sparse::Operator to_operator(nb::handle function) {
  if (function.is_none()) return {};
  return [function](Program& program, const Tensor& x) {
    const WithGil held;
    const nb::object result = call_python(function, nb::make_tuple<nb::rv_policy::copy>(x));
    const auto [work, y] = nb::cast<std::tuple<Program, Tensor>>(result);
    append(program, work);
    return y;
  };
}

std::tuple<Tensor, Tensor, Tensor, Tensor> append_solve(Graph& graph, Program& program, nb::handle matrix,
                                                        const Tensor& b, const sparse::SolverOptions& how,
                                                        const std::optional<Tensor>& x0,
                                                        const std::optional<Tensor>& values,
                                                        nb::handle preconditioner, nb::handle transposed,
                                                        const std::string& history_stream, bool is_complex) {
  const sparse::SolveInputs inputs{
      x0, values, to_operator(preconditioner), to_operator(transposed), history_stream, is_complex};
  const auto append_for = [&](const auto& product) {
    return interruptibly([&] { return sparse::append_solve(graph, program, product, b, how, inputs); });
  };
  const auto [x, status, iterations, residual] =
      nb::isinstance<Matrix>(matrix) ? append_for(nb::cast<Matrix>(matrix)) : append_for(to_operator(matrix));
  return {x, status, iterations, residual};
}

/// nanobind would take a std::function for a Python callable.
struct Operator {
  sparse::Operator apply;
};

void define_matrix(nb::module_& module) {
  nb::class_<Matrix>(module, "Matrix")
      .def_static("from_csr", from_arrays<sparse::Csr>)
      .def_static("from_triplets", from_arrays<sparse::Triplets>)
      .def_static("read",
                  [](const nb::bytes& path, const std::string& dtype, const Options& options) {
                    const std::filesystem::path file = to_path(path);
                    return without_gil([&] { return Matrix(file, to_dtype(dtype), options); });
                  })
      .def("facts",
           [](const Matrix& matrix) {
             return nb::make_tuple(matrix.m(), matrix.n(), matrix.n_nonzero_elements(),
                                   to_text(to_string(matrix.dtype())), matrix.is_complex());
           })
      .def("takes_bare_values", &Matrix::takes_bare_values)
      .def("copy", [](const Matrix& matrix) { return matrix; })
      .def("to_csr",
           [](Matrix matrix) {
             const sparse::Csr csr = without_gil([&] { return matrix.to_csr(); });
             return nb::make_tuple(to_numpy_array(csr.values), to_numpy_array(csr.columns),
                                   to_numpy_array(csr.row_starts));
           })
      .def("write",
           [](Matrix matrix, const nb::bytes& path) {
             const std::filesystem::path file = to_path(path);
             without_gil([&] { matrix.write(file); });
           })
      .def("get", &Matrix::get)
      .def("set", &Matrix::set)
      .def("add", nb::overload_cast<std::int64_t, std::int64_t, double>(&Matrix::add))
      .def("add_block",
           [](Matrix& matrix, nb::handle rows, nb::handle columns, nb::handle values) {
             matrix.add(borrow_array(rows).values<std::int64_t>(),
                        borrow_array(columns).values<std::int64_t>(), borrow_array(values).values<double>());
           })
      .def("plus", [](Matrix a, Matrix b) { return without_gil([&] { return a + b; }); })
      .def("minus", [](Matrix a, Matrix b) { return without_gil([&] { return a - b; }); })
      .def("times", [](Matrix a, Matrix b) { return interruptibly([&] { return a * b; }); })
      .def("transposed", released(&Matrix::transposed))
      .def("diagonal",
           [](Matrix matrix) { return to_numpy_array(without_gil([&] { return matrix.diagonal(); })); })
      .def("product", product)
      .def("set_values", [](Matrix& matrix, nb::handle values) { matrix.set_values(borrow_array(values)); })
      .def("multiply", [](Matrix& matrix, double factor) { matrix *= factor; })
      .def("divide", [](Matrix& matrix, double divisor) { matrix /= divisor; })
      .def("vmult", released(&Matrix::vmult))
      .def("vmult_add", released(&Matrix::vmult_add))
      .def("Tvmult", released(&Matrix::Tvmult))
      .def("Tvmult_add", released(&Matrix::Tvmult_add))
      .def("residual", released(&Matrix::residual))
      .def("matrix_scalar_product", released(&Matrix::matrix_scalar_product))
      .def("l1_norm", released(&Matrix::l1_norm))
      .def("linfty_norm", released(&Matrix::linfty_norm))
      .def("frobenius_norm", released(&Matrix::frobenius_norm))
      .def("size_bytes", &Matrix::size_bytes)
      .def("describe", &Matrix::describe);
}

}  // namespace

nb::tuple call_solve(const SolveFunction& function, nb::handle b, nb::handle x0, nb::handle progress) {
  const Array rhs = borrow_anywhere(b);
  const std::optional<Array> guess = x0.is_none() ? std::nullopt : std::optional(borrow_anywhere(x0));
  const sparse::Solution solution = interruptibly([&] {
    return function(rhs, guess, [&](std::int64_t iteration, double residual) {
      if (progress.is_none()) return poll_interruption();
      const WithGil held;
      call_python(progress, nb::make_tuple(iteration, residual));
    });
  });
  nb::list attempts;
  for (const sparse::Attempt& attempt : solution.attempts) attempts.append(describe(attempt));
  return nb::make_tuple(describe(solution), to_python(solution.x), attempts);
}

void define_sparse(nb::module_ sparse) {
  bind_enum<sparse::Method>(sparse, "Method");
  bind_enum<sparse::Precond>(sparse, "Precond");
  bind_enum<sparse::Status>(sparse, "Status");
  bind_enum<Solver::Refresh>(sparse, "Refresh");
  bind_options<sparse::SolverOptions>(sparse, "SolverOptions");
  define_matrix(sparse);

  const nb::arg any = nb::arg();
  const auto optional = nb::arg().none();
  nb::class_<Preconditioner>(sparse, "Preconditioner")
      .def_static("of",
                  [](Matrix matrix, const sparse::SolverOptions& how) {
                    return interruptibly([&] { return Preconditioner(matrix, how); });
                  })
      .def("facts",
           [](const Preconditioner& self) {
             return nb::make_tuple(to_text(to_string(self.kind())), self.is_symmetric(), self.note());
           })
      .def("vmult", [](const Preconditioner& self, nb::handle dst, nb::handle src) {
        without_gil([&, into = to_vector_ref(dst), from = to_vector_ref(src)] { self.vmult(into, from); });
      });
  sparse.def(
      "give_objects",
      [](sparse::SolverOptions& how, const std::optional<Preconditioner>& preconditioner,
         nb::handle coordinates, nb::handle near_null_space, nb::handle null_space) {
        const auto copy = [](nb::handle array) {
          return array.is_none() ? std::nullopt : std::optional(borrow_array(array).copy());
        };
        how.preconditioner = preconditioner;
        how.coordinates = copy(coordinates);
        how.near_null_space = copy(near_null_space);
        how.null_space = copy(null_space);
      },
      any, optional, optional, optional, optional);

  nb::class_<Vector>(sparse, "Vector")
      .def_static("of", [](nb::handle values,
                           const std::string& device) { return Vector(borrow_array(values), device); })
      .def("read", [](const Vector& vector) { return to_numpy_array(vector.read()); })
      .def("write", [](Vector& vector, nb::handle values) { vector.write(borrow_array(values)); });

  nb::class_<Solver>(sparse, "Solver")
      .def_static("of",
                  [](Matrix matrix, const sparse::SolverOptions& how, const Options& options) {
                    return interruptibly([&] { return Solver(matrix, how, options); });
                  })
      .def("solve", solve<Solver>, nb::arg(), nb::arg().none(), nb::arg().none())
      .def(
          "solve_transposed",
          [](const Solver& solver, nb::handle b, nb::handle x0, nb::handle progress) {
            return call_solve([&](const auto&... arguments) { return solver.solve_transposed(arguments...); },
                              b, x0, progress);
          },
          nb::arg(), nb::arg().none(), nb::arg().none())
      .def("has_zero_pivot",
           [](const Solver& solver) { return interruptibly([&] { return solver.has_zero_pivot(); }); })
      .def("update", update<Solver, Matrix>);

  nb::class_<Operator>(sparse, "Operator")
      .def("apply",
           [](const Operator& self, Program& program, const Tensor& x) { return self.apply(program, x); });
  sparse.def(
      "as_operator",
      [](Graph& graph, Program& program, const Matrix& matrix, const std::optional<Tensor>& values,
         bool transposed) {
        return Operator{sparse::as_operator(graph, program, matrix, values, transposed)};
      },
      any, any, any, optional, any);
  sparse.def("append_solve", append_solve, any, any, any, any, any, optional, optional, optional, optional,
             any, any);
}

}  // namespace plait::python
