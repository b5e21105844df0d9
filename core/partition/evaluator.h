// The one judge of plans. Searches only propose; every figure in a response comes from here.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/index.h"
#include "core/cost/memory.h"
#include "core/partition/problem.h"

namespace shardplan {

using PartId = Index<struct PartTag>;

// For each part, its replicas' devices.
using Placement = Table<PartId, std::vector<DeviceId>>;

struct Plan {
  Table<NodeId, PartId> part_of;
  Placement placement;
};

// With unlike replicas, each figure is the worst one's.
struct PartScore {
  bool recomputes = false;
  double compute_seconds = 0;
  double backward_seconds = 0;  // With recomputation.
  double transfer_seconds = 0;
  double synchronization_seconds = 0;
  double optimizer_seconds = 0;
  // Of the replica with the least room.
  Footprint footprint;
  int in_flight = 1;
  double capacity = 0;

  double excess_bytes() const { return footprint.Peak(in_flight) - capacity; }
};

struct Score {
  Table<PartId, PartScore> parts;
  double objective = 0;
  double bottleneck_seconds = 0;
  bool fits = true;
};

// An assignment of nodes to parts, ready to be scored under any placement.
class Split {
 public:
  struct Crossing {
    TensorId tensor;
    PartId from;
    std::vector<PartId> to;  // Ascending.
  };

  // The arguments must outlive the split. Costs O(nodes + edges).
  Split(const Problem& problem, const Table<NodeId, PartId>& part_of, int part_count,
        MemoryReplay& replay);

  // Null if the plan breaks any rule of the request but memory; for that, see `Score::fits`.
  // After the first call, costs O(replicas x (parts + crossings)).
  std::optional<Score> ScoreOn(const Placement& placement);

  const Lists<PartId, NodeId>& nodes() const { return nodes_; }
  const std::vector<Crossing>& crossings() const { return crossings_; }

 private:
  struct TiedWeight {
    double elements;
    std::vector<PartId> holders;
  };
  // A part on one processor.
  struct Load {
    bool supported = true;
    double seconds = 0;
    double backward_seconds = 0;
    double recompute_seconds = 0;
    std::optional<Footprint> keeping;
    std::optional<Footprint> recomputing;
  };
  struct Contents {
    FixedId fixed;
    Parameters trained;
    std::vector<TensorId> received;
    std::vector<TensorId> sent;
  };

  bool CheckStructure(const Table<NodeId, PartId>& part_of);
  void FindCrossings(const Table<NodeId, PartId>& part_of);
  void FindWeights();
  bool CheckPlacement(const Placement& placement);
  Load& LoadOn(PartId part, DeviceId device);
  void ScoreMemory(PartId part, const std::vector<DeviceId>& devices, PartScore& score);
  void AddReplicaTraffic(const Placement& placement, int replica, Table<PartId, double>& transfers,
                         Table<PartId, double>& ties) const;

  const Problem& problem_;
  MemoryReplay& replay_;
  Lists<PartId, NodeId> nodes_;
  Table<PartId, Contents> contents_;
  std::vector<Crossing> crossings_;
  std::vector<TiedWeight> tied_weights_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, Load> loads_;
  bool valid_ = false;
};

// A scored plan, and what no plan can beat.
struct Solution {
  std::unique_ptr<Split> split;
  Placement placement;
  Score score;
  double lower_bound = 0;
};

}  // namespace shardplan
