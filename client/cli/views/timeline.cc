#include "client/cli/views/timeline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/plan_summary.h"
#include "client/cli/views/pass_times.h"
#include "core/base/units.h"
#include "core/cost/rank_schedule.h"

namespace shardplan::cli {
namespace {

constexpr int64_t kMaxReplayedPasses = 2'000'000;
constexpr int kMinLanes = 4;
constexpr int kMinInferenceMicroBatches = 8;

// The pipeline that micro-batch 0 goes through. Replicas that never meet it are left out: with 4
// and 2 replicas in two parts, it has 2 and 1 of them, and every second micro-batch.
struct Pipeline {
  explicit Pipeline(const v1::PartitionResponse& response) : plan(response) {
    for (const v1::Part& part : plan.parts()) copies = std::gcd(copies, part.devices_size());
    for (int part = 0; part < plan.parts_size(); ++part) {
      for (int replica = 0; replica < replicas(part); ++replica) {
        const int device = plan.parts(part).devices(replica * copies);
        if (ranks.try_emplace(device, ranks.size()).second) devices.push_back(device);
      }
    }
  }

  int replicas(int part) const { return plan.parts(part).devices_size() / copies; }
  int rank(int part, int replica) const {
    return ranks.at(plan.parts(part).devices(replica * copies));
  }
  PipelineSchedule schedule() const {
    return static_cast<PipelineSchedule>(plan.training().schedule());
  }

