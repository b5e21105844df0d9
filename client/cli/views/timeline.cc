#include "client/cli/views/timeline.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <numeric>
#include <queue>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/cost/schedule.h"

namespace shardplan::cli {
namespace {

constexpr int64_t kMaxReplayedPasses = 2'000'000;
constexpr int kMinLanes = 4;
constexpr int kMinInferenceMicroBatches = 8;

struct Pass {
  int part = 0;
  int micro_batch = 0;
  bool backward = false;
};

// Passes that one device runs in this order. Parts that share a device but follow no joint schedule
// have a queue each, and the device takes whichever pass was ready first.
struct Queue {
  int device = 0;
  std::vector<Pass> passes = {};
};

// The pipeline that micro-batch 0 goes through. Replicas that never meet it are left out: with 4
// and 2 replicas in two parts, it has 2 and 1 of them, and every second micro-batch.
struct Pipeline {
  explicit Pipeline(const v1::PartitionResponse& response) : plan(response) {
    for (const v1::Part& part : plan.parts()) copies = std::gcd(copies, part.devices_size());
  }

  int replicas(int part) const { return plan.parts(part).devices_size() / copies; }
  int device(int part, int replica) const { return plan.parts(part).devices(replica * copies); }

  // P, if there are P x V parts with V > 1 and part i is on the devices of part i mod P; else 0.
  int InterleavedRanks() const {
    const int parts = plan.parts_size();
    const v1::Schedule schedule = plan.training().schedule();
    if (schedule != v1::INTERLEAVED && schedule != v1::ZERO_BUBBLE) return 0;
    int ranks = 1;
    while (ranks < parts && device(ranks, 0) != device(0, 0)) ++ranks;
    for (int part = 0; part < parts; ++part) {
      if (replicas(part) != 1 || device(part, 0) != device(part % ranks, 0)) return 0;
    }
    return ranks < parts && parts % ranks == 0 ? ranks : 0;
  }

