#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "ir/print.hpp"
#include "ir/table.hpp"

namespace plait::ir {
namespace {

using Kind = Bag::Kind;

bool has_one_writer(Kind kind) { return kind == Kind::temporary || kind == Kind::output; }

bool fills(const Object& object) {
  const Layout& layout = object.layout();
  return layout.size() == object.bag().size() && layout.is_dense() && layout.bounds().first == 0;
}

bool fills(const Shuffle& shuffle) {
  std::unordered_set<std::int64_t> written;
  for (const Shuffle::Move& move : shuffle.moves) written.insert(move.into);
  return std::ssize(written) == shuffle.into()->size();
}

/// Conservative: each axis must step over all that lies inside it.
bool may_overlap_itself(const Layout& layout) {
  if (layout.size() == 0 || layout.is_dense()) return false;
  std::vector<int> order = layout.order();
  std::ranges::reverse(order);
  std::int64_t span = 1;
  for (const int axis : order) {
    if (layout.shape[axis] > 1 && std::abs(layout.strides[axis]) < span) return true;
    span += std::abs(layout.strides[axis]) * (layout.shape[axis] - 1);
  }
  return false;
}

/// Whether `instr` may both read and write `bag`.
bool updates_safely(const Instr& instr, const Bag& bag) {
  const auto* eval = instr.as<Eval>();
  if (eval == nullptr || eval->op() == nullptr || std::ranges::count(instr.operands(), nullptr) > 0)
    return instr.as<Execute>() != nullptr;
  for (std::size_t slot = 0; slot < instr.results().size(); ++slot) {
    const Object* result = instr.results()[slot];
    if (result != nullptr && &result->bag() == &bag && !eval->can_write_over(bag, slot, result->layout()))
      return false;
  }
  return true;
}

class Verifier {
 public:
  std::vector<std::string> run(const Module& module) {
    for (const Bag* bag : module.bags()) check_bag(*bag);
    check_ports(module.inputs(), Kind::input);
    check_ports(module.outputs(), Kind::output);
    for (const Block* block = module.head(); block != nullptr; block = block->next())
      check_block(*block, module);
    for (const Bag* bag : module.bags()) {
      const bool is_port = bag->kind() == Kind::input || bag->kind() == Kind::output;
      if (is_port && !facts_[*bag].is_named)
        report("the {} {} has no name", to_string(bag->kind()), name_of(*bag));
      if (bag->kind() == Kind::output && !facts_[*bag].was_ever_written)
        report("{} is never written", name_of(*bag));
    }
    return faults_;
  }

 private:
  template <class... Args>
  void report(fmt::format_string<Args...> message, Args&&... args) {
    const std::string place = instr_ != nullptr ? fmt::format("in `{}`: ", to_string(*instr_)) : "";
    faults_.push_back(place + fmt::format(message, std::forward<Args>(args)...));
  }

  void check_bag(const Bag& bag) {
    if (bag.size() < 0) report("{} has a negative size", name_of(bag));
    if (bag.kind() == Kind::constant && bag.constant() == nullptr) {
      report("the constant {} has no value of its type and size", name_of(bag));
    }
    for (const Object* object : bag.objects()) {
      // The other rules cannot be checked on such a layout.
      if (object->layout().strides.size() != object->shape().size()) {
        fail("invalid IR: {} needs a stride for each axis", to_string(*object));
      }
      const auto [first, last] = object->layout().bounds();
      if (first < 0 || last > bag.size()) {
        report("{} spans elements [{}, {}) of a bag of {}", to_string(*object), first, last, bag.size());
      }
    }
  }

  void check_ports(const std::vector<Port>& ports, Kind kind) {
    std::unordered_set<std::string_view> names;
    for (const auto& [name, object, open_axes] : ports) {
      if (!names.insert(name).second) report("two {}s are named {:?}", to_string(kind), name);
      const bool is_updated = kind == Kind::input && object->bag().is_external;
      if (object->bag().kind() != (is_updated ? Kind::state : kind) ||
          std::exchange(facts_[object->bag()].is_named, true)) {
        report("{:?} needs an {} bag of its own", name, to_string(kind));
      }
      if (!fills(*object) || object->layout() != Layout::row_major(object->shape())) {
        report("{:?} must be a row-major view of its whole bag", name);
      }
    }
  }

  /// What a Block writes to temporaries is not there for whatever follows the Block.
  void check_block(const Block& block, const Module& module) {
    std::vector<const Bag*> born;
    for (const Instr* instr = block.head(); instr != nullptr; instr = instr->next()) {
      instr_ = instr;
      if (check_attached(*instr)) check_instr(*instr, module);
      check_order(*instr, born);
      instr_ = nullptr;
      for (const Block* inner : instr->blocks()) check_block(*inner, module);
    }
    for (const Bag* bag : born) facts_[*bag].is_written = false;
  }

