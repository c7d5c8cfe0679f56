#include "report/dataflow.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "passes/labels.hpp"
#include "passes/plan_memory.hpp"
#include "report/chart.hpp"

namespace plait::report {
namespace {

using html::Ink;

constexpr std::size_t kMostFlowRows = 5000;
constexpr double kRowHeight = 19;

struct FlowRow {
  std::string operation;
  std::string shape;
  std::string label;
  html::Style style;
  std::set<std::size_t> sources{};
  std::size_t last_reader = 0;
  std::size_t lane = 0;
};

std::string operation_of(const ir::Instr& instr) {
  if (const auto* eval = instr.as<ir::Eval>()) return eval->op()->name();
  if (instr.as<ir::Loop>() != nullptr) return "loop";
  if (instr.as<ir::Switch>() != nullptr) return "switch";
  return instr.as<ir::Break>() != nullptr ? "break" : "copy";
}

/// A row has room for only one name. Its tooltip has them all.
std::string first_name(const std::string& label) {
  const std::vector<std::string_view> names = passes::names_in(label);
  return names.size() < 2 ? label : fmt::format("{} (+{})", names[0], names.size() - 1);
}

FlowRow row_of(const ir::Instr& instr) {
  std::string nesting;
  for (const ir::Instr* owner = instr.parent()->owner(); owner != nullptr; owner = owner->parent()->owner())
    nesting += "\u00b7 ";
  const auto* eval = instr.as<ir::Eval>();
  const double flops = eval != nullptr ? eval->op()->flops(eval->operand_types()) : 0;
  const auto elements = static_cast<double>(instr.results().empty() ? 0 : instr.result().layout().size());
  // An op that does several sums for each element of its result is where the work is.
  constexpr double kHeavy = 8;
  const Ink arithmetic = flops > kHeavy * elements ? Ink::orange : Ink::blue;
  return {nesting + operation_of(instr),
          instr.results().empty() ? "" : fmt::to_string(fmt::join(instr.result().shape(), "\u00d7")),
          instr.label,
          {flops > 0 ? arithmetic : Ink::grey, 1, to_string(instr)}};
}

std::vector<FlowRow> rows_of(const ir::Module& module) {
  std::vector<FlowRow> rows;
  std::map<const ir::Bag*, std::set<std::size_t>, ir::ById> writers;
  for (const auto& [name, object, open_axes] : module.inputs()) {
    writers[&object->bag()] = {rows.size()};
    rows.push_back(
        {"input", fmt::to_string(fmt::join(object->shape(), "\u00d7")), name, {Ink::green, 1, name}});
  }
  for (const ir::Instr* instr : module.instructions()) {
    if (rows.size() >= kMostFlowRows) break;
    FlowRow row = row_of(*instr);
    for (const ir::Bag* bag : instr->reads()) row.sources.insert(writers[bag].begin(), writers[bag].end());
    for (const std::size_t source : row.sources) rows[source].last_reader = rows.size();
    for (const ir::Object* result : instr->results()) {
      if (result->layout().size() == result->bag().size()) writers[&result->bag()].clear();
      if (result->bag().kind() == ir::Bag::Kind::output) row.style.ink = Ink::green;
    }
    for (const ir::Bag* bag : instr->writes()) writers[bag].insert(rows.size());
    rows.push_back(std::move(row));
  }
  return rows;
}

/// A result keeps the first lane that is free until its last reader. Returns how many that takes.
std::size_t assign_lanes(std::vector<FlowRow>& rows) {
  std::vector<std::size_t> free_from;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i].lane =
        std::ranges::find_if(free_from, [&](std::size_t row) { return row <= i; }) - free_from.begin();
    free_from.resize(std::max(free_from.size(), rows[i].lane + 1));
    free_from[rows[i].lane] = rows[i].last_reader;
  }
  return free_from.size();
}

/// The positions of the instructions during which a Bag holds its place in the arena.
struct Lifetime {
  const ir::Instr* first = nullptr;
  std::size_t begin = 0;
  std::size_t end = 0;
};

