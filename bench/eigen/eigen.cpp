// Eigen's product and CG on SciPy's arrays, for ctypes.
#ifdef __clang_analyzer__  // which does not find GCC's <omp.h>
#define EIGEN_DONT_PARALLELIZE
#endif
#include <Eigen/IterativeLinearSolvers>

namespace {

using Rows = Eigen::SparseMatrix<double, Eigen::RowMajor>;
using Input = Eigen::Map<const Eigen::VectorXd>;
using Output = Eigen::Map<Eigen::VectorXd>;

}  // namespace

extern "C" {

int version() { return EIGEN_WORLD_VERSION * 10000 + EIGEN_MAJOR_VERSION * 100 + EIGEN_MINOR_VERSION; }

void multiply(int threads, int n, const int* starts, const int* columns, const double* values,
              const double* x, double* y) {
  Eigen::setNbThreads(threads);
  Output(y, n).noalias() = Eigen::Map<const Rows>(n, n, starts[n], starts, columns, values) * Input(x, n);
}

/// With Jacobi. Both triangles of a row-major matrix are Eigen's quickest form, and its only parallel one.
void cg(int threads, int n, const int* starts, const int* columns, const double* values, const double* b,
        double* x,  // NOLINT(readability-non-const-parameter): the Map writes to it
        int iterations) {
  Eigen::setNbThreads(threads);
  const Eigen::Map<const Rows> matrix(n, n, starts[n], starts, columns, values);
  Eigen::ConjugateGradient<Rows, Eigen::Lower | Eigen::Upper> solver(matrix);
  Output result(x, n);
  result = solver.setTolerance(0).setMaxIterations(iterations).solve(Input(b, n));
}
}
