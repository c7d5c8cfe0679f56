#include "graph/plan_cache.hpp"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "base/machine.hpp"
#include "devices/open.hpp"
#include "graph/state.hpp"
#include "plait/experimental/compile.hpp"
#include "runtime/backend.hpp"
#include "runtime/port_copies.hpp"

namespace plait::graph {
namespace {

/// The byte budget of the spare entries. It holds the plans for about two hundred lengths of a sentence,
/// which take no longer to run than to compile.
constexpr std::size_t kSpareBytes = 32 << 20;

/// Up to this many spare entries may instead take `kSlack` times what the current ones do. The sizes in an
/// image pyramid may each want the weights packed in another way, which is too slow to do again at each call.
constexpr std::size_t kFewSpares = 7;
/// This is also the factor by which an arena may exceed what those plans need.
constexpr std::size_t kSlack = 2;

// The heap that closures, layouts and names take, as measured on MiniLM and Piper.
constexpr std::size_t kBytesPerEntry = 1 << 10;
constexpr std::size_t kBytesPerPlan = 8 << 10;
constexpr std::size_t kBytesPerStep = 2 << 10;
constexpr std::size_t kBytesPerEngine = 2 << 10;

struct Part {
  const void* address;
  std::size_t bytes;
};

/// What `entry` may share with others: its plan, and each of its constants.
std::vector<Part> parts_of(const PlanCache::Entry& entry) {
  if (entry.plan == nullptr) return {};
  std::vector<Part> parts = {{entry.plan.get(), kBytesPerPlan + kBytesPerStep * entry.plan->steps.size()}};
  for (const auto& [buffer, bytes] : entry.plan->constants) parts.push_back({buffer.get(), bytes});
  return parts;
}

/// What a Caller's inputs and outputs take now, on the host or on a device.
std::size_t port_bytes_of(const auto& caller) {
  return caller.is_running ? caller.port_bytes : runtime::port_bytes(*caller.workspace);
}

}  // namespace

PlanCache::PlanCache(const Policy& policy)
    : limit_(memory_limit(policy.max_memory)),
      keeps_state_(policy.keeps_state),
      most_spares_(policy.most_spares) {
  constants_.expects_more_plans = policy.expects_more_plans;
  constants_.generates_tokens = policy.generates_tokens;
  constants_.make_room = [this](std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    make_room(bytes);
  };
}

PlanCache::Plan PlanCache::compile(const Graph& graph, const Program& program, const Options& options) {
  return runtime::compile(*ir::lower(graph, program), *open_device(options), options, constants_);
}

// ---- Plans

std::shared_ptr<PlanCache::Entry> PlanCache::find_or_make(
    Site site, const std::function<bool(const Entry&)>& fits,
    const std::function<std::shared_ptr<Entry>()>& make) {
  const auto find = [&]() -> std::shared_ptr<Entry> {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(
        entries_, [&](const auto& entry) { return entry->site_ == site && fits(*entry); });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return *found;
  };
  if (auto entry = find()) return entry;
  // Plans are compiled one at a time, so that threads that meet a new shape together compile it once.
  const std::scoped_lock turn(compiling_);
  if (auto entry = find()) return entry;
  std::shared_ptr<Entry> entry = make();

  const std::scoped_lock lock(mutex_);
  insert(site, entry);
  if (!keeps_state_) trim_spares(rank_entries());
  trim_arenas(rank_entries());
  return entry;
}

void PlanCache::insert(Site site, const std::shared_ptr<Entry>& entry) {
  // Everything that may run out of memory is done before any count changes.
  const std::vector<Part> parts = parts_of(*entry);
  for (const Part& part : parts) part_users_.try_emplace(part.address, 0);
  entries_.push_front(entry);

  entry->site_ = site;
  entry->is_cached_ = true;
  entry->own_bytes_ = kBytesPerEntry;
  entry_bytes_ += entry->own_bytes_;
  for (const auto& [address, bytes] : parts) {
    if (part_users_[address]++ == 0) entry_bytes_ += bytes;
  }
}

void PlanCache::evict(Entries::iterator position) {
  Entry& entry = **position;
  for (const auto& [address, bytes] : parts_of(entry)) {
    if (--part_users_[address] > 0) continue;
    part_users_.erase(address);
    entry_bytes_ -= bytes;
  }
  entry_bytes_ -= entry.own_bytes_;
  entry.is_cached_ = false;
  entries_.erase(position);
}

PlanCache::Ranking PlanCache::rank_entries() {
  Ranking ranking;
  std::unordered_set<Site> sites;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const bool is_current = sites.insert((*entry)->site_).second;
    (is_current ? ranking.current : ranking.spare).push_back(entry);
  }
  std::ranges::reverse(ranking.current);
  std::ranges::reverse(ranking.spare);
  return ranking;
}