std::map<const ir::Bag*, Lifetime, ir::ById> lifetimes_in(const ir::Module& module) {
  const std::vector<ir::Instr*> instrs = module.instructions();
  // Where each instruction ends, with all that is inside it.
  std::map<const ir::Instr*, std::size_t, ir::ById> ends;
  for (std::size_t i = 0; i < instrs.size(); ++i) {
    for (const ir::Instr* outer = instrs[i]; outer != nullptr; outer = outer->parent()->owner())
      ends[outer] = i + 1;
  }
  ir::Table<const ir::Instr*> last_user = passes::last_users(module);
  std::map<const ir::Bag*, Lifetime, ir::ById> lifetimes;
  for (std::size_t i = 0; i < instrs.size(); ++i) {
    for (const std::vector<ir::Bag*>& bags : {instrs[i]->writes(), instrs[i]->reads()}) {
      for (const ir::Bag* bag : bags) {
        if (!bag->arena_offset()) continue;
        const ir::Instr* last = last_user[*bag];  // null for state, which is never freed
        lifetimes.try_emplace(bag, last != nullptr ? Lifetime{instrs[i], i, ends[last]}
                                                   : Lifetime{instrs[i], 0, instrs.size()});
      }
    }
  }
  return lifetimes;
}

}  // namespace

html::Figure draw_dataflow(const ir::Module& module, std::string_view title) {
  std::vector<FlowRow> rows = rows_of(module);
  const auto lanes = static_cast<double>(std::max<std::size_t>(assign_lanes(rows), 1));
  const double pitch = std::min(12.0, 110 / lanes);
  const auto place = [&](std::size_t lane, double row) {
    return html::Point{8 + pitch * static_cast<double>(lane), kRowHeight * (row + 0.5)};
  };
  const double width = html::Chart::kWidth - 20;  // beside a scroll bar
  html::Drawing drawing(width, kRowHeight * static_cast<double>(rows.size()));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (const std::size_t source : rows[i].sources) {
      const auto row = static_cast<double>(i);
      drawing.line({place(rows[source].lane, static_cast<double>(source)),
                    place(rows[source].lane, row - 0.6), place(rows[i].lane, row)},
                   {Ink::grey}, 1);
    }
  }
  const double left = 12 + pitch * lanes;
  constexpr double kCharacterWidth = 6.6;
  const auto label_room = static_cast<std::size_t>((width - left - 250) / kCharacterWidth);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const FlowRow& row = rows[i];
    const html::Point centre = place(row.lane, static_cast<double>(i));
    drawing.dot(centre, 4, {row.style.ink});
    drawing.text({left, centre.y}, html::shortened(row.operation, 22), {Ink::text, 1, row.style.tip});
    drawing.text({left + 240, centre.y}, html::shortened(row.shape, 15), {Ink::grey}, html::Anchor::end);
    drawing.text({left + 250, centre.y}, html::shortened(first_name(row.label), label_room),
                 {Ink::grey, 1, row.label});
  }
  const std::size_t count = module.instructions().size();
  const std::size_t shown = rows.size() - module.inputs().size();
  return {fmt::format("{}: {} instruction{}{}", title, count, count == 1 ? "" : "s",
                      shown < count ? fmt::format(", of which {} are shown", shown) : ""),
          drawing};
}

html::Figure draw_arena(const ir::Module& module) {
  const auto lifetimes = lifetimes_in(module);
  std::size_t top = 0;
  std::size_t total = 0;
  for (const auto& [bag, life] : lifetimes) {
    top = std::max(top, bag->arena_offset().value() + bag->size_bytes());
    total += bag->size_bytes();
  }
  html::Chart chart(
      {"instruction", html::Axis::Scale::count, static_cast<double>(module.instructions().size())},
      {"offset", html::Axis::Scale::bytes, static_cast<double>(top)}, 2 * html::Chart::kWidth);
  for (const auto& [bag, life] : lifetimes) {
    const auto offset = static_cast<double>(bag->arena_offset().value());
    html::Point low = chart.at(static_cast<double>(life.begin), offset);
    html::Point high =
        chart.at(static_cast<double>(life.end), offset + static_cast<double>(bag->size_bytes()));
    // A gap tells neighbours apart, and the smallest are still seen.
    high = {std::max(high.x - 1, low.x + 0.5), std::min(high.y + 1, low.y - 0.5)};
    const std::string tip = fmt::format("{}, from {} {}", format_bytes(bag->size_bytes()),
                                        operation_of(*life.first), life.first->label);
    chart.boxes({{low, high}}, {bag->kind() == ir::Bag::Kind::state ? Ink::orange : Ink::blue, 0.55, tip});
  }
  return {fmt::format("{} tensors, of {} in all, fit in {}", lifetimes.size(), format_bytes(total),
                      format_bytes(top)),
          chart};
}

}  // namespace plait::report
