#include "base/fail.hpp"
#include "commands.hpp"

namespace plait::cli {

void execute(const Solve& /*command*/) { fail("matrices are not supported yet"); }
void inspect_matrix(const Inspect& /*command*/) { execute(Solve()); }
void bench_matrix(const Bench& /*command*/) { execute(Solve()); }

}  // namespace plait::cli
