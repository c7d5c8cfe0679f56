#include "backends/gpu/runtime/command_list.hpp"

#include <algorithm>
#include <utility>

namespace plait::gpu {
namespace {

/// A wait costs about as much as ten launches that return at once, so about this many launches go between two
/// waits.
constexpr std::int64_t kLaunchesInBurst = 128;
constexpr std::int64_t kLongestBurst = 16;

class CommandWriter {
 public:
  CommandWriter(CommandList& list, const DevicePlan& plan, bool for_timing)
      : list_(&list), plan_(&plan), for_timing_(for_timing) {}

  Commands write(const runtime::Sequence& nodes) {
    Commands commands;
    for (const runtime::Node& node : nodes) {
      if (const auto* step = std::get_if<std::size_t>(&node.what)) {
        add_step(*step, commands);
      } else if (const auto* loop = std::get_if<runtime::Loop>(&node.what)) {
        commands.push_back(command_for(*loop));
      } else if (const auto* branch = std::get_if<runtime::Switch>(&node.what)) {
        list_->device_regions.insert(branch->selector.address.region);
        HostSwitch choice{branch, {}};
        for (const runtime::Sequence& body : branch->bodies) choice.bodies.push_back(write(body));
        commands.push_back({std::move(choice)});
      } else {
        const auto& exit = std::get<runtime::Break>(node.what);
        list_->device_regions.insert(exit.predicate.address.region);
        commands.push_back({exit});
      }
    }
    return commands;
  }

 private:
  void add_step(std::size_t step, Commands& commands) {
    if (const auto* host = std::get_if<HostWork>(&plan_->steps[step])) {
      for (const Range& range : host->before) list_->host_regions.insert(range.address.region);
      for (const Range& range : host->after) list_->device_regions.insert(range.address.region);
      commands.push_back({HostStep{step}});
      return;
    }
    if (is_carried(step)) return extend(std::get<DeviceSteps>(commands.back().what), step);
    auto* last = commands.empty() || for_timing_ ? nullptr : std::get_if<DeviceSteps>(&commands.back().what);
    if (last == nullptr ||
        last->send_bytes + Control::room_for(Control::kLargestBufferedSend) > Control::kSendBufferBytes)
      last = &commands.emplace_back().what.emplace<DeviceSteps>();
    extend(*last, step);
  }

  /// Whether it is a send that the launch before it makes.
  bool is_carried(std::size_t step) const {
    const auto* send = std::get_if<BufferedSend>(&plan_->steps[step]);
    return send != nullptr && !send->launch;
  }

  void extend(DeviceSteps& steps, const DeviceSteps::Member& member) {
    const auto use = [&](const Pointer& pointer) {
      steps.regions.insert(pointer.address.region);
      list_->device_regions.insert(pointer.address.region);
    };
    steps.members.push_back(member);
    if (const auto* exit = std::get_if<runtime::Break>(&member)) return use(exit->predicate.address);
    const Work& work = plan_->steps[std::get<std::size_t>(member)];
    if (const auto* launch = std::get_if<Launch>(&work)) std::ranges::for_each(launch->pointers, use);
    if (const auto* gemm = std::get_if<Gemm>(&work))
      std::ranges::for_each(std::vector{gemm->a, gemm->b, gemm->c}, use);
    if (const auto* send = std::get_if<BufferedSend>(&work)) {
      use(send->range.address);
      steps.send_bytes += Control::room_for(send->range.bytes);
      if (!send->launch) steps.members.pop_back();
    }
  }

  /// Only Plait's own kernels look at Control::halted; cuBLAS and host steps do not.
  bool can_be_halted(const runtime::Node& node) const {
    const auto* step = std::get_if<std::size_t>(&node.what);
    if (step == nullptr) return std::holds_alternative<runtime::Break>(node.what);
    return std::holds_alternative<Launch>(plan_->steps[*step]) ||
           std::holds_alternative<BufferedSend>(plan_->steps[*step]);
  }

  Command command_for(const runtime::Loop& loop) {
    const auto is_break = [](const runtime::Node& node) {
      return std::holds_alternative<runtime::Break>(node.what);
    };
    if (!for_timing_ && std::ranges::any_of(loop.body, is_break) &&
        std::ranges::all_of(loop.body, [&](const runtime::Node& node) { return can_be_halted(node); })) {
      DeviceSteps body;
      for (bool is_tested = false; const runtime::Node& node : loop.body) {
        if (const auto* step = std::get_if<std::size_t>(&node.what)) {
          extend(body, *step);
          is_tested = plan_->steps_that_halt.contains(*step);
        } else if (!std::exchange(is_tested, false)) {
          extend(body, std::get<runtime::Break>(node.what));
        }
      }
      const std::int64_t burst = std::min<std::int64_t>(
          std::clamp<std::int64_t>(kLaunchesInBurst / std::ssize(body.members), 2, kLongestBurst),
          static_cast<std::int64_t>(Control::kSendBufferBytes / std::max<std::size_t>(body.send_bytes, 1)));
      if (burst > 0) return {SpeculativeLoop{loop.count, std::move(body), burst}};
    }
    return {HostLoop{loop.count, write(loop.body)}};
  }

  CommandList* list_;
  const DevicePlan* plan_;
  bool for_timing_;
};

}  // namespace

CommandList::CommandList(const runtime::Sequence& program, const DevicePlan& plan, bool for_timing) {
  commands = CommandWriter(*this, plan, for_timing).write(program);
}

}  // namespace plait::gpu
