#include "backends/gpu/runtime/script.hpp"

#include <algorithm>

namespace plait::gpu {
namespace {

/// A wait costs about as much as ten launches that return at once. So many launches go between two waits.
constexpr std::int64_t kLaunchesInBurst = 128;
constexpr std::int64_t kLongestBurst = 16;

class ScriptWriter {
 public:
  ScriptWriter(Script& script, const DevicePlan& plan, bool for_timing)
      : script_(&script), plan_(&plan), for_timing_(for_timing) {}

  Cues write(const runtime::Sequence& nodes) {
    Cues cues;
    for (const runtime::Node& node : nodes) {
      if (const auto* step = std::get_if<std::size_t>(&node.what)) {
        add_step(*step, cues);
      } else if (const auto* loop = std::get_if<runtime::Loop>(&node.what)) {
        cues.push_back(cue_of(*loop));
      } else if (const auto* branch = std::get_if<runtime::Switch>(&node.what)) {
        script_->device_regions.insert(branch->selector.address.region);
        Choice choice{branch, {}};
        for (const runtime::Sequence& body : branch->bodies) choice.bodies.push_back(write(body));
        cues.push_back({std::move(choice)});
      } else {
        const auto& exit = std::get<runtime::Break>(node.what);
        script_->device_regions.insert(exit.predicate.address.region);
        cues.push_back({exit});
      }
    }
    return cues;
  }

 private:
  void add_step(std::size_t step, Cues& cues) {
    if (const auto* host = std::get_if<HostWork>(&plan_->steps[step])) {
      for (const Range& range : host->before) script_->host_regions.insert(range.address.region);
      for (const Range& range : host->after) script_->device_regions.insert(range.address.region);
      cues.push_back({HostStep{step}});
      return;
    }
    auto* last = cues.empty() || for_timing_ ? nullptr : std::get_if<Stretch>(&cues.back().what);
    if (last == nullptr || last->mail + Control::room_for(Control::kLargestPost) > Control::kMailBytes)
      last = &cues.emplace_back().what.emplace<Stretch>();
    extend(*last, step);
  }

  void extend(Stretch& stretch, const Stretch::Member& member) {
    const auto use = [&](const Pointer& pointer) {
      stretch.regions.insert(pointer.address.region);
      script_->device_regions.insert(pointer.address.region);
    };
    stretch.members.push_back(member);
    if (const auto* exit = std::get_if<runtime::Break>(&member)) return use(exit->predicate.address);
    const Work& work = plan_->steps[std::get<std::size_t>(member)];
    if (const auto* launch = std::get_if<Launch>(&work)) std::ranges::for_each(launch->pointers, use);
    if (const auto* gemm = std::get_if<Gemm>(&work))
      std::ranges::for_each(std::vector{gemm->a, gemm->b, gemm->c}, use);
    if (const auto* post = std::get_if<Post>(&work)) {
      use(post->range.address);
      stretch.mail += Control::room_for(post->range.bytes);
    }
  }

  /// Only our own kernels heed a halt.
  bool can_run_blind(const runtime::Node& node) const {
    const auto* step = std::get_if<std::size_t>(&node.what);
    if (step == nullptr) return std::holds_alternative<runtime::Break>(node.what);
    return std::holds_alternative<Launch>(plan_->steps[*step]) ||
           std::holds_alternative<Post>(plan_->steps[*step]);
  }

  Cue cue_of(const runtime::Loop& loop) {
    const auto is_break = [](const runtime::Node& node) {
      return std::holds_alternative<runtime::Break>(node.what);
    };
    if (!for_timing_ && std::ranges::any_of(loop.body, is_break) &&
        std::ranges::all_of(loop.body, [&](const runtime::Node& node) { return can_run_blind(node); })) {
      Stretch body;
      for (const runtime::Node& node : loop.body) {
        is_break(node) ? extend(body, std::get<runtime::Break>(node.what))
                       : extend(body, std::get<std::size_t>(node.what));
      }
      const std::int64_t burst = std::min<std::int64_t>(
          std::clamp<std::int64_t>(kLaunchesInBurst / std::ssize(body.members), 2, kLongestBurst),
          static_cast<std::int64_t>(Control::kMailBytes / std::max<std::size_t>(body.mail, 1)));
      if (burst > 0) return {BlindLoop{loop.count, std::move(body), burst}};
    }
    return {WatchedLoop{loop.count, write(loop.body)}};
  }

  Script* script_;
  const DevicePlan* plan_;
  bool for_timing_;
};

}  // namespace

Script::Script(const runtime::Sequence& program, const DevicePlan& plan, bool for_timing) {
  cues = ScriptWriter(*this, plan, for_timing).write(program);
}

}  // namespace plait::gpu
