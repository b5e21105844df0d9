// The devices as a search sees them. A slot is the devices of one part's replicas. A group is the
// slots that reach each other without the network, because replica by replica they share a host.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "core/base/index.h"
#include "core/hardware/cluster.h"
#include "core/partition/pipeline/measures.h"
#include "core/partition/problem.h"

namespace shardplan {

using SlotTypeId = Index<struct SlotTypeTag>;
using GroupTypeId = Index<struct GroupTypeTag>;

struct SlotType {
  struct Member {
    ProcessorId processor;
    double capacity = 0;
    Link local;
    Link network;
    auto operator<=>(const Member&) const = default;
  };

  absl::InlinedVector<Member, 1> members;  // The distinct ones.
  Link replica_link;
  double speed = 0;  // The slowest member's, as `Measures` counts it.
};

struct Slot {
  SlotTypeId type;
  std::vector<DeviceId> devices;
};

struct GroupType {
  Table<SlotTypeId, int> slot_counts;
  int count = 0;
  std::vector<std::vector<Slot>> groups;  // Empty unless the supply proposes.
};

struct Supply {
  int replicas = 1;
  int max_parts = 0;
  Table<SlotTypeId, SlotType> slot_types;
  std::map<std::pair<Link, std::vector<SlotType::Member>>, SlotTypeId> slot_type_ids;
  Table<GroupTypeId, GroupType> group_types;
  Table<FixedId, SlotTypeId> pinned;  // Valid for the fixed parts that list their devices.
  bool proposes = false;              // Its slots are real devices.
  // Every real placement of so many replicas is here, at no more than its cost.
  bool bounds = false;

  // The largest sum of a figure over `max_parts` slots.
  double BestTotal(absl::FunctionRef<double(const SlotType&)> figure) const;
};

class Suppliers {
 public:
  Suppliers(const Problem& problem, const Measures& measures);

  int device_count() const { return device_count_; }
  // Over all available devices.
  double total_speed() const { return total_speed_; }
  double total_memory() const { return total_memory_; }

  // Whether these numbers of replicas make as many slots of each type, however they are rounded.
  bool SameSlots(int replicas, int other_replicas) const;

  // One group in which every link is as fast as it could be.
  Supply Optimistic(int replicas) const;

  // The numbers of a part's replicas that are worth putting on one host, most first. Many make
  // the gradients' all-reduce fast; few let one host hold more of a pipeline.
  std::vector<int> ReplicasPerHost(int replicas) const;
  Supply Real(int replicas, int replicas_per_host) const;
  // Whether `Real` leaves out no better way to place so many replicas.
  bool RealBounds(int replicas) const;
  SlotType RealSlotType(const std::vector<DeviceId>& devices) const;

 private:
  struct TypeFacts {
    int free = 0;          // Available, and in no fixed part.
    int host_devices = 0;  // The most available devices, of any type, on a host that has this one.
  };

  Supply Start(int replicas) const;
  SlotType::Member MemberOf(DeviceTypeId id) const;
  double SpeedOf(DeviceId device) const;
  std::vector<std::vector<DeviceId>> FormSlots(int replicas, int replicas_per_host) const;
  DeviceTypeId FindBestInEveryWay() const;

  const Problem& problem_;
  const Measures& measures_;
  Table<DeviceTypeId, TypeFacts> facts_;
  std::vector<std::vector<DeviceId>> free_by_host_;  // Fastest first; no list is empty.
  int device_count_ = 0;
  double total_speed_ = 0;
  double total_memory_ = 0;
  int host_count_ = 0;  // Of those with an available device.
  DeviceTypeId best_type_;
};

}  // namespace shardplan
