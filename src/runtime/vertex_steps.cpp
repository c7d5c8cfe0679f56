#include <algorithm>
#include <cstring>

#include "base/fail.hpp"
#include "ir/vertex_set.hpp"
#include "ops/reference.hpp"
#include "runtime/plain_steps.hpp"

namespace plait::runtime {
namespace {

using ir::VertexSet;

/// Vertices of one class, and the workers of theirs, that one task runs.
struct Share {
  const VertexSet::Batch* batch;
  std::size_t first;
  std::size_t count;
  int first_worker;
  int end_worker;
  std::span<const VertexSet::Move> moves;
};

std::span<const VertexSet::Move> moves_of(const VertexSet& set, std::size_t first, std::size_t count) {
  const auto start = [&](std::size_t vertex) {
    return std::ranges::lower_bound(set.moves, vertex, {}, &VertexSet::Move::vertex);
  };
  return {start(first), start(first + count)};
}

std::vector<Share> deal(const VertexSet& set, int threads) {
  // Vertices differ in cost, so there are enough tasks for stealing to even them out.
  const std::size_t most_parts = threads == 1 ? 1 : 4 * threads;
  std::vector<Share> shares;
  for (const VertexSet::Batch& batch : set.batches) {
    const std::size_t parts = std::min(batch.count, most_parts);
    for (std::size_t part = 0; part < parts; ++part) {
      const std::size_t first = batch.first + batch.count * part / parts;
      const std::size_t count = batch.first + batch.count * (part + 1) / parts - first;
      const auto moves = moves_of(set, first, count);
      // Staging goes before and after all of a vertex's workers, so it keeps them together.
      const int workers = batch.type->workers;
      const int together = batch.count < most_parts && moves.empty() ? 1 : workers;
      for (int worker = 0; worker < workers; worker += together)
        shares.push_back({&batch, first, count, worker, worker + together, moves});
    }
  }
  return shares;
}

/// A compute set, with the places of its Bags. A view that is not contiguous is copied by the task that runs
/// its vertex, while it is in that task's cache, rather than in a step of its own.
class BoundSet {
 public:
  BoundSet(const ir::Execute& execute, PlanBuilder& builder, int threads)
      : set_(execute.vertices()), shares_(deal(*set_, threads)) {
    for (const ir::Bag* bag : execute.direct_reads()) {
      slots_.push_back({builder.address_of(*bag), static_cast<std::int64_t>(size_of(bag->dtype()))});
    }
  }

  std::int64_t tasks() const { return std::ssize(shares_); }

  /// Bags keep their places in an arena, so the vertices' pointers are set once.
  void initialize(const Frame& frame) const {
    std::byte* own = element(frame, VertexSet::kOwnSlot, 0);
    std::ranges::copy(set_->image, own);
    for (const VertexSet::Binding& binding : set_->bindings) {
      store(own + binding.span, 0,
            FieldSpan{element(frame, binding.slot, binding.offset), static_cast<std::size_t>(binding.size)});
    }
  }

  void run(const Frame& frame, std::int64_t task) const {
    const Share& share = shares_[task];
    const VertexClass& type = *share.batch->type;
    std::byte* own = element(frame, VertexSet::kOwnSlot, 0);
    for (const VertexSet::Move& move : share.moves) {
      ops::copy_line(slots_[move.slot].element_bytes, element(frame, move.slot, move.offset), move.stride,
                     own + move.staged, 1, move.count);
    }
    VertexFailure failure;
    std::byte* objects = own + share.batch->offset + (share.first - share.batch->first) * type.size;
    if (!type.run(objects, static_cast<std::int64_t>(share.count), share.first_worker, share.end_worker,
                  &failure)) {
      fail("vertex {} ({}): {}", set_->vertices[share.first + failure.vertex].number, type.name,
           std::string_view(failure.reason));
    }
    for (const VertexSet::Move& move : share.moves) {
      if (!move.writes) continue;
      ops::copy_line(slots_[move.slot].element_bytes, own + move.staged, 1,
                     element(frame, move.slot, move.offset), move.stride, move.count);
    }
  }

 private:
  struct Slot {
    Address address;
    std::int64_t element_bytes;
  };

  std::byte* element(const Frame& frame, std::uint32_t slot, std::int64_t index) const {
    return frame.at(slots_[slot].address) + index * slots_[slot].element_bytes;
  }

  std::shared_ptr<const VertexSet> set_;
  std::vector<Share> shares_;
  std::vector<Slot> slots_;
};

}  // namespace

void lower_execute(const ir::Execute& execute, PlanBuilder& builder, int threads) {
  const auto set = std::make_shared<const BoundSet>(execute, builder, threads);
  builder.initialize_once(*execute.direct_reads()[VertexSet::kOwnSlot],
                          [set](const Frame& frame) { set->initialize(frame); });
  builder.add({.kernel = fmt::format("{} vertices", execute.vertices()->vertices.size()),
               .tasks = set->tasks(),
               .run = [set](const Frame& frame, std::int64_t task) { set->run(frame, task); },
               .is_opaque = true});
}

}  // namespace plait::runtime
