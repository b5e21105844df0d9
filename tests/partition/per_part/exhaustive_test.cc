// The search with uneven replicas against every plan that a request allows.
#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/log/check.h"
#include "core/base/limits.h"
#include "core/partition/evaluator.h"
#include "core/partition/per_part/per_part.h"
#include "core/partition/per_part/pool.h"
#include "core/partition/per_part/search.h"
#include "core/partition/pipeline/resolution.h"
#include "core/planner.h"
#include "gtest/gtest.h"
#include "tests/partition/random_requests.h"
#include "tests/testing/random.h"

namespace shardplan {
namespace {

constexpr double kRounding = 1e-7;

v1::PartitionRequest PerPartRequest(const RandomShape& shape, bool alike, uint64_t seed) {
  v1::PartitionRequest request = RandomRequest(shape, seed);
  request.mutable_throughput()->set_replication(v1::Throughput::PER_PART);
  for (v1::Host& host : *request.mutable_inventory()->mutable_hosts()) {
    for (v1::Device& device : *host.mutable_devices()) {
      const int count = device.count();
      if (alike) device = v1::Device(request.inventory().hosts(0).devices(0));
      device.set_count(count);
    }
  }
  if (seed % 2 == 0 && request.fixed_parts_size() == 1 &&
      request.fixed_parts(0).devices_size() == 1 && request.fixed_parts(0).devices(0) > 0 &&
      request.training().micro_batches() != 1) {
    request.mutable_fixed_parts(0)->add_devices(0);
  }
  return request;
}

// A request, and the best objective of all its plans by brute force; infinite if it has none.
class Enumerated {
 public:
  explicit Enumerated(v1::PartitionRequest request)
      : request_(std::move(request)),
        problem_(Read(request_)),
        replay_(problem_.graph, problem_.workload),
        devices_(problem_.cluster.AvailableDevices()),
        part_of_(problem_.graph.nodes.size()) {
    for (const DeviceId device : problem_.cluster.devices.ids()) {
      const Device& own = problem_.cluster.devices[device];
      const bool is_pinned = std::ranges::any_of(problem_.fixed_parts, [&](const FixedPart& part) {
        return std::ranges::contains(part.devices, device);
      });
      likes_.Add({own.host, own.type, is_pinned ? device : DeviceId()});
    }
    const int most = std::min<int>(part_of_.size(), std::ssize(devices_));
    for (int parts = 1; parts <= most; ++parts) Assign(NodeId(0), parts);
  }

  const v1::PartitionRequest& request() const { return request_; }
  const Problem& problem() const { return problem_; }
  MemoryReplay& replay() { return replay_; }
  double optimum() const { return std::min(even_optimum_, uneven_optimum_); }
  double uneven_optimum() const { return uneven_optimum_; }
  bool needs_uneven() const { return uneven_optimum_ < even_optimum_ * (1 - kRounding); }

 private:
  // Devices with the same can swap places in any plan.
  using Likeness = std::tuple<HostId, DeviceTypeId, DeviceId>;

  static Problem Read(const v1::PartitionRequest& request) {
    std::vector<std::string> assumptions;
    absl::StatusOr<Problem> problem = ReadProblem(request, request.graph(), assumptions);
    CHECK_OK(problem.status());
    return *std::move(problem);
  }

