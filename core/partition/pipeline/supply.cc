#include "core/partition/pipeline/supply.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "core/base/limits.h"
#include "core/base/sort_unique.h"
#include "core/cost/communication.h"

namespace shardplan {
namespace {

SlotTypeId Intern(const SlotType& type, Supply& supply) {
  const auto [entry, added] = supply.slot_type_ids.try_emplace(
      {type.replica_link, {type.members.begin(), type.members.end()}}, supply.slot_types.size());
  return added ? supply.slot_types.Add(type) : entry->second;
}

bool NoSlower(const Link& a, const Link& b) { return Slower(a, b) == b; }

}  // namespace

double Supply::BestTotal(absl::FunctionRef<double(const SlotType&)> figure) const {
  std::vector<std::pair<double, int>> offers;
  for (const SlotTypeId type : pinned) {
    if (type.valid()) offers.emplace_back(figure(slot_types[type]), 1);
  }
  for (const GroupType& group : group_types) {
    for (const SlotTypeId type : slot_types.ids()) {
      offers.emplace_back(figure(slot_types[type]), group.count * group.slot_counts[type]);
    }
  }
  std::ranges::sort(offers, std::greater());
  double total = 0;
  int parts_left = max_parts;
  for (const auto& [value, count] : offers) {
    total += value * std::min(count, parts_left);
    parts_left -= std::min(count, parts_left);
  }
  return total;
}

Suppliers::Suppliers(const Problem& problem, const Measures& measures)
    : problem_(problem), measures_(measures), facts_(problem.cluster.types.size()) {
  const Cluster& cluster = problem.cluster;
  const Table<DeviceId, bool> pinned = problem.PinnedDevices();
  Table<HostId, std::vector<DeviceId>> by_host(cluster.host_count);
  for (const DeviceId device : cluster.AvailableDevices()) {
    by_host[cluster.devices[device].host].push_back(device);
    ++device_count_;
    total_speed_ += SpeedOf(device);
    total_memory_ += problem.Capacity(cluster.devices[device].type);
  }
  for (const std::vector<DeviceId>& devices : by_host) {
    if (!devices.empty()) ++host_count_;
    std::vector<DeviceId> free;
    for (const DeviceId device : devices) {
      TypeFacts& facts = facts_[cluster.devices[device].type];
      facts.host_devices = std::max(facts.host_devices, static_cast<int>(devices.size()));
      if (pinned[device]) continue;
      ++facts.free;
      free.push_back(device);
    }
    std::ranges::sort(free, {}, [&](DeviceId device) {
      return std::tuple(-SpeedOf(device), cluster.devices[device].type, device);
    });
    if (!free.empty()) free_by_host_.push_back(std::move(free));
  }
  std::ranges::stable_sort(free_by_host_, {}, [&](const std::vector<DeviceId>& devices) {
    return std::tuple(-SpeedOf(devices[0]), cluster.devices[devices[0]].type, -std::ssize(devices));
  });
  if (problem.replicas != 1) best_type_ = FindBestInEveryWay();
}

double Suppliers::SpeedOf(DeviceId device) const {
  return measures_.speeds[problem_.ProcessorOf(device)];
}

SlotType::Member Suppliers::MemberOf(DeviceTypeId id) const {
  const DeviceType& type = problem_.cluster.types[id];
  const Link network = host_count_ > 1 ? NetworkLink(type) : LocalLink(type);
  return {.processor = problem_.processor_of[id],
          .capacity = problem_.Capacity(id),
          .local = facts_[id].host_devices > 1 ? LocalLink(type) : network,
          .network = network};
}

SlotType Suppliers::RealSlotType(const std::vector<DeviceId>& devices) const {
  SlotType type;
  type.speed = kInfinity;
  DeviceTypeId previous;
  for (const DeviceId device : devices) {
    const DeviceTypeId own = problem_.cluster.devices[device].type;
    if (std::exchange(previous, own) == own) continue;
    type.speed = std::min(type.speed, SpeedOf(device));
    type.members.push_back(MemberOf(own));
  }
  SortUnique(type.members);
  if (devices.size() > 1) type.replica_link = GroupLink(problem_.cluster, devices);
  return type;
}

// A type that could take any other's place in any plan at no loss, if there is one.
DeviceTypeId Suppliers::FindBestInEveryWay() const {
  const Cluster& cluster = problem_.cluster;
  if (free_by_host_.empty()) return {};
  const DeviceTypeId best = cluster.devices[free_by_host_[0][0]].type;
  const SlotType::Member own = MemberOf(best);
  for (const DeviceTypeId type : facts_.ids()) {
    if (facts_[type].free == 0 || type == best) continue;
    const SlotType::Member other = MemberOf(type);
    if (own.capacity < other.capacity || !NoSlower(own.local, other.local) ||
        !NoSlower(own.network, other.network) ||
        facts_[best].host_devices < facts_[type].host_devices ||
        !NoSlower(cluster.types[best].network, cluster.types[type].network) ||
        StreamSeconds(1, cluster.types[best].processor) >
            StreamSeconds(1, cluster.types[type].processor)) {
      return {};
    }
    if (own.processor == other.processor) continue;
    for (const NodeId node : problem_.graph.nodes.ids()) {
      const NodeCost& a = problem_.costs[own.processor][node];
      const NodeCost& b = problem_.costs[other.processor][node];
      if (b.supported &&
          (!a.supported || a.forward_seconds > b.forward_seconds ||
           a.backward_seconds > b.backward_seconds || a.memory_is_stated != b.memory_is_stated ||
           a.stated_bytes > b.stated_bytes)) {
        return {};
      }
    }
  }
  return best;
}

Supply Suppliers::Start(int replicas) const {
  Supply supply;
  supply.replicas = replicas;
  supply.max_parts = std::min({device_count_ / replicas, problem_.units.size(),
                               problem_.parts != 0 ? problem_.parts : kMaxParts});
  for (const FixedPart& part : problem_.fixed_parts) {
    supply.pinned.Add(part.devices.empty() ? SlotTypeId()
                                           : Intern(RealSlotType(part.devices), supply));
  }
  return supply;
}

bool Suppliers::SameSlots(int replicas, int other_replicas) const {
  const auto same = [&](int devices) {
    return devices / replicas == devices / other_replicas &&
           (devices - 1) / replicas == (devices - 1) / other_replicas;
  };
  return same(device_count_) && std::ranges::all_of(facts_, [&](const TypeFacts& facts) {
           return facts.free == 0 || same(facts.free);
         });
}

// A slot of unlike devices is no better than a slot of any one of them. Such slots can be shared
// out among their types so that none gets more than its devices over the replicas, rounded up; and
// a type that is best in every way needs no rounding up, as others can stand in for its remainder.
Supply Suppliers::Optimistic(int replicas) const {
  Supply supply = Start(replicas);
  supply.bounds = true;
  std::vector<std::pair<SlotTypeId, int>> counts;
  for (const DeviceTypeId id : facts_.ids()) {
    const auto [free, host_devices] = facts_[id];
    if (free == 0) continue;
    SlotType type;
    type.members = {MemberOf(id)};
    type.members[0].network = type.members[0].local;
    type.speed = measures_.speeds[problem_.processor_of[id]];
    if (replicas > 1) {
      type.replica_link = MemberLink(problem_.cluster.types[id], replicas, host_devices);
    }
    counts.emplace_back(Intern(type, supply),
                        (free + (id == best_type_ ? 0 : replicas - 1)) / replicas);
  }
  GroupType group = {
      .slot_counts = Table<SlotTypeId, int>(supply.slot_types.size()), .count = 1, .groups = {}};
  for (const auto& [type, count] : counts) group.slot_counts[type] += count;
  supply.group_types.Add(std::move(group));
  return supply;
}

std::vector<int> Suppliers::ReplicasPerHost(int replicas) const {
  int largest_host = 0;
  for (const auto& devices : free_by_host_) {
    largest_host = std::max(largest_host, static_cast<int>(devices.size()));
  }
  std::vector<int> choices;
  for (int each = std::min(replicas, largest_host); each >= 1; --each) {
    if (replicas % each == 0 && replicas / each <= std::ssize(free_by_host_))
      choices.push_back(each);
  }
  // With as many on a host as there are replicas and no host so large, slots simply fill in order.
  if (replicas > largest_host && (choices.empty() || choices[0] < largest_host)) {
    choices.insert(choices.begin(), replicas);
  }
  return choices;
}

std::vector<std::vector<DeviceId>> Suppliers::FormSlots(int replicas, int replicas_per_host) const {
  const Cluster& cluster = problem_.cluster;
  const auto each = static_cast<size_t>(replicas_per_host);
  std::vector<std::vector<DeviceId>> slots;
  std::vector<DeviceId> spare;
  std::vector<std::vector<DeviceId>> team;  // For each of some hosts, its runs of like devices.
  const auto disband = [&](size_t used) {
    for (const auto& devices : team)
      spare.insert(spare.end(), devices.begin() + used, devices.end());
    team.clear();
  };
  for (const std::vector<DeviceId>& devices : free_by_host_) {
    std::vector<DeviceId> runs;
    for (size_t index = 0; index < devices.size();) {
      if (index + each <= devices.size() &&
          cluster.devices[devices[index]].type == cluster.devices[devices[index + each - 1]].type) {
        runs.insert(runs.end(), devices.begin() + index, devices.begin() + index + each);
        index += each;
      } else {
        spare.push_back(devices[index++]);
      }
    }
    if (runs.empty()) continue;
    team.push_back(std::move(runs));
    if (std::ssize(team) < replicas / replicas_per_host) continue;
    const size_t used = std::ranges::min_element(team, {}, &std::vector<DeviceId>::size)->size();
    for (size_t first = 0; first < used; first += each) {
      std::vector<DeviceId>& slot = slots.emplace_back();
      for (const auto& own : team)
        slot.insert(slot.end(), own.begin() + first, own.begin() + first + each);
    }
    disband(used);
  }
  disband(0);
  std::ranges::sort(spare, {},
                    [&](DeviceId device) { return std::pair(-SpeedOf(device), device); });
  for (size_t first = 0; first + replicas <= spare.size(); first += replicas) {
    slots.emplace_back(spare.begin() + first, spare.begin() + first + replicas);
  }
  return slots;
}

bool Suppliers::RealBounds(int replicas) const {
  const auto has_free = [](const TypeFacts& facts) { return facts.free > 0; };
  return host_count_ == 1 && (replicas == 1 || std::ranges::count_if(facts_, has_free) <= 1);
}

Supply Suppliers::Real(int replicas, int replicas_per_host) const {
  Supply supply = Start(replicas);
  supply.proposes = true;
  supply.bounds = RealBounds(replicas);

  std::map<std::vector<HostId>, std::vector<Slot>> by_hosts;
  for (std::vector<DeviceId>& devices : FormSlots(replicas, replicas_per_host)) {
    std::vector<HostId> hosts;
    hosts.reserve(devices.size());
    for (const DeviceId device : devices) hosts.push_back(problem_.cluster.devices[device].host);
    const SlotTypeId type = Intern(RealSlotType(devices), supply);
    by_hosts[hosts].push_back({.type = type, .devices = std::move(devices)});
  }
  std::map<std::vector<SlotTypeId>, GroupTypeId> ids;
  for (auto& [hosts, slots] : by_hosts) {
    std::vector<SlotTypeId> types;
    for (const Slot& slot : slots) types.push_back(slot.type);
    std::ranges::sort(types);
    const auto [entry, added] = ids.try_emplace(types, supply.group_types.size());
    if (added) {
      Table<SlotTypeId, int> counts(supply.slot_types.size());
      for (const SlotTypeId type : types) ++counts[type];
      supply.group_types.Add({.slot_counts = std::move(counts), .count = 0, .groups = {}});
    }
    GroupType& group_type = supply.group_types[entry->second];
    ++group_type.count;
    group_type.groups.push_back(std::move(slots));
  }
  return supply;
}

}  // namespace shardplan
