// One system, set up and solved as PETSc's options say. MPI has been started, and each rank gives its own rows.
#include <petscksp.h>

// A solid's multigrid needs its rigid-body modes.
static PetscErrorCode describe_solid(Mat matrix, int rows, const double* points) {
  Vec coordinates;
  MatNullSpace modes;
  PetscCall(MatSetBlockSize(matrix, 3));
  PetscCall(VecCreateMPIWithArray(PETSC_COMM_WORLD, 3, rows, PETSC_DECIDE, points, &coordinates));
  PetscCall(MatNullSpaceCreateRigidBody(coordinates, &modes));
  PetscCall(MatSetNearNullSpace(matrix, modes));
  PetscCall(MatNullSpaceDestroy(&modes));
  return VecDestroy(&coordinates);
}

static PetscErrorCode let_float(Mat matrix) {
  MatNullSpace constants;
  PetscCall(MatNullSpaceCreate(PETSC_COMM_WORLD, PETSC_TRUE, 0, NULL, &constants));
  PetscCall(MatSetNullSpace(matrix, constants));
  return MatNullSpaceDestroy(&constants);
}

static PetscErrorCode make_matrix(int rows, PetscInt* starts, PetscInt* columns, double* values, Mat* matrix) {
  int ranks;
  PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &ranks));
  if (ranks == 1) return MatCreateSeqAIJWithArrays(PETSC_COMM_WORLD, rows, rows, starts, columns, values, matrix);
  return MatCreateMPIAIJWithArrays(PETSC_COMM_WORLD, rows, rows, PETSC_DETERMINE, PETSC_DETERMINE, starts, columns,
                                   values, matrix);
}

// Returns 0 if it can. `points` is null but for a solid.
int solve_system(const char* options, int rows, PetscInt* starts, PetscInt* columns, double* values,
                 const double* points, int is_definite, int floats, const double* given, double* result) {
  Mat matrix;
  Vec b, x;
  KSP solver;
  PetscCall(PetscInitializeNoArguments());
  PetscCall(PetscOptionsInsertString(NULL, options));
  PetscCall(make_matrix(rows, starts, columns, values, &matrix));
  if (is_definite) PetscCall(MatSetOption(matrix, MAT_SPD, PETSC_TRUE));
  if (points) PetscCall(describe_solid(matrix, rows, points));
  if (floats) PetscCall(let_float(matrix));
  PetscCall(MatCreateVecs(matrix, &x, &b));
  PetscCall(VecPlaceArray(b, given));
  PetscCall(VecPlaceArray(x, result));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
  PetscCall(KSPSetOperators(solver, matrix, matrix));
  PetscCall(KSPSetFromOptions(solver));
  PetscCall(KSPSolve(solver, b, x));

  PetscCall(KSPDestroy(&solver));
  PetscCall(VecResetArray(x));
  PetscCall(VecResetArray(b));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  return MatDestroy(&matrix);
}
