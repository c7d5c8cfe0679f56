// CG with Jacobi, on each rank's rows of one matrix. MPI has been started, and each function returns 0 if it can.
#include <petscksp.h>

static Mat matrix;
static KSP solver;
static Vec b, x;

int set_up(int rows, const PetscInt* starts, const PetscInt* columns, const double* values, int iterations) {
  PC preconditioner;
  PetscCall(PetscInitializeNoArguments());
  PetscCall(MatCreateMPIAIJWithArrays(PETSC_COMM_WORLD, rows, rows, PETSC_DETERMINE, PETSC_DETERMINE, starts, columns,
                                      values, &matrix));
  PetscCall(MatCreateVecs(matrix, &x, &b));
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
  PetscCall(KSPSetOperators(solver, matrix, matrix));
  PetscCall(KSPSetType(solver, KSPCG));
  // The norm that CG has at hand, which saves it a pass and a reduction over the default.
  PetscCall(KSPSetNormType(solver, KSP_NORM_NATURAL));
  PetscCall(KSPGetPC(solver, &preconditioner));
  PetscCall(PCSetType(preconditioner, PCJACOBI));
  PetscCall(KSPSetTolerances(solver, 0, 0, PETSC_DEFAULT, iterations));
  return KSPSetUp(solver);
}

int solve(const double* given, double* result) {
  PetscCall(VecPlaceArray(b, given));
  PetscCall(VecPlaceArray(x, result));
  PetscCall(KSPSolve(solver, b, x));
  PetscCall(VecResetArray(x));
  return VecResetArray(b);
}
