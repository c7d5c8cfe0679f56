#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/page_pool.hpp"
#include "ir/table.hpp"
#include "plait/options.hpp"
#include "runtime/constant_cache.hpp"
#include "runtime/length.hpp"
#include "runtime/plan.hpp"

namespace plait::runtime {

/// A tensor at run time. The layout's offset counts from `base`.
struct Placed {
  Address base;
  DType dtype;
  ir::Layout layout;
  /// Empty, or else one for each axis.
  std::vector<Length> lengths{};

  Length length(int axis) const { return lengths.empty() ? Length(layout.shape[axis]) : lengths[axis]; }
  /// Where the element at index zero lies.
  Address origin() const { return {base.region, base.offset + layout.offset * size_of(dtype)}; }
  /// Another view, which has no lengths.
  Placed with(ir::Layout other) const { return {base, dtype, std::move(other)}; }
};

/// A tensor that has lengths, with its bytes at capacity.
struct OpenTensor {
  std::vector<Length> lengths;
  double bytes;
};

/// Data in the form that a kernel wants, such as packed weights.
struct Derivation {
  /// Names the method and its every parameter, layouts included, since equal recipes on equal sources share
  /// one result.
  std::string recipe;
  std::vector<const ir::Bag*> sources;
  std::size_t bytes;
  std::int64_t tasks;
  /// `sources` are the starts of the Bags, which need not be aligned.
  std::function<void(std::byte* result, std::span<const std::byte* const> sources, std::int64_t task)> run;

  static constexpr std::size_t kMaxSources = 4;
};

/// What a back end lowers instructions into.
class PlanBuilder {
 public:
  /// `module` has been through the passes, and `options` has no default left open. Each of its constants is
  /// freed once the last instruction that reads it has been lowered.
  PlanBuilder(ir::Module& module, const Options& options, ConstantCache& cache);

  int threads() const { return plan_->threads; }
  Math math() const { return math_; }
  /// Whether Plans for other shapes are expected, which would share what is derived from constants.
  bool expects_more_plans() const { return cache_->expects_more_plans; }
  /// As in ConstantCache.
  bool generates_tokens() const { return cache_->generates_tokens; }

  /// Starts on the next instruction, whose steps take over the scratch of the one before.
  void begin(const ir::Instr& instr);

  /// Where steps find a Bag or an Object. A constant is copied, or stays in a snapshot, so that no Plan
  /// depends on a file or a caller.
  Address address_of(const ir::Bag& bag);
  Placed place(const ir::Object& object);
  /// Those of `place`, for an Object whose elements are not wanted where they lie.
  std::vector<Length> lengths_of(const ir::Object& object);

  /// Memory that all the steps of this instruction share.
  Address scratch(std::size_t bytes);

  /// Derives the data now if its sources are all constant, and otherwise in a step of each run.
  Address derive(const Derivation& derivation);
  /// Derives a finding about constants, which later Plans need not make again.
  std::span<const std::byte> inspect(const Derivation& derivation);

  void add(Step step);

  /// Has `initialize` set up `state` in each new arena, unless an earlier instruction has seen to that.
  void initialize_once(const ir::Bag& state, std::function<void(const Frame&)> initialize);

  /// The number of steps that have been added so far.
  std::size_t step_count() const { return plan_->steps.size(); }

  std::shared_ptr<Plan> finish() { return std::move(plan_); }

 private:
  void free_spent_constants();
  Address derive_now(const Derivation& derivation);
  Address add_constant(const Buffer& buffer, std::size_t bytes);
  void check_memory(std::size_t more = 0) const;

  std::shared_ptr<Plan> plan_ = std::make_shared<Plan>();
  Math math_;
  std::size_t max_memory_;
  ConstantCache* cache_;
  PagePool pages_;
  std::size_t made_bytes_ = 0;  // of the constants that the cache lacked
  ir::Table<const ir::Instr*> last_readers_;
  ir::Table<Address> addresses_;
  std::unordered_map<const std::byte*, std::uint32_t> regions_;  // of the constants

  std::unordered_set<const ir::Bag*> initialized_;

  const ir::Instr* instr_ = nullptr;
  double instr_flops_ = 0;
  double instr_bytes_ = 0;
  std::shared_ptr<const std::vector<OpenTensor>> open_tensors_;  // of the instruction, or null
  std::size_t scratch_used_ = 0;
};

}  // namespace plait::runtime
