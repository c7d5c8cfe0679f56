// What this process may use.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace plait {

/// The smaller of the affinity mask and the cgroup's CPU quota; at least 1.
int available_cores();

/// What Options::threads asks for: that many, or for 0 one on each core.
inline int thread_count(int threads) { return threads > 0 ? threads : available_cores(); }

/// The smaller of RAM and the cgroup's memory limit, in bytes.
std::size_t available_memory();

/// The bytes of address space that `ulimit -v` allows.
std::size_t address_space_limit();

/// What Options::max_memory allows: that many bytes, or for 0 all that are available.
inline std::size_t memory_limit(std::size_t max_memory) {
  return max_memory > 0 ? max_memory : available_memory();
}

struct CgroupLimits {
  std::optional<double> cores;
  std::optional<std::size_t> bytes;
};

/// The tightest limits on the cgroups (version 1 or 2) listed in `membership`, and on their ancestors.
CgroupLimits read_cgroup_limits(const std::filesystem::path& membership, const std::filesystem::path& mount);

}  // namespace plait
