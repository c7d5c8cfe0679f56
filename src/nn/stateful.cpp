// A network that keeps some outputs as its next inputs. Each lies in an array of the capacity that the plan
// wants, so a step that stays within it only adds to the end.
#include <algorithm>

#include "base/float_mode.hpp"
#include "base/shape.hpp"
#include "nn/runner.hpp"
#include "ops/reference.hpp"
#include "plait/nn.hpp"

namespace plait::nn {
namespace {

/// The flag by which optimum's merged decoders choose between their first step and the others.
constexpr std::string_view kHasCache = "use_cache_branch";

/// Each `present...` output goes to the `past...` input whose name ends alike.
std::map<std::string, std::string> pair_caches(const Network& network) {
  constexpr std::string_view kPresent = "present";
  std::map<std::string, std::string> carry;
  for (const Port& output : network.outputs()) {
    if (!output.name.starts_with(kPresent)) continue;
    for (const std::string_view past : {"past_key_values", "past"}) {
      const std::string name = std::string(past) + output.name.substr(kPresent.size());
      if (std::ranges::count(network.inputs(), name, &Port::name) > 0) carry.emplace(output.name, name);
    }
  }
  if (carry.empty())
    fail(
        "no output is named present.* after an input past_key_values.*; say in `carry` which output goes to which input");
  return carry;
}

Carries check_carries(const Network& network, const std::map<std::string, std::string>& carry) {
  Carries carries;
  for (const auto& [output, input] : carry.empty() ? pair_caches(network) : carry) {
    if (std::ranges::count(network.outputs(), output, &Port::name) == 0) {
      std::vector<std::string> names(network.outputs().size());
      std::ranges::transform(network.outputs(), names.begin(), &Port::name);
      fail("there is no output named {:?}; the outputs are {}", output, names);
    }
    if (!carries.emplace(&find_input(network.inputs(), input) - network.inputs().data(), output).second)
      fail("two outputs are carried to the input {:?}", input);
  }
  return carries;
}

/// The value of one carried input.
struct Cache {
  /// Where an axis of the batch gets its extent.
  struct Batch {
    std::size_t input;
    int input_axis;
    int axis;
  };

  /// Gives the array exactly these capacities, which must hold the extents.
  void reserve(const Shape& capacities) {
    if (array.shape() == capacities) return;
    const Array larger = runtime::mirrored(Array::uninitialized(array.dtype(), capacities));
    copy_front(runtime::fetched(array), runtime::touched(larger));
    array = larger;
  }

  Array dense() const {
    Array copy = Array::uninitialized(array.dtype(), extents);
    copy_front(runtime::fetched(array), copy);
    return copy;
  }

  void assign(const Array& value) {
    array = runtime::mirrored(runtime::on_host(value).copy());
    extents = value.shape();
  }

  void copy_front(const Array& from, const Array& into) const {
    const ir::Layout source{extents, ir::Layout::row_major(from.shape()).strides};
    const ir::Layout target{extents, ir::Layout::row_major(into.shape()).strides};
    ops::copy(ops::view_of(from, source), ops::view_of(into, target));
  }

  Array array;
  Shape extents;
  Array spare;  ///< Where the next value goes, if not in place.
  std::optional<Batch> batch;
};

}  // namespace

class StatefulModel::Impl {
 public:
  Impl(std::shared_ptr<Runner> runner, const std::map<std::string, std::string>& carry)
      : runner_(std::move(runner)),
        carries_(&runner_->intern(check_carries(runner_->network(), carry))),
        arguments_(ports().size()) {
    for (std::size_t i = 0; i < ports().size(); ++i) {
      if (!carries_->contains(i)) inputs.push_back(ports()[i]);
    }
    std::ranges::copy_if(runner_->network().outputs(), std::back_inserter(outputs), [&](const Port& port) {
      return std::ranges::none_of(*carries_, [&](const auto& each) { return each.second == port.name; });
    });
  }

  NamedArrays run(const NamedArrays& given) {
    const std::scoped_lock lock(mutex_);
    const FloatMode mode(false);
    return runner_->naming_file([&] {
      const bool is_replaced = take_arguments(given);
      if (!caches_.empty() && !is_replaced) return step(caches_);
      Caches caches = first_caches(given);  // which are kept only if the step succeeds
      NamedArrays results = step(caches);
      caches_ = std::move(caches);
      return results;
    });
  }

