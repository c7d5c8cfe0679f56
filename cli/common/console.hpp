// Everything that reaches the terminal passes through here, so no name in a user's file can control it.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "formats/json.hpp"
#include "formats/printable.hpp"
#include "report/measure.hpp"
#include "report/text.hpp"

namespace plait::cli {

using formats::Json;
using formats::printable;
using report::Clock;
using report::format_seconds;
using report::seconds_since;
using report::Table;

/// Thrown when standard output is a pipe that has been closed, as `head` does. It needs no message.
struct ReaderLeft {};

/// Turns all output off, as on all ranks but the first.
void silence(bool is_silent);

/// Writes lines to standard output, each made printable. Throws MachineError if that fails.
void print(std::string_view lines);

/// Writes "plait: <kind>: <message>" to standard error, made printable.
void notify(std::string_view kind, std::string_view message);

/// Reports a warning, unless it has been reported before.
void warn_once(const std::string& message);

/// Writes another program's lines to standard error, each made printable.
void print_diagnostics(std::string_view lines);

/// A command's result in both of its forms.
struct Result {
  std::string text;
  Json json = Json::object({});

  void print(bool as_json) const { cli::print(as_json ? json.line() : text); }
};

/// If standard error is a terminal, a line there that is rewritten during long work and wiped at the end.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Calls `text` only if the line is due to change, so it is cheap enough for every iteration.
  void show(const std::function<std::string()>& text);

 private:
  bool is_shown_ = false;
  Clock::time_point last_ = Clock::now();
};

}  // namespace plait::cli
