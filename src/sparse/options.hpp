// The options of the sparse solvers, and the names of their enumerations.
#pragma once

#include "base/limits.hpp"
#include "base/option_table.hpp"
#include "plait/sparse.hpp"

namespace plait::sparse {

constexpr auto enum_names(Method /*tag*/) {
  using enum Method;
  return std::to_array<EnumName<Method>>({{automatic, "auto"},
                                          {cg, "cg"},
                                          {minres, "minres"},
                                          {bicgstab, "bicgstab"},
                                          {gmres, "gmres"},
                                          {lsqr, "lsqr"},
                                          {direct, "direct"}});
}

constexpr auto enum_names(Precond /*tag*/) {
  using enum Precond;
  return std::to_array<EnumName<Precond>>({{automatic, "auto"},
                                           {none, "none"},
                                           {jacobi, "jacobi"},
                                           {ic0, "ic0"},
                                           {ilu0, "ilu0"},
                                           {amg, "amg"},
                                           {schur, "schur"}});
}

constexpr auto enum_names(Status /*tag*/) {
  using enum Status;
  return std::to_array<EnumName<Status>>(
      {{converged, "converged"}, {max_iter, "max_iter"}, {breakdown, "breakdown"}, {singular, "singular"}});
}

constexpr auto enum_names(Solver::Refresh /*tag*/) {
  using enum Solver::Refresh;
  return std::to_array<EnumName<Solver::Refresh>>(
      {{keep, "keep"}, {refresh, "refresh"}, {rebuild, "rebuild"}});
}

constexpr auto option_table(const SolverOptions& /*tag*/) {
  return std::tuple{
      Option(&SolverOptions::method,
             {.name = "method", .help = "The solver; auto tries those that suit the matrix, in turn"}),
      Option(&SolverOptions::precond, {.name = "precond", .help = "The preconditioner"}),
      Option(&SolverOptions::rtol,
             {.name = "rtol",
              .help = "The goal is |b - Ax| <= rtol |b|, also once the system is equilibrated",
              .when_unset =
                  [] { return fmt::format("{}, or {} in float32", kDefaultRtol, kDefaultRtolInFloat32); }}),
      Option(&SolverOptions::atol,
             {.name = "atol", .help = "For a square matrix, raises rtol to atol / |b|"}),
      Option(&SolverOptions::max_iter, {.name = "max_iter",
                                        .help = "The most iterations for each attempt",
                                        .when_unset = [] { return std::to_string(kDefaultMaxIter); }}),
      Option(&SolverOptions::restart, {.name = "restart",
                                       .help = "Iterations between restarts of GMRES",
                                       .least = 1,
                                       .most = limits::kRestart}),
  };
}

}  // namespace plait::sparse
