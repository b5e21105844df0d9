#include "core/partition/per_part/stock.h"

#include <algorithm>

namespace shardplan::per_part {

Stock::Stock(const Problem& problem, const Suppliers& suppliers)
    : problem_(problem), suppliers_(suppliers) {
  for (const FixedPart& part : problem.fixed_parts) {
    const SlotTypeId slot = part.devices.empty() ? SlotTypeId() : AddSlot(part.devices);
    supply_.pinned.Add(slot);
    if (slot.valid()) total_speed_ += supply_.slot_types[slot].speed * std::ssize(part.devices);
  }
}

SlotTypeId Stock::AddSlot(const std::vector<DeviceId>& devices) {
  const SlotTypeId slot = supply_.slot_types.Add(suppliers_.RealSlotType(devices));
  least_speed_ = std::min(least_speed_, supply_.slot_types[slot].speed);
  return slot;
}

Offer Stock::PinnedOffer(const Taken& taken, FixedId fixed) const {
  const std::vector<DeviceId>& devices = problem_.fixed_parts[fixed].devices;
  Offer offer;
  offer.move.sends_across = offer.move.receives_across =
      Crosses(problem_.cluster.SpansHosts(devices));
  offer.from = taken;
  offer.fewest = offer.most = static_cast<int>(devices.size());
  offer.speed = supply_.slot_types[supply_.pinned[fixed]].speed;
  offer.pinned = fixed;
  return offer;
}

Taken Stock::After(const Offer& offer, int replicas) const {
  if (!offer.pinned.valid()) return AfterFree(offer, replicas);
  return {.speed = offer.from.speed + replicas * offer.speed,
          .free_devices = offer.from.free_devices};
}

Link Stock::ReplicaLink(const Offer& offer, int replicas) const {
  if (!offer.pinned.valid()) return FreeLink(offer, replicas);
  return supply_.slot_types[supply_.pinned[offer.pinned]].replica_link;
}

std::vector<DeviceId> FreeDevices(const Problem& problem) {
  const Table<DeviceId, bool> pinned = problem.PinnedDevices();
  std::vector<DeviceId> devices = problem.cluster.AvailableDevices();
  std::erase_if(devices, [&](DeviceId device) -> bool { return pinned[device]; });
  return devices;
}

}  // namespace shardplan::per_part
