#include "base/machine.hpp"

#include <gtest/gtest.h>

#include "support/temp_dir.hpp"

namespace plait {
namespace {

TEST(Cgroup, Version2TakesTheTightestAncestor) {
  const test::TempDir root;
  root.write("jobs/cpu.max", "150000 100000\n");
  root.write("jobs/one/cpu.max", "max 100000\n");
  root.write("jobs/memory.max", "max\n");
  root.write("jobs/one/memory.max", "4096\n");
  const CgroupLimits limits = read_cgroup_limits(root.write("self", "0::/jobs/one\n"), root.path());
  EXPECT_EQ(limits.cores, 1.5);
  EXPECT_EQ(limits.bytes, 4096);
}

TEST(Cgroup, Version1) {
  const test::TempDir root;
  root.write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root.write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("memory/a/memory.limit_in_bytes", "8192\n");
  const CgroupLimits limits =
      read_cgroup_limits(root.write("self", "4:memory:/a\n1:cpu,cpuacct:/\n"), root.path());
  EXPECT_EQ(limits.cores, std::nullopt);
  EXPECT_EQ(limits.bytes, 8192);
}

}  // namespace
}  // namespace plait
