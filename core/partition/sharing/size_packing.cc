#include "core/partition/sharing/size_packing.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace shardplan::sharing {

std::optional<Assignment> PackBySize(const Task& task, const std::vector<SiteId>& sites) {
  const UnitGraph& graph = task.graph;
  const auto bytes_on = [&](BundleId bundle, SiteId site) {
    double bytes = 0;
    for (const UnitId unit : graph.bundles[bundle]) {
      bytes += task.MayRun(unit, site) ? task.CostOf(unit, site).floor_bytes : kInfinity;
    }
    return bytes;
  };
  // One that the first site does not run has little choice, and so goes first.
  std::vector<std::pair<double, BundleId>> by_size;
  for (const BundleId bundle : graph.bundles.ids())
    by_size.emplace_back(-bytes_on(bundle, sites[0]), bundle);
  std::ranges::sort(by_size);
  Table<SiteId, double> rooms;
  for (const Site& site : task.sites.all) rooms.Add(site.capacity);
  Assignment assignment(graph.size());
  for (const auto& [size, bundle] : by_size) {
    SiteId best;
    double best_room = -kInfinity;
    for (auto site = sites.begin(); site != sites.end() && best_room < 0; ++site) {
      const double room = rooms[*site] - bytes_on(bundle, *site);
      if (room > best_room) std::tie(best, best_room) = std::pair(*site, room);
    }
    if (!best.valid()) return std::nullopt;
    rooms[best] = best_room;
    for (const UnitId unit : graph.bundles[bundle]) assignment[unit] = best;
  }
  return assignment;
}

std::vector<SiteId> RoomiestSites(const Sites& sites, int count) {
  std::vector<SiteId> ids;
  for (const SiteId site : sites.ids()) ids.push_back(site);
  std::ranges::stable_sort(
      ids, {}, [&](SiteId site) { return std::pair(!sites[site].pinned, -sites[site].capacity); });
  ids.resize(count);
  return ids;
}

}  // namespace shardplan::sharing
