#include "core/partition/per_part/pool.h"

#include <algorithm>
#include <tuple>

#include "core/cost/communication.h"

namespace shardplan::per_part {

Pool::Pool(const Problem& problem, const Suppliers& suppliers)
    : Stock(problem, suppliers), kinds_(supply_.slot_types.size()) {
  supply_.bounds = true;
  const Cluster& cluster = problem.cluster;
  const std::vector<DeviceId> free = FreeDevices(problem);
  free_devices_ = static_cast<int>(free.size());
  Table<HostId, int> host_sizes(cluster.host_count);
  for (const DeviceId device : free) ++host_sizes[cluster.devices[device].host];

  Table<DeviceTypeId, SlotTypeId> slots(cluster.types.size());
  std::vector<SlotTypeId> best_first;
  for (const DeviceId id : free) {
    const Device& device = cluster.devices[id];
    SlotTypeId& slot = slots[device.type];
    if (!slot.valid()) {
      best_first.push_back(slot = AddSlot({id}));
      kinds_.Add({.type = device.type});
    }
    Kind& kind = kinds_[slot];
    kind.host_devices = std::max(kind.host_devices, host_sizes[device.host]);
    ++kind.no_worse;
    total_speed_ += supply_.slot_types[slot].speed;
  }
  std::ranges::sort(best_first, {}, [&](SlotTypeId slot) {
    const SlotType& type = supply_.slot_types[slot];
    return std::tuple(-type.speed, -type.members[0].capacity, slot);
  });
  int so_far = 0;
  for (const SlotTypeId slot : best_first) kinds_[slot].no_worse = so_far += kinds_[slot].no_worse;
}

void Pool::ListOffers(const Taken& taken, bool /*is_last_part*/, std::vector<Offer>& offers) const {
  for (const SlotTypeId slot : kinds_.ids()) {
    const Kind& kind = kinds_[slot];
    const int most = std::min(kind.no_worse, free_devices_ - taken.free_devices);
    if (most == 0) continue;
    Offer offer;
    offer.move.slot = slot;
    offer.from = taken;
    offer.most = std::min(most, kind.host_devices);
    offer.speed = supply_.slot_types[slot].speed;
    offers.push_back(offer);
    if (most == offer.most) continue;
    offer.move.sends_across = offer.move.receives_across = true;
    offer.fewest = offer.most + 1;
    offer.most = most;
    offers.push_back(offer);
  }
}

Taken Pool::AfterFree(const Offer& offer, int replicas) const {
  return {.speed = offer.from.speed + replicas * offer.speed,
          .free_devices = offer.from.free_devices + replicas};
}

Link Pool::FreeLink(const Offer& offer, int replicas) const {
  const Kind& kind = kinds_[offer.move.slot];
  return MemberLink(problem_.cluster.types[kind.type], replicas, kind.host_devices);
}

}  // namespace shardplan::per_part
