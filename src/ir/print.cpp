#include "ir/print.hpp"

#include <array>

#include "base/element.hpp"
#include "base/fail.hpp"

namespace plait::ir {
namespace {

std::string describe(Layout layout) {
  std::string text = fmt::format("[{}]", fmt::join(layout.shape, ","));
  const std::int64_t offset = std::exchange(layout.offset, 0);
  if (layout.strides.size() != layout.shape.size() || layout != Layout::row_major(layout.shape)) {
    const bool named = layout.strides.size() == 4 && layout == Layout::channels_last(layout.shape);
    text += named ? "{nhwc}" : fmt::format("{{{}}}", fmt::join(layout.strides, ","));
  }
  return offset != 0 ? fmt::format("{}+{}", text, offset) : text;
}

std::string list(const std::vector<Object*>& objects) {
  std::vector<std::string> items;
  items.reserve(objects.size());
  for (const Object* object : objects)
    items.push_back(object != nullptr ? to_string(*object) : "<unattached>");
  return fmt::format("{}", fmt::join(items, ", "));
}

std::string declare(const Bag& bag) {
  std::string text =
      fmt::format("{} {}: {} x {}", to_string(bag.kind()), name_of(bag), bag.size(), bag.dtype());
  if (bag.kind() == Bag::Kind::constant && bag.value().size() == 1) {
    text += fmt::format(" = {:g}", to_vector<double>(bag.value())[0]);
  }
  if (const auto offset = bag.arena_offset()) text += fmt::format(" at {}", *offset);
  return text;
}

std::string statement(const Instr& instr) {
  if (const auto* shuffle = instr.as<Shuffle>()) {
    const auto name = [](const Bag* bag) { return bag != nullptr ? name_of(*bag) : "<unattached>"; };
    return fmt::format("{} = shuffle<{} moves>({})", name(shuffle->into()), shuffle->moves.size(),
                       name(shuffle->from()));
  }
  std::string op = "copy";
  if (const auto* eval = instr.as<Eval>()) {
    op = eval->op() != nullptr ? eval->op()->name() : "<no op>";
    if (eval->op() != nullptr && !eval->op()->attributes().empty())
      op += "<" + eval->op()->attributes() + ">";
  }
  return fmt::format("{} = {}({})", list(instr.results()), op, list(instr.operands()));
}

}  // namespace

std::string_view to_string(Bag::Kind kind) {
  static constexpr std::array kNames = {"input", "output", "constant", "state", "temporary", "shared"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string name_of(const Bag& bag) { return fmt::format("%{}", bag.id()); }

std::string to_string(const Object& object) { return name_of(object.bag()) + describe(object.layout()); }

std::string to_string(const Instr& instr) {
  return instr.label.empty() ? statement(instr) : fmt::format("{}  // {:?}", statement(instr), instr.label);
}

std::string to_string(const Module& module) {
  std::string text;
  const auto out = std::back_inserter(text);
  for (const Bag* bag : module.bags()) fmt::format_to(out, "{}\n", declare(*bag));
  for (const Port& port : module.inputs())
    fmt::format_to(out, "in {:?} = {}\n", port.name, to_string(*port.object));
  for (const Block* block = module.head(); block != nullptr; block = block->next()) {
    text += "block {\n";
    for (const Instr* instr = block->head(); instr != nullptr; instr = instr->next()) {
      fmt::format_to(out, "  {}\n", to_string(*instr));
    }
    text += "}\n";
  }
  for (const Port& port : module.outputs()) {
    fmt::format_to(out, "out {:?} = {}\n", port.name, to_string(*port.object));
  }
  return text;
}

}  // namespace plait::ir
