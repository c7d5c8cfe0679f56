// Sparse matrices, and solvers for Ax = b. docs/sparse.md is the manual.
//
// A complex array is a real one with a last axis of 2: the real and imaginary parts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plait/plait.hpp"

namespace plait::sparse {

struct Access;

/// Compressed sparse rows. Indices count from 0, and may have any integer type.
struct Csr {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  Array row_starts;  ///< Where each row starts, and then where the last one ends.
  Array columns;
  Array values;  ///< float32 or float64.
};

/// Entries in any order.
struct Triplets {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  Array row_indices;
  Array columns;
  Array values;
};

/// The positions at which a matrix will have entries.
class PLAIT_API SparsityPattern {
 public:
  SparsityPattern(std::int64_t rows, std::int64_t cols);

  void add(std::int64_t row, std::int64_t column);
  /// Couples each of an element's unknowns to each.
  void add(std::span<const std::int64_t> indices);
  /// Drops repeats, to save memory. More may be added afterwards.
  void compress();

 private:
  friend struct Access;
  std::int64_t rows_;
  std::int64_t cols_;
  std::vector<std::pair<std::int32_t, std::int32_t>> entries_;
};

/// A vector, or a block of them, that stays on a device between products. Copies share the elements.
class PLAIT_API Vector {
 public:
  /// Makes a vector of zeros.
  Vector(DType dtype, const Shape& shape, const std::string& device = "cpu");
  explicit Vector(const Array& values, const std::string& device = "cpu");

  DType dtype() const { return elements_.dtype(); }
  const Shape& shape() const { return elements_.shape(); }

  /// These copy the elements from the device, and to it.
  Array read() const;
  void write(const Array& values);

 private:
  friend class VectorRef;
  Array elements_;
};

/// A Vector, or an Array in host memory. Its shape is [n], or [n, k] for a block of k vectors.
class VectorRef {
 public:
  // NOLINTBEGIN(google-explicit-constructor): products take either
  VectorRef(const Vector& vector) : elements_(vector.elements_) {}
  VectorRef(Array array) : elements_(std::move(array)) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend struct Access;
  Array elements_;
};

/// A sparse matrix, compiled for a device. Its pattern is fixed and its values may change.
///
/// It is a value: changing a copy leaves the original alone. Any number of threads may call its const
/// functions.
class PLAIT_API Matrix {
 public:
  // Repeated entries are summed, and entries that are zero are kept. Nothing refers to the arguments
  // afterwards.
  explicit Matrix(const Csr& csr, const Options& options = {});
  explicit Matrix(const Triplets& triplets, const Options& options = {});
  /// Makes a matrix of zeros, for `set` and `add` to fill.
  explicit Matrix(const SparsityPattern& pattern, DType dtype = DType::float64, const Options& options = {});
  /// Reads Matrix Market.
  explicit Matrix(const std::filesystem::path& file, DType dtype = DType::float64,
                  const Options& options = {});

  std::int64_t m() const;
  std::int64_t n() const;
  std::int64_t n_nonzero_elements() const;
  DType dtype() const;
  bool is_complex() const;

  /// The result has int64 starts, and int32 columns that ascend in each row. This is *CSR order*.
  Csr to_csr() const;
  /// It is zero where the pattern has no entry.
  Array diagonal() const;
  /// It is not conjugated.
  Matrix transposed() const;
  /// Writes Matrix Market, gzipped if the name ends in ".gz".
  void write(const std::filesystem::path& file) const;

  /// These access one entry of a real matrix. An entry outside the pattern reads as zero, and cannot be set.
  double get(std::int64_t row, std::int64_t column) const;
  void set(std::int64_t row, std::int64_t column, double value);
  void add(std::int64_t row, std::int64_t column, double value);
  /// Adds an element's dense block, in row-major order. If any entry is outside the pattern, none is changed.
  void add(std::span<const std::int64_t> rows, std::span<const std::int64_t> columns,
           std::span<const double> values);
  void add(std::span<const std::int64_t> indices, std::span<const double> values) {
    add(indices, indices, values);
  }
  /// Replaces every entry. The values are in CSR order. If the matrix was built from entries in another
  /// order, an array of values alone is ambiguous, and every function that takes one refuses it.
  void set_values(const Array& values);
  /// Returns false if an array of values alone would be refused for that reason.
  bool takes_bare_values() const;
  Matrix& operator*=(double factor);
  Matrix& operator/=(double divisor);

