#include "base/fail.hpp"
#include "commands.hpp"

namespace plait::cli {

void execute(const Infer& /*command*/) { fail("factor graphs are not supported yet"); }
void inspect_factor_graph(const Inspect& /*command*/) { execute(Infer()); }
void bench_factor_graph(const Bench& /*command*/) { execute(Infer()); }

}  // namespace plait::cli
