// Products and solves as parts of the caller's program.
#include <numeric>

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/padded_rows.hpp"
#include "sparse/preconditioners/preconditioners.hpp"
#include "sparse/solvers/rounds.hpp"
#include "sparse/solvers/strategy.hpp"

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
  if (matrix.is_complex()) {
    HostMatrix real{2 * csr.cols};
    append_real_equivalent(real, pattern, borrowed(positions));
    return real;
  }
  return {csr.cols,
          {pattern.starts.begin(), pattern.starts.end()},
          {pattern.columns.begin(), pattern.columns.end()},
          {positions.begin(), positions.end()}};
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
GraphMatrix place(Graph& graph, Program& program, const Matrix& matrix, const std::optional<Tensor>& values,
                  bool transpose) {
  const DeviceMatrix operand = Access::impl(matrix).operand(transpose);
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

/// Where the diagonal is zero, the scale of its row stands in.
Map jacobi_from(const Value& diagonal, const Scales& scales, Method method) {
  const Value inverse = diagonal.number(1) / (needs_definite(method) ? abs(diagonal) : diagonal);
  return {diagonal.script(), [factors = where(is_finite(inverse), inverse, scales.rows)](const Value& r) {
            return factors * r;
          }};
}

/// What a run says of each failure, unless the program reads the status. A limit that the caller chose is
/// none.
std::map<std::int32_t, std::string> failures_of(Method method, const SolverOptions& how) {
  std::map<std::int32_t, std::string> messages;
  const auto add = [&](Status status, std::string_view cause) {
    messages[static_cast<std::int32_t>(status)] = fmt::format(
        "an appended {} solve ended with {}: {}; "
        "to go on regardless, read its status in the program or make that an output",
        to_string(method), to_string(status), cause);
  };
  add(Status::breakdown,
      "the method does not suit the matrix, a number is not finite, or rounding allows no better");
  add(Status::singular, "the matrix is singular to working precision");
  if (!how.max_iter) add(Status::max_iter, fmt::format("{} iterations were not enough", max_iter_of(how)));
  return messages;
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
SolutionTensors append_to(Script& script, Method method, System system, std::optional<Scales> scales,
                          const Tensor& b, const Shape& shape, const SolverOptions& how,
                          const SolveInputs& inputs, const NullSpace* null_space = nullptr) {
  if (inputs.x0 && (inputs.x0->dtype() != b.dtype() || inputs.x0->shape() != shape))
    fail("the first guess must be {} {}, not {} {}", b.dtype(), shape, inputs.x0->dtype(),
         inputs.x0->shape());
  if (inputs.preconditioner)
    system.preconditioner = checked("the preconditioner", inputs.preconditioner, shape, shape);
  system.restart = how.restart;
  const Value given(script, b.flatten());
  const Value rhs = null_space != nullptr ? null_space->right_hand_side_projection(script)(given) : given;
  if (null_space != nullptr) system.projection = null_space->solution_projection(script);
  Value rtol = rhs.number(rtol_of(how, b.dtype()));
  if (how.atol > 0) rtol = max(rtol, ratio(rhs.number(how.atol), Norm(rhs).value()));
  const Tensor x0 = inputs.x0.value_or(rhs.number(0).tensor().broadcast_to(shape));
  const Goal goal{rtol, rhs.with(script.graph().constant(Array::from({}, std::vector{max_iter_of(how)}))),
                  std::move(scales)};
  const Outcome outcome =
      append_rounds(method, system, rhs, rhs.with(x0.flatten()), goal, inputs.history_stream);
  return {outcome.x.reshape(shape),
          graph::fail_unless_read(script.program(), outcome.status, failures_of(method, how)),
          outcome.iterations, outcome.residual};
}

void check_appendable(const SolverOptions& how, const SolveInputs& inputs) {
  check(how);
  if (how.method == Method::direct && (inputs.values || inputs.preconditioner))
    fail("the direct method factorises the Matrix's own values, and takes no others and no preconditioner");
  if (inputs.preconditioner && (how.precond != Precond::automatic || how.preconditioner))
    fail("give a preconditioner by name or as an operator, not both");
}

/// Nothing is known of values that are yet to be computed, so the choice for them is the most general.
Recipe recipe_for(const ScaledMatrix& a, SolverOptions how, const Settings& settings,
                  const SolveInputs& inputs) {
  if (inputs.preconditioner) how.precond = Precond::none;
  if (inputs.values) {
    if (how.method == Method::automatic)
      how.method = a.matrix.m() == a.matrix.n() ? Method::gmres : Method::lsqr;
    if (how.precond == Precond::automatic)
      how.precond = how.method == Method::lsqr ? Precond::none : Precond::jacobi;
  }
  const std::vector<Recipe> recipes = strategy_for(a, how, settings).recipes;
  if (how.method == Method::direct) return recipes.front();
  return *std::ranges::find_if(
      recipes, [](const Recipe& recipe) { return recipe.method != Method::direct && !recipe.is_trial; });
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
  if (how.method == Method::direct && matrix.m() != matrix.n())
    fail("an appended direct solve needs a square matrix; use lsqr, or a Solver");
  const ScaledMatrix a(matrix);
  const Settings settings(matrix, how, options_of(matrix));
  const Recipe recipe = recipe_for(a, how, settings, inputs);

  Program extended = program;  // a refusal leaves the caller's as it was
  Script script(graph, extended);
  const auto constant = [&](const Array& array) { return graph.constant(array); };
  const GraphMatrix placed = place(graph, extended, matrix, inputs.values, false);
  System system{Map(placed), {}, {}, matrix.m() != matrix.n()};
  // The caller's preconditioner may be any real map, unless it is said to be complex.
  if (!inputs.preconditioner || inputs.is_complex) system.field = field_for(matrix, recipe);
  if (recipe.method == Method::lsqr)
    system.transposed = Map(place(graph, extended, matrix, inputs.values, true));

  std::optional<Scales> scales;
  std::optional<Map> from_values;  // a preconditioner that follows them
  if (inputs.values && !system.is_rectangular) {
    const Value diagonal(script, pick(graph, extended, *inputs.values, diagonal_of(positions_in(matrix))));
    scales = scales_of_values(GraphRows{placed}.magnitudes(script), diagonal);
    if (recipe.method != Method::lsqr && recipe.precond <= Precond::jacobi && !how.preconditioner)
      from_values = recipe.precond == Precond::none ? row_scaling(*scales)
                                                    : jacobi_from(diagonal, *scales, recipe.method);
  } else if (a.scaling) {
    scales = scales_from(script, arrays_of(*a.scaling, matrix.dtype()), constant,
                         GraphRows{placed}.magnitudes(script));
  }
  system.preconditioner =
      from_values ? *from_values : make_preconditioner(recipe, a, settings).bind(script, constant);
  Shape shape = b.shape();
  shape[0] = matrix.n();
  SolutionTensors solution =
      append_to(script, recipe.method, system, scales, b, shape, how, inputs, settings.null_space.get());
  program = std::move(extended);
  return solution;
}

SolutionTensors append_solve(Graph& graph, Program& program, const Operator& matrix, const Tensor& b,
                             const SolverOptions& how, const SolveInputs& inputs) {
  const FloatMode mode(false);
  check_appendable(how, inputs);
  if (!matrix) fail("the operator is empty");
  if (inputs.values) fail("only a Matrix takes values");
  if (how.method == Method::direct) fail("the direct method needs the entries of a Matrix");
  if (inputs.is_complex && (b.shape().empty() || b.shape().back() != 2))
    fail("a complex right-hand side has a last axis of 2, not the shape {}", b.shape());
  if (how.precond > Precond::none)
    fail("{} needs the entries of a Matrix; give the preconditioner as an operator", to_string(how.precond));
  if (how.coordinates || how.near_null_space || how.null_space)
    fail("coordinates, near_null_space and null_space need the entries of a Matrix");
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
  if (is_rectangular && how.atol > 0) fail("atol needs a square operator");
  if (is_rectangular && method != Method::lsqr)
    fail("{} needs a square operator; use lsqr", to_string(method));

  Program extended = program;
  Script script(graph, extended);
  System system{checked("the operator", matrix, b.shape(), shape),
                checked("the transposed operator", inputs.transposed, shape, b.shape()),
                {},
                is_rectangular};
  std::optional<Scales> scales;
  if (!is_rectangular) scales = scales_of_operator(system.matrix, Value(script, b.flatten()));
  system.field = {inputs.is_complex && (method == Method::bicgstab || method == Method::gmres)};
  if (system.field.is_complex) scales->rows = greater_parts(scales->rows);
  if (scales && method != Method::lsqr) system.preconditioner = row_scaling(*scales);
  if (how.preconditioner) {
    const std::int64_t parts = inputs.is_complex ? 2 : 1;
    check_preconditioner(*how.preconditioner, b.dtype(), b.size() / parts, inputs.is_complex);
    system.field = field_for(how.preconditioner->matrix(), {method, how.preconditioner->kind(), 0});
    system.preconditioner = Access::inverse(*how.preconditioner).bind(script, [&](const Array& array) {
      return graph.constant(array);
    });
  }
  SolutionTensors solution = append_to(script, method, system, scales, b, shape, how, inputs);
  program = std::move(extended);
  return solution;
}

}  // namespace plait::sparse