  void check_instr(const Instr& instr, const Module& module) {
    if (instr.as<Eval>() != nullptr || instr.as<Copy>() != nullptr) check_types(instr);
    if (const auto* shuffle = instr.as<Shuffle>()) check_shuffle(*shuffle);
    if (const auto* transfer = instr.as<Transfer>())
      check_transfer(*transfer, module.streams.at(transfer->stream));
    if (instr.as<Break>() != nullptr || instr.as<Switch>() != nullptr) check_branch(instr);
    for (const Object* result : instr.results()) {
      if (may_overlap_itself(result->layout())) report("the result may write an element twice");
      if (has_one_writer(result->bag().kind()) && !fills(*result)) report("the result must fill its bag");
    }
  }

  void check_transfer(const Transfer& transfer, const Stream& stream) {
    const Object& tensor = transfer.tensor();
    if (tensor.dtype() != stream.type.dtype || tensor.layout().size() != element_count(stream.type.shape)) {
      report("the stream carries {} {}", stream.type.dtype, stream.type.shape);
    }
  }

  void check_branch(const Instr& instr) {
    const Object& selector = instr.operand(0);
    if (selector.layout().size() != 1 || is_float(selector.dtype()))
      report("the operand must be one integer or bool");
    const Instr* owner = instr.parent()->owner();
    if (instr.as<Break>() != nullptr && (owner == nullptr || owner->as<Loop>() == nullptr))
      report("it is not in a loop's body");
    if (instr.as<Switch>() != nullptr && instr.as<Switch>()->cases.size() + 1 != instr.blocks().size())
      report("there must be a block for each case, and one more");
  }

  bool check_attached(const Instr& instr) {
    const std::size_t before = faults_.size();
    for (std::size_t i = 0; i < instr.operands().size(); ++i) {
      if (instr.operands()[i] == nullptr) report("operand {} is not attached", i);
    }
    for (std::size_t i = 0; i < instr.results().size(); ++i) {
      if (instr.results()[i] == nullptr) report("result {} is not attached", i);
    }
    if (std::ranges::count(instr.direct_reads(), nullptr) +
            std::ranges::count(instr.direct_writes(), nullptr) >
        0)
      report("a bag is not attached");
    if (instr.as<Eval>() != nullptr && instr.as<Eval>()->op() == nullptr) report("no op is attached");
    return faults_.size() == before;
  }

  void check_types(const Instr& instr) {
    std::vector<Type> expected;
    try {
      const auto* eval = instr.as<Eval>();
      expected =
          eval != nullptr ? eval->op()->infer(eval->operand_types()) : std::vector{instr.operand(0).type()};
    } catch (const InputError& error) {
      return report("{}", error.what());
    }
    if (expected.size() != instr.results().size()) return report("there must be {} results", expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (instr.result(i).type() != expected[i]) {
        report("result {} must be {} {}", i, expected[i].dtype, expected[i].shape);
      }
    }
  }

  void check_shuffle(const Shuffle& shuffle) {
    if (shuffle.from()->dtype() != shuffle.into()->dtype()) report("the bags differ in type");
    for (const auto [from, into] : shuffle.moves) {
      if (from < 0 || from >= shuffle.from()->size() || into < 0 || into >= shuffle.into()->size()) {
        return report("the move from {} into {} is out of range", from, into);
      }
    }
    if (has_one_writer(shuffle.into()->kind()) && !fills(shuffle)) report("the result must fill its bag");
  }

  void check_order(const Instr& instr, std::vector<const Bag*>& born) {
    const std::vector<Bag*> reads = instr.reads();
    for (const Bag* bag : reads) {
      const bool starts_empty = has_one_writer(bag->kind()) || bag->kind() == Kind::shared;
      if (starts_empty && !facts_[*bag].is_written) report("{} is read before it is written", name_of(*bag));
    }
    for (const Bag* bag : instr.writes()) {
      if (bag->kind() == Kind::input || bag->kind() == Kind::constant) {
        report("the {} {} cannot be written", to_string(bag->kind()), name_of(*bag));
      }
      if (bag->kind() == Kind::state && std::ranges::count(reads, bag) > 0 && !updates_safely(instr, *bag)) {
        report("{} is both read and written; go through a temporary", name_of(*bag));
      }
      const bool first_here = !std::exchange(facts_[*bag].is_written, true);
      const bool first_ever = !std::exchange(facts_[*bag].was_ever_written, true);
      if (has_one_writer(bag->kind()) && !(bag->kind() == Kind::output ? first_here : first_ever))
        report("{} has a second writer", name_of(*bag));
      if (first_here) born.push_back(bag);
    }
  }

  struct Facts {
    bool is_named = false;
    bool is_written = false;  // earlier in the Blocks that are open
    bool was_ever_written = false;
  };

  const Instr* instr_ = nullptr;
  Table<Facts> facts_;
  std::vector<std::string> faults_;
};

}  // namespace

void verify(const Module& module) {
  const std::vector<std::string> faults = Verifier().run(module);
  if (!faults.empty()) fail("invalid IR:\n  {}", fmt::join(faults, "\n  "));
}

}  // namespace plait::ir
