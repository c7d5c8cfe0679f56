// The kernels of triangular solves.
#pragma once

#include "kernels/kernels.hpp"
#include "ops/triangular.hpp"

namespace plait::cpu {

template <class T>
using SubstitutionKernel = void (*)(const ops::TriangularPattern& pattern, std::int64_t task, const T* values,
                                    T* x);

/// Solves in place for some right-hand sides at once. `x` has `numbers` numbers for each element of the
/// pattern's workspace: one of each right-hand side, and then their imaginary parts if they are complex.
template <class T>
struct Substitution {
  std::int64_t numbers;
  SubstitutionKernel<T> solve;
  /// `add_imports` must follow the tasks of each level.
  SubstitutionKernel<T> solve_transposed;

  void add_imports(const ops::TriangularPattern& pattern, std::int64_t level, T* x) const {
    const std::int64_t end = pattern.tasks[pattern.levels[level + 1]].import;
    for (std::int64_t at = pattern.tasks[pattern.levels[level]].import; at < end; ++at) {
      for (std::int64_t i = 0; i < numbers; ++i)
        x[pattern.imports[at] * numbers + i] += x[(pattern.unknowns + at) * numbers + i];
    }
  }
};

/// A complex value is its real part and then its imaginary part.
template <class T>
struct SubstitutionKernels {
  Substitution<T> vector;
  Substitution<T> block;
  Substitution<T> complex_vector;
  Substitution<T> complex_block;
};
PerType<SubstitutionKernels> substitution_kernels();

}  // namespace plait::cpu
