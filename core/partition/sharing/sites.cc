#include "core/partition/sharing/sites.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/cost/communication.h"

namespace shardplan::sharing {
namespace {

class SiteLister {
 public:
  SiteLister(const Problem& problem, const Measures& measures)
      : problem_(problem),
        measures_(measures),
        site_of_(problem.cluster.devices.size()),
        counts_(problem.cluster.types.size()) {
    sites_.complete = true;
  }

  double SpeedOf(DeviceId device) const { return measures_.speeds[problem_.ProcessorOf(device)]; }

  void AddPinned() {
    for (const FixedPart& part : problem_.fixed_parts) {
      const SiteId site = part.devices.empty() ? SiteId() : Add(part.devices);
      sites_.pinned.Add(site);
      if (site.valid()) sites_.all[site].pinned = true;
    }
  }

  SiteId Add(const std::vector<DeviceId>& devices) {
    if (site_of_[devices[0]].valid()) return site_of_[devices[0]];
    const Cluster& cluster = problem_.cluster;
    const DeviceId slowest =
        std::ranges::min(devices, {}, [&](DeviceId id) { return SpeedOf(id); });
    const DeviceTypeId type = cluster.devices[slowest].type;
    Site site = {.devices = devices,
                 .type = type,
                 .processor = problem_.processor_of[type],
                 .capacity = kInfinity,
                 .local = LocalLink(cluster.types[type]),
                 .network = NetworkLink(cluster.types[type])};
    std::vector<HostId> hosts;
    for (const DeviceId device : devices) {
      site_of_[device] = SiteId(sites_.size());
      site.capacity = std::min(site.capacity, problem_.Capacity(cluster.devices[device].type));
      hosts.push_back(cluster.devices[device].host);
    }
    site.host = hosts_.try_emplace(hosts, hosts_.size()).first->second;
    sites_.complete &= devices.size() == 1;
    return sites_.all.Add(std::move(site));
  }

  // No plan uses more sites of one type than it has units.
  void AddIfUseful(const std::vector<DeviceId>& devices) {
    const int count = ++counts_[problem_.cluster.devices[devices[0]].type];
    if (count <= std::min(problem_.units.size(), kMaxParts)) {
      Add(devices);
    } else if (count <= problem_.units.size() ||
               (problem_.cluster.host_count > 1 && problem_.goal != Goal::kFit)) {
      sites_.complete = false;
    }
  }

  void AddLeftOver(int replicas) {
    std::vector<DeviceId> left = problem_.cluster.AvailableDevices();
    std::erase_if(left, [&](DeviceId device) { return site_of_[device].valid(); });
    std::ranges::stable_sort(left, {}, [&](DeviceId device) { return -SpeedOf(device); });
    for (auto first = left.begin(); left.end() - first >= replicas; first += replicas) {
      AddIfUseful({first, first + replicas});
    }
  }

  Sites Finish() && { return std::move(sites_); }

 private:
  const Problem& problem_;
  const Measures& measures_;
  Table<DeviceId, SiteId> site_of_;
  Table<DeviceTypeId, int> counts_;
  std::map<std::vector<HostId>, int> hosts_;
  Sites sites_;
};

}  // namespace

Sites ListSites(const Problem& problem, const Measures& measures, const Suppliers& suppliers,
                int replicas, int replicas_per_host) {
  SiteLister lister(problem, measures);
  lister.AddPinned();
  if (replicas == 1) {
    lister.AddLeftOver(1);
    return std::move(lister).Finish();
  }
  if (replicas_per_host == 0) replicas_per_host = suppliers.ReplicasPerHost(replicas)[0];
  const Supply supply = suppliers.Real(replicas, replicas_per_host);
  std::vector<const Slot*> slots;
  for (const GroupType& type : supply.group_types) {
    for (const std::vector<Slot>& group : type.groups) {
      for (const Slot& slot : group) slots.push_back(&slot);
    }
  }
  std::ranges::stable_sort(slots, {},
                           [&](const Slot* slot) { return -supply.slot_types[slot->type].speed; });
  for (const Slot* slot : slots) lister.AddIfUseful(slot->devices);
  return std::move(lister).Finish();
}

Sites SitesAround(const Problem& problem, const Measures& measures, const Placement& placement) {
  SiteLister lister(problem, measures);
  for (const std::vector<DeviceId>& devices : placement) lister.Add(devices);
  lister.AddPinned();
  lister.AddLeftOver(static_cast<int>(placement[PartId(0)].size()));
  return std::move(lister).Finish();
}

}  // namespace shardplan::sharing
