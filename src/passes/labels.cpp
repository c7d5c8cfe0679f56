#include "passes/labels.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "passes/rewrite.hpp"

namespace plait::passes {
namespace {

constexpr std::string_view kBetweenNames = " + ";
/// An exported attention has fewer nodes. The limit keeps a long chain of fusions linear in time.
constexpr std::size_t kMostNames = 32;

}  // namespace

std::string joined_labels(const std::vector<const ir::Instr*>& parts) {
  const bool any_can_fail = std::ranges::any_of(parts, [](const ir::Instr* part) { return can_fail(*part); });
  std::vector<std::string_view> names;
  for (const ir::Instr* part : parts) {
    if (any_can_fail && !can_fail(*part)) continue;
    for (const std::string_view name : names_in(part->label)) {
      if (std::ranges::count(names, name) > 0) continue;
      if (names.size() == kMostNames)
        return fmt::format("{0}{1}...", fmt::join(names, kBetweenNames), kBetweenNames);
      names.push_back(name);
    }
  }
  return fmt::to_string(fmt::join(names, kBetweenNames));
}

std::vector<std::string_view> names_in(std::string_view label) {
  std::vector<std::string_view> names;
  while (!label.empty()) {
    names.push_back(label.substr(0, label.find(kBetweenNames)));
    label.remove_prefix(std::min(label.size(), names.back().size() + kBetweenNames.size()));
  }
  return names;
}

}  // namespace plait::passes
