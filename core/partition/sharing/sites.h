// The devices as these searches see them. A site is the devices that hold one set of parts, one
// for each replica.
#pragma once

#include <vector>

#include "core/base/index.h"
#include "core/partition/evaluator.h"
#include "core/partition/pipeline/measures.h"
#include "core/partition/pipeline/supply.h"
#include "core/partition/problem.h"

namespace shardplan::sharing {

using SiteId = Index<struct SiteTag>;

struct Site {
  std::vector<DeviceId> devices;
  // Of its slowest device. It stands for the others, which the evaluator checks.
  DeviceTypeId type;
  ProcessorId processor;
  double capacity = 0;  // The least of any.
  Link local;
  Link network;
  int host = 0;  // Equal where, replica by replica, two sites share a host.
  bool pinned = false;
};

struct Sites {
  Table<SiteId, Site> all;
  Table<FixedId, SiteId> pinned;  // Valid for the fixed parts that list their devices.
  bool complete = false;          // Every placement without replicas is like one on these.

  const Site& operator[](SiteId site) const { return all[site]; }
  int32_t size() const { return all.size(); }
  IndexRange<SiteId> ids() const { return all.ids(); }
};

// Those of the fixed parts, then the fastest first. Without `replicas_per_host`, it is the most.
Sites ListSites(const Problem& problem, const Measures& measures, const Suppliers& suppliers,
                int replicas, int replicas_per_host = 0);

// The placement's own sites, in its order, then those that the devices left over make.
Sites SitesAround(const Problem& problem, const Measures& measures, const Placement& placement);

}  // namespace shardplan::sharing