  // Vectors have the matrix's type, and `dst` may overlap the others. The transpose is not conjugated.
  void vmult(const VectorRef& dst, const VectorRef& src) const;      ///< dst = A src
  void vmult_add(const VectorRef& dst, const VectorRef& src) const;  ///< dst += A src
  // NOLINTBEGIN(readability-identifier-naming): the names that deal.II's users know
  void Tvmult(const VectorRef& dst, const VectorRef& src) const;      ///< dst = A' src
  void Tvmult_add(const VectorRef& dst, const VectorRef& src) const;  ///< dst += A' src
  // NOLINTEND(readability-identifier-naming)
  /// dst = b - Ax. Returns its 2-norm.
  double residual(const VectorRef& dst, const VectorRef& x, const VectorRef& b) const;
  // These two need a real matrix.
  double matrix_norm_square(const VectorRef& v) const;                         ///< v'Av
  double matrix_scalar_product(const VectorRef& u, const VectorRef& v) const;  ///< u'Av

  double l1_norm() const;      ///< The largest sum of magnitudes in a column.
  double linfty_norm() const;  ///< The largest sum of magnitudes in a row.
  double frobenius_norm() const;

  /// The memory that the matrix holds. It excludes the transpose, which is made when it is first needed.
  std::size_t size_bytes() const;
  /// Describes the storage format that was chosen. The text is a diagnostic, and may change.
  std::string describe() const;

 private:
  friend struct Access;
  class Impl;
  explicit Matrix(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  void detach();
  std::shared_ptr<Impl> impl_;
};

// The operands have one type, and the result has the first one's Options. Entries that cancel stay in its
// pattern.
PLAIT_API Matrix operator+(const Matrix& a, const Matrix& b);
PLAIT_API Matrix operator-(const Matrix& a, const Matrix& b);
PLAIT_API Matrix operator*(const Matrix& a, const Matrix& b);
inline Matrix operator*(Matrix a, double factor) { return a *= factor; }
inline Matrix operator*(double factor, Matrix a) { return a *= factor; }
inline Matrix operator/(Matrix a, double divisor) { return a /= divisor; }
inline Matrix operator-(Matrix a) { return a *= -1; }

enum class Method : std::uint8_t { automatic, cg, minres, bicgstab, gmres, lsqr, direct };
enum class Precond : std::uint8_t { automatic, none, jacobi, ic0, ilu0, amg, schur };

enum class Status : std::uint8_t {
  converged,  ///< The residual, recomputed from x, meets the tolerance.
  max_iter,   ///< The iterations ran out.
  breakdown,  ///< The method can get no further.
  singular,   ///< The matrix is singular to working precision, and no solution was found.
};

/// The names that the command line uses, such as "auto".
PLAIT_API std::string_view to_string(Method method);
PLAIT_API std::string_view to_string(Precond precond);
PLAIT_API std::string_view to_string(Status status);
PLAIT_API Method method_named(std::string_view name);
PLAIT_API Precond precond_named(std::string_view name);

inline constexpr double kDefaultRtol = 1e-8;
inline constexpr double kDefaultRtolInFloat32 = 1e-4;
inline constexpr std::int64_t kDefaultMaxIter = 10'000;

struct SolverOptions;

/// An approximate inverse of a square matrix, as that was when it was made. Copies share one, and any number
/// of threads may use it at once.
class PLAIT_API Preconditioner {
 public:
  explicit Preconditioner(const Matrix& matrix, Precond kind = Precond::automatic);
  /// Of the options, `precond` and those that describe the null space count.
  Preconditioner(const Matrix& matrix, const SolverOptions& how);

  const Matrix& matrix() const;
  /// It is never `automatic`.
  Precond kind() const;
  /// Whether it is its own conjugate transpose.
  bool is_symmetric() const;
  /// As in Attempt.
  const std::string& note() const;

  /// dst is about the inverse of the matrix times src, for a vector or a block. The two may overlap.
  void vmult(const VectorRef& dst, const VectorRef& src) const;

 private:
  friend struct Access;
  class Impl;
  std::shared_ptr<Impl> impl_;
};

struct SolverOptions {
  Method method = Method::automatic;
  Precond precond = Precond::automatic;
  /// The goal is |b - Ax| <= rtol |b|, also once the system is equilibrated; or |A'(b - Ax)| <= rtol |A'b| if
  /// A is rectangular.
  std::optional<double> rtol{};
  /// The most iterations for each attempt.
  std::optional<std::int64_t> max_iter{};
  /// Iterations between restarts of GMRES.
  int restart = 30;
  /// For a square matrix, `rtol` is raised to atol / |b|.
  double atol = 0;
  /// In place of `precond`. It may be that of another matrix of the same size and type.
  std::optional<Preconditioner> preconditioner{};

  // These arrays may have either precision, and are copied.

