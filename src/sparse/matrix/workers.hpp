#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/team.hpp"

namespace plait::sparse {

/// The threads that do a set-up. No result may depend on how many they are.
class Workers {
 public:
  /// `threads` is as in Options.
  explicit Workers(int threads);

  /// Into how many parts `share` divides so many rows.
  int parts_of(std::int64_t rows) const;
  /// Calls `work(part, first, end)` for consecutive ranges of rows.
  void share(std::int64_t rows, const std::function<void(int, std::int64_t, std::int64_t)>& work) const;
  void run(std::int64_t tasks, const std::function<void(std::int64_t)>& task) const;

 private:
  int size_;
  std::shared_ptr<TeamPool> teams_;
};

}  // namespace plait::sparse
