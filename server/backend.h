#pragma once

#include <memory>

#include "prometheus/registry.h"
#include "server/call_log.h"
#include "server/limits.h"
#include "server/memory_budget.h"
#include "server/planning_pool.h"

namespace shardplan::server {

// What the handlers of all methods share.
struct Backend {
  Backend(const Limits& limits, int log_descriptor)
      : limits(limits), log(log_descriptor), memory(limits.planning_bytes), pool(limits.pool) {}

  const Limits limits;
  const std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  CallLog log;
  MemoryBudget memory;
  PlanningPool pool;
};

}  // namespace shardplan::server
