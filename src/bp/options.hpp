// The options of inference, and the names of its enumerations.
#pragma once

#include "base/option_table.hpp"
#include "plait/bp.hpp"

namespace plait::bp {

constexpr auto enum_names(Scale /*tag*/) {
  using enum Scale;
  return std::to_array<EnumName<Scale>>({{potentials, "potentials"}, {logs, "logs"}, {costs, "costs"}});
}

constexpr auto enum_names(Task /*tag*/) {
  using enum Task;
  return std::to_array<EnumName<Task>>({{mar, "mar"}, {map, "map"}, {pr, "pr"}});
}

constexpr auto enum_names(Method /*tag*/) {
  using enum Method;
  return std::to_array<EnumName<Method>>(
      {{automatic, "auto"}, {bp, "bp"}, {exact, "exact"}, {brute, "brute"}, {trws, "trws"}});
}

constexpr auto enum_names(Schedule /*tag*/) {
  using enum Schedule;
  return std::to_array<EnumName<Schedule>>({{colored, "colored"}, {parallel, "parallel"}});
}

constexpr auto enum_names(Status /*tag*/) {
  using enum Status;
  return std::to_array<EnumName<Status>>({{exact, "exact"},
                                          {converged, "converged"},
                                          {done, "done"},
                                          {max_iter, "max_iter"},
                                          {contradiction, "contradiction"},
                                          {infeasible, "infeasible"},
                                          {imprecise, "imprecise"}});
}

constexpr auto option_table(const Settings& /*tag*/) {
  return std::tuple{
      Option(&Settings::task,
             {.name = "task", .help = "Marginals, the likeliest assignment, or the partition function"}),
      Option(
          &Settings::method,
          {.name = "method",
           .help = "The algorithm; auto is exact where that is quick, else trws for map on pairs, else bp"}),
      Option(&Settings::dtype,
             {.name = "dtype",
              .help = "The type of marginals and messages; the exact methods compute in float64"}),
      Option(&Settings::factor_marginals,
             {.name = "factor_marginals",
              .help = "Give the joint probabilities of each factor's variables too"}),
      Option(
          &Settings::schedule,
          {.name = "schedule",
           .help = "Whether factors send their messages in layers that share no variable, or all at once"}),
      Option(&Settings::damping,
             {.name = "damping", .help = "The share of a message's old logarithm in its new one"}),
      Option(&Settings::tol,
             {.name = "tol", .help = "Stop when no marginal has moved further in either of two sweeps"}),
      Option(&Settings::max_iter, {.name = "max_iter",
                                   .help = "The most sweeps",
                                   .when_unset = [] { return std::to_string(kDefaultMaxIter); }}),
      Option(&Settings::iterations,
             {.name = "iterations", .help = "Run exactly this many sweeps; the method auto then means bp"}),
      Option(&Settings::gap,
             {.name = "gap", .help = "Stop trws when the energy is within this share of its bound"}),
  };
}

constexpr auto option_table(const FitSettings& /*tag*/) {
  return std::tuple{
      Option(&FitSettings::prior, {.name = "prior", .help = "A count to add to every entry of every table"}),
      Option(&FitSettings::tol,
             {.name = "tol",
              .help = "Stop EM when no expected count moves by more than this share of the rows"}),
      Option(&FitSettings::max_iter, {.name = "max_iter", .help = "The most iterations of EM"}),
  };
}

}  // namespace plait::bp
