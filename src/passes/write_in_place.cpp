// A loop carries its values in state, as `copy(f(x), x)`. Where nothing could tell the difference, f writes
// to the state itself.
#include <algorithm>

#include "ops/indexing.hpp"
#include "ops/lengths.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// Keeps compilation linear.
constexpr int kMostDistance = 256;

/// Whether the state may get its new value at `writer` already, and keeps it for all who read that value.
bool can_write_early(const ir::Instr& writer, const ir::Instr& copy) {
  const ir::Bag& value = copy.operand(0).bag();
  const ir::Bag& state = copy.result().bag();
  std::size_t readers_left = value.readers().size();
  bool is_copied = false;
  const ir::Instr* next = writer.next();
  for (int distance = 0; next != nullptr && distance < kMostDistance; ++distance, next = next->next()) {
    if (next == &copy) {
      is_copied = true;
    } else if (!next->blocks().empty() || holds(next->writes(), state) ||
               (!is_copied && (!is_pure(*next) || holds(next->reads(), state)))) {
      return false;
    }
    if (holds(next->reads(), value) && --readers_left == 0) return true;
  }
  return false;
}

bool redirect(const ir::Instr& copy) {
  const ir::Object& from = copy.operand(0);
  ir::Bag& state = copy.result().bag();
  const ir::Layout& place = copy.result().layout();
  if (state.kind() != Kind::state || !is_malleable(from.bag()) || !covers_bag(from)) return false;
  // The writer and the readers keep the order of elements that was chosen for them.
  if (ir::Layout{place.shape, from.layout().strides, place.offset} != place) return false;

  const auto* writer = from.bag().writers().front()->as<ir::Eval>();
  if (writer == nullptr || holds(writer->writes(), state) || !can_write_early(*writer, copy)) return false;
  const auto result =
      std::ranges::find(writer->results(), &from.bag(), [](const ir::Object* each) { return &each->bag(); });
  const std::optional<ir::Layout> written = (*result)->layout().follow(from.layout(), place);
  return written && writer->can_write_over(state, result - writer->results().begin(), *written) &&
         move_views(from, state, place);
}

/// Whether it adds to a cache, its first operand, and leaves what that held.
bool extends_cache(const ir::Instr& instr) {
  const auto* mask = ops::op_of<ops::Mask>(instr);
  return ops::op_of<ops::Append>(instr) != nullptr || ops::op_of<ops::Scatter>(instr) != nullptr ||
         (mask != nullptr && !mask->fill());
}

/// A model's cache is copied back to itself only if it has been added to. That does no harm in a run that
/// fails, and so is done in place however long before.
bool extend_in_place(const ir::Instr& copy) {
  ir::Bag& cache = copy.result().bag();
  const auto is_whole = [&](const ir::Object& view) {
    return is_in_order(view) && view.bag().size() == cache.size();
  };
  if (!is_whole(copy.result())) return false;
  std::vector<ir::Bag*> versions;
  bool is_overwritten = false;
  const ir::Instr* reader = &copy;
  for (const ir::Instr* writer = nullptr; &reader->operand(0).bag() != &cache; reader = writer) {
    ir::Bag& version = reader->operand(0).bag();
    if (!is_malleable(version) || !is_whole(reader->operand(0))) return false;
    writer = version.writers().front();
    if (!extends_cache(*writer) || !is_whole(writer->result()) || !is_whole(writer->operand(0))) return false;
    // Nothing else may read what is overwritten. A mask overwrites nothing.
    is_overwritten = is_overwritten || ops::op_of<ops::Mask>(*writer) == nullptr;
    if (is_overwritten && writer->operand(0).bag().readers().size() > 1) return false;
    versions.push_back(&version);
  }
  for (ir::Bag* version : versions) version->replace_with(cache);
  return true;
}

}  // namespace

void write_in_place(ir::Module& module, const Target& target) {
  if (target.keeps_variables) return;
  for (ir::Instr* instr : module.instructions()) {
    if (instr->as<ir::Copy>() == nullptr) continue;
    if (instr->result().bag().is_external ? extend_in_place(*instr) : redirect(*instr)) instr->erase();
  }
}

}  // namespace plait::passes