  NamedArrays state() const {
    const std::scoped_lock lock(mutex_);
    NamedArrays values;
    for (const auto& [input, cache] : caches_) values[ports()[input].name] = cache.dense();
    return values;
  }

  void reset() {
    const std::scoped_lock lock(mutex_);
    caches_.clear();
  }

  std::vector<Port> inputs;
  std::vector<Port> outputs;

 private:
  using Caches = std::map<std::size_t, Cache>;

  const std::vector<Port>& ports() const { return runner_->network().inputs(); }

  /// Returns whether any carried input is among them.
  bool take_arguments(const NamedArrays& given) {
    std::size_t found = 0;
    bool is_replaced = false;
    for (std::size_t i = 0; i < ports().size(); ++i) {
      const auto entry = given.find(ports()[i].name);
      const Array* array = entry != given.end() ? &entry->second : nullptr;
      if (array != nullptr) check_input(ports()[i], array->dtype(), array->shape());
      found += array != nullptr ? 1 : 0;
      is_replaced = is_replaced || (array != nullptr && carries_->contains(i));
      arguments_[i] = {array != nullptr ? &array->shape() : nullptr, array};
    }
    if (found < given.size()) {
      for (const auto& [name, value] : given) find_input(ports(), name);  // refuses the stray one
    }
    for (std::size_t i = 0; i < ports().size(); ++i) {
      if (arguments_[i].array == nullptr && !carries_->contains(i) && ports()[i].name != kHasCache)
        refuse_missing(ports()[i]);
    }
    return is_replaced;
  }

  /// The axis of a given input that has this name; or for no name, the first open axis that leads one.
  std::optional<Cache::Batch> find_batch(const std::string& symbol, int axis) const {
    for (std::size_t i = 0; i < ports().size(); ++i) {
      if (arguments_[i].array == nullptr || carries_->contains(i) || !ports()[i].shape) continue;
      for (int own = 0; const Dim& dim : *ports()[i].shape) {
        if (!dim.size && (symbol.empty() ? own == 0 : dim.symbol == symbol))
          return Cache::Batch{i, own, axis};
        ++own;
      }
    }
    return std::nullopt;
  }

  /// Zeros, with the batch of the given inputs, and nothing along any other open axis.
  Cache empty_cache(const Port& port) const {
    if (!port.shape)
      fail("the input {:?} has no declared shape, so its first value must be given", port.name);
    Cache cache;
    Shape shape;
    for (const auto& [size, symbol] : *port.shape) {
      const int axis = static_cast<int>(shape.size());
      shape.push_back(size.value_or(0));
      if (size || cache.batch) continue;
      const std::optional<Cache::Batch> named = find_batch(symbol, axis);
      cache.batch = axis == 0 && !named ? find_batch({}, axis) : named;
      if (cache.batch && cache.batch->input_axis != 0 && axis != 0) cache.batch.reset();
      if (cache.batch) shape.back() = (*arguments_[cache.batch->input].shape)[cache.batch->input_axis];
    }
    cache.assign(Array::zeros(port.dtype, shape));
    return cache;
  }

  Caches first_caches(const NamedArrays& given) const {
    Caches caches;
    for (const auto& [input, output] : *carries_) {
      const Port& port = ports()[input];
      const auto value = given.find(port.name);
      Cache& cache = caches[input] = port.shape || value == given.end() ? empty_cache(port) : Cache();
      if (value != given.end()) {
        cache.assign(value->second);
      } else if (!caches_.empty()) {
        cache.assign(caches_.at(input).dense());
      }
    }
    return caches;
  }

  NamedArrays step(Caches& caches) {
    bool has_past = false;
    for (const auto& [input, cache] : caches) {
      arguments_[input] = {&cache.extents, nullptr};
      has_past = has_past || element_count(cache.extents) > 0;
      if (!cache.batch) continue;
      const auto [source, source_axis, axis] = *cache.batch;
      if (const std::int64_t size = (*arguments_[source].shape)[source_axis]; size != cache.extents[axis]) {
        fail(
            "the state is for a batch of {}, but the input {:?} has one of {}; reset the state to change that",
            cache.extents[axis], ports()[source].name, size);
      }
    }
    for (std::size_t i = 0; i < ports().size(); ++i) {
      const Array& flag = flags_.at(has_past ? 1 : 0);
      if (arguments_[i].shape == nullptr) arguments_[i] = {&flag.shape(), &flag};
    }
    const auto advance = [&] { return runner_->with_enough_capacity([&] { return run_plan(caches); }); };
    return has_past ? with_context([&] { return describe(caches); }, advance) : advance();
  }

