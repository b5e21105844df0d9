#include "core/partition/sharing/list_schedule.h"

#include <algorithm>
#include <utility>

#include "core/partition/sharing/parts.h"
#include "core/partition/sharing/timeline.h"

namespace shardplan::sharing {
namespace {

constexpr int64_t kMaxListingChoices = 20'000'000;

}  // namespace

std::optional<Assignment> ListSchedule(const Task& task, Budget& budget) {
  const UnitGraph& graph = task.graph;
  const int64_t most_sites = kMaxListingChoices / (graph.size() + graph.pins.item_count());
  const IndexRange<SiteId> sites(
      static_cast<int>(std::clamp<int64_t>(most_sites, 1, task.sites.size())));
  Assignment assignment(graph.size());
  Table<BundleId, SiteId> homes(graph.bundles.size());
  Table<UnitId, double> ends(graph.size());
  Table<SiteId, double> free_at(task.sites.size());
  Table<SiteId, double> bytes(task.sites.size());
  Table<SiteId, double> transients(task.sites.size());
  for (const UnitId unit : ByUrgency(task, nullptr)) {
    if (budget.exhausted()) return std::nullopt;
    SiteId& home = homes[graph.bundle_of[unit]];
    std::pair<double, double> best = {kInfinity, kInfinity};  // Overflow, then its end.
    for (const SiteId site : sites) {
      if (!task.MayRun(unit, site) || (home.valid() && site != home)) continue;
      const UnitCost& cost = task.CostOf(unit, site);
      double start = free_at[site];
      double seconds = cost.seconds;
      double needed = cost.floor_bytes;
      for (const NetId net : graph.nets_of[unit]) {
        const UnitId writer = graph.pins[net][0];
        if (!graph.nets[net].is_written || writer == unit) continue;
        const bool crosses = assignment[writer] != site;
        start = std::max(start,
                         ends[writer] + (crosses ? task.Price(net, assignment[writer], site) : 0));
        if (!crosses) continue;
        seconds += task.Price(net, site, assignment[writer]);
        if (cost.holds_nets) needed += graph.nets[net].held_bytes;
      }
      const double transient =
          std::max(transients[site], cost.holds_nets ? graph.transient_bytes[unit] : 0);
      // As much again is kept for what the site may yet have to send.
      const double excess = bytes[site] + needed + 2 * transient - task.sites[site].capacity;
      const std::pair outcome(std::max(0.0, excess), start + seconds);
      if (outcome >= best) continue;
      best = outcome;
      assignment[unit] = site;
    }
    if (!assignment[unit].valid()) assignment[unit] = SiteId(0);
    home = assignment[unit];
    ends[unit] = free_at[home] = std::min(best.second, 1e300);
    const UnitCost& cost = task.CostOf(unit, home);
    bytes[home] += cost.floor_bytes;
    for (const NetId net : graph.nets_of[unit]) {
      const SiteId from = assignment[graph.pins[net][0]];
      if (!cost.holds_nets || !graph.nets[net].is_written || from == home) continue;
      for (const SiteId end : {from, home}) bytes[end] += graph.nets[net].held_bytes;
    }
    if (cost.holds_nets) transients[home] = std::max(transients[home], graph.transient_bytes[unit]);
  }
  if (!MeetConstraints(task, assignment)) return std::nullopt;
  return assignment;
}

}  // namespace shardplan::sharing