  const v1::PartitionResponse& plan;
  int copies = 0;
  std::vector<int> devices;  // By rank: in the order of their first parts.
  std::map<int, int> ranks;  // By device.
};

using Orders = std::vector<std::vector<Pass>>;  // Each rank's passes.

// Under the interleaved and zero-bubble schedules. A step that is cut down within a round keeps the
// order of the full round.
Orders OrdersInRounds(const Pipeline& pipeline, int micro_batches) {
  const auto ranks = static_cast<int>(pipeline.devices.size());
  Pipelining pipelining = {pipeline.schedule(), ranks, pipeline.plan.parts_size() / ranks,
                           micro_batches};
  while (!CanRun(pipelining)) ++pipelining.micro_batches;
  Orders orders(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    std::ranges::copy_if(PassesOf(pipelining, rank), std::back_inserter(orders[rank]),
                         [&](const Pass& pass) { return pass.micro_batch < micro_batches; });
  }
  return orders;
}

// Under GPipe and 1F1B, and in inference. A part's replicas take micro-batches in turn, each as the
// first rank of a pipeline that is long enough to keep all later replicas busy.
Orders OrdersByPart(const Pipeline& pipeline, int micro_batches) {
  const int parts = pipeline.plan.parts_size();
  const bool training = pipeline.plan.has_training();
  Orders orders(pipeline.devices.size());
  for (int part = parts - 1, window = 0; part >= 0; --part) {
    const int replicas = pipeline.replicas(part);
    window = Window(replicas, window);
    for (int replica = 0; replica < replicas; ++replica) {
      const Pipelining own = {.schedule = pipeline.schedule(),
                              .ranks = window / replicas,
                              .micro_batches = (micro_batches - replica + replicas - 1) / replicas};
      for (const Pass& pass : PassesOf(own, 0)) {
        if (!training && pass.kind != PassKind::kForward) continue;
        orders[pipeline.rank(part, replica)].push_back(
            {pass.kind, part, replica + pass.micro_batch * replicas});
      }
    }
  }
  if (std::ssize(orders) >= parts) return orders;
  // Parts that share a device take turns as they would come due if every pass took one tick.
  const auto tick = [&](const Pass& pass) {
    const int start = (training ? 2 : 1) * pass.micro_batch;
    if (pass.kind == PassKind::kForward) return start + pass.part;
    const int wait = pipeline.schedule() == PipelineSchedule::kGpipe ? 2 * micro_batches : 0;
    return start + wait + 2 * parts - 1 - pass.part;
  };
  for (std::vector<Pass>& passes : orders) std::ranges::stable_sort(passes, {}, tick);
  return orders;
}

// As in the cost model, every device finishes its parts once the whole pipeline has drained.
// `lanes` has null for a rank that is not drawn.
double AddFinish(const Pipeline& pipeline, double drained, const std::vector<Lane*>& lanes) {
  std::vector<double> free_at(lanes.size(), drained);
  for (const Activity activity : {Activity::kSynchronization, Activity::kOptimizer}) {
    for (int index = 0; index < pipeline.plan.parts_size(); ++index) {
      const v1::Part& part = pipeline.plan.parts(index);
      const double seconds = activity == Activity::kOptimizer ? part.optimizer_seconds()
                                                              : part.synchronization_seconds();
      for (int replica = 0; replica < pipeline.replicas(index) && seconds > 0; ++replica) {
        const int rank = pipeline.rank(index, replica);
        const double start = std::exchange(free_at[rank], free_at[rank] + seconds);
        if (lanes[rank] == nullptr) continue;
        lanes[rank]->slices.push_back(
            {.activity = activity, .part = index, .start = start, .end = free_at[rank]});
      }
    }
  }
  return std::ranges::max(free_at);
}

// Keeps lanes at even steps, with the first and the last.
void ThinLanes(int limit, Timeline& timeline) {
  const int64_t count = std::ssize(timeline.lanes);
  if (count <= limit) return;
  std::vector<Lane> kept;
  kept.reserve(limit);
  for (int64_t index = 0; index < limit; ++index) {
    kept.push_back(std::move(timeline.lanes[index * (count - 1) / (limit - 1)]));
  }
  timeline.lanes = std::move(kept);
  timeline.notes.push_back(absl::StrCat("Only ", limit, " of its ", count, " rows are drawn."));
}

// Gives the timeline its empty lanes, and returns how many of `wanted` micro-batches they have room
// for. Rows go before micro-batches do, since fewer of those exaggerate the idle time.
int LayOut(const Pipeline& pipeline, int wanted, const TimelineLimits& limits, Timeline& timeline) {
  const v1::PartitionResponse& plan = pipeline.plan;
  int passes = plan.has_training() ? 2 : 1;
  if (pipeline.schedule() == PipelineSchedule::kZeroBubble) ++passes;
  for (const int device : pipeline.devices) timeline.lanes.push_back({device, {}});
  const double per_lane = 1.0 * passes * wanted * plan.parts_size() / std::ssize(timeline.lanes);
  ThinLanes(static_cast<int>(std::clamp<double>(limits.slices / per_lane, kMinLanes, limits.lanes)),
            timeline);

  std::vector<double> shares(pipeline.devices.size());  // The parts run for each micro-batch.
  for (int part = 0; part < plan.parts_size(); ++part) {
    for (int replica = 0; replica < pipeline.replicas(part); ++replica) {
      shares[pipeline.rank(part, replica)] += 1.0 / pipeline.replicas(part);
    }
  }
  double shown = 0;
  for (const Lane& lane : timeline.lanes) shown += shares[pipeline.ranks.at(lane.device)];
  const double room = std::min(limits.slices / shown, 1.0 * kMaxReplayedPasses / plan.parts_size());
  return std::clamp(static_cast<int>(room / passes), 1, wanted);
}

// How the drawn step compares with the plan's, unless they agree.
void NoteDisagreement(double step_seconds, Timeline& timeline) {
  const double percent = 100 * (timeline.seconds / step_seconds - 1);
  if (std::abs(percent) < 0.05) return;
  timeline.notes.push_back(absl::StrFormat(
      "Pass by pass, the step takes %s: %.1f%% %s than by the plan's formula.",
      FormatSeconds(timeline.seconds), std::abs(percent), percent > 0 ? "more" : "less"));
}

absl::StatusOr<Timeline> PipelineTimeline(const v1::PartitionRequest& request,
                                          const v1::PartitionResponse& plan,
                                          const TimelineLimits& limits) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<PassSeconds> times, PassTimes(request, plan));
  const Pipeline pipeline(plan);
  Timeline timeline;
  if (pipeline.copies > 1) {
    timeline.notes.push_back(absl::StrCat("This is the busiest of ", pipeline.copies,
                                          " replicas, which take micro-batches in turn."));
  }
  const auto ranks = static_cast<int>(pipeline.devices.size());
  int wanted = std::max(kMinInferenceMicroBatches, 2 * std::max(ranks, plan.parts_size()));
  if (request.has_fit()) wanted = 1;  // Its memory is that of a single pass.
  if (plan.has_training()) wanted = (plan.training().micro_batches() - 1) / pipeline.copies + 1;
  const int micro_batches = LayOut(pipeline, wanted, limits, timeline);

