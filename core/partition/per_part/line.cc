#include "core/partition/per_part/line.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/cost/communication.h"

namespace shardplan::per_part {

Line::Line(const Problem& problem, const Suppliers& suppliers, std::vector<DeviceId> devices)
    : Stock(problem, suppliers),
      devices_(std::move(devices)),
      several_hosts_(problem.cluster.SpansHosts(problem.cluster.AvailableDevices())),
      places_(devices_.size() + 1) {
  supply_.proposes = true;
  const auto size = static_cast<int>(devices_.size());
  const auto at = [&](int index) { return problem.cluster.devices[devices_[index]]; };
  for (int index = 0; index < size; ++index) {
    if (index == 0 || at(index).type != at(index - 1).type) blocks_.emplace_back();
    blocks_.back().end = index + 1;
    places_[index].block = static_cast<int>(blocks_.size()) - 1;
    const bool goes_on = index > 0 && at(index).host == at(index - 1).host;
    places_[index].host_start = goes_on ? places_[index - 1].host_start : index;
  }
  for (int index = size - 1; index >= 0; --index) {
    const bool goes_on = index + 1 < size && at(index).host == at(index + 1).host;
    places_[index].host_end = goes_on ? places_[index + 1].host_end : index + 1;
  }
  for (size_t first = 0; first < blocks_.size(); ++first) {
    std::vector<DeviceId> samples;
    for (size_t last = first; last < std::min(blocks_.size(), first + kMaxBlocksInPart); ++last) {
      samples.push_back(devices_[blocks_[last].end - 1]);
      blocks_[first].slots.push_back(AddSlot(samples));
    }
  }
  for (int index = 0; index < size; ++index) {
    const double speed = supply_.slot_types[blocks_[places_[index].block].slots[0]].speed;
    places_[index + 1].speed_before = places_[index].speed_before + speed;
  }
  total_speed_ += places_.back().speed_before;
}

void Line::ListOffers(const Taken& taken, bool is_last_part, std::vector<Offer>& offers) const {
  const int next = taken.free_devices;
  if (next == std::ssize(devices_)) return;
  OffersFrom(taken, next, is_last_part, offers);
  const Place& place = places_[next];
  const int block_end = blocks_[place.block].end;
  if (place.host_start < next && place.host_end < block_end && !taken.shares_host) {
    OffersFrom(taken, place.host_end, is_last_part, offers);
  }
  if (block_end < (taken.shares_host ? place.host_end : std::ssize(devices_))) {
    OffersFrom(taken, block_end, is_last_part, offers);
  }
}

void Line::OffersFrom(const Taken& taken, int first, bool is_last_part,
                      std::vector<Offer>& offers) const {
  const Place& place = places_[first];
  Offer offer;
  offer.from = {
      .speed = taken.speed + (place.speed_before - places_[taken.free_devices].speed_before),
      .free_devices = first};
  offer.move.sends_across = several_hosts_ && !taken.shares_host && !is_last_part;
  const auto add = [&](int fewest, int most, bool receives_across) {
    offer.fewest = fewest;
    offer.most = most;
    offer.move.receives_across = receives_across;
    if (fewest <= most) offers.push_back(offer);
  };
  const int on_host = place.host_end - first;
  int fewest = 1;
  int block = place.block;
  for (const SlotTypeId slot : blocks_[place.block].slots) {
    const int most = blocks_[block++].end - first;
    offer.move.slot = slot;
    offer.speed = supply_.slot_types[slot].speed;
    add(fewest, taken.shares_host ? std::min(most, on_host) : most, several_hosts_);
    if (several_hosts_) add(fewest, std::min(most, on_host - 1), /*receives_across=*/false);
    fewest = most + 1;
  }
}

Taken Line::AfterFree(const Offer& offer, int replicas) const {
  const int first = offer.from.free_devices;
  return {.speed = offer.from.speed +
                   (places_[first + replicas].speed_before - places_[first].speed_before),
          .free_devices = first + replicas,
          .shares_host = several_hosts_ && !offer.move.receives_across};
}

// From the first, middle and last device alone; the evaluator looks at all.
Link Line::FreeLink(const Offer& offer, int replicas) const {
  const int first = offer.from.free_devices;
  const int end = first + replicas;
  Link link;
  for (const int index : {first, std::midpoint(first, end - 1), end - 1}) {
    const Place& place = places_[index];
    const int members = std::min(end, place.host_end) - std::max(first, place.host_start);
    const DeviceType& type = problem_.cluster.TypeOf(devices_[index]);
    link = Slower(link, MemberLink(type, replicas, several_hosts_ ? members : replicas));
  }
  return link;
}

int Line::RoundedUp(const Offer& offer, int replicas) const {
  if (offer.pinned.valid()) return replicas;
  const int first = offer.from.free_devices;
  const Place& last = places_[first + replicas - 1];
  return last.host_start > first ? last.host_end - first : replicas;
}

std::vector<DeviceId> Line::DevicesOf(const Offer& offer, int replicas) const {
  if (offer.pinned.valid()) return problem_.fixed_parts[offer.pinned].devices;
  const auto first = devices_.begin() + offer.from.free_devices;
  std::vector<DeviceId> devices(first, first + replicas);
  std::ranges::sort(devices);
  return devices;
}

std::vector<std::vector<DeviceId>> ListOrders(const Problem& problem, const Measures& measures) {
  constexpr int kMaxPermutedDevices = 5;
  constexpr int kMaxOrdersOfTypes = 24;
  const std::vector<DeviceId> free = FreeDevices(problem);
  const bool few = free.size() <= kMaxPermutedDevices;
  std::map<std::tuple<double, double, DeviceTypeId, HostId>, std::vector<DeviceId>> by_rank;
  for (const DeviceId id : free) {
    const Device& device = problem.cluster.devices[id];
    by_rank[{-measures.speeds[problem.processor_of[device.type]], -problem.Capacity(device.type),
             device.type, few ? device.host : HostId()}]
        .push_back(id);
  }
  // Each entry stands for one device of a group, or if they are many, for the whole group.
  std::vector<std::vector<DeviceId>> groups;
  std::vector<size_t> entries;
  for (auto& [rank, devices] : by_rank) {
    entries.insert(entries.end(), few ? devices.size() : 1, groups.size());
    groups.push_back(std::move(devices));
  }
  std::vector<std::vector<DeviceId>> orders;
  const auto add = [&] {
    std::vector<DeviceId>& order = orders.emplace_back();
    std::vector<size_t> used(groups.size());
    for (const size_t group : entries) {
      do {
        order.push_back(groups[group][used[group]++]);
      } while (!few && used[group] < groups[group].size());
    }
  };
  add();
  if (groups.size() < 2) return orders;
  std::ranges::reverse(entries);
  add();
  const std::vector<size_t> slowest_first = entries;
  std::ranges::reverse(entries);
  while (std::ranges::next_permutation(entries).found && entries != slowest_first &&
         (few || orders.size() < kMaxOrdersOfTypes)) {
    add();
  }
  return orders;
}

}  // namespace shardplan::per_part