void PlanCache::trim_spares(const Ranking& ranking) {
  std::size_t current_bytes = 0;
  std::unordered_set<const void*> counted;
  for (const auto entry : ranking.current) {
    current_bytes += (*entry)->own_bytes_;
    for (const auto& [address, bytes] : parts_of(**entry)) {
      if (counted.insert(address).second) current_bytes += bytes;
    }
  }
  for (std::size_t left = ranking.spare.size(); const auto entry : ranking.spare) {
    const std::size_t budget = std::max(kSpareBytes, left <= kFewSpares ? kSlack * current_bytes : 0);
    if (left-- <= most_spares_ && entry_bytes_ - current_bytes <= budget) break;
    evict(entry);
  }
}

/// Without this, one large input would hold its memory for ever.
void PlanCache::trim_arenas(const Ranking& ranking) {
  std::size_t needed = 0;
  std::size_t ports = 0;
  const auto note = [&](Entries::iterator entry) {
    const Plan& plan = (*entry)->plan;
    if (plan == nullptr) return;
    needed = std::max(needed, plan->workspace_bytes());
    ports = std::max(ports, plan->port_bytes);
  };
  std::ranges::for_each(ranking.current, note);
  std::ranges::for_each(std::span(ranking.spare).last(std::min(kFewSpares, ranking.spare.size())), note);
  for (Caller& caller : callers_) {
    if (caller.arena_bytes > kSlack * needed || port_bytes_of(caller) > kSlack * ports) caller.release();
  }
}

// ---- The limit

std::size_t PlanCache::total_bytes() const {
  std::size_t bytes = entry_bytes_;
  for (const Caller& caller : callers_) bytes += caller.arena_bytes + port_bytes_of(caller);
  return bytes;
}

bool PlanCache::make_room(std::size_t bytes, const Caller* user) {
  const auto fits = [&] { return total_bytes() + bytes <= limit_; };
  const auto evict_if_unused = [&](Entries::iterator entry) {
    if (!fits() && entry->use_count() == 1) evict(entry);
  };
  if (fits()) return true;
  for (Caller& caller : callers_) {
    if (&caller != user && !fits()) caller.release();
  }
  const Ranking ranking = rank_entries();
  std::ranges::for_each(ranking.spare, evict_if_unused);
  // The current plans will be wanted again at once, so it is better to wait for a caller, if there is one.
  if (running_caller() == nullptr) std::ranges::for_each(ranking.current, evict_if_unused);
  return fits();
}

// ---- Callers

void PlanCache::Caller::release() {
  if (is_running) return;
  workspace->release();
  arena_bytes = 0;
}

PlanCache::Caller* PlanCache::running_caller() {
  const auto found =
      std::ranges::find_if(callers_, [](const Caller& each) { return each.is_running.load(); });
  return found != callers_.end() ? &*found : nullptr;
}

std::size_t PlanCache::free_place() {
  const auto found = std::ranges::find_if(callers_, [](const Caller& each) { return !each.is_running; });
  if (found != callers_.end()) return found - callers_.begin();
  callers_.emplace_back();
  return callers_.size() - 1;
}

std::shared_ptr<std::optional<Engine>> PlanCache::admit(Entry& entry, std::size_t place) {
  Caller& caller = callers_[place];
  const runtime::Plan& plan = *entry.plan;
  if (place >= entry.engines_.size()) entry.engines_.resize(place + 1);
  std::shared_ptr<std::optional<Engine>>& engine = entry.engines_[place];
  const std::size_t engine_bytes = engine == nullptr ? kBytesPerEngine + plan.state_bytes : 0;
  const auto ports = [&] { return runtime::port_bytes(*caller.workspace, &plan); };
  const auto more_bytes = [&] {
    return engine_bytes + ports() - port_bytes_of(caller) +
           std::max(plan.workspace_bytes(), caller.arena_bytes) - caller.arena_bytes;
  };
  const bool has_excess = caller.arena_bytes > plan.workspace_bytes() || ports() > plan.port_bytes;
  if (has_excess && total_bytes() + more_bytes() > limit_) caller.release();
  // The only caller may go ahead, since its plan was checked against the limit when it was compiled.
  const bool is_alone = running_caller() == nullptr;
  if (!make_room(more_bytes(), &caller) && !is_alone) return nullptr;

  if (engine == nullptr) engine = std::make_shared<std::optional<Engine>>();
  entry.own_bytes_ += engine_bytes;
  if (entry.is_cached_) entry_bytes_ += engine_bytes;
  caller.arena_bytes = std::max(caller.arena_bytes, plan.workspace_bytes());
  caller.port_bytes = ports();
  caller.is_running = true;
  return engine;
}

PlanCache::Lease::Lease(PlanCache& cache, Entry& entry) {
  while (caller_ == nullptr) {
    std::unique_lock lock(cache.mutex_);
    const std::size_t place = cache.free_place();
    engine_ = cache.admit(entry, place);
    if (engine_ != nullptr) {
      caller_.reset(&cache.callers_[place]);
    } else if (Caller* other = cache.running_caller()) {
      lock.unlock();
      const std::scoped_lock wait(other->running);
    }
  }
  running_ = std::unique_lock(caller_->running);
  if (!engine_->has_value()) *engine_ = Access::engine(entry.plan, caller_->workspace);
}

}  // namespace plait::graph
