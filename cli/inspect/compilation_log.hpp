#pragma once

#include "cli/commands.hpp"
#include "cli/common/console.hpp"

namespace plait::cli {

/// What `inspect` shows of a compilation: every pass's figures, one pass's IR, and the plan.
class CompilationLog {
 public:
  explicit CompilationLog(const Inspect& command) : command_(&command) {}

  /// Whether the user has asked for any of it.
  bool is_wanted() const { return shows_ir() || command_->plan; }

  /// The command's options. What is compiled with them reports to this log, which must outlive it.
  Options options();

  /// Adds whatever was asked for to `result`.
  void report(const std::string& plan, Result& result) const;

 private:
  bool shows_ir() const { return command_->ir || command_->ir_after; }
  void report_passes(Result& result) const;

  const Inspect* command_;
  std::vector<PassReport> passes_;
  std::string ir_;
};

}  // namespace plait::cli
