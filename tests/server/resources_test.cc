#include "server/resources.h"

#include <cstdint>
#include <utility>

#include "gtest/gtest.h"
#include "tests/processes/scratch_folder.h"

namespace shardplan::server {
namespace {

using Pair = std::pair<int, int64_t>;
constexpr int64_t kMachineBytes = int64_t{1} << 40;

Pair OnABigMachine(const ScratchFolder& root) {
  const Resources found = WithinCgroups({.cores = 64, .memory_bytes = kMachineBytes}, root.Path());
  return {found.cores, found.memory_bytes};
}

TEST(ResourcesTest, TakesTheTightestLimitsOfACgroupAndItsAncestors) {
  const ScratchFolder root;
  EXPECT_EQ(OnABigMachine(root), Pair(64, kMachineBytes));
  root.Write("proc/self/cgroup", "0::/pod/container\n");
  root.Write("sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  root.Write("sys/fs/cgroup/pod/container/memory.max", "max\n");
  EXPECT_EQ(OnABigMachine(root), Pair(64, kMachineBytes));
  root.Write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  root.Write("sys/fs/cgroup/pod/memory.max", "4294967296\n");
  root.Write("sys/fs/cgroup/pod/container/memory.max", "1073741824\n");
  EXPECT_EQ(OnABigMachine(root), Pair(3, 1 << 30));
}

TEST(ResourcesTest, ReadsVersionOneWhereAContainerSeesOnlyItsOwnCgroup) {
  const ScratchFolder root;
  root.Write("proc/self/cgroup", "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(OnABigMachine(root), Pair(64, kMachineBytes));
  root.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912\n");
  EXPECT_EQ(OnABigMachine(root), Pair(1, 1 << 29));
}

}  // namespace
}  // namespace shardplan::server
