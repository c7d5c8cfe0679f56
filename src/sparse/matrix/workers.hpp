#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/interruption.hpp"
#include "base/team.hpp"

namespace plait::sparse {

/// The threads that do a set-up. No result may depend on how many they are.
class Workers {
 public:
  /// `threads` is as in Options.
  explicit Workers(int threads);

  int size() const { return size_; }
  /// Into how many parts `share` divides so many rows.
  int parts_of(std::int64_t rows) const;
  /// Where those parts begin, and where the last ends.
  std::vector<std::int64_t> cuts_of(std::int64_t rows) const;
  /// Calls `work(part, first, end)` for consecutive ranges of rows.
  void share(std::int64_t rows, const std::function<void(int, std::int64_t, std::int64_t)>& work) const;
  /// Calls `task(index)` for each index below `tasks`. It allocates nothing.
  template <class Task>
  void run(std::int64_t tasks, const Task& task) const {
    poll_interruption();
    TeamPool::Lease(*teams_).run(tasks, [&](std::int64_t index, int /*thread*/) { task(index); });
  }

 private:
  int size_;
  std::shared_ptr<TeamPool> teams_;
};

}  // namespace plait::sparse
