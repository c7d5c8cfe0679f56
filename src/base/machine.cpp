#include "base/machine.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace plait {
namespace {

namespace fs = std::filesystem;

/// The positive numbers at the start of a file. "max" and -1, which mean no limit, end the list.
std::vector<std::size_t> read_numbers(const fs::path& file) {
  std::vector<std::size_t> numbers;
  std::ifstream stream(file);
  stream.imbue(std::locale::classic());
  for (long long number = 0; stream >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

void tighten(CgroupLimits& limits, const fs::path& group) {
  const auto limit_cores = [&](std::size_t quota, std::size_t period) {
    const double cores = static_cast<double>(quota) / static_cast<double>(period);
    limits.cores = std::min(cores, limits.cores.value_or(cores));
  };
  if (const auto max = read_numbers(group / "cpu.max"); max.size() == 2) limit_cores(max[0], max[1]);
  for (const std::size_t quota : read_numbers(group / "cpu.cfs_quota_us")) {
    for (const std::size_t period : read_numbers(group / "cpu.cfs_period_us")) limit_cores(quota, period);
  }
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    for (const std::size_t bytes : read_numbers(group / file)) {
      limits.bytes = std::min(bytes, limits.bytes.value_or(bytes));
    }
  }
}

const CgroupLimits& own_limits() {
  static const CgroupLimits limits = read_cgroup_limits("/proc/self/cgroup", "/sys/fs/cgroup");
  return limits;
}

int cores_in_affinity_mask() {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

CgroupLimits read_cgroup_limits(const fs::path& membership, const fs::path& mount) {
  CgroupLimits limits;
  std::ifstream stream(membership);
  std::string id;
  std::string controllers;  // empty in version 2
  std::string path;
  while (std::getline(stream, id, ':') && std::getline(stream, controllers, ':') &&
         std::getline(stream, path)) {
    fs::path group = mount / controllers;
    tighten(limits, group);
    for (const fs::path& part : fs::path(path).relative_path()) tighten(limits, group /= part);
  }
  return limits;
}

int available_cores() {
  const double cores = cores_in_affinity_mask();
  return std::max(1, static_cast<int>(std::min(cores, std::ceil(own_limits().cores.value_or(cores)))));
}

std::size_t address_space_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur;
}

std::size_t available_memory() {
  static const auto ram = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::min(ram, own_limits().bytes.value_or(ram));
}

}  // namespace plait
