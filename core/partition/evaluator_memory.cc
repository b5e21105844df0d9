// A device's memory is one replay of all its parts, in their order.
#include <algorithm>
#include <queue>

#include "core/base/limits.h"
#include "core/base/sort_unique.h"
#include "core/cost/rank_schedule.h"
#include "core/partition/evaluator.h"

namespace shardplan {

// False if the parts of a device disagree on recomputation.
bool Split::ScoreMemory(const Layout& layout, Score& score) {
  int window = 0;
  for (const PartId id : layout.placement.ids().reversed()) {
    const auto replicas = static_cast<int>(layout.placement[id].size());
    window = Window(replicas, window);
    if (layout.leaders[id] != id) continue;

    RecomputePolicy policy = RecomputePolicy::kIfNeeded;
    for (const PartId tenant : layout.tenants[id]) {
      const RecomputePolicy own = problem_.PolicyOf(contents_[tenant].fixed);
      if (own == RecomputePolicy::kIfNeeded) continue;
      if (policy != RecomputePolicy::kIfNeeded && policy != own) return false;
      policy = own;
    }
    PartScore device;
    device.in_flight =
        layout.rounds ? 1 : problem_.workload.InFlight(replicas, window / replicas - 1);
    device.recomputes = policy == RecomputePolicy::kAlways;
    FillDevices(layout, id, device);
    if (device.excess_bytes() > 0 && policy == RecomputePolicy::kIfNeeded) {
      PartScore recomputing = device;
      recomputing.recomputes = true;
      FillDevices(layout, id, recomputing);
      if (recomputing.excess_bytes() < device.excess_bytes()) device = recomputing;
    }
    for (const PartId tenant : layout.tenants[id]) {
      device.threads = score.parts[tenant].threads;
      score.parts[tenant] = device;
    }
  }
  return true;
}

void Split::FillDevices(const Layout& layout, PartId leader, PartScore& score) {
  const std::span<const PartId> tenants = layout.tenants[leader];
  const bool alone = tenants.size() == 1 && problem_.variants.empty();
  double worst = -kInfinity;
  DeviceTypeId previous;
  for (const DeviceId device : layout.placement[leader]) {
    const DeviceTypeId type = problem_.cluster.devices[device].type;
    if (std::exchange(previous, type) == type) continue;
    Footprint footprint = alone ? OwnFootprint(leader, device, score.recomputes)
                                : JointFootprint(layout, leader, device, score);
    if (layout.rounds) {
      const NodeCosts& costs = problem_.costs[problem_.processor_of[type]];
      const bool defers = problem_.workload.schedule == PipelineSchedule::kZeroBubble;
      std::vector<Kept> kept;
      for (const PartId part : tenants) {
        kept.push_back({.stash = OwnFootprint(part, device, score.recomputes).stash,
                        .deferred = defers ? DeferredBytes(problem_.graph, costs, nodes_[part],
                                                           score.recomputes)
                                           : 0});
      }
      footprint.running +=
          std::max(0.0, PeakKeptBytes(*layout.rounds, leader.value(), kept) - footprint.stash);
    }
    const double excess = footprint.Peak(score.in_flight) - problem_.Capacity(type);
    if (excess <= worst) continue;
    worst = excess;
    score.footprint = footprint;
    score.capacity = problem_.Capacity(type);
  }
}

const Footprint& Split::OwnFootprint(PartId part, DeviceId device, bool recompute) {
  Load& load = LoadOn(part, device);
  std::optional<Footprint>& footprint = recompute ? load.recomputing : load.keeping;
  if (!footprint) {
    const ProcessorId processor = problem_.ProcessorOf(device);
    footprint = replay_.Run(
        {.nodes = nodes_[part], .received = contents_[part].received, .sent = contents_[part].sent},
        problem_.costs[processor], recompute);
  }
  return *footprint;
}

// At the shape that takes the most.
Footprint Split::JointFootprint(const Layout& layout, PartId leader, DeviceId device,
                                const PartScore& score) {
  // In a pipeline, a tensor waits for a later part of its own device while other micro-batches
  // run, so it takes a buffer like any other. In a single pass it only stays where it is.
  const bool is_pipeline = problem_.workload.training || problem_.goal == Goal::kThroughput;
  const auto is_away = [&](PartId part) { return is_pipeline || layout.leaders[part] != leader; };
  std::vector<NodeId> nodes;
  std::vector<TensorId> received;
  std::vector<TensorId> sent;
  for (const PartId part : layout.tenants[leader]) {
    nodes.append_range(nodes_[part]);
    for (const TensorId tensor : contents_[part].received) {
      if (is_away(CrossingOf(tensor).from)) received.push_back(tensor);
    }
    for (const TensorId tensor : contents_[part].sent) {
      if (std::ranges::any_of(CrossingOf(tensor).to, is_away)) sent.push_back(tensor);
    }
  }
  SortUnique(received);

  const PartView view = {.nodes = nodes, .received = received, .sent = sent};
  const ProcessorId processor = problem_.ProcessorOf(device);
  Footprint worst = replay_.Run(view, problem_.costs[processor], score.recomputes);
  for (size_t index = 0; index < problem_.variants.size(); ++index) {
    const Variant& variant = problem_.variants[index];
    if (index == variant_replays_.size())
      variant_replays_.emplace_back(variant.graph, problem_.workload);
    const Footprint other =
        variant_replays_[index].Run(view, variant.costs[processor], score.recomputes);
    if (other.Peak(score.in_flight) > worst.Peak(score.in_flight)) worst = other;
  }
  return worst;
}

// While a part runs, the replay may already have freed what earlier ones still running need.
void Split::AddConcurrentMemory(const Layout& layout, Score& score) {
  for (const PartId leader : layout.placement.ids()) {
    const DeviceId device = layout.placement[leader][0];
    const int cores = problem_.cluster.TypeOf(device).cores;
    using Running = std::pair<double, double>;  // Its end, and its bytes.
    std::priority_queue<Running, std::vector<Running>, std::greater<>> running;
    double held = 0;
    double most = 0;
    for (const PartId id : layout.tenants[leader]) {
      const PartScore& part = score.parts[id];
      if (part.threads == cores) continue;
      for (; !running.empty() && running.top().first <= part.start_seconds; running.pop()) {
        held -= running.top().second;
      }
      most = std::max(most, held);
      const Footprint& own = OwnFootprint(id, device, /*recompute=*/false);
      running.emplace(part.start_seconds + part.compute_seconds + part.transfer_seconds,
                      own.running + own.buffers);
      held += own.running + own.buffers;
    }
    for (const PartId id : layout.tenants[leader]) score.parts[id].footprint.running += most;
  }
}

}  // namespace shardplan
