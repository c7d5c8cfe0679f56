#include "runtime/plan_builder.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fail.hpp"
#include "base/mapped_file.hpp"
#include "ir/constant.hpp"
#include "ops/movement.hpp"

namespace plait::runtime {
namespace {

using Kind = ir::Bag::Kind;
using Sources = std::array<const std::byte*, Derivation::kMaxSources>;

/// The operands and results of `instr`, each with the bytes of it that are touched.
std::vector<std::pair<const ir::Object*, double>> traffic_of(const ir::Instr& instr) {
  std::vector<std::pair<const ir::Object*, double>> traffic;
  for (const auto objects : {instr.operands(), instr.results()}) {
    for (const ir::Object* object : objects) {
      // A lookup reads no more of its table than it writes.
      if (traffic.empty() && ops::op_of<ops::Gather>(instr) != nullptr) object = &instr.result();
      const auto [first, last] = object->layout().bounds();
      traffic.emplace_back(object,
                           std::min(object->layout().size(), last - first) * size_of(object->dtype()));
    }
  }
  return traffic;
}

/// The flops are taken to shrink as the tensor that shrinks most does.
Work spared_by(const std::vector<OpenTensor>& tensors, double flops, const Frame& frame) {
  Work spared;
  for (const auto& [lengths, bytes] : tensors) {
    double fill = 1;
    for (const Length& length : lengths) {
      if (length.is_open())
        fill *= static_cast<double>(length.in(frame)) / static_cast<double>(length.most());
    }
    spared = {std::max(spared.flops, (1 - fill) * flops), spared.bytes + (1 - fill) * bytes};
  }
  return spared;
}

/// An aligned copy of a constant Bag.
Derivation copy_of(const ir::Bag& bag) {
  static constexpr std::size_t kChunk = 4 << 20;
  const std::size_t bytes = bag.size_bytes();
  return {"copy",
          {&bag},
          bytes,
          static_cast<std::int64_t>((bytes + kChunk - 1) / kChunk),
          [&bag, bytes](std::byte* copy, auto sources, std::int64_t task) {
            const std::size_t begin = task * kChunk;
            const auto count = static_cast<std::int64_t>(std::min(bytes - begin, kChunk));
            const auto* chunk = sources[0] + begin;
            std::memcpy(copy + begin, chunk, count);
            release_mapped_pages(Array::borrow(DType::uint8, {count}, chunk, bag.value().owner()));
          }};
}

/// A large table, such as a vocabulary's, is better looked up where it lies: most of its rows are never read.
bool can_stay_mapped(const ir::Bag& bag) {
  constexpr std::size_t kLeastBytes = 16 << 20;
  const auto looks_up = [](const ir::Instr* reader) { return ops::op_of<ops::Gather>(*reader) != nullptr; };
  return bag.size_bytes() >= kLeastBytes && std::ranges::all_of(bag.readers(), looks_up) &&
         is_mapped(bag.value()) &&
         reinterpret_cast<std::uintptr_t>(bag.value().data()) % size_of(bag.dtype()) == 0;
}

}  // namespace

PlanBuilder::PlanBuilder(ir::Module& module, const Options& options, ConstantCache& cache)
    : math_(options.math.value()), max_memory_(options.max_memory), cache_(&cache) {
  plan_->threads = options.threads;
  plan_->streams = module.streams;

  std::uint32_t region = Address::kFirstPort;
  const auto add_ports = [&](const std::vector<ir::Port>& ports, std::vector<Plan::Port>& into) {
    for (const auto& [name, object, open_axes] : ports) {
      into.push_back({name, object->type(), open_axes, object->bag().is_external});
      addresses_[object->bag()] = {region++, 0};
      plan_->port_bytes += object->bag().size_bytes();
      check_memory();
    }
  };
  add_ports(module.inputs(), plan_->inputs);
  add_ports(module.outputs(), plan_->outputs);

  const std::vector<ir::Bag*> bags = module.bags();
  for (const ir::Bag* bag : bags) {
    const std::optional<std::size_t> offset = bag->arena_offset();
    if (!offset) continue;
    const std::size_t end = align(*offset + bag->size_bytes());
    plan_->bag_bytes = std::max(plan_->bag_bytes, end);
    if (bag->kind() == Kind::state) plan_->state_bytes = std::max(plan_->state_bytes, end);
  }
  for (const ir::Bag* bag : bags) {
    const std::optional<std::size_t> offset = bag->arena_offset();
    if (!offset) continue;
    addresses_[*bag] = *offset < plan_->state_bytes ? Address{Address::kState, *offset}
                                                    : Address{Address::kArena, *offset - plan_->state_bytes};
  }
  for (const ir::Instr* instr : module.instructions()) {
    for (const ir::Object* operand : instr->operands()) last_readers_[operand->bag()] = instr;
  }
  check_memory();
  plan_->teams = TeamPool::of_size(options.threads);
}

void PlanBuilder::begin(const ir::Instr& instr) {
  if (instr_ != nullptr) free_spent_constants();
  const auto* eval = instr.as<ir::Eval>();
  instr_ = &instr;
  instr_flops_ = eval != nullptr ? eval->op()->flops(eval->operand_types()) : 0;
  instr_bytes_ = 0;
  std::vector<OpenTensor> open;
  for (const auto& [object, bytes] : traffic_of(instr)) {
    instr_bytes_ += bytes;
    if (!object->lengths.empty()) open.push_back({lengths_of(*object), bytes});
  }
  open_tensors_ = open.empty() ? nullptr : std::make_shared<std::vector<OpenTensor>>(std::move(open));
  scratch_used_ = 0;
}

void PlanBuilder::free_spent_constants() {
  for (const ir::Object* operand : instr_->operands()) {
    ir::Bag& bag = operand->bag();
    if (last_readers_[bag] == instr_ && !bag.is_used_directly()) bag.set_constant(nullptr);
  }
}

Address PlanBuilder::address_of(const ir::Bag& bag) {
  if (const Address known = addresses_[bag]; known.region != Address::kNull) return known;
  if (!can_stay_mapped(bag)) return addresses_[bag] = derive_now(copy_of(bag));
  auto* const data = static_cast<std::byte*>(const_cast<void*>(bag.value().data()));
  return addresses_[bag] = add_constant({bag.value().owner(), data}, bag.size_bytes());
}

Placed PlanBuilder::place(const ir::Object& object) {
  return {address_of(object.bag()), object.dtype(), object.layout(), lengths_of(object)};
}

std::vector<Length> PlanBuilder::lengths_of(const ir::Object& object) {
  std::vector<Length> lengths;
  for (const auto& [least, terms] : object.lengths) {
    Length& length = lengths.emplace_back(object.shape()[lengths.size()]);
    length.least = least;
    for (const auto& [bag, element, scale, offset, divisor] : terms) {
      const Address base = address_of(*bag);
      length.terms.push_back(
          {{base.region, base.offset + element * sizeof(std::int64_t)}, scale, offset, divisor});
    }
  }
  return lengths;
}

Address PlanBuilder::scratch(std::size_t bytes) {
  const Address address{Address::kScratch, scratch_used_};
  scratch_used_ += align(bytes);
  plan_->scratch_bytes = std::max(plan_->scratch_bytes, scratch_used_);
  check_memory();
  return address;
}

Address PlanBuilder::derive(const Derivation& derivation) {
  if (std::ranges::all_of(derivation.sources,
                          [](const ir::Bag* bag) { return bag->kind() == Kind::constant; })) {
    return derive_now(derivation);
  }
  std::array<Address, Derivation::kMaxSources> addresses;
  for (std::size_t i = 0; i < derivation.sources.size(); ++i)
    addresses.at(i) = address_of(*derivation.sources[i]);
  const Address result = scratch(derivation.bytes);
  const auto task = [=, run = derivation.run](const Frame& frame, std::int64_t index) {
    Sources sources;
    std::ranges::transform(addresses, sources.begin(),
                           [&](const Address& address) { return frame.at(address); });
    run(frame.at(result), sources, index);
  };
  add({.kernel = "pack", .tasks = derivation.tasks, .run = task, .share = 0});
  return result;
}

std::span<const std::byte> PlanBuilder::inspect(const Derivation& derivation) {
  const std::size_t first_region = Address::kFirstPort + plan_->inputs.size() + plan_->outputs.size();
  const std::size_t index = derive_now(derivation).region - first_region;
  return {plan_->constants[index].buffer.get(), derivation.bytes};
}

Address PlanBuilder::derive_now(const Derivation& derivation) {
  ir::Constant::Sources constants;
  for (const ir::Bag* source : derivation.sources) constants.push_back(source->constant());
  const Buffer buffer = cache_->buffers.get(ir::Constant::key_of(derivation.recipe, constants), [&] {
    check_memory(derivation.bytes);
    made_bytes_ += derivation.bytes;
    if (cache_->make_room) cache_->make_room(made_bytes_);
    Sources sources{};
    for (std::size_t i = 0; i < derivation.sources.size(); ++i) {
      sources.at(i) = static_cast<const std::byte*>(derivation.sources[i]->value().data());
    }
    Buffer result = pages_.allocate(derivation.bytes);
    TeamPool::Lease(*plan_->teams).run(derivation.tasks, [&](std::int64_t task, int /*thread*/) {
      derivation.run(result.get(), sources, task);
    });
    for (const ir::Bag* source : derivation.sources) release_mapped_pages(source->value());
    return result;
  });
  return add_constant(buffer, derivation.bytes);
}

Address PlanBuilder::add_constant(const Buffer& buffer, std::size_t bytes) {
  const std::size_t region =
      Address::kFirstPort + plan_->inputs.size() + plan_->outputs.size() + plan_->constants.size();
  const auto [known, is_new] = regions_.try_emplace(buffer.get(), static_cast<std::uint32_t>(region));
  if (is_new) {
    plan_->constants.push_back({buffer, bytes});
    plan_->constant_bytes += bytes;
    check_memory();
  }
  return {known->second, 0};
}

void PlanBuilder::add(Step step) {
  step.label = instr_->label;
  if (!step.label.empty())
    step.context =
        fmt::format("{} {:?}", instr_->as<ir::Execute>() != nullptr ? "compute set" : "node", step.label);
  step.flops = step.share * instr_flops_;
  step.bytes = step.share * instr_bytes_;
  if (open_tensors_ != nullptr) {
    step.spared = [tensors = open_tensors_, flops = instr_flops_, share = step.share](const Frame& frame) {
      const Work whole = spared_by(*tensors, flops, frame);
      return Work{share * whole.flops, share * whole.bytes};
    };
  }
  plan_->local_bytes = std::max(plan_->local_bytes, align(step.local_bytes));
  plan_->steps.push_back(std::move(step));
  check_memory();
}

void PlanBuilder::initialize_once(const ir::Bag& state, std::function<void(const Frame&)> initialize) {
  if (initialized_.insert(&state).second) plan_->initializers.push_back(std::move(initialize));
}

void PlanBuilder::check_memory(std::size_t more) const {
  const std::size_t needed = plan_->port_bytes + plan_->arena_bytes() + plan_->constant_bytes + more;
  if (needed > max_memory_) {
    fail(
        "the program needs at least {} of memory, past the limit of {}; "
        "use smaller inputs or raise max memory",
        format_bytes(needed), format_bytes(max_memory_));
  }
}

}  // namespace plait::runtime
