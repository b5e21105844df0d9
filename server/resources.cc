#include "server/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace shardplan::server {
namespace {

// A number of a file; 0 or less where there is no limit ("max", -1 or no file).
int64_t ReadNumber(const std::string& path, int position = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int i = 0; i <= position; ++i) file >> number;
  return file ? number : 0;
}

void ApplyCgroup(const std::string& folder, Resources& resources) {
  const auto limit_cores = [&](int64_t quota, int64_t period) {
    if (quota <= 0 || period <= 0) return;
    resources.cores = std::min<int64_t>(resources.cores, (quota + period - 1) / period);
  };
  limit_cores(ReadNumber(folder + "/cpu.max"), ReadNumber(folder + "/cpu.max", 1));
  limit_cores(ReadNumber(folder + "/cpu.cfs_quota_us"), ReadNumber(folder + "/cpu.cfs_period_us"));
  for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
    const int64_t bytes = ReadNumber(folder + name);
    if (bytes > 0) resources.memory_bytes = std::min(resources.memory_bytes, bytes);
  }
}

}  // namespace

Resources AvailableResources() {
  Resources resources = {.cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)),
                         .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
  if (cpu_set_t cores; sched_getaffinity(0, sizeof(cores), &cores) == 0) {
    resources.cores = CPU_COUNT(&cores);
  }
  for (const auto kind : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit; getrlimit(kind, &limit) == 0) {
      // These count stacks and arenas that are mapped and never touched.
      resources.memory_bytes = std::min<rlim_t>(resources.memory_bytes, limit.rlim_cur / 4 * 3);
    }
  }
  return WithinCgroups(resources);
}

Resources WithinCgroups(Resources resources, const std::string& root) {
  std::ifstream memberships(root + "/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // The hierarchy's number, its controllers (none in v2), and the path in it.
    const std::vector<std::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || !fields[2].starts_with('/')) continue;
    // A container may see its own cgroup at the top of the mount, whatever the path says.
    for (std::string_view path = fields[2];; path = path.substr(0, path.rfind('/'))) {
      ApplyCgroup(absl::StrCat(root, "/sys/fs/cgroup/", fields[1], path), resources);
      if (path.empty()) break;
    }
  }
  return resources;
}

}  // namespace shardplan::server
