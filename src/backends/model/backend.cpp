#include "backends/model/backend.hpp"

#include "backends/model/costs.hpp"
#include "base/fail.hpp"
#include "ir/vertex_set.hpp"

namespace plait::model {
namespace {

void check_placed(const ir::Bag& variable) {
  std::int64_t placed = 0;
  auto next = variable.placements.begin();
  for (; next != variable.placements.end() && next->begin == placed; ++next) placed = next->end;
  if (placed == variable.size()) return;
  fail("elements [{}, {}) of the variable {:?} have no tile, which the device \"model\" needs", placed,
       next != variable.placements.end() ? next->begin : variable.size(), variable.name);
}

}  // namespace

void Backend::begin(const ir::Module& module) {
  profile_.machine = module.machine;
  streams_ = module.streams;
  holdings_.resize(module.machine.tiles);
  buffer_bytes_.resize(module.machine.tiles);
  for (const ir::Bag* bag : module.bags()) {
    if (bag->is_variable) check_placed(*bag);
    if (bag->is_variable || !bag->placements.empty()) place(*bag, bag->name);
    census_.variables += bag->is_variable ? 1 : 0;
  }
  for (const ir::Instr* instr : module.instructions()) {
    if (const auto* execute = instr->as<ir::Execute>()) place(*execute);
  }
}

void Backend::place(const ir::Bag& bag, const std::string& name) {
  if (!placed_.insert(bag.id()).second) return;
  for_each_placement(profile_.machine, bag, 0, bag.size(), [&](const ir::Bag::Placement& part) {
    holdings_[part.tile][name] += (part.end - part.begin) * size_of(bag.dtype());
  });
}

void Backend::place(const ir::Execute& execute) {
  if (!placed_.insert(execute.direct_reads()[ir::VertexSet::kOwnSlot]->id()).second) return;
  const ir::VertexSet& set = *execute.vertices();
  ++census_.compute_sets;
  for (const ir::VertexSet::Batch& batch : set.batches) {
    census_.vertices[batch.type->name] += batch.count;
    for (const ir::VertexSet::Vertex& vertex : std::span(set.vertices).subspan(batch.first, batch.count)) {
      if (vertex.tile == ir::VertexSet::kNoTile) {
        fail("compute set {:?}: vertex {} ({}) has no tile, which the device \"model\" needs", execute.label,
             vertex.number, batch.type->name);
      }
      holdings_[vertex.tile]["(vertices)"] += vertex.own_bytes;
      census_.unestimated += vertex.cycles < 0 ? 1 : 0;
    }
  }
}

void Backend::lower(const ir::Instr& instr, runtime::PlanBuilder& builder) {
  first_steps_.push_back(builder.step_count());
  cpu_.lower(instr, builder);

  const Cost cost = cost_of(profile_.machine, instr);
  for (std::size_t tile = 0; tile < cost.tile_cycles.size(); ++tile) {
    if (tile == 0 || cost.tile_cycles[tile] != cost.tile_cycles[tile - 1])
      work_.push_back({profile_.steps.size(), tile, 0, cost.tile_cycles[tile]});
    ++work_.back().tiles;
  }
  const auto* eval = instr.as<ir::Eval>();
  profile_.steps.push_back(
      {eval != nullptr ? eval->op()->name() : "", instr.label, 0, cost.compute, cost.exchange, cost.sync});
  if (const auto* transfer = instr.as<ir::Transfer>())
    profile_.steps.back().label = streams_[transfer->stream].name;
  for (std::size_t tile = 0; tile < cost.buffer_bytes.size(); ++tile) {
    buffer_bytes_[tile] = std::max(buffer_bytes_[tile], cost.buffer_bytes[tile]);
  }
  for (const std::vector<ir::Bag*>& bags : {instr.reads(), instr.writes()}) {
    for (const ir::Bag* bag : bags) {
      if (bag->kind() != ir::Bag::Kind::temporary && bag->kind() != ir::Bag::Kind::shared)
        place(*bag, "(unmapped)");
    }
  }
}

void Backend::finish(runtime::Plan& plan) {
  const TileMachine& machine = profile_.machine;
  const std::size_t temporaries = (plan.bag_bytes - plan.state_bytes + machine.tiles - 1) / machine.tiles;
  for (int tile = 0; tile < machine.tiles; ++tile) {
    holdings_[tile]["(exchange buffers)"] += buffer_bytes_[tile];
    holdings_[tile]["(temporaries)"] += temporaries;
    std::vector<TileProfile::Overflow> shares;
    std::size_t& total = profile_.tile_bytes.emplace_back();
    for (const auto& [name, bytes] : holdings_[tile]) {
      if (bytes == 0) continue;
      shares.push_back({tile, name, bytes});
      census_.bytes[name] += bytes;
      total += bytes;
    }
    std::ranges::stable_sort(shares, std::greater(), &TileProfile::Overflow::bytes);
    if (total > machine.bytes_per_tile)
      profile_.overflows.insert(profile_.overflows.end(), shares.begin(), shares.end());
  }
  for (std::size_t i = 0; i < first_steps_.size(); ++i) {
    if (profile_.steps[i].kernel.empty()) profile_.steps[i].kernel = plan.steps[first_steps_[i]].kernel;
  }

  plan.tile_profile = [fixed = std::move(profile_), census = std::move(census_), work = std::move(work_),
                       first_steps = std::move(first_steps_)](std::span<const std::int64_t> runs) {
    TileProfile profile = fixed;
    for (std::size_t i = 0; i < first_steps.size(); ++i) {
      TileProfile::Step& step = profile.steps[i];
      step.runs = runs[first_steps[i]];
      profile.cycles += step.runs * (step.compute_cycles + step.exchange_cycles + step.sync_cycles);
    }
    profile.tile_cycles.resize(profile.machine.tiles);
    for (const auto& [step, first_tile, tiles, cycles] : work) {
      for (std::int64_t& total : std::span(profile.tile_cycles).subspan(first_tile, tiles))
        total += profile.steps[step].runs * cycles;
    }
    profile.summary = summarize(profile, census);
    return profile;
  };
}

}  // namespace plait::model
