// To the user every tensor is a variable that outlives a run. Most are really values: written whole, once,
// and read only further on in the same Block.
#include <algorithm>

#include "ir/table.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {

void promote_state(ir::Module& module, const Target& target) {
  ir::Table<std::size_t> position;
  for (std::size_t next = 0; const ir::Instr* instr : module.instructions()) position[*instr] = next++;

  const auto always_follows = [&](const ir::Instr* reader, const ir::Instr& writer) {
    while (reader != nullptr && reader->parent() != writer.parent()) reader = reader->parent()->owner();
    return reader != nullptr && position[*reader] > position[writer];
  };

  for (ir::Bag* bag : module.bags()) {
    if (bag->kind() != Kind::state || bag->is_external) continue;
    if (target.keeps_variables && (bag->is_variable || !bag->placements.empty())) continue;
    const std::vector<ir::Instr*> writers = bag->writers();
    if (writers.size() != 1) continue;
    const ir::Instr& writer = *writers[0];
    const auto fills = [&](const ir::Object* result) { return &result->bag() == bag && covers_bag(*result); };
    if (std::ranges::count_if(writer.results(), fills) == 1 &&
        std::ranges::all_of(bag->readers(),
                            [&](const ir::Instr* reader) { return always_follows(reader, writer); })) {
      bag->set_kind(Kind::temporary);
    }
  }
}

}  // namespace plait::passes
