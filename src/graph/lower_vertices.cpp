// Lays out a compute set's objects, and decides where each of their fields points.
#include <algorithm>
#include <cstring>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/shape.hpp"
#include "graph/vertices.hpp"

namespace plait::graph {
namespace {

using ir::VertexSet;
using Form = VertexField::Form;
using Role = VertexField::Role;

bool same_elements(std::span<const Run> a, std::span<const Run> b) {
  return std::ranges::equal(a, b, [](const Run& x, const Run& y) {
    return x.source == y.source && x.offset == y.offset && x.count == y.count &&
           (x.stride == y.stride || x.count == 1);
  });
}

class SetLowering {
 public:
  SetLowering(const Vertices& vertices, const std::function<ir::Bag&(Source&)>& bag_of)
      : vertices_(&vertices), bag_of_(&bag_of) {}

  LoweredVertices run(ir::Module& module, const std::function<bool(std::size_t)>& includes) {
    std::vector<std::size_t> numbers;
    for (const Vertices::Batch& batch : vertices_->batches()) {
      if (batch.type->alignment > kAlignment)
        fail("{} asks for an alignment past {} bytes", batch.type->name, kAlignment);
      const std::size_t first = numbers.size();
      std::ranges::copy_if(batch.members, std::back_inserter(numbers), includes);
      const std::size_t count = numbers.size() - first;
      if (count > 0)
        set_->batches.push_back({batch.type, reserve(count * batch.type->size, kAlignment), first, count});
    }
    set_->vertices.reserve(numbers.size());
    for (const auto& [type, offset, first, count] : set_->batches) {
      for (std::size_t i = 0; i < count; ++i) add_vertex(numbers[first + i], offset + i * type->size);
    }

    // The staging area lies after the image of the vertex objects, whose size is known only now.
    const std::size_t staging = align(set_->image.size());
    for (VertexSet::Move& move : set_->moves) move.staged += staging;
    for (const std::size_t binding : staged_bindings_)
      set_->bindings[binding].offset += static_cast<std::int64_t>(staging);
    reads_[0] = &module.create_bag(ir::Bag::Kind::state, DType::uint8,
                                   static_cast<std::int64_t>(staging + staged_bytes_));

    std::vector<ir::Bag*> written;
    for (std::size_t slot = 0; slot < reads_.size(); ++slot) {
      if (is_written_[slot]) written.push_back(reads_[slot]);
    }
    return {set_, reads_, written};
  }

 private:
  std::size_t reserve(std::size_t bytes, std::size_t alignment) {
    const std::size_t offset = round_up(std::ssize(set_->image), static_cast<std::int64_t>(alignment));
    set_->image.resize(offset + bytes);
    return offset;
  }

  void add_vertex(std::size_t number, std::size_t object) {
    const VertexClass& type = vertices_->type(number);
    const Vertices::Vertex& vertex = (*vertices_)[number];
    std::memcpy(&set_->image[object],
                &vertices_->batches()[vertex.batch].objects[vertex.position * type.size], type.size);
    const std::size_t before = set_->image.size();
    staged_.clear();
    for (std::size_t index = 0; index < type.fields.size(); ++index) {
      add_field(type.fields[index], vertices_->field(number, index), object + type.fields[index].offset);
    }
    set_->vertices.push_back({number, vertex.tile, vertex.cycles, type.size + set_->image.size() - before});
  }

  void add_field(const VertexField& field, const Vertices::Field& state, std::size_t span) {
    if (field.role == Role::own) {
      if (field.form == Form::scalar) return;
      const Array values = state.spans < 0 ? Array() : vertices_->own_values(state.first_span);
      const std::size_t offset = reserve(values.size_bytes(), size_of(field.dtype));
      std::copy_n(static_cast<const std::byte*>(values.data()), values.size_bytes(),
                  set_->image.begin() + offset);
      bind_own(span, offset, values.size());
    } else if (field.form == Form::scalar || field.form == Form::vector) {
      bind(field, vertices_->runs(state.first_span), span);
    } else {
      const std::size_t table = reserve(state.spans * sizeof(FieldSpan), alignof(FieldSpan));
      bind_own(span, table, state.spans);
      for (std::int64_t i = 0; i < state.spans; ++i)
        bind(field, vertices_->runs(state.first_span + i), table + i * sizeof(FieldSpan));
    }
  }

