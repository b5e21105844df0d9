// The one judge of plans. Searches only propose; every figure in a response comes from here.
//
// split.cc finds what follows from the parts alone, evaluator.cc checks a placement,
// evaluator_memory.cc fills its devices, and evaluator_time.cc times it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/index.h"
#include "core/base/limits.h"
#include "core/cost/memory.h"
#include "core/partition/problem.h"

namespace shardplan {

using PartId = Index<struct PartTag>;

// For each part, its replicas' devices. Parts that share a device have the same list.
using Placement = Table<PartId, std::vector<DeviceId>>;

// For each part, the cores of its device that it runs on. 0, or an empty table: all of them.
using Threads = Table<PartId, int>;

struct Plan {
  Table<NodeId, PartId> part_of;
  Placement placement;
  Threads threads = {};
};

// With unlike replicas, each figure is the worst one's.
struct PartScore {
  bool recomputes = false;
  double compute_seconds = 0;
  double backward_seconds = 0;  // With recomputation.
  double transfer_seconds = 0;
  double synchronization_seconds = 0;
  double optimizer_seconds = 0;
  double start_seconds = 0;  // Under the latency goal, as is `threads`.
  int threads = 0;
  // Of the replica with the least room, with every part that it holds.
  Footprint footprint;
  int in_flight = 1;
  double capacity = 0;

  double excess_bytes() const { return footprint.Peak(in_flight) - capacity; }
};

struct Score {
  Table<PartId, PartScore> parts;
  double objective = 0;
  double bottleneck_seconds = 0;
  int devices = 0;  // Of the first replica.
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
  // With one part on each device, calls after the first cost O(replicas x (parts + crossings)).
  std::optional<Score> ScoreOn(const Placement& placement, const Threads& threads = {});

  // Whether the parts follow the data's order and the request's constraints.
  bool valid() const { return valid_; }
  const Lists<PartId, NodeId>& nodes() const { return nodes_; }
  const std::vector<Crossing>& crossings() const { return crossings_; }
  // Each tensor once for every other part that reads it.
  double cut_bytes() const { return cut_bytes_; }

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
  // A valid placement, and which of its parts share devices.
  struct Layout {
    const Placement& placement;
    Table<PartId, PartId> leaders = {};  // The first part on the same devices.
    Lists<PartId, PartId> tenants = {};  // For a leader, the parts on its devices.
    int leader_count = 0;
    bool even = true;  // Every part has as many replicas.
    int most_replicas = 0;
    std::optional<Pipelining> rounds = {};  // Where the schedule is replayed pass by pass.
  };

  bool CheckStructure(const Table<NodeId, PartId>& part_of);
  void FindCrossings(const Table<NodeId, PartId>& part_of);
  void FindWeights();
  Load& LoadOn(PartId part, DeviceId device);
  const Crossing& CrossingOf(TensorId tensor) const;

  bool CheckDevices(Layout& layout);
  bool CheckSharing(Layout& layout) const;
  bool CheckThreads(const Placement& placement, const Threads& threads, Score& score) const;

  bool ScoreMemory(const Layout& layout, Score& score);
  void FillDevices(const Layout& layout, PartId leader, PartScore& score);
  const Footprint& OwnFootprint(PartId part, DeviceId device, bool recompute);
  Footprint JointFootprint(const Layout& layout, PartId leader, DeviceId device,
                           const PartScore& score);
  void AddConcurrentMemory(const Layout& layout, Score& score);

  void ScoreParts(const Layout& layout, Score& score, Table<PartId, double>& seconds,
                  double& finish_seconds);
  void AddReplicaTraffic(const Layout& layout, const Table<PartId, int>& hosts, int replica,
                         Table<PartId, double>& transfers, Table<PartId, double>& ties) const;
  double PipelineSeconds(const Layout& layout, const Score& score,
                         const Table<PartId, double>& seconds) const;
  double LatencySeconds(const Layout& layout, Score& score) const;

  const Problem& problem_;
  MemoryReplay& replay_;
  std::vector<MemoryReplay> variant_replays_;
  Lists<PartId, NodeId> nodes_;
  Table<PartId, Contents> contents_;
  std::vector<Crossing> crossings_;
  std::vector<TiedWeight> tied_weights_;
  std::vector<std::pair<PartId, PartId>> colocated_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, Load> loads_;
  double cut_bytes_ = 0;
  bool valid_ = false;
};

// Objectives this close count as equal.
inline constexpr double kTolerance = 1e-9;
inline constexpr double kJustUnder = 1 - kTolerance;

// A scored plan, and what no plan can beat. It has no split until a search finds a plan.
struct Solution {
  double ToBeat() const { return split ? score.objective : kInfinity; }
  // Whether a plan at this floor would be better, by more than rounding.
  bool IsAbove(double floor) const { return floor < ToBeat() * (1 - 10 * kTolerance); }
  // Becomes the plan, if that is valid, fits and is better.
  void Consider(const Problem& problem, MemoryReplay& replay, Plan plan);
  // Without its threads.
  Plan ToPlan() const;

  std::unique_ptr<Split> split;
  Placement placement;
  Score score;
  double lower_bound = 0;
  int devices_lower_bound = 0;  // Under the fit goal.
};

}  // namespace shardplan
