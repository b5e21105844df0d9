#pragma once

#include <algorithm>
#include <cstdint>

#include "server/options.h"
#include "server/planning_pool.h"

namespace shardplan::server {

// How the server shares out its cores and memory. A quarter of the memory is left for the program,
// for what the allocator keeps, and for a call that is being stopped.
struct Limits {
  explicit Limits(const ServerOptions& options) {
    constexpr int kLongCallsPerCore = 32;
    constexpr int kQuickCallsPerLongOne = 32;
    const int64_t memory = options.resources.memory_bytes;
    const int long_calls = options.max_queued.value_or(kLongCallsPerCore * options.resources.cores);
    message_bytes = static_cast<int>(std::min<int64_t>(512 << 20, memory / 10));
    planning_bytes = memory / 2;
    transport_bytes = memory / 4;
    pool.cores = options.resources.cores;
    pool.long_queue = {.jobs = long_calls, .bytes = memory / 10};
    pool.quick_queue = {.jobs = kQuickCallsPerLongOne * long_calls, .bytes = memory / 40};
  }

  int message_bytes = 0;  // A request or a response.
  int64_t planning_bytes = 0;
  int64_t transport_bytes = 0;  // gRPC's buffers, which hold the queued requests too.
  PlanningPool::Options pool;
};

}  // namespace shardplan::server
