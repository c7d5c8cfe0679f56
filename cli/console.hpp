// Everything that reaches the terminal passes through here, so no name in a user's file can control it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "json.hpp"

namespace plait::cli {

/// Thrown when standard output is a pipe that has been closed, as `head` does. It needs no message.
struct ReaderLeft {};

/// `text` with control characters, newlines among them, and invalid UTF-8 written as escapes.
std::string printable(std::string_view text);

/// Whether nothing is to be written, as on all ranks but the first.
void silence(bool is_silent);
bool is_silenced();

/// Writes lines to standard output, each made printable. Throws MachineError if that fails.
void print(std::string_view lines);

/// Writes "plait: <kind>: <message>" to standard error, made printable.
void report(std::string_view kind, std::string_view message);

/// Reports a warning, unless it has been reported before.
void warn_once(const std::string& message);

/// Writes another program's lines to standard error, each made printable.
void relay(std::string_view lines);

/// A command's result in both of its forms.
struct Result {
  std::string text;
  Json json = Json::object({});

  void print(bool as_json) const { cli::print(as_json ? json.line() : text); }
};

/// Rows of cells, in columns that line up.
class Table {
 public:
  /// A '<' or '>' for each column.
  explicit Table(std::string alignments) : alignments_(std::move(alignments)) {}

  void add(std::vector<std::string> cells);
  std::string text(std::string_view indent = "") const;

 private:
  std::string alignments_;
  std::vector<std::vector<std::string>> rows_;
};

/// A time for people to read, such as "1.25 ms".
std::string format_seconds(double seconds);

}  // namespace plait::cli
