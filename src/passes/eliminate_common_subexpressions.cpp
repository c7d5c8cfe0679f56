// Value numbering. Bags with the same contents get the same number, and a Bag gets a new one whenever it is
// written. Two instructions that apply equal ops to equal views of the same numbers give the same results.
//
// This runs before epilogues are fused, which would make two equal products differ, but after attention is,
// since sharing the scores would mean storing them.
#include <algorithm>
#include <bit>
#include <optional>

#include "ir/constant.hpp"
#include "ir/table.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

/// A cheap result is computed again, rather than kept in memory for more instructions than this.
constexpr std::size_t kLongestWaitOfCheapResult = 64;
/// An instruction is compared with at most this many in its bucket, so compilation stays linear.
constexpr int kMostCandidates = 128;

/// An Eval or a Copy, at its place in the program.
struct Expression {
  /// This is computed on demand, since most instructions have no candidate to be compared with.
  std::size_t op_hash() {
    if (!known_op_hash) known_op_hash = instr->as<ir::Eval>()->op()->hash();
    return *known_op_hash;
  }

  ir::Instr* instr;
  std::size_t position;
  /// The numbers that its operands had when it ran. Constants have none, and are compared by their keys.
  std::vector<std::size_t> numbers{};
  /// A hash of those numbers, and of the operands' layouts.
  std::size_t hash = 0;
  /// The one before it in its bucket.
  std::optional<std::size_t> previous{};
  std::optional<std::size_t> known_op_hash{};
};

bool are_equal(Expression& a, Expression& b) {
  const auto are_alike = [](const ir::Object* x, const ir::Object* y) {
    return x->layout() == y->layout() &&
           (!is_constant(*x) || x->bag().constant()->key().name == y->bag().constant()->key().name);
  };
  if (a.hash != b.hash || a.numbers != b.numbers ||
      !std::ranges::equal(a.instr->operands(), b.instr->operands(), are_alike) ||
      !std::ranges::equal(a.instr->results(), b.instr->results(), are_alike))
    return false;
  const auto* first = a.instr->as<ir::Eval>();
  const auto* second = b.instr->as<ir::Eval>();
  if (first == nullptr || second == nullptr) return first == second;
  return a.op_hash() == b.op_hash() && *first->op() == *second->op();
}

bool is_worth_merging(const Expression& original, const Expression& repeat) {
  if (!is_cheap(*repeat.instr)) return true;
  // Most copies are removed later, which a second reader could prevent.
  if (repeat.instr->as<ir::Copy>() != nullptr) return false;
  if (original.instr->parent() != repeat.instr->parent() ||
      repeat.position - original.position > kLongestWaitOfCheapResult)
    return false;
  // If each would be fused into a reader of its own, sharing them would add a step.
  const ir::Instr* first_reader = fusing_reader(*original.instr);
  const ir::Instr* second_reader = fusing_reader(*repeat.instr);
  return first_reader == nullptr || second_reader == nullptr || first_reader == second_reader;
}

class ValueNumbering {
 public:
  explicit ValueNumbering(std::size_t instructions) : latest_(std::bit_ceil(2 * instructions + 2)) {
    available_.reserve(instructions);
  }

  bool has_merged() const { return has_merged_; }

  void visit(const ir::Block& block) {
    const std::size_t outer_count = available_.size();
    for (ir::Instr *instr = block.head(), *next = nullptr; instr != nullptr; instr = next) {
      next = instr->next();
      ++position_;
      if (only_makes_temporaries(*instr)) {
        add(expression_of(*instr));
        continue;
      }
      forget_writes(*instr);
      if (const auto* loop = instr->as<ir::Loop>()) {
        // From the second turn on, even the first instruction follows all the writes of the body.
        for (const ir::Instr* inner : loop->body().instructions()) forget_writes(*inner);
      }
      for (const ir::Block* inner : instr->blocks()) visit(*inner);
    }
    // What a Block computes is available only inside it.
    for (; available_.size() > outer_count; available_.pop_back())
      bucket_of(available_.back()) = available_.back().previous;
  }

 private:
  static constexpr std::size_t kUnnumbered = 0;

  /// The last available expression in its bucket.
  std::optional<std::size_t>& bucket_of(const Expression& expression) {
    constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15;  // Fibonacci hashing
    return latest_[expression.hash * kGolden >> (64 - std::countr_zero(latest_.size()))];
  }

  void forget_writes(const ir::Instr& instr) {
    for (const ir::Bag* bag : instr.writes()) numbers_[*bag] = kUnnumbered;
  }

  std::size_t number_of(const ir::Bag& bag) {
    std::size_t& number = numbers_[bag];
    if (number == kUnnumbered && bag.kind() != Kind::constant) number = ++last_number_;
    return number;
  }

  Expression expression_of(ir::Instr& instr) {
    Expression expression{&instr, position_};
    const auto mix = [&](std::size_t word) { expression.hash = expression.hash * 1'000'003 + word; };
    expression.numbers.reserve(instr.operands().size());
    for (const ir::Object* operand : instr.operands()) {
      mix(expression.numbers.emplace_back(number_of(operand->bag())));
      mix(operand->layout().offset);
      mix(operand->layout().size());
    }
    return expression;
  }

  void add(Expression expression) {
    std::optional<std::size_t>& latest = bucket_of(expression);
    std::optional<std::size_t> candidate = latest;
    for (int tries = 0; candidate && tries < kMostCandidates;
         ++tries, candidate = available_[*candidate].previous) {
      if (!are_equal(available_[*candidate], expression)) continue;
      if (merge(available_[*candidate], expression)) return;
      break;
    }
    expression.previous = std::exchange(latest, available_.size());
    available_.push_back(std::move(expression));
  }

  /// Returns whether the repeat is gone. One that stays still gets the original's numbers, so that costly
  /// work on its results is merged.
  bool merge(const Expression& original, const Expression& repeat) {
    const auto can_be_replaced = [](const ir::Object* result) { return is_malleable(result->bag()); };
    const bool merges =
        std::ranges::all_of(repeat.instr->results(), can_be_replaced) && is_worth_merging(original, repeat);
    for (std::size_t slot = 0; slot < repeat.instr->results().size(); ++slot) {
      ir::Bag& first = original.instr->result(slot).bag();
      ir::Bag& second = repeat.instr->result(slot).bag();
      const std::size_t number = number_of(first);
      numbers_[second] = number;
      if (merges) second.replace_with(first);
    }
    if (merges) repeat.instr->erase();
    has_merged_ = has_merged_ || merges;
    return merges;
  }

  ir::Table<std::size_t> numbers_;
  std::size_t last_number_ = kUnnumbered;
  std::vector<Expression> available_;
  std::vector<std::optional<std::size_t>> latest_;
  std::size_t position_ = 0;
  bool has_merged_ = false;
};

}  // namespace

void eliminate_common_subexpressions(ir::Module& module, const Target& target) {
  ValueNumbering numbering(module.instructions().size());
  for (const ir::Block* program = module.head(); program != nullptr; program = program->next())
    numbering.visit(*program);
  if (numbering.has_merged()) remove_dead_code(module, target);
}

}  // namespace plait::passes
