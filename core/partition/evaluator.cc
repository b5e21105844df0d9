#include "core/partition/evaluator.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/cost/rank_schedule.h"

namespace shardplan {

bool Split::CheckDevices(Layout& layout) {
  const Placement& placement = layout.placement;
  Table<DeviceId, PartId> first_parts(problem_.cluster.devices.size());
  for (const PartId part : placement.ids()) {
    const std::vector<DeviceId>& devices = placement[part];
    const auto replicas = static_cast<int>(devices.size());
    if (replicas == 0 || (problem_.replicas != 0 && replicas != problem_.replicas)) return false;
    if (problem_.workload.training && replicas > problem_.workload.micro_batches) return false;
    layout.even &= devices.size() == placement[PartId(0)].size();
    layout.most_replicas = std::max(layout.most_replicas, replicas);
    if (const FixedId fixed = contents_[part].fixed; fixed.valid()) {
      const std::vector<DeviceId>& required = problem_.fixed_parts[fixed].devices;
      if (!required.empty() && required != devices) return false;
    }
    const PartId earlier = first_parts[devices[0]];
    layout.leaders.Add(earlier.valid() ? earlier : part);
    if (earlier.valid() && placement[earlier] != devices) return false;
    if (!earlier.valid()) ++layout.leader_count;
    for (const DeviceId device : devices) {
      if (!earlier.valid() && std::exchange(first_parts[device], part).valid()) return false;
      if (!problem_.cluster.devices[device].available || !LoadOn(part, device).supported)
        return false;
    }
  }
  return layout.even || problem_.replicates_per_part;
}

bool Split::CheckSharing(Layout& layout) const {
  const Table<PartId, PartId>& leaders = layout.leaders;
  layout.tenants = Lists<PartId, PartId>::Collect(leaders.size(), [&](const auto& emit) {
    for (const PartId part : leaders.ids()) emit(leaders[part], part);
  });
  for (const PartId part : leaders.ids()) {
    if (std::ssize(layout.tenants[part]) > problem_.max_parts_per_device) return false;
  }
  for (const auto& [a, b] : colocated_) {
    if (leaders[a] != leaders[b]) return false;
  }
  const int ranks = layout.leader_count;
  const bool is_plain =
      problem_.workload.schedule == PipelineSchedule::kInterleaved && ranks == leaders.size();
  if (!problem_.RunsInRounds() || is_plain) return true;

  if (leaders.size() % ranks != 0) return false;
  for (const PartId part : leaders.ids()) {
    if (leaders[part].value() != part.value() % ranks) return false;
  }
  const Workload& workload = problem_.workload;
  layout.rounds = {.schedule = problem_.workload.schedule,
                   .ranks = ranks,
                   .virtual_stages = leaders.size() / ranks,
                   .micro_batches = workload.MicroBatchesEach(layout.most_replicas)};
  const bool replicas_agree = workload.micro_batches % layout.most_replicas == 0;
  return CanRun(*layout.rounds) && (replicas_agree || ranks == leaders.size());
}

bool Split::CheckThreads(const Placement& placement, const Threads& threads, Score& score) const {
  if (problem_.goal != Goal::kLatency) return threads.size() == 0;
  for (const PartId part : placement.ids()) {
    const int cores = problem_.cluster.TypeOf(placement[part][0]).cores;
    const int asked = threads.size() == 0 || threads[part] == 0 ? cores : threads[part];
    const FixedId fixed = contents_[part].fixed;
    const int required = fixed.valid() ? problem_.fixed_parts[fixed].threads : 0;
    if (asked > cores || (required != 0 && asked != required)) return false;
    score.parts[part].threads = asked;
  }
  return true;
}

std::optional<Score> Split::ScoreOn(const Placement& placement, const Threads& threads) {
  if (!valid_ || placement.size() != nodes_.size()) return std::nullopt;
  Layout layout = {.placement = placement};
  Score score;
  score.parts = Table<PartId, PartScore>(placement.size());
  if (!CheckDevices(layout) || !CheckSharing(layout) || !CheckThreads(placement, threads, score) ||
      !ScoreMemory(layout, score)) {
    return std::nullopt;
  }
  score.devices = layout.leader_count;

  Table<PartId, double> seconds(placement.size());
  double finish_seconds = 0;
  ScoreParts(layout, score, seconds, finish_seconds);
  if (problem_.goal == Goal::kFit) {
    score.objective = cut_bytes_;
  } else if (problem_.goal == Goal::kLatency) {
    score.objective = LatencySeconds(layout, score);
    AddConcurrentMemory(layout, score);
  } else if (problem_.workload.training) {
    score.objective = PipelineSeconds(layout, score, seconds) + finish_seconds;
  } else {
    score.objective = score.bottleneck_seconds;
  }
  score.fits = std::ranges::max(score.parts, {}, &PartScore::excess_bytes).excess_bytes() <= 0;
  return score;
}

void Solution::Consider(const Problem& problem, MemoryReplay& replay, Plan plan) {
  auto parts = std::make_unique<Split>(problem, plan.part_of, plan.placement.size(), replay);
  std::optional<Score> result = parts->ScoreOn(plan.placement);
  if (!result || !result->fits || result->objective >= ToBeat()) return;
  *this = {.split = std::move(parts),
           .placement = std::move(plan.placement),
           .score = *std::move(result)};
}

Plan Solution::ToPlan() const {
  Plan plan = {.part_of = Table<NodeId, PartId>(split->nodes().item_count()),
               .placement = placement};
  for (const PartId part : placement.ids()) {
    for (const NodeId node : split->nodes()[part]) plan.part_of[node] = part;
  }
  return plan;
}

}  // namespace shardplan