  /// The context of a failure, whose cause is often that a cache has outgrown a table of positions.
  std::string describe(const Caches& caches) const {
    const auto& [input, cache] = *caches.begin();
    for (std::size_t axis = 0; ports()[input].shape && axis < cache.extents.size(); ++axis) {
      if ((*ports()[input].shape)[axis].size || (cache.batch && std::cmp_equal(cache.batch->axis, axis)))
        continue;
      return fmt::format("after {} positions in the state, which may be the model's limit",
                         cache.extents[axis]);
    }
    return "with the state as it was";
  }

  NamedArrays run_plan(Caches& caches) {
    SymbolValues values;
    const std::shared_ptr<NetworkPlan> plan = runner_->plan_for(arguments_, values, carries_);
    if (plan->plan == nullptr) return run_with_copies(caches);

    const auto is_in_place = [&](const NetworkPlan::Update& update) {
      return plan->signature.inputs()[update.input].port == update.port;
    };
    memory_.resize(plan->plan->inputs.size() + plan->plan->outputs.size());
    for (auto& [input, cache] : caches) {
      const Signature::Input& form = plan->signature.inputs()[input];
      if (!form.port) continue;
      cache.reserve(form.capacities);
      memory_[*form.port] = runtime::memory_of(cache.array);
    }
    for (const NetworkPlan::Update& update : plan->updates) {
      if (is_in_place(update)) continue;
      const auto& [dtype, shape] = plan->plan->inputs[update.port].type;
      Array& spare = caches.at(update.input).spare;
      if (spare.shape() != shape || spare.dtype() != dtype)
        spare = runtime::mirrored(Array::uninitialized(dtype, shape));
      memory_[update.port] = runtime::memory_of(spare);
    }

    NamedArrays results = runner_->run(*plan, arguments_, values, memory_);
    for (const NetworkPlan::Update& update : plan->updates) {
      Cache& cache = caches.at(update.input);
      if (!is_in_place(update)) std::swap(cache.array, cache.spare);
      for (std::size_t axis = 0; axis < cache.extents.size(); ++axis)
        cache.extents[axis] = update.extents[axis].value(values);
    }
    return results;
  }

  /// For a network that is several plans.
  NamedArrays run_with_copies(Caches& caches) const {
    NamedArrays all;
    for (std::size_t i = 0; i < ports().size(); ++i)
      all[ports()[i].name] = caches.contains(i) ? caches.at(i).dense() : *arguments_[i].array;
    NamedArrays results = runner_->run(all);
    for (const auto& [input, output] : *carries_) {
      const Array& next = results.at(output);
      if (next.size() > 0) check_input(ports()[input], next.dtype(), next.shape());
    }
    for (const auto& [input, output] : *carries_) {
      if (results.at(output).size() > 0) caches.at(input).assign(results.at(output));
    }
    for (const auto& [input, output] : *carries_) results.erase(output);
    return results;
  }

  std::shared_ptr<Runner> runner_;
  const Carries* carries_;
  mutable Mutex mutex_;
  Caches caches_;  // empty until a step has succeeded
  // These are kept, since a step allocates nothing.
  std::vector<Argument> arguments_;
  std::vector<runtime::PortMemory> memory_;
  std::array<Array, 2> flags_ = {Array::from<bool>({1}, {false}), Array::from<bool>({1}, {true})};
};

StatefulModel Model::stateful(const std::map<std::string, std::string>& carry) const {
  return runner_->naming_file(
      [&] { return StatefulModel(std::make_unique<StatefulModel::Impl>(runner_, carry)); });
}

StatefulModel::StatefulModel(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
StatefulModel::StatefulModel(StatefulModel&&) noexcept = default;
StatefulModel& StatefulModel::operator=(StatefulModel&&) noexcept = default;
StatefulModel::~StatefulModel() = default;

const std::vector<Port>& StatefulModel::inputs() const { return impl_->inputs; }
const std::vector<Port>& StatefulModel::outputs() const { return impl_->outputs; }
NamedArrays StatefulModel::run(const NamedArrays& inputs) { return impl_->run(inputs); }
NamedArrays StatefulModel::state() const { return impl_->state(); }
void StatefulModel::reset() { impl_->reset(); }

}  // namespace plait::nn