  const v1::PartitionResponse& plan;
  int copies = 0;
};

// Forward passes until `in_flight` are held, then one backward and one forward in turn.
std::vector<Pass> Alternate(const std::vector<Pass>& forward, const std::vector<Pass>& backward,
                            int64_t in_flight) {
  std::vector<Pass> passes;
  for (int64_t next = 0, done = 0; next < std::ssize(forward) || done < std::ssize(backward);) {
    const bool has_room = next - done < in_flight || backward.empty();
    passes.push_back(next < std::ssize(forward) && has_room ? forward[next++] : backward[done++]);
  }
  return passes;
}

std::vector<Queue> QueuesByPart(const Pipeline& pipeline, int micro_batches) {
  const v1::PartitionResponse& plan = pipeline.plan;
  std::vector<Queue> queues;
  int64_t downstream = 0;  // The replicas of a part and of all later ones.
  for (int part = plan.parts_size() - 1; part >= 0; --part) {
    const int replicas = pipeline.replicas(part);
    downstream += replicas;
    const int64_t in_flight = plan.training().schedule() == v1::GPIPE
                                  ? micro_batches
                                  : (downstream + replicas - 1) / replicas;
    for (int replica = replicas - 1; replica >= 0; --replica) {
      std::vector<Pass> forward;
      std::vector<Pass> backward;
      for (int micro_batch = replica; micro_batch < micro_batches; micro_batch += replicas) {
        forward.push_back({part, micro_batch, false});
        if (plan.has_training()) backward.push_back({part, micro_batch, true});
      }
      queues.push_back({pipeline.device(part, replica), Alternate(forward, backward, in_flight)});
    }
  }
  std::ranges::reverse(queues);
  return queues;
}

// Megatron-LM's order: micro-batches go in groups of one for each rank, and a rank takes a group
// through each of its parts in turn. A short last group keeps the order of a full one.
std::vector<Queue> InterleavedQueues(const Pipeline& pipeline, int ranks, int micro_batches) {
  const Pipelining pipelining = {.schedule = PipelineSchedule::kInterleaved,
                                 .ranks = ranks,
                                 .virtual_stages = pipeline.plan.parts_size() / ranks,
                                 .micro_batches = (micro_batches + ranks - 1) / ranks * ranks};
  std::vector<Queue> queues;
  for (int rank = 0; rank < ranks; ++rank) {
    std::vector<Pass> forward;
    std::vector<Pass> backward;
    for (int first = 0; first < micro_batches; first += ranks) {
      for (int stage = 0; stage < pipelining.virtual_stages; ++stage) {
        const int mirrored = pipelining.virtual_stages - 1 - stage;
        for (int micro_batch = first; micro_batch < first + ranks; ++micro_batch) {
          forward.push_back({stage * ranks + rank, micro_batch, false});
          backward.push_back({mirrored * ranks + rank, micro_batch, true});
        }
      }
    }
    Queue& queue = queues.emplace_back(pipeline.device(rank, 0));
    for (const Pass& pass : Alternate(forward, backward, pipelining.PartsInFlight(rank))) {
      if (pass.micro_batch < micro_batches) queue.passes.push_back(pass);
    }
  }
  return queues;
}

// A part's transfers are stated for both passes together; each is given half.
Slice TimePass(const v1::PartitionResponse& plan, const Pass& pass, double start) {
  const v1::Part& part = plan.parts(pass.part);
  const double transfer = part.transfer_seconds() / (plan.has_training() ? 2 : 1);
  const double compute =
      pass.backward ? part.backward_seconds() : part.compute_seconds() - part.backward_seconds();
  return {.activity = pass.backward ? Activity::kBackward : Activity::kForward,
          .part = pass.part,
          .micro_batch = pass.micro_batch,
          .start = start,
          .end = start + std::max(0.0, compute) + transfer,
          .transfer_seconds = transfer};
}

// Starts each pass once its device is free and its micro-batch has been through the pass before.
// `lanes` has the devices to record.
double Replay(const Pipeline& pipeline, const std::vector<Queue>& queues, int micro_batches,
              std::map<int, Lane*>& lanes) {
  const int parts = pipeline.plan.parts_size();
  const auto place = [&](const Pass& pass) {
    return pass.backward ? 2 * parts - 1 - pass.part : pass.part;
  };
  std::vector<int> progress(micro_batches, 0);
  std::vector<double> arrivals(micro_batches, 0);
  std::vector<size_t> heads(queues.size(), 0);
  std::map<int, double> free_at;
  std::map<std::pair<int, int>, size_t> blocked;  // By micro-batch and place.
  using Ready = std::pair<double, size_t>;
  std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready;
  const auto offer = [&](size_t queue) {
    if (heads[queue] == queues[queue].passes.size()) return;
    const Pass& pass = queues[queue].passes[heads[queue]];
    if (progress[pass.micro_batch] == place(pass)) {
      ready.emplace(std::max(arrivals[pass.micro_batch], free_at[queues[queue].device]), queue);
    } else {
      blocked[{pass.micro_batch, place(pass)}] = queue;
    }
  };
  for (size_t queue = 0; queue < queues.size(); ++queue) offer(queue);
  double end = 0;
  while (!ready.empty()) {
    const auto [time, queue] = ready.top();
    ready.pop();
    const Pass& pass = queues[queue].passes[heads[queue]++];
    double& device_free_at = free_at[queues[queue].device];
    Slice slice = TimePass(pipeline.plan, pass, std::max(time, device_free_at));
    arrivals[pass.micro_batch] = device_free_at = slice.end;
    end = std::max(end, slice.end);
    slice.micro_batch *= pipeline.copies;
    if (const auto lane = lanes.find(queues[queue].device); lane != lanes.end()) {
      lane->second->slices.push_back(slice);
    }
    if (auto next = blocked.extract({pass.micro_batch, ++progress[pass.micro_batch]})) {
      offer(next.mapped());
    }
    offer(queue);
  }
  return end;
}

// As in the cost model, every device finishes its parts once the whole pipeline has drained.
double AddFinish(const Pipeline& pipeline, double drained, std::map<int, Lane*>& lanes) {
  std::map<int, double> busy;
  double longest = 0;
  for (const Activity activity : {Activity::kSynchronization, Activity::kOptimizer}) {
    for (int index = 0; index < pipeline.plan.parts_size(); ++index) {
      const v1::Part& part = pipeline.plan.parts(index);
      const double seconds = activity == Activity::kOptimizer ? part.optimizer_seconds()
                                                              : part.synchronization_seconds();
      for (int replica = 0; replica < pipeline.replicas(index) && seconds > 0; ++replica) {
        const int device = pipeline.device(index, replica);
        const double start = drained + busy[device];
        longest = std::max(longest, busy[device] += seconds);
        if (!lanes.contains(device)) continue;
        lanes[device]->slices.push_back(
            {.activity = activity, .part = index, .start = start, .end = drained + busy[device]});
      }
    }
  }
  return drained + longest;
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

Timeline PipelineTimeline(const v1::PartitionResponse& plan, const TimelineLimits& limits) {
  const Pipeline pipeline(plan);
  Timeline timeline;
  if (pipeline.copies > 1) {
    timeline.notes.push_back(absl::StrCat("This is the busiest of ", pipeline.copies,
                                          " replicas, which take micro-batches in turn."));
  }
  std::map<int, double> shares;  // For each device, the parts that it runs for a micro-batch.
  for (int part = 0; part < plan.parts_size(); ++part) {
    for (int replica = 0; replica < pipeline.replicas(part); ++replica) {
      const int device = pipeline.device(part, replica);
      if (!shares.contains(device)) timeline.lanes.push_back({.device = device, .slices = {}});
      shares[device] += 1.0 / pipeline.replicas(part);
    }
  }
  const int passes = plan.has_training() ? 2 : 1;
  const int wanted = plan.has_training()
                         ? (std::max(1, plan.training().micro_batches()) - 1) / pipeline.copies + 1
                         : std::max(kMinInferenceMicroBatches, 2 * static_cast<int>(shares.size()));
  // Rows go before micro-batches do, since fewer of those exaggerate the idle time.
  const double per_lane = 1.0 * passes * wanted * plan.parts_size() / std::ssize(shares);
  ThinLanes(static_cast<int>(std::clamp<double>(limits.slices / per_lane, kMinLanes, limits.lanes)),
            timeline);
  std::map<int, Lane*> lanes;
  double shown = 0;
  for (Lane& lane : timeline.lanes) {
    lanes[lane.device] = &lane;
    shown += shares[lane.device];
  }

  const double room =
      std::min<double>(limits.slices / shown, 1.0 * kMaxReplayedPasses / plan.parts_size()) /
      passes;
  const int micro_batches = std::clamp(static_cast<int>(room), 1, wanted);
  const int ranks = pipeline.InterleavedRanks();
  timeline.seconds = Replay(pipeline,
                            ranks > 0 ? InterleavedQueues(pipeline, ranks, micro_batches)
                                      : QueuesByPart(pipeline, micro_batches),
                            micro_batches, lanes);
  if (!plan.has_training()) {
    timeline.notes.push_back(absl::StrCat("A stream's first ", micro_batches, " micro-batches."));
    return timeline;
  }
  timeline.seconds = AddFinish(pipeline, timeline.seconds, lanes);
  timeline.is_whole_step = micro_batches == wanted;
  if (!timeline.is_whole_step) {
    timeline.notes.push_back(absl::StrCat("The step is cut down to ", micro_batches, " of its ",
                                          wanted, " micro-batches."));
  }
  if (plan.training().schedule() == v1::ZERO_BUBBLE) {
    timeline.notes.emplace_back(
        "Backward passes are drawn whole. The schedule fills idle time with their weights' "
        "gradients, which the plan does not time apart.");
  }
  return timeline;
}

Timeline LatencyTimeline(const v1::PartitionResponse& plan, const TimelineLimits& limits) {
  Timeline timeline;
  std::vector<Slice> slices;
  for (const v1::Part& part : plan.parts()) {
    slices.push_back(TimePass(plan, {static_cast<int>(slices.size()), -1}, part.start_seconds()));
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

Timeline MakeTimeline(const v1::PartitionResponse& plan, Goal goal, const TimelineLimits& limits) {
  const auto is_placed = [](const v1::Part& part) { return !part.devices().empty(); };
  const auto is_timed = [](const v1::Part& part) { return part.compute_seconds() > 0; };
  if (!std::ranges::all_of(plan.parts(), is_placed) ||
      std::ranges::none_of(plan.parts(), is_timed)) {
    return {};
  }
  return goal == Goal::kLatency ? LatencyTimeline(plan, limits) : PipelineTimeline(plan, limits);
}

std::string NameOf(const Slice& slice) {
  constexpr std::array<std::string_view, 4> kNames = {"forward", "backward", "synchronisation",
                                                      "optimizer"};
  return absl::StrCat("Part ", slice.part, " ", kNames[static_cast<int>(slice.activity)]);
}

}  // namespace shardplan::cli
