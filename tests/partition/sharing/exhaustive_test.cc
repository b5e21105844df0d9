// The searches that share devices against every plan that a request allows.
#include <algorithm>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "core/partition/sharing/floors.h"
#include "core/partition/solve.h"
#include "gtest/gtest.h"
#include "tests/partition/random_requests.h"
#include "tests/testing/random.h"

namespace shardplan::sharing {
namespace {

constexpr double kRounding = 1e-7;

class BruteForce {
 public:
  explicit BruteForce(const Problem& problem)
      : problem_(problem),
        replay_(problem.graph, problem.workload),
        part_of_(problem.graph.nodes.size()) {
    const int devices = static_cast<int>(problem.cluster.AvailableDevices().size());
    for (int replicas = 1; replicas <= devices; ++replicas) {
      if (problem.replicas != 0 && replicas != problem.replicas) continue;
      slots_.clear();
      ListSlots({}, replicas);
      for (int parts = 1; parts <= part_of_.size(); ++parts) Assign(NodeId(0), parts);
    }
  }

  // Infinite if there is no plan.
  const Floor& optimum() const { return optimum_; }

 private:
  void ListSlots(std::vector<DeviceId> slot, int replicas) {
    if (std::ssize(slot) == replicas) return slots_.push_back(slot);
    for (const DeviceId device : problem_.cluster.AvailableDevices()) {
      if (std::ranges::contains(slot, device)) continue;
      slot.push_back(device);
      ListSlots(slot, replicas);
      slot.pop_back();
    }
  }

  void Assign(NodeId node, int parts) {
    if (node.value() == part_of_.size()) {
      Split split(problem_, part_of_, parts, replay_);
      for (const PartId part : split.nodes().ids()) {
        if (split.nodes()[part].empty()) return;
      }
      Placement placement(parts);
      Threads threads(problem_.goal == Goal::kLatency ? parts : 0);
      return Place(split, PartId(0), placement, threads);
    }
    int earliest = 0;
    for (const TensorId input : problem_.graph.inputs[node]) {
      const NodeId writer = problem_.graph.tensors[input].writer;
      if (writer.valid()) earliest = std::max(earliest, part_of_[writer].value());
    }
    for (int part = earliest; part < parts; ++part) {
      part_of_[node] = PartId(part);
      Assign(NodeId(node.value() + 1), parts);
    }
  }

  void Place(Split& split, PartId part, Placement& placement, Threads& threads) {
    if (part.value() == placement.size()) {
      const std::optional<Score> score = split.ScoreOn(placement, threads);
      if (!score || !score->fits) return;
      optimum_ =
          std::min(optimum_, {problem_.goal == Goal::kFit ? score->devices : 0, score->objective});
      return;
    }
    for (const std::vector<DeviceId>& slot : slots_) {
      placement[part] = slot;
      const int cores = threads.size() == 0 ? 0 : problem_.cluster.TypeOf(slot[0]).cores;
      for (int count = std::min(1, cores); count <= cores; ++count) {
        if (threads.size() > 0) threads[part] = count;
        Place(split, PartId(part.value() + 1), placement, threads);
      }
    }
  }

