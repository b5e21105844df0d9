#pragma once

#include <cstdint>
#include <string>

namespace shardplan::server {

struct Resources {
  int cores = 0;
  int64_t memory_bytes = 0;
};

// What this process may use: the machine's, less what its affinity, rlimits and cgroups withhold.
Resources AvailableResources();

// Applies the limits of this process's cgroups (v1 or v2) and their ancestors, as the file system
// at `root` shows them. A fraction of a core counts as one.
Resources WithinCgroups(Resources resources, const std::string& root = "");

}  // namespace shardplan::server
