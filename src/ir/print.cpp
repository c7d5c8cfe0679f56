#include "ir/print.hpp"

#include <array>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "ir/vertex_set.hpp"

namespace plait::ir {
namespace {

std::string describe(const Length::Term& term) {
  std::string text = name_of(*term.bag) + (term.element != 0 ? fmt::format("@{}", term.element) : "");
  if (term.scale != 1) text = fmt::format("{}*{}", term.scale, text);
  if (term.offset != 0) text += fmt::format("{:+}", term.offset);
  return term.divisor != 1 ? fmt::format("({})/{}", text, term.divisor) : text;
}

/// Such as "%7 of 128", where the length is less than the capacity.
std::string describe(const Length& length, std::int64_t capacity) {
  if (length.least >= capacity) return fmt::to_string(capacity);
  std::vector<std::string> parts;
  if (length.least > 0 || length.terms.empty()) parts.push_back(fmt::to_string(length.least));
  for (const Length::Term& term : length.terms) parts.push_back(describe(term));
  return fmt::format("{} of {}", fmt::join(parts, "|"), capacity);
}

std::string describe(Layout layout, std::span<const Length> lengths) {
  std::vector<std::string> extents;
  for (std::size_t axis = 0; const std::int64_t extent : layout.shape)
    extents.push_back(describe(lengths.empty() ? Length{extent} : lengths[axis++], extent));
  std::string text = fmt::format("[{}]", fmt::join(extents, ","));
  const std::int64_t offset = std::exchange(layout.offset, 0);
  if (layout.strides.size() != layout.shape.size() || layout != Layout::row_major(layout.shape)) {
    const bool named = layout.strides.size() == 4 && layout == Layout::channels_last(layout.shape);
    text += named ? "{nhwc}" : fmt::format("{{{}}}", fmt::join(layout.strides, ","));
  }
  return offset != 0 ? fmt::format("{}+{}", text, offset) : text;
}

std::string list(std::span<Object* const> objects) {
  std::vector<std::string> items;
  items.reserve(objects.size());
  for (const Object* object : objects)
    items.push_back(object != nullptr ? to_string(*object) : "<unattached>");
  return fmt::format("{}", fmt::join(items, ", "));
}

std::string declare(const Bag& bag) {
  std::string text =
      fmt::format("{} {}: {} x {}", to_string(bag.kind()), name_of(bag), bag.size(), bag.dtype());
  if (bag.kind() == Bag::Kind::constant && bag.size() == 1 && bag.constant() != nullptr) {
    text += fmt::format(" = {:g}", to_vector<double>(bag.value())[0]);
  }
  if (const auto offset = bag.arena_offset()) text += fmt::format(" at {}", *offset);
  return bag.name.empty() ? text : fmt::format("{}  // {:?}", text, bag.name);
}

std::string list(std::span<Bag* const> bags) {
  std::vector<std::string> items;
  items.reserve(bags.size());
  for (const Bag* bag : bags) items.push_back(bag != nullptr ? name_of(*bag) : "<unattached>");
  return fmt::format("{}", fmt::join(items, ", "));
}

std::string operation(const Instr& instr) {
  if (const auto* eval = instr.as<Eval>()) return eval->op() != nullptr ? to_string(*eval->op()) : "<no op>";
  if (const auto* shuffle = instr.as<Shuffle>())
    return fmt::format("shuffle<{} moves>", shuffle->moves.size());
  if (const auto* execute = instr.as<Execute>())
    return fmt::format("execute<{} vertices>", execute->vertices()->vertices.size());
  if (const auto* transfer = instr.as<Transfer>()) {
    const std::string name = name_of_stream(*transfer);
    return fmt::format("transfer<stream {}{}>", transfer->stream,
                       name.empty() ? "" : fmt::format(" {:?}", name));
  }
  if (const auto* loop = instr.as<Loop>())
    return loop->count ? fmt::format("loop<{}>", *loop->count) : "loop";
  if (const auto* exit = instr.as<Break>()) return fmt::format("break<if {}>", exit->when);
  if (const auto* branch = instr.as<Switch>())
    return fmt::format("switch<{}>", fmt::join(branch->cases, ","));
  return "copy";
}

std::string statement(const Instr& instr) {
  const std::string written = list(instr.results()) + list(instr.direct_writes());
  return fmt::format("{}{}{}({}{})", written, written.empty() ? "" : " = ", operation(instr),
                     list(instr.operands()), list(instr.direct_reads()));
}

void print(const Block& block, std::size_t indent, std::string& text) {
  text.append(indent, ' ') += "block {\n";
  for (const Instr* instr = block.head(); instr != nullptr; instr = instr->next()) {
    text.append(indent + 2, ' ') += to_string(*instr) + "\n";
    for (const Block* inner : instr->blocks()) print(*inner, indent + 2, text);
  }
  text.append(indent, ' ') += "}\n";
}

}  // namespace

std::string_view to_string(Bag::Kind kind) {
  static constexpr std::array kNames = {"input", "output", "constant", "state", "temporary", "shared"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string name_of(const Bag& bag) { return fmt::format("%{}", bag.id()); }

std::string name_of_stream(const Transfer& transfer) {
  const Block* block = transfer.parent();
  while (block != nullptr && block->owner() != nullptr) block = block->owner()->parent();
  const Module* module = block != nullptr ? block->parent() : nullptr;
  return module != nullptr && transfer.stream < module->streams.size() ? module->streams[transfer.stream].name
                                                                       : "";
}

std::string to_string(const Object& object) {
  return name_of(object.bag()) + describe(object.layout(), object.lengths);
}

std::string to_string(const Instr& instr) {
  return instr.label.empty() ? statement(instr) : fmt::format("{}  // {:?}", statement(instr), instr.label);
}

std::string to_string(const Module& module) {
  std::string text;
  const auto out = std::back_inserter(text);
  for (const Bag* bag : module.bags()) fmt::format_to(out, "{}\n", declare(*bag));
  for (const Port& port : module.inputs())
    fmt::format_to(out, "in {:?} = {}\n", port.name, to_string(*port.object));
  for (std::size_t i = 0; i < module.streams.size(); ++i) {
    const auto& [name, kind, type] = module.streams[i];
    fmt::format_to(out, "stream {} {:?}: {} {}\n", i, name, type.dtype, type.shape);
  }
  for (const Block* block = module.head(); block != nullptr; block = block->next()) print(*block, 0, text);
  for (const Port& port : module.outputs()) {
    fmt::format_to(out, "out {:?} = {}\n", port.name, to_string(*port.object));
  }
  return text;
}

}  // namespace plait::ir