  const Problem& problem_;
  MemoryReplay replay_;
  std::vector<std::vector<DeviceId>> slots_;
  Table<NodeId, PartId> part_of_;
  Floor optimum_ = {kUnlimited, kInfinity};
};

// The bounds that large problems rely on, which a small one's search would replace with a proof.
void CheckFloors(const Problem& problem, MemoryReplay& replay, const Floor& optimum) {
  const Measures measures = Measure(problem);
  const Suppliers suppliers(problem, measures);
  const UnitGraph graph = BuildUnitGraph(problem, measures);
  const Sites sites = ListSites(problem, measures, suppliers, 1);
  Judge judge(problem, replay);
  const Task task = {problem, measures, graph, sites, judge};
  const double limit = optimum.objective * (1 + kRounding);
  if (problem.goal == Goal::kFit) {
    EXPECT_LE(DevicesFloor(task), optimum.devices);
    EXPECT_LE(CutBytesFloor(task), limit);
  } else if (problem.goal == Goal::kLatency) {
    EXPECT_LE(LatencyFloor(task), limit);
  } else {
    EXPECT_LE(BottleneckFloor(problem, measures, suppliers) * problem.workload.micro_batches,
              limit);
  }
}

struct Tally {
  int feasible = 0;
  int optimal = 0;
  int proven = 0;
  int shared = 0;  // Plans with several parts on a device.
  int unproven_refusals = 0;
};

template <typename SetGoal>
Tally CheckSoundness(RandomShape shape, int cases, const SetGoal& set_goal) {
  Tally tally;
  for (int seed = 0; seed < cases; ++seed) {
    SCOPED_TRACE(seed);
    shape.several_hosts = seed % 3 == 0;
    v1::PartitionRequest request = RandomRequest(shape, seed);
    Random random(seed);
    set_goal(request, random);
    std::vector<std::string> assumptions;
    const absl::StatusOr<Problem> problem = ReadProblem(request, request.graph(), assumptions);
    CHECK_OK(problem.status());
    const Floor optimum = BruteForce(*problem).optimum();
    MemoryReplay replay(problem->graph, problem->workload);
    const absl::StatusOr<Solution> solution = Solve(*problem, replay, Cancellation());
    if (optimum.objective == kInfinity) {
      EXPECT_FALSE(solution.ok());
      if (!absl::IsFailedPrecondition(solution.status())) ++tally.unproven_refusals;
      continue;
    }
    ++tally.feasible;
    CheckFloors(*problem, replay, optimum);
    EXPECT_FALSE(absl::IsFailedPrecondition(solution.status())) << solution.status();
    if (!solution.ok()) continue;
    const Score& score = solution->score;
    EXPECT_LE(solution->devices_lower_bound, optimum.devices);
    if (problem->goal == Goal::kFit && score.devices > optimum.devices) continue;
    EXPECT_LE(solution->lower_bound, optimum.objective * (1 + kRounding));
    EXPECT_GE(score.objective, optimum.objective * (1 - kRounding));
    if (score.objective <= optimum.objective * (1 + kRounding)) ++tally.optimal;
    if (solution->lower_bound == score.objective) ++tally.proven;
    if (score.devices < score.parts.size()) ++tally.shared;
  }
  EXPECT_GT(tally.feasible, cases / 3);
  return tally;
}

void ExpectExact(const Tally& tally) {
  EXPECT_EQ(tally.optimal, tally.feasible);
  EXPECT_EQ(tally.proven, tally.feasible);
  EXPECT_EQ(tally.unproven_refusals, 0);
  EXPECT_GT(tally.shared, 0);
}

// Halves the memory of some, so that few models fit one device.
void SetFit(v1::PartitionRequest& request, Random& random) {
  request.mutable_fit();
  for (v1::Host& host : *request.mutable_inventory()->mutable_hosts()) {
    for (v1::Device& device : *host.mutable_devices()) {
      if (random.OneIn(2)) device.set_memory_bytes(device.memory_bytes() / 2);
    }
  }
}

TEST(SharingExhaustiveTest, FitIsProvenOptimal) {
  ExpectExact(CheckSoundness({.max_nodes = 5, .max_devices = 3}, 400, SetFit));
}

TEST(SharingExhaustiveTest, FitForTrainingIsProvenOptimal) {
  ExpectExact(CheckSoundness({.training = true, .max_nodes = 5, .max_devices = 3}, 600, SetFit));
}

TEST(SharingExhaustiveTest, LatencyIsProvenOptimal) {
  const auto set_goal = [](v1::PartitionRequest& request, Random&) { request.mutable_latency(); };
  ExpectExact(CheckSoundness({.max_nodes = 5, .max_devices = 3}, 400, set_goal));
  const Tally extreme =
      CheckSoundness({.extreme = true, .max_nodes = 4, .max_devices = 3}, 200, set_goal);
  EXPECT_EQ(extreme.optimal, extreme.feasible);
}

TEST(SharingExhaustiveTest, LatencyOnCoresIsProvenOptimal) {
  ExpectExact(CheckSoundness(
      {.max_nodes = 4, .max_devices = 2}, 200, [](v1::PartitionRequest& request, Random& random) {
        request.mutable_latency();
        v1::Device& cpu = *request.mutable_inventory()->mutable_hosts(0)->mutable_devices(0);
        cpu.set_cores(random.Between(2, 3));
        cpu.set_parallel_share(random.Pick({0.0, 0.5, 0.9}));
      }));
}

void AllowSeveralParts(v1::PartitionRequest& request, Random& random) {
  request.mutable_throughput()->set_max_parts_per_device(random.Pick({2, 3, 100}));
}

TEST(SharingExhaustiveTest, InferenceThroughputIsProvenOptimal) {
  ExpectExact(CheckSoundness({.max_nodes = 5, .max_devices = 3}, 400, AllowSeveralParts));
}

TEST(SharingExhaustiveTest, ReplicatedInferenceHasAValidBound) {
  const Tally tally =
      CheckSoundness({.replicas = true, .max_nodes = 3, .max_devices = 4}, 200, AllowSeveralParts);
  EXPECT_GE(tally.optimal, 0.9 * tally.feasible);
}

TEST(SharingExhaustiveTest, InterleavedTrainingHasAValidBound) {
  const Tally tally = CheckSoundness(
      {.training = true, .max_nodes = 5, .max_devices = 3}, 300,
      [](v1::PartitionRequest& request, Random& random) {
        AllowSeveralParts(request, random);
        request.mutable_training()->set_schedule(random.Pick({v1::INTERLEAVED, v1::ZERO_BUBBLE}));
      });
  EXPECT_GE(tally.optimal, 0.8 * tally.feasible);
}

}  // namespace
}  // namespace shardplan::sharing
