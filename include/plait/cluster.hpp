// Solvers and belief propagation across the ranks of an MPI job. docs/cluster.md is the manual.
//
// Unless it merely reads a figure, each call is collective: all ranks make it, in the same order. If it fails
// on one rank, it throws on all.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "plait/bp.hpp"
#include "plait/sparse.hpp"

namespace plait::cluster {

struct Access;

/// The communication of one rank's solves and propagations, leaving out their set-up.
struct Traffic {
  std::int64_t reductions = 0;
  /// The messages that it has sent to its neighbours, and their bytes.
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
};

/// A duplicate of an MPI communicator, which copies share. Making one throws MachineError if Plait's MPI
/// module cannot be loaded.
class PLAIT_API Communicator {
 public:
  /// Starts MPI, unless the program has. It is then finalised when the program exits with status 0.
  static Communicator world();
  /// Takes `MPI_Comm_c2f(communicator)`.
  static Communicator from_fortran(int handle);

  int rank() const;
  int size() const;
  Traffic traffic() const;

  /// Gives rank 0 all ranks' arrays, joined along the first axis. The others get no rows.
  Array gather(const Array& own) const;

  /// Throws InputError on all ranks unless `text` is the same on all. The message calls it `what`.
  void expect_same(std::string_view what, std::string_view text) const;

  /// Calls `work`, and throws on all ranks if that throws on any. It may make Plait's collective calls if it
  /// lets their exceptions pass, but none of MPI's own.
  void together(const std::function<void()>& work) const;
  /// Returns false after a failure that the other ranks could not be told of, such as a device's in the
  /// middle of an iteration. They are waiting, so the job must be ended.
  bool is_in_step() const;

 private:
  friend struct Access;
  struct State;
  explicit Communicator(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

/// Which rank works on which rows or variables.
enum class Partition : std::uint8_t {
  automatic,  ///< `metis` if blocks would cut many edges and the graph's structure fits on rank 0.
  blocks,     ///< Each rank takes consecutive rows or variables.
  metis,      ///< METIS partitions the graph, on rank 0.
};

/// A square matrix of which each rank holds a share. Each rank has some consecutive rows of every vector, in
/// the order of the ranks, wherever the Partition has put the work.
class PLAIT_API Matrix {
 public:
  /// `rows` are this rank's, with all the columns of the whole matrix.
  Matrix(const Communicator& ranks, const sparse::Csr& rows, Partition partition = Partition::automatic,
         const Options& options = {});
  /// Each rank parses a part of a Matrix Market file, and gets an equal share of the rows. The ranks' files
  /// must have the same bytes.
  Matrix(const Communicator& ranks, const std::filesystem::path& file, DType dtype = DType::float64,
         Partition partition = Partition::automatic, const Options& options = {});

  // These describe the whole matrix.
  std::int64_t m() const;
  std::int64_t n_nonzero_elements() const;
  DType dtype() const;
  bool is_complex() const;
  /// The partition in use, which is never `automatic`.
  Partition partition() const;

  // These give the range of this rank's rows.
  std::int64_t first_row() const;
  std::int64_t row_count() const;

  /// Returns this rank's rows of Ax, from its rows of one vector x.
  Array multiply(const Array& x) const;

 private:
  friend struct Access;
  struct State;
  std::shared_ptr<const State> state_;
};

/// A sparse::Solver across ranks. It has every method except `lsqr` and `direct`.
class PLAIT_API Solver {
 public:
  /// The arrays among the options have this rank's rows. Of the coordinates, each rank gives some consecutive
  /// nodes, in the order of the ranks.
  explicit Solver(const Matrix& matrix, const sparse::SolverOptions& how = {});

  /// The vectors are this rank's rows. All else in the result is the same on all ranks.
  sparse::Solution solve(const Array& b, const std::optional<Array>& x0 = {},
                         const sparse::Solver::Progress& progress = {}) const;

  using Refresh = sparse::Solver::Refresh;
  /// Takes new values on the same pattern: this rank's rows, their values in CSR order, or another matrix.
  void update(const sparse::Csr& rows, Refresh precond = Refresh::keep);
  void update(const Array& values, Refresh precond = Refresh::keep);
  void update(const Matrix& matrix, Refresh precond = Refresh::keep);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// One rank's factors. The whole graph is the product of all ranks'.
struct Part {
  bp::FactorGraph factors;
  /// An integer for each variable of `factors`: its number in the whole graph.
  Array variables;
};

/// Shares out rank 0's graph, without its names. The other ranks' graphs are ignored.
PLAIT_API Part deal(const Communicator& ranks, const bp::FactorGraph& whole,
                    Partition partition = Partition::automatic);

/// A bp::Solver that runs belief propagation, with the parallel schedule whatever `settings` say.
class PLAIT_API Propagation {
 public:
  Propagation(const Communicator& ranks, const Part& part, const bp::Settings& settings = {},
              const Options& options = {});

  /// The query and the result's arrays are about the Part's variables. The evidence and unaries of all ranks
  /// count, and all else in the result is of the whole graph.
  bp::Result run(const bp::Query& query = {}, const bp::Progress& progress = {}) const;

  /// Takes each rank's result of a run, and gives rank 0 the result for the whole graph. Its arrays list
  /// every variable once, in the order of their numbers. The other ranks get empty arrays.
  bp::Result gather(const bp::Result& own) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace plait::cluster
