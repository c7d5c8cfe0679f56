#include <fmt/compile.h>

#include <array>

#include "base/element.hpp"
#include "base/machine.hpp"
#include "base/team.hpp"
#include "base/write_file.hpp"
#include "formats/gzip.hpp"
#include "formats/matrix_market.hpp"

namespace plait::formats {
namespace {

std::string banner(std::string_view format, const Numbers& numbers) {
  return fmt::format("%%MatrixMarket matrix {} {} general\n", format,
                     numbers.is_complex ? "complex" : "real");
}

/// Room for two indices and two numbers.
using Line = std::array<char, 128>;

/// Ends the line at `end` with one number, and appends it.
void append_line(std::string& text, Line& line, char* end, const Numbers& numbers, std::int64_t index) {
  const int parts = numbers.is_complex ? 2 : 1;
  for (int part = 0; part < parts; ++part) {
    const auto value = load_as<double>(numbers.array.dtype(), numbers.array.data(), parts * index + part);
    end = fmt::format_to(end, FMT_COMPILE("{} "), value);
  }
  end[-1] = '\n';
  text.append(line.data(), end - line.data());
}

void write_text(const std::filesystem::path& path, const std::string& text) {
  to_lower(path.extension().string()) == ".gz" ? write_file(path, {gzip(text)}) : write_file(path, {text});
}

}  // namespace

void write_matrix_market(const std::filesystem::path& path, std::int64_t cols,
                         std::span<const std::int64_t> row_starts, std::span<const std::int32_t> columns,
                         const Numbers& values, int threads) {
  const std::int64_t entries = std::ssize(columns);
  const auto lines = [&](std::string& text, std::int64_t first, std::int64_t end) {
    Line line;
    auto row = std::ranges::upper_bound(row_starts, first) - row_starts.begin();  // counted from 1
    for (std::int64_t at = first; at < end; ++row) {
      char* const after_row = fmt::format_to(line.data(), FMT_COMPILE("{} "), static_cast<std::size_t>(row));
      for (; at < std::min(end, row_starts[row]); ++at) {
        char* const after_column =
            fmt::format_to(after_row, FMT_COMPILE("{} "), static_cast<std::size_t>(columns[at]) + 1);
        append_line(text, line, after_column, values, at);
      }
    }
  };

  // Threads write a piece each, in turns, so that the pieces are still in the cache when they are joined.
  constexpr std::int64_t kPieceEntries = 1 << 14;
  const int cores = thread_count(threads);
  const int size = entries <= kPieceEntries ? 1 : cores;
  const std::shared_ptr<TeamPool> teams = TeamPool::of_size(size);
  std::vector<std::string> pieces(size);
  std::string text =
      banner("coordinate", values) + fmt::format("{} {} {}\n", row_starts.size() - 1, cols, entries);
  for (std::int64_t done = 0; done < entries; done += size * kPieceEntries) {
    TeamPool::Lease(*teams).run(size, [&](std::int64_t index, int /*thread*/) {
      std::string piece = std::move(pieces[index]);  // out of the cache line of its neighbours
      piece.clear();
      lines(piece, done + index * kPieceEntries, std::min(entries, done + (index + 1) * kPieceEntries));
      pieces[index] = std::move(piece);
    });
    // Room that is never touched costs nothing.
    if (done == 0) text.reserve(2 * pieces[0].size() * (entries / kPieceEntries + 1));
    for (const std::string& piece : pieces) text += piece;
  }
  write_text(path, text);
}

void write_matrix_market(const std::filesystem::path& path, const Numbers& dense) {
  const Shape shape = dense.shape();
  const std::int64_t cols = shape.size() > 1 ? shape[1] : 1;
  std::string text = banner("array", dense) + fmt::format("{} {}\n", shape.at(0), cols);
  Line line;
  for (std::int64_t column = 0; column < cols; ++column) {
    for (std::int64_t row = 0; row < shape[0]; ++row)
      append_line(text, line, line.data(), dense, row * cols + column);
  }
  write_text(path, text);
}

}  // namespace plait::formats
