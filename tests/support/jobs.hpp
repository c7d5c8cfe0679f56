// Small jobs, from a file or a few arrays to an answer, that between them pass through every room.
#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "plait/options.hpp"

namespace plait::test {

/// Gives the same numbers each time, and may be called by many threads at once.
using Loaded = std::function<std::vector<double>()>;

struct Job {
  std::string name;
  std::function<Loaded(const Options& options)> load;

  friend std::ostream& operator<<(std::ostream& out, const Job& job) { return out << job.name; }
};

const std::vector<Job>& jobs();

}  // namespace plait::test