  void Assign(NodeId node, int parts) {
    if (node.value() == part_of_.size()) {
      Split split(problem_, part_of_, parts, replay_);
      Placement placement(parts);
      if (split.valid()) Place(split, placement, PartId(0));
      return;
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

  // Gives the part each further device in turn, or goes on to the next part.
  void Place(Split& split, Placement& placement, PartId part) {
    if (part.value() == placement.size()) {
      const std::optional<Score> score = split.ScoreOn(placement);
      const bool even = std::ranges::all_of(
          placement, [&](const auto& each) { return each.size() == placement[PartId(0)].size(); });
      double& optimum = even ? even_optimum_ : uneven_optimum_;
      if (score && score->fits) optimum = std::min(optimum, score->objective);
      return;
    }
    if (!placement[part].empty()) Place(split, placement, PartId(part.value() + 1));
    std::optional<Likeness> tried;
    for (DeviceId& device : devices_) {
      if (!device.valid() || std::exchange(tried, likes_[device]) == likes_[device]) continue;
      placement[part].push_back(std::exchange(device, DeviceId()));
      Place(split, placement, part);
      device = placement[part].back();
      placement[part].pop_back();
    }
  }

  const v1::PartitionRequest request_;
  const Problem problem_;
  MemoryReplay replay_;
  std::vector<DeviceId> devices_;  // Invalid while in use.
  Table<NodeId, PartId> part_of_;
  Table<DeviceId, Likeness> likes_;
  double even_optimum_ = kInfinity;
  double uneven_optimum_ = kInfinity;
};

struct Counts {
  int feasible = 0;
  int uneven = 0;  // Where no plan with even replicas is optimal.
  int optimal = 0;
  int proven = 0;
  int unproven_refusals = 0;
};

// Whatever the search, its bound is under the optimum, it is no worse than WHOLE_PIPELINE, and it
// claims that there is no plan only where there is none.
Counts CheckSoundness(const RandomShape& shape, bool alike, int cases,
                      const PerPartLimits& limits = {}) {
  Counts counts;
  for (int seed = 0; seed < cases; ++seed) {
    SCOPED_TRACE(seed);
    Enumerated all(PerPartRequest(shape, alike, seed));
    const absl::StatusOr<Solution> solution =
        ReplicatePerPart(all.problem(), all.replay(), Cancellation(), limits);
    if (all.optimum() == kInfinity) {
      EXPECT_FALSE(solution.ok());
      if (!absl::IsFailedPrecondition(solution.status())) ++counts.unproven_refusals;
      continue;
    }
    ++counts.feasible;
    if (all.needs_uneven()) ++counts.uneven;
    EXPECT_NE(solution.status().code(), absl::StatusCode::kFailedPrecondition) << solution.status();
    const double objective = solution.ok() ? solution->score.objective : kInfinity;
    v1::PartitionRequest whole = all.request();
    whole.mutable_throughput()->set_replication(v1::Throughput::WHOLE_PIPELINE);
    if (const auto even = Partition(whole); even.ok()) {
      EXPECT_LE(objective, even->objective() * (1 + kRounding));
    }
    if (!solution.ok()) continue;
    EXPECT_LE(solution->lower_bound, all.optimum() * (1 + kRounding));
    EXPECT_GE(objective, all.optimum() * (1 - kRounding));
    if (objective <= all.optimum() * (1 + kRounding)) ++counts.optimal;
    if (solution->lower_bound == objective) ++counts.proven;
  }
  EXPECT_GT(counts.uneven, cases / 40);
  EXPECT_LT(counts.feasible, cases);
  return counts;
}

void ExpectProofsOnLikeDevices(RandomShape shape, int cases) {
  shape.replicas = true;
  for (const bool training : {false, true}) {
    shape.training = training;
    const Counts counts = CheckSoundness(shape, true, cases);
    EXPECT_EQ(counts.optimal, counts.feasible);
    EXPECT_EQ(counts.proven, counts.feasible);
    EXPECT_EQ(counts.unproven_refusals, 0);
  }
}

TEST(PerPartExhaustiveTest, LikeDevicesOnOneHostAreProvenOptimal) {
  ExpectProofsOnLikeDevices({.max_nodes = 5, .max_devices = 5}, 500);
}

// With so many, replicas and their micro-batches round in many ways.
TEST(PerPartExhaustiveTest, ManyLikeDevicesAreProvenOptimal) {
  ExpectProofsOnLikeDevices({.max_nodes = 4, .max_devices = 11}, 100);
}

TEST(PerPartExhaustiveTest, MixedDevicesOnOneHostAreOptimal) {
  for (const bool training : {false, true}) {
    const Counts counts = CheckSoundness(
        {.training = training, .replicas = true, .max_nodes = 5, .max_devices = 5}, false, 500);
    EXPECT_EQ(counts.optimal, counts.feasible);
  }
}

TEST(PerPartExhaustiveTest, SeveralHostsHaveAValidBound) {
  for (const bool training : {false, true}) {
    for (const bool alike : {false, true}) {
      const Counts counts = CheckSoundness({.training = training,
                                            .several_hosts = true,
                                            .replicas = true,
                                            .max_nodes = 4,
                                            .max_devices = 6},
                                           alike, 200);
      EXPECT_GE(counts.optimal, 0.93 * counts.feasible);
    }
  }
}

TEST(PerPartExhaustiveTest, ExtremeFiguresLeaveTheBoundValid) {
  for (const bool training : {false, true}) {
    const Counts counts =
        CheckSoundness({.training = training, .replicas = true, .extreme = true}, false, 500);
    EXPECT_GE(counts.optimal, 0.9 * counts.feasible);
  }
}

TEST(PerPartExhaustiveTest, CoarseResolutionsHaveAValidBound) {
  const PerPartLimits coarse = {.coarse_chain = 2,
                                .fine_chain = 3,
                                .finest_chain = 4,
                                .heavy_landmarks = 0,
                                .all_landmarks = 9};
  const Counts counts =
      CheckSoundness({.training = true, .replicas = true, .max_nodes = 7}, true, 400, coarse);
  EXPECT_LT(counts.proven, counts.feasible);
}

// Nothing is known to beat here, and the narrowest width merges ways.
TEST(PerPartExhaustiveTest, ThePoolBoundsWithAnyLandmarks) {
  int raised = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    const RandomShape shape = {
        .training = seed % 4 != 0, .several_hosts = seed % 3 == 0, .replicas = true};
    Enumerated all(PerPartRequest(shape, seed % 5 == 0, seed));
    const double optimum = shape.several_hosts ? all.uneven_optimum() : all.optimum();
    if (optimum == kInfinity) continue;
    const Problem& problem = all.problem();
    Random random(seed);
    Landmarks landmarks(problem.units.size());
    for (const NodeId node : problem.graph.nodes.ids()) {
      if (node.value() == 0 || problem.fixed_of[node].valid() || !random.OneIn(3)) {
        landmarks[problem.units.of[node]] = true;
      }
    }
    const Measures measures = Measure(problem);
    const Cancellation cancellation;
    Budget budget(1'000'000'000, cancellation);
    const Cuts cuts =
        *Cuts::List(problem, measures, Relaxation(problem, measures, landmarks), 0, budget);
    Pricer pricer(problem, measures, cuts, all.replay());
    const Suppliers suppliers(problem, measures);
    const per_part::Pool pool(problem, suppliers);
    const double bound =
        per_part::SearchBoxes({problem, measures, pricer, pool, 2}, kInfinity, 0, budget, [](auto) {
          return kInfinity;
        }).least;
    EXPECT_LE(bound, optimum * (1 + kRounding)) << seed;
    if (bound > 1.01 * per_part::EvenShareFloor(problem, measures, pool)) ++raised;
  }
  EXPECT_GT(raised, 200);
}

}  // namespace
}  // namespace shardplan