  std::vector<Lane*> lanes(ranks);
  for (Lane& lane : timeline.lanes) lanes[pipeline.ranks.at(lane.device)] = &lane;
  const auto draw = [&](int rank, const Pass& pass, double start, double end) {
    const bool is_deferred = pass.kind == PassKind::kWeights;
    if (lanes[rank] == nullptr || (is_deferred && end == start)) return;
    const double transfers =
        plan.parts(pass.part).transfer_seconds() / (plan.has_training() ? 2 : 1);
    lanes[rank]->slices.push_back({.activity = static_cast<Activity>(pass.kind),
                                   .part = pass.part,
                                   .micro_batch = pass.micro_batch * pipeline.copies,
                                   .start = start,
                                   .end = end,
                                   .transfer_seconds = is_deferred ? 0 : transfers});
  };
  const bool in_rounds = pipeline.schedule() >= PipelineSchedule::kInterleaved;
  timeline.seconds = ReplayPasses(
      (in_rounds ? OrdersInRounds : OrdersByPart)(pipeline, micro_batches), times, draw);
  if (!plan.has_training()) {
    if (micro_batches > 1) {
      timeline.notes.push_back(absl::StrCat("A stream's first ", micro_batches, " micro-batches."));
    }
    return timeline;
  }
  timeline.seconds = AddFinish(pipeline, timeline.seconds, lanes);
  if (micro_batches < wanted) {
    timeline.notes.push_back(absl::StrCat("The step is cut down to ", micro_batches, " of its ",
                                          wanted, " micro-batches."));
  } else if (plan.step_seconds() > 0) {
    NoteDisagreement(plan.step_seconds(), timeline);
  }
  return timeline;
}

Timeline LatencyTimeline(const v1::PartitionResponse& plan, const TimelineLimits& limits) {
  Timeline timeline;
  timeline.transfers_come_first = true;
  std::vector<Slice> slices;
  for (const v1::Part& part : plan.parts()) {
    slices.push_back(
        {.part = static_cast<int>(slices.size()),
         .start = part.start_seconds(),
         .end = part.start_seconds() + part.compute_seconds() + part.transfer_seconds(),
         .transfer_seconds = part.transfer_seconds()});
    timeline.seconds = std::max(timeline.seconds, slices.back().end);
  }
  if (std::ssize(slices) > limits.slices) {
    std::ranges::stable_sort(slices, {},
                             [](const Slice& slice) { return slice.start - slice.end; });
    slices.resize(limits.slices);
    timeline.notes.push_back(absl::StrCat("Only the longest ", limits.slices, " of ",
                                          plan.parts_size(), " parts are drawn."));
  }
  std::ranges::stable_sort(slices, {},
                           [](const Slice& slice) { return std::pair(slice.start, slice.end); });
  const double rounding = 1e-12 * timeline.seconds;
  std::map<int, std::vector<Lane>> by_device;
  for (Slice& slice : slices) {
    const int device = plan.parts(slice.part).devices(0);
    std::vector<Lane>& lanes = by_device[device];
    const auto free = std::ranges::find_if(
        lanes, [&](const Lane& lane) { return lane.slices.back().end <= slice.start + rounding; });
    if (free == lanes.end()) {
      lanes.push_back({.device = device, .slices = {slice}});
    } else {
      slice.start = std::max(slice.start, free->slices.back().end);
      slice.end = std::max(slice.end, slice.start);
      free->slices.push_back(slice);
    }
  }
  for (auto& [device, lanes] : by_device)
    std::ranges::move(lanes, std::back_inserter(timeline.lanes));
  ThinLanes(limits.lanes, timeline);
  return timeline;
}

}  // namespace

absl::StatusOr<Timeline> MakeTimeline(const v1::PartitionRequest& request,
                                      const v1::PartitionResponse& plan,
                                      const TimelineLimits& limits) {
  if (!HasTimes(plan)) return Timeline();
  if (request.has_latency()) return LatencyTimeline(plan, limits);
  return PipelineTimeline(request, plan, limits);
}

std::string NameOf(const Slice& slice) {
  constexpr std::array<std::string_view, 5> kNames = {"forward", "backward", "weight gradients",
                                                      "synchronisation", "optimizer"};
  return absl::StrCat("Part ", slice.part, " ", kNames[static_cast<int>(slice.activity)]);
}

}  // namespace shardplan::cli