  /// For a solid: [nodes, 2 or 3], where each node's displacements are consecutive unknowns. Multigrid then
  /// knows the rigid-body modes.
  std::optional<Array> coordinates{};
  /// Or else the vectors that the matrix nearly annihilates: [n], or [n, k].
  std::optional<Array> near_null_space{};
  /// The vectors that a singular matrix annihilates, likewise. They are projected out of b and x.
  std::optional<Array> null_space{};
};

/// The outcome of one method on one right-hand side.
struct Attempt {
  Method method = Method::automatic;
  Precond precond = Precond::none;
  Status status = Status::converged;
  std::int64_t iterations = 0;
  double residual = 0;  ///< |b - Ax| / |b|, recomputed from x; 0 if b is 0.
  /// The residual that is compared with the tolerance, before the first iteration and after each. It is the
  /// method's own estimate, or the true residual wherever that was computed.
  std::vector<double> history{};
  std::string note{};  ///< A remark for the user, such as that the preconditioner was shifted.
};

/// The attempt that gave x. With several right-hand sides, it is the worst of their final attempts.
struct Solution : Attempt {
  Array x;
  std::vector<Attempt> attempts;  ///< Every attempt, in order.
};

/// Solves systems with one matrix, as it was when the Solver was made. Set-up and compilation happen once,
/// which under `Method::automatic` is in the first solve.
/// Copies share one solver, and any number of threads may use it at once.
class PLAIT_API Solver {
 public:
  /// A callback that receives each entry of the history as it comes. An exception from it ends the solve.
  using Progress = std::function<void(std::int64_t iteration, double residual)>;

  /// `options` are by default the matrix's.
  explicit Solver(const Matrix& matrix, const SolverOptions& how = {},
                  const std::optional<Options>& options = {});

  /// `b` is [m], or [m, k] for k systems, of the matrix's type. The first guess is by default zero.
  Solution solve(const Array& b, const std::optional<Array>& x0 = {}, const Progress& progress = {}) const;
  /// The same for the transpose, which is not conjugated. The direct method uses the same factors.
  Solution solve_transposed(const Array& b, const std::optional<Array>& x0 = {},
                            const Progress& progress = {}) const;

  /// Whether the direct method finds a square matrix exactly singular. It factorises the matrix if need be.
  bool has_zero_pivot() const;

  /// What becomes of the preconditioner. `refresh` is like `rebuild`, but multigrid keeps its aggregates and
  /// its compiled program.
  enum class Refresh : std::uint8_t { keep, rebuild, refresh };
  /// Takes new values on the same pattern: in CSR order, or from another matrix.
  void update(const Array& values, Refresh precond = Refresh::keep);
  void update(const Matrix& matrix, Refresh precond = Refresh::keep);

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

// ---- The same work, as part of the caller's program

/// Appends the product of some linear map and `x`, and returns it.
using Operator = std::function<Tensor(Program& program, const Tensor& x)>;

/// A matrix as an Operator, for vectors and blocks. If `values` are given, in CSR order, they stand in for
/// its own as they are at this point of `program`.
PLAIT_API Operator as_operator(Graph& graph, Program& program, const Matrix& matrix,
                               const std::optional<Tensor>& values = {}, bool transposed = false);

/// The optional inputs of an appended solve.
struct SolveInputs {
  std::optional<Tensor> x0{};
  /// These replace a Matrix's values, as in `as_operator`. Jacobi follows them; other preconditioners are
  /// built from the Matrix's own.
  std::optional<Tensor> values{};
  /// Approximates the inverse of A, in place of `SolverOptions::precond`.
  Operator preconditioner{};
  /// The transpose, which LSQR needs when A is an Operator.
  Operator transposed{};
  /// If this is not empty, the stream of that name is sent two float64 for each entry of the history: the
  /// iteration and the residual.
  std::string history_stream{};
  /// Whether the Operators are complex, which lets BiCGSTAB and GMRES work in complex numbers.
  bool is_complex = false;
};

struct SolutionTensors {
  Tensor x;
  Tensor status;      ///< An int32 scalar that holds a Status.
  Tensor iterations;  ///< An int64 scalar.
  Tensor residual;    ///< A scalar.
};

/// Appends one method for one right-hand side, with no fallback. Unless the program reads the
/// status, a failure throws InputError from `Engine::run`. Reaching a `max_iter` that the caller has set is
/// no failure.
PLAIT_API SolutionTensors append_solve(Graph& graph, Program& program, const Matrix& matrix, const Tensor& b,
                                       const SolverOptions& how = {}, const SolveInputs& inputs = {});
PLAIT_API SolutionTensors append_solve(Graph& graph, Program& program, const Operator& matrix,
                                       const Tensor& b, const SolverOptions& how = {},
                                       const SolveInputs& inputs = {});

}  // namespace plait::sparse
