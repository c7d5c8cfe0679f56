#pragma once

#include <optional>
#include <vector>

#include "passes/rewrite.hpp"

namespace plait::passes {

/// Instructions that can share one loop over the elements of a shape, and so become one expression.
class LoopNest {
 public:
  /// The size of the loop that `instr` is, if that could be part of a nest; otherwise 0.
  static std::int64_t size_of(const ir::Instr& instr);

  /// Adds an instruction that runs after the others, if that is sound. Only the first may be a sparse
  /// product.
  bool add(ir::Instr& instr);

  std::size_t count() const { return members_.size(); }
  /// Whether `instr` reads a tensor that the loop has at hand, so that joining would save a trip to memory.
  bool serves(const ir::Instr& instr) const;
  /// Whether `instr` could as well run before all of the members as after them.
  bool is_independent_of(const ir::Instr& instr) const;

  /// Replaces the members with one instruction, where the first stood.
  void fuse(ir::Module& module) const;

 private:
  struct View {
    bool operator==(const View&) const = default;
    bool overlaps(const View& other) const;

    ir::Bag* bag;
    ir::Layout layout;
  };

  /// An instruction's views, in the shape of the loop.
  struct Member {
    ir::Instr* instr;
    std::vector<View> operands{};
    View result{};
    /// The axis that it reduces.
    std::optional<int> axis{};
    /// How many instructions outside the nest may yet need the result.
    std::size_t readers = 0;
  };

  static std::optional<Member> member_of(ir::Instr& instr, const Shape& shape);
  static bool can_follow(const Member& earlier, const Member& later);
  bool add(Member member);
  bool suits(const Member& member) const;
  bool computes(const View& view) const;

  Shape shape_;  // with no axis of extent 1
  std::vector<Member> members_;
  /// The operands that no member computes.
  std::vector<View> loaded_;
  int nodes_ = 0;
};

/// The Bags that some instructions use.
struct Footprint {
  explicit Footprint(const ir::Instr& instr) : reads(instr.reads()), writes(instr.writes()) {}

  void add(const Footprint& other);
  /// Whether neither writes what the other uses.
  bool can_swap_with(const Footprint& other) const;

  std::vector<ir::Bag*> reads;
  std::vector<ir::Bag*> writes;
};

}  // namespace plait::passes
