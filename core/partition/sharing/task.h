// What every search for plans that share devices works with.
//
// Such a search assigns units to sites. It prices them with additive figures, which leave out what
// a device needs beside weights and buffers; the evaluator's verdicts correct for that.
#pragma once

#include "core/partition/pipeline/measures.h"
#include "core/partition/problem.h"
#include "core/partition/sharing/judge.h"
#include "core/partition/sharing/sites.h"
#include "core/partition/sharing/unit_graph.h"

namespace shardplan::sharing {

using Assignment = Table<UnitId, SiteId>;

struct Task {
  const Problem& problem;
  const Measures& measures;
  const UnitGraph& graph;
  const Sites& sites;
  Judge& judge;

  const UnitCost& CostOf(UnitId unit, SiteId site) const {
    return graph.costs[sites[site].processor][unit];
  }
  const DeviceType& TypeOf(SiteId site) const { return problem.cluster.types[sites[site].type]; }
  SiteId PinOf(UnitId unit) const {
    return graph.fixed[unit].valid() ? sites.pinned[graph.fixed[unit]] : SiteId();
  }
  bool MayRun(UnitId unit, SiteId site) const {
    return CostOf(unit, site).seconds < kInfinity && (!PinOf(unit).valid() || PinOf(unit) == site);
  }
  // What `payer` pays to send the net to `peer`, or to receive it from there.
  double Price(NetId net, SiteId payer, SiteId peer) const {
    const Site& site = sites[payer];
    return TransferSeconds(graph.nets[net].traffic,
                           site.host == sites[peer].host ? site.local : site.network);
  }
};

}  // namespace shardplan::sharing
