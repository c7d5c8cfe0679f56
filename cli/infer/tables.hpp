// The answers of plait infer that are tables, which it prints as CSV.
#pragma once

#include "cli/commands.hpp"
#include "cli/infer/answer.hpp"

namespace plait::cli {

/// Carries out --joint and --cases. `graph` has the other evidence already.
void print_table(const Infer& command, const bp::FactorGraph& graph, const Variables& variables);

}  // namespace plait::cli
