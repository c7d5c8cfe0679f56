#include "console.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <set>
#include <system_error>

#include "base/fail.hpp"
#include "base/utf8.hpp"
#include "formats/printable.hpp"

namespace plait::cli {
namespace {

bool silenced = false;

std::size_t count_characters(std::string_view utf8) { return std::ranges::count_if(utf8, begins_character); }

}  // namespace

std::string printable(std::string_view text) { return formats::printable(text); }

void silence(bool is_silent) { silenced = is_silent; }
bool is_silenced() { return silenced; }

void print(std::string_view lines) {
  if (silenced) return;
  const std::string text = formats::printable(lines, "\n");
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) throw ReaderLeft();
  throw MachineError("cannot write to standard output: " + std::generic_category().message(errno));
}

void report(std::string_view kind, std::string_view message) {
  if (!silenced) std::fputs(fmt::format("plait: {}: {}\n", kind, printable(message)).c_str(), stderr);
}

void warn_once(const std::string& message) {
  static std::set<std::string> given;
  if (given.insert(message).second) report("warning", message);
}

void relay(std::string_view lines) { std::fputs((formats::printable(lines, "\n") + '\n').c_str(), stderr); }

void Table::add(std::vector<std::string> cells) {
  cells.resize(alignments_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text(std::string_view indent) const {
  std::vector<std::size_t> widths(alignments_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], count_characters(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - count_characters(row[i]), ' ');
      line += (alignments_[i] == '<' ? row[i] + padding : padding + row[i]) + "  ";
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string format_seconds(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.1f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

}  // namespace plait::cli
