#pragma once

#include <map>
#include <string>

#include "ops/reference.hpp"

namespace plait::ops {

/// Copies a vector of int32 statuses, and throws InputError at the first one that is a failure. The passes
/// keep it even if nothing reads the copy.
class CheckStatus final : public ir::Op {
 public:
  /// The message for each status that is a failure.
  using Failures = std::map<std::int32_t, std::string>;

  explicit CheckStatus(Failures failures) : failures_(std::move(failures)) {}

  std::vector<std::int32_t> failing_statuses() const;
  /// Throws the message for `status`, which was found at `position` among `count` statuses.
  [[noreturn]] void refuse(std::int32_t status, std::int64_t position, std::int64_t count) const;

  std::string name() const override { return "check_status"; }
  Fields fields() const override { return {{"failures", failures_}}; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  Failures failures_;
};

}  // namespace plait::ops
