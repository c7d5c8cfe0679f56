// Products and solves as parts of the caller's program.
#include <numeric>

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "sparse/matrix.hpp"
#include "sparse/preconditioner.hpp"
#include "sparse/rounds.hpp"
#include "sparse/strategy.hpp"

namespace plait::sparse {
namespace {

/// The real equivalent of `matrix` with, for each value, its position among the caller's, from 1, under its
/// sign.
HostMatrix positions_in(const Matrix& matrix) {
  const Csr csr = matrix.to_csr();
  const ops::CsrPattern pattern{csr.cols, csr.row_starts.values<std::int64_t>(),
                                csr.columns.values<std::int32_t>()};
  std::vector<double> positions(csr.values.size());
  std::iota(positions.begin(), positions.end(), 1);
  if (matrix.is_complex()) return real_equivalent(pattern, positions);
  return {csr.cols,
          {pattern.starts.begin(), pattern.starts.end()},
          {pattern.columns.begin(), pattern.columns.end()},
          positions};
}

/// The caller's values at `positions`, and zero where the position is 0.
Tensor pick(Graph& graph, Program& program, const Tensor& values, const std::vector<double>& positions) {
  std::vector<std::int64_t> indices(positions.size());
  std::ranges::transform(positions, indices.begin(), [count = values.size()](double position) {
    return static_cast<std::int64_t>(std::abs(position)) + (position < 0 ? count : 0);
  });
  std::vector<Tensor> table = {graph.constant(Array::zeros(values.dtype(), {1})), values.flatten()};
  if (std::ranges::any_of(positions, [](double position) { return position < 0; }))
    table.push_back(neg(program, table.back()));
  return gather(program, concat(table, 0), graph.constant(Array::from({std::ssize(indices)}, indices)));
}

/// The real equivalent of a matrix, or its transpose.
Placed place(Graph& graph, Program& program, const Matrix& matrix, const std::optional<Tensor>& values,
             bool transpose) {
  const Operand operand = Access::impl(matrix).operand(transpose);
  if (!values) return as_constant(graph, operand);
  check_values(matrix, values->dtype(), values->shape());
  if (!transpose && !matrix.is_complex()) return from_values(graph, program, operand.pattern, *values);

  // One gather both reorders the values and puts them in their slots. No slice then repeats another.
  const HostMatrix entries = transpose ? transposed(positions_in(matrix)) : positions_in(matrix);
  std::vector<double> positions(operand.pattern->slot_count());
  auto entry = entries.values.begin();
  operand.pattern->for_each_entry(
      [&](auto /*row*/, auto /*column*/, std::int64_t slot) { positions[slot] = *entry++; });
  return {operand.pattern, pick(graph, program, *values, positions),
          graph.constant(Array::zeros(DType::int32, operand.repeats.shape()))};
}

Map jacobi_from(Script& script, const Matrix& matrix, const Tensor& values, Method method) {
  Value diagonal(script, pick(script.graph(), script.program(), values, diagonal_of(positions_in(matrix))));
  if (needs_definite(method)) diagonal = abs(diagonal);
  const Value one = diagonal.number(1);
  return Map([inverse = where(is_nonzero(diagonal), one / diagonal, one).tensor()](
                 Program& program, const Tensor& r) { return mul(program, inverse, r); });
}

/// The caller's operator, from `argument` to `shape`, as a map between vectors.
Map checked(std::string_view what, const Operator& apply, const Shape& shape, const Shape& argument) {
  return Map([=](Program& program, const Tensor& x) {
    const Tensor y = apply(program, x.reshape(argument));
    if (y.dtype() != x.dtype() || y.shape() != shape)
      fail("{} must give {} {}, not {} {}", what, x.dtype(), shape, y.dtype(), y.shape());
    return graph::snapshot(program, y).flatten();  // its next call may write to the same variable
  });
}

/// `shape` is that of x. The system works on vectors.
SolutionTensors append_to(Script& script, Method method, System system, const Tensor& b, const Shape& shape,
                          const SolverOptions& how, const SolveInputs& inputs) {
  if (inputs.x0 && (inputs.x0->dtype() != b.dtype() || inputs.x0->shape() != shape))
    fail("the first guess must be {} {}, not {} {}", b.dtype(), shape, inputs.x0->dtype(),
         inputs.x0->shape());
  if (inputs.preconditioner)
    system.preconditioner = checked("the preconditioner", inputs.preconditioner, shape, shape);
  system.restart = how.restart;
  const Value rhs(script, b.flatten());
  const Tensor x0 = inputs.x0.value_or(rhs.number(0).tensor().broadcast_to(shape));
  const Goal goal{rhs.number(rtol_of(how, b.dtype())),
                  rhs.with(script.graph().constant(Array::from({}, std::vector{max_iter_of(how)})))};
  SolutionTensors solution =
      append_rounds(method, system, rhs, rhs.with(x0.flatten()), goal, inputs.history_stream);
  solution.x = solution.x.reshape(shape);
  return solution;
}

void check_appendable(const SolverOptions& how, const SolveInputs& inputs) {
  check(how);
  if (how.method == Method::direct)
    fail("the direct method works on the host, and cannot be part of a program; use a Solver");
  if (inputs.preconditioner && how.precond != Precond::automatic)
    fail("give a preconditioner by name or as an operator, not both");
}

/// Nothing is known of values that are yet to be computed, so the choice for them is the most general.
Recipe recipe_for(const Packed& matrix, SolverOptions how, const SolveInputs& inputs) {
  if (inputs.preconditioner) how.precond = Precond::none;
  if (inputs.values) {
    if (how.method == Method::automatic)
      how.method = matrix.rows() == matrix.cols() ? Method::gmres : Method::lsqr;
    if (how.precond == Precond::automatic)
      how.precond = how.method == Method::lsqr ? Precond::none : Precond::jacobi;
  }
  const std::vector<Recipe> recipes = recipes_for(matrix, how);
  return *std::ranges::find_if(recipes, [](const Recipe& recipe) { return recipe.method != Method::direct; });
}

}  // namespace

Operator as_operator(Graph& graph, Program& program, const Matrix& matrix,
                     const std::optional<Tensor>& values, bool transposed) {
  return [matrix, transposed, placed = place(graph, program, matrix, values, transposed)](Program& into,
                                                                                          const Tensor& x) {
    check_vectors(matrix, "x", x.dtype(), x.shape(), transposed ? matrix.m() : matrix.n());
    return multiply_as(matrix, transposed, into, placed, x);
  };
}

SolutionTensors append_solve(Graph& graph, Program& program, const Matrix& matrix, const Tensor& b,
                             const SolverOptions& how, const SolveInputs& inputs) {
  const FloatMode mode(false);
  check_appendable(how, inputs);
  if (inputs.transposed) fail("a Matrix has its own transpose; give one only with an operator");
  if (check_vectors(matrix, "the right-hand side", b.dtype(), b.shape(), matrix.m()) != 1)
    fail("an appended solve takes one right-hand side, not the shape {}", b.shape());
  const Packed& packed = packed_of(matrix);
  const Recipe recipe = recipe_for(packed, how, inputs);

  Program extended = program;  // a refusal leaves the caller's as it was
  Script script(graph, extended);
  System system{
      Map(place(graph, extended, matrix, inputs.values, false)), {}, {}, packed.rows() != packed.cols()};
  if (recipe.method == Method::lsqr)
    system.transposed = Map(place(graph, extended, matrix, inputs.values, true));
  if (inputs.values && recipe.precond == Precond::jacobi && recipe.method != Method::lsqr) {
    system.preconditioner = jacobi_from(script, matrix, *inputs.values, recipe.method);
  } else {
    system.preconditioner = make_preconditioner(recipe, Access::impl(matrix).operand(),
                                                Access::impl(matrix).structure->options().threads)
                                .bind(script, [&](const Array& array) { return graph.constant(array); });
  }
  Shape shape = b.shape();
  shape[0] = matrix.n();
  SolutionTensors solution = append_to(script, recipe.method, system, b, shape, how, inputs);
  program = std::move(extended);
  return solution;
}

SolutionTensors append_solve(Graph& graph, Program& program, const Operator& matrix, const Tensor& b,
                             const SolverOptions& how, const SolveInputs& inputs) {
  const FloatMode mode(false);
  check_appendable(how, inputs);
  if (!matrix) fail("the operator is empty");
  if (inputs.values) fail("only a Matrix takes values");
  if (how.precond > Precond::none)
    fail("{} needs the entries of a Matrix; give the preconditioner as an operator", to_string(how.precond));
  if (how.method == Method::lsqr && !inputs.transposed) fail("lsqr needs the transposed operator too");
  if (!is_wide_float(b.dtype())) fail("the right-hand side must be float32 or float64, not {}", b.dtype());

  Shape shape = b.shape();
  if (inputs.transposed) {
    Program trial;  // only to learn the shape of x
    shape = inputs.transposed(trial, b).shape();
  }
  const bool is_rectangular = element_count(shape) != b.size();
  Method method = how.method;
  if (method == Method::automatic) method = is_rectangular ? Method::lsqr : Method::gmres;
  if (is_rectangular && method != Method::lsqr)
    fail("{} needs a square operator; use lsqr", to_string(method));

  Program extended = program;
  Script script(graph, extended);
  const System system{checked("the operator", matrix, b.shape(), shape),
                      checked("the transposed operator", inputs.transposed, shape, b.shape()),
                      {},
                      is_rectangular};
  SolutionTensors solution = append_to(script, method, system, b, shape, how, inputs);
  program = std::move(extended);
  return solution;
}

}  // namespace plait::sparse