  void bind_own(std::size_t span, std::size_t offset, std::int64_t size) {
    set_->bindings.push_back({span, static_cast<std::int64_t>(offset), size, set_->vertices.size(),
                              VertexSet::kOwnSlot, false, false});
  }

  void bind(const VertexField& field, std::span<const Run> runs, std::size_t span) {
    const std::size_t vertex = set_->vertices.size();
    const bool reads = field.role != Role::output;
    // An input is wherever the caller binds it, so no pointer to it can be kept.
    if (runs.size() == 1 && runs[0].is_contiguous() && runs[0].source->kind != Source::Kind::input) {
      set_->bindings.push_back(
          {span, runs[0].offset, runs[0].count, vertex, slot_of(runs[0], field), reads, writes(field)});
      return;
    }
    const std::size_t start = stage(runs, size_of(field.dtype));
    std::int64_t size = 0;
    for (const Run& run : runs) {
      set_->moves.push_back({start + size * size_of(field.dtype), run.offset, run.stride, run.count, vertex,
                             slot_of(run, field), reads, writes(field)});
      size += run.count;
    }
    staged_bindings_.push_back(set_->bindings.size());
    bind_own(span, start, size);
  }

  /// Room for a copy of `runs`. A vertex's fields that view the same elements share it, as they would in
  /// place.
  std::size_t stage(std::span<const Run> runs, std::size_t element_bytes) {
    if (runs.empty()) return 0;
    std::vector<Staged>& alike = staged_[{runs[0].source->number, runs[0].offset}];
    for (const Staged& earlier : alike) {
      if (same_elements(earlier.runs, runs)) return earlier.start;
    }
    alike.push_back({runs, staged_bytes_});
    for (const Run& run : runs) staged_bytes_ += run.count * element_bytes;
    staged_bytes_ = round_up(element_count({static_cast<std::int64_t>(staged_bytes_)}), sizeof(double));
    return alike.back().start;
  }

  std::uint32_t slot_of(const Run& run, const VertexField& field) {
    const auto [known, is_new] = slots_.try_emplace(run.source, static_cast<std::uint32_t>(reads_.size()));
    if (is_new) {
      reads_.push_back(&(*bag_of_)(*run.source));
      is_written_.push_back(false);
    }
    if (writes(field)) is_written_[known->second] = true;
    return known->second;
  }

  struct Staged {
    std::span<const Run> runs;
    std::size_t start;
  };

  const Vertices* vertices_;
  const std::function<ir::Bag&(Source&)>* bag_of_;
  std::shared_ptr<VertexSet> set_ = std::make_shared<VertexSet>();
  std::unordered_map<const Source*, std::uint32_t> slots_;
  std::vector<ir::Bag*> reads_ = {nullptr};  // the set's own state comes first, and is made last
  std::vector<bool> is_written_ = {true};
  std::map<std::pair<std::size_t, std::int64_t>, std::vector<Staged>>
      staged_;  // of one vertex, by first element
  std::vector<std::size_t> staged_bindings_;
  std::size_t staged_bytes_ = 0;
};

}  // namespace

std::vector<LoweredVertices> lower_vertices(const Vertices& vertices, ir::Module& module,
                                            const std::function<ir::Bag&(Source&)>& bag_of) {
  const auto lower = [&] {
    std::vector<std::size_t> round_of(vertices.size());
    std::unordered_map<int, std::size_t> sharers_on;
    std::size_t last = 0;
    for (const std::size_t sharer : check_hazards(vertices))
      last = std::max(last, round_of[sharer] = sharers_on[vertices[sharer].tile]++);

    std::vector<LoweredVertices> rounds(last + 1);
    for (std::size_t round = 0; round <= last; ++round)
      rounds[round] = SetLowering(vertices, bag_of).run(module, [&](std::size_t number) {
        return round_of[number] == round;
      });
    return rounds;
  };
  return with_context([&] { return fmt::format("compute set {:?}", vertices.name()); }, lower);
}

}  // namespace plait::graph
