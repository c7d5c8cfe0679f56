// An iterative solver's time is its trips through memory. Updates, dot products and a sparse product that
// work on the same vectors can share one.
#include <algorithm>
#include <utility>

#include "ops/reduce.hpp"
#include "ops/vector_sweep.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace plait::passes {
namespace {

using ops::Elementwise;
using ops::op_of;

/// How far ahead to look for members.
constexpr int kLookAhead = 32;

bool is_vector(const ir::Object& object) {
  return object.shape().size() == 1 && object.shape()[0] > 1 && object.layout().strides[0] == 1 &&
         is_wide_float(object.dtype());
}

/// The type of the vectors that `instr` sweeps over, if it could be part of a sweep.
std::optional<ir::Type> swept_type(const ir::Instr& instr) {
  if (const auto* reduce = op_of<ops::Reduce>(instr)) {
    if (reduce->kind() != ops::Reduce::Kind::sum || !is_vector(instr.operand(0))) return std::nullopt;
    return instr.operand(0).type();
  }
  const auto* expression = op_of<Elementwise>(instr);
  if ((expression == nullptr && op_of<ops::SparseProduct>(instr) == nullptr) || !is_vector(instr.result()))
    return std::nullopt;
  ir::Type type = instr.result().type();
  const auto has_type = [&](const Elementwise::Node& node) { return node.dtype == type.dtype; };
  const auto is_plain = [&](const ir::Object* operand) {
    return operand->dtype() == type.dtype && (operand->layout().strides[0] == 0 || is_vector(*operand));
  };
  if (expression != nullptr && !(std::ranges::all_of(expression->nodes(), has_type) &&
                                 std::ranges::all_of(instr.operands(), is_plain)))
    return std::nullopt;
  return type;
}

bool intersect(const std::vector<ir::Bag*>& a, const std::vector<ir::Bag*>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

bool can_swap(const ir::Instr& a, const ir::Instr& b) {
  return !intersect(a.writes(), b.reads()) && !intersect(a.reads(), b.writes()) &&
         !intersect(a.writes(), b.writes());
}

class Group {
 public:
  explicit Group(ir::Instr& first) : members_{&first} {}

  std::size_t size() const { return members_.size(); }

  /// Takes `instr` if that is sound, and saves a trip through some vector.
  bool take(ir::Instr& instr) {
    if (is_product(instr) || swept_type(instr) != swept_type(*members_[0])) return false;
    int values = value_count(instr);
    bool shares = false;
    for (const ir::Instr* member : members_) {
      if (!can_follow(*member, instr)) return false;
      values += value_count(*member);
      shares = shares || std::ranges::any_of(instr.operands(), [&](const ir::Object* operand) {
                 const auto is_it = [&](const ir::Object* other) { return same_view(*operand, *other); };
                 return is_vector(*operand) &&
                        (is_it(&member->result()) || std::ranges::any_of(member->operands(), is_it));
               });
    }
    if (!shares || values > Elementwise::kMaxValues) return false;
    members_.push_back(&instr);
    return true;
  }

  /// Replaces the members with one instruction, where the first stood.
  void fuse(ir::Module& module) const {
    ir::Instr& first = *members_[0];
    const auto product = std::dynamic_pointer_cast<const ops::SparseProduct>(first.as<ir::Eval>()->op());
    // The vector that each value is so far. The latest counts, since a member may overwrite an operand.
    std::vector<ir::Object*> holders = loaded_values();
    const int operand_count = static_cast<int>(holders.size());
    std::vector<ir::Object*> operands = product != nullptr ? operands_of(first) : std::vector<ir::Object*>();
    operands.insert(operands.end(), holders.begin() + (product != nullptr ? 1 : 0), holders.end());

    std::vector<Elementwise::Node> nodes;
    std::vector<ops::VectorSweep::Result> outcomes;
    std::vector<ir::Object*> results;
    for (ir::Instr* member : members_) {
      int value = is_product(*member) ? 0 : latest(holders, member->operand(0));
      if (const auto* expression = op_of<Elementwise>(*member)) {
        const int first_node = static_cast<int>(holders.size()) - expression->operand_count();
        for (Elementwise::Node node : expression->nodes()) {
          for (int& argument : std::span(node.arguments).first(arity(node.function))) {
            argument = argument < expression->operand_count() ? latest(holders, member->operand(argument))
                                                              : first_node + argument;
          }
          nodes.push_back(node);
        }
        holders.resize(operand_count + nodes.size());
        holders.back() = &member->result();
        value = static_cast<int>(holders.size()) - 1;
      }
      if (!is_needed(*member)) continue;
      outcomes.push_back({value, is_sum(*member)});
      results.push_back(&member->result());
    }

    ir::Eval& sweep = module.create_eval(
        std::make_shared<ops::VectorSweep>(product, Elementwise(operand_count, nodes), outcomes), operands,
        results);
    sweep.label = first.label;
    first.parent()->insert(&first, sweep);
    for (ir::Instr* member : members_) member->erase();
  }

 private:
  static bool is_product(const ir::Instr& instr) { return op_of<ops::SparseProduct>(instr) != nullptr; }
  static bool is_sum(const ir::Instr& instr) { return op_of<ops::Reduce>(instr) != nullptr; }

  /// An upper bound, which also bounds the number of results.
  static int value_count(const ir::Instr& instr) {
    const auto* expression = op_of<Elementwise>(instr);
    return expression != nullptr ? expression->value_count() : 1;
  }

  /// Whether each element of `later` needs no more of `earlier` to be done than the same element.
  static bool can_follow(const ir::Instr& earlier, const ir::Instr& later) {
    const auto clashes = [](const ir::Instr& writer, const ir::Object* operand) {
      return &operand->bag() == &writer.result().bag() &&
             (is_sum(writer) || !same_view(*operand, writer.result()));
    };
    const auto is_overwritten = [&](const ir::Object* operand) {
      return is_product(earlier) ? &operand->bag() == &later.result().bag() : clashes(later, operand);
    };
    return &earlier.result().bag() != &later.result().bag() &&
           std::ranges::none_of(earlier.operands(), is_overwritten) &&
           std::ranges::none_of(later.operands(),
                                [&](const ir::Object* operand) { return clashes(earlier, operand); });
  }

  /// The last value that `view` holds, or -1.
  static int latest(const std::vector<ir::Object*>& holders, const ir::Object& view) {
    int value = static_cast<int>(holders.size()) - 1;
    while (value >= 0 && (holders[value] == nullptr || !same_view(*holders[value], view))) --value;
    return value;
  }

  /// The product, if there is one, and then each operand that no earlier member computes.
  std::vector<ir::Object*> loaded_values() const {
    std::vector<ir::Object*> loaded;
    std::vector<ir::Object*> computed;
    for (const ir::Instr* member : members_) {
      if (is_product(*member)) {
        loaded.push_back(&member->result());
        continue;
      }
      for (ir::Object* operand : member->operands()) {
        if (latest(loaded, *operand) < 0 && latest(computed, *operand) < 0) loaded.push_back(operand);
      }
      computed.push_back(&member->result());
    }
    return loaded;
  }

  bool is_needed(const ir::Instr& member) const {
    const ir::Bag& bag = member.result().bag();
    const auto is_outside = [&](const ir::Instr* reader) {
      return std::ranges::count(members_, reader) == 0;
    };
    return &member == members_.back() || bag.kind() != Kind::temporary ||
           std::ranges::any_of(bag.readers(), is_outside);
  }

  std::vector<ir::Instr*> members_;
};

void fuse_from(ir::Module& module, ir::Instr& first) {
  Group group(first);
  std::vector<const ir::Instr*> passed;
  ir::Instr* next = first.next();
  for (int distance = 0; next != nullptr && is_pure(*next) && distance < kLookAhead;
       ++distance, next = next->next()) {
    const bool can_rise = swept_type(*next) && std::ranges::all_of(passed, [&](const ir::Instr* other) {
                            return can_swap(*other, *next);
                          });
    if (!can_rise || !group.take(*next)) passed.push_back(next);
  }
  if (group.size() > 1) group.fuse(module);
}

}  // namespace

void fuse_vectors(ir::Module& module, const Target& target) {
  if (target.keeps_variables) return;
  for (ir::Instr* instr : module.instructions()) {
    if (instr->parent() != nullptr && swept_type(*instr)) fuse_from(module, *instr);
  }
}

}  // namespace plait::passes
