#include "core/partition/pipeline/pricer.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/cost/communication.h"

namespace shardplan {
namespace {

constexpr unsigned kMaxCachedBoundaries = 1024;
constexpr int kMaxUnblockedCuts = 16384;
// Other parts pay for a tensor that passes the end of a host, unseen. This many times its cost
// steers the search away from it.
constexpr double kPassingPenalty = 3;
// A part's totals are differences of long sums, which rounding may move by this share.
constexpr double kRounding = 1e-12;

}  // namespace

Pricer::Pricer(const Problem& problem, const Measures& measures, const Cuts& cuts,
               MemoryReplay& replay)
    : problem_(problem),
      measures_(measures),
      cuts_(cuts),
      replay_(replay),
      processors_(problem.costs.size()),
      block_size_(cuts.size() > kMaxUnblockedCuts ? 8 : 1),
      boundaries_(
          std::min(kMaxCachedBoundaries, std::bit_ceil(static_cast<unsigned>(cuts.size())))) {
  for (const DeviceTypeId type : problem.processor_of.ids()) {
    const ProcessorId processor = problem.processor_of[type];
    if (processor.valid()) processors_[processor] = &problem.cluster.types[type].processor;
  }
  const int all = cuts[CutId(cuts.size() - 1)].inner.row;
  for (const ProcessorId processor : processors_.ids()) {
    states_memory_.Add(cuts.totals().on(all, processor).estimated <
                       cuts.totals().common(all).nodes);
    double unseen = 0;
    if (cuts.resolution().relaxed) {
      for (const NodeId node : problem.graph.nodes.ids()) {
        if (!cuts.resolution().units.of[node].valid()) {
          unseen += problem.costs[processor][node].backward_seconds;
        }
      }
    }
    unseen_backward_seconds_.Add(unseen);

    std::vector<Least> onward(cuts.size() / block_size_ + 1);
    Least least;
    const auto lower = [](double& figure, double value) {
      figure = std::min(figure, value * (1 - kRounding));
    };
    for (int block = static_cast<int>(onward.size()) - 1; block >= 0; --block) {
      for (int cut = block * block_size_; cut < std::min(cuts.size(), (block + 1) * block_size_);
           ++cut) {
        const ProcessorTotals& totals = cuts.totals().on(cuts[CutId(cut)].inner.row, processor);
        const TrainingTotals& training =
            cuts.totals().training(cuts[CutId(cut)].inner.row, processor);
        lower(least.seconds, totals.seconds);
        lower(least.recomputing_seconds, totals.seconds + training.recompute_seconds);
        lower(least.resident_bytes, totals.resident_bytes);
        for (const int mode : {0, 1}) lower(least.kept_bytes[mode], training.kept_bytes[mode]);
      }
      onward[block] = least;
    }
    least_onward_.Add(std::move(onward));
  }
  last_cuts_ = Table<TensorId, CutId>(problem.graph.tensors.size());
  spans_ = Table<TensorId, double>(problem.graph.tensors.size());
  for (const CutId cut : IndexRange<CutId>(cuts.size())) {
    for (const OpenTensor& open : cuts.open(cuts[cut])) {
      const CutId before = std::exchange(last_cuts_[open.tensor], cut);
      if (before.valid()) spans_[open.tensor] += cuts.work(cut) - cuts.work(before);
    }
  }
  for (int fixed = -1; fixed < problem.fixed_parts.size(); ++fixed) {
    may_keep_ |= problem.PolicyOf(FixedId(fixed)) != RecomputePolicy::kAlways;
    may_recompute_ |= problem.PolicyOf(FixedId(fixed)) != RecomputePolicy::kNever;
  }
}

void Pricer::Use(const Supply& supply, Budget& budget, double extra_memory) {
  supply_ = &supply;
  budget_ = &budget;
  extra_memory_ = extra_memory;
  int groups = 0;
  for (const GroupType& type : supply.group_types) groups += type.count;
  far_work_ = groups > 1 && !supply.bounds
                  ? measures_.total_work / (2.0 * std::min(groups, supply.max_parts))
                  : kInfinity;
  fastest_link_ = supply.slot_types[SlotTypeId(0)].members[0].local;
  for (const SlotType& type : supply.slot_types) {
    for (const SlotType::Member& member : type.members)
      fastest_link_ = Faster(fastest_link_, member.local);
  }
}

void Pricer::StartAt(CutId start) {
  start_id_ = start;
  start_ = cuts_[start];
  ++visit_;
  incoming_.clear();
  for (const OpenTensor& open : cuts_.open(start_)) {
    const Tensor& tensor = problem_.graph.tensors[open.tensor];
    if (tensor.is_weight() || !cuts_.SurelyCrosses(open)) continue;
    incoming_.push_back({.last_cut = last_cuts_[open.tensor],
                         .traffic = problem_.workload.Crossing(tensor),
                         .bytes = tensor.bytes});
  }
  budget_->Spend(15 + 5 * (start_.end_open - start_.first_open));
}

double Pricer::CrossingSeconds() const {
  Traffic traffic;
  for (const Incoming& each : incoming_) traffic += each.traffic;
  return TransferSeconds(traffic, fastest_link_);
}

std::optional<double> Pricer::Reach(CutId end, const Move& move, int in_flight,
                                    double max_seconds) const {
  if (!move.slot.valid()) return 0;
  budget_->Spend(12 + std::ssize(incoming_));
  const SlotType::Member& member = supply_->slot_types[move.slot].members[0];
  Traffic traffic;
  double bytes = 0;
  for (const Incoming& each : incoming_) {
    if (each.last_cut >= end) continue;
    traffic += each.traffic;
    bytes += each.bytes;
  }
  const double receiving =
      TransferSeconds(traffic, move.receives_across ? member.network : member.local);
  const Least& least = least_onward_[member.processor][end.value() / block_size_];
  const TrainingTotals& held = cuts_.totals().training(start_.outer.row, member.processor);
  const ProcessorTotals& before = cuts_.totals().on(start_.outer.row, member.processor);
  const auto allows = [&](int mode, double compute) {
    const double stash = (states_memory_[member.processor] ? 0 : bytes) +
                         std::max(0.0, least.kept_bytes[mode] - held.written_bytes[mode]);
    return std::max(0.0, compute) + receiving * (1 - kRounding) <= max_seconds &&
           least.resident_bytes - before.resident_bytes + in_flight * stash <=
               member.capacity + extra_memory_;
  };
  if ((may_keep_ && allows(0, least.seconds - before.seconds)) ||
      (may_recompute_ &&
       allows(1, least.recomputing_seconds - before.seconds - held.recompute_seconds))) {
    return receiving;
  }
  return std::nullopt;
}

// Calls `visit(tensor, enters)` for each tensor that the part surely uses together with an earlier
// part (it enters), or else together with a later one.
template <typename Visit>
void Pricer::ForEachCrossing(const Cut& end, const Visit& visit) const {
  const auto at_end = cuts_.open(end);
  auto next = at_end.begin();
  const auto visit_leaving = [&](const OpenTensor& open) {
    if (cuts_.SurelyCrosses(open)) visit(open.tensor, false);
  };
  for (const OpenTensor& open : cuts_.open(start_)) {
    for (; next != at_end.end() && next->tensor < open.tensor; ++next) visit_leaving(*next);
    const bool still_open = next != at_end.end() && next->tensor == open.tensor;
    const int32_t through = still_open ? (next++)->inner_sharers : cuts_.sharers(open.tensor);
    if (open.inner_sharers > 0 && through > open.outer_sharers) visit(open.tensor, true);
  }
  std::for_each(next, at_end.end(), visit_leaving);
}

Traffic Pricer::PassingNear(const Cut& end) const {
  Traffic traffic;
  const auto at_end = cuts_.open(end);
  auto next = at_end.begin();
  for (const OpenTensor& open : cuts_.open(start_)) {
    while (next != at_end.end() && next->tensor < open.tensor) ++next;
    if (next == at_end.end() || next->tensor != open.tensor || spans_[open.tensor] > far_work_)
      continue;
    const Tensor& tensor = problem_.graph.tensors[open.tensor];
    if (!tensor.is_weight()) traffic += problem_.workload.Crossing(tensor);
  }
  return traffic;
}

const Pricer::Boundary& Pricer::BoundaryTo(CutId end_id) {
  Boundary& boundary = boundaries_[static_cast<size_t>(end_id.value()) & (boundaries_.size() - 1)];
  const int64_t visit = visit_ * cuts_.size() + end_id.value();
  if (boundary.visit == visit) return boundary;
  boundary.visit = visit;
  const Cut& end = cuts_[end_id];
  budget_->Spend(5);
  boundary.valid = cuts_.Contains(end.inner, start_.inner);
  if (!boundary.valid) return boundary;

  const CommonTotals& before = cuts_.totals().common(start_.outer.row);
  const CommonTotals& through = cuts_.totals().common(end.inner.row);
  const int fixed_parts = through.fixed_parts - before.fixed_parts;
  boundary = {};
  boundary.visit = visit;
  boundary.valid = fixed_parts <= 1;
  if (fixed_parts == 1) boundary.fixed = FixedId(through.fixed_id_sum - before.fixed_id_sum);
  boundary.trained = {.elements = std::max(0.0, through.trained.elements - before.trained.elements),
                      .bytes = std::max(0.0, through.trained.bytes - before.trained.bytes)};
  const Workload& workload = problem_.workload;
  ForEachCrossing(end, [&](TensorId id, bool enters) {
    const Tensor& tensor = problem_.graph.tensors[id];
    if (tensor.is_weight()) {
      const Parameters trained = workload.Trained(tensor);
      if (enters) boundary.trained += trained;
      boundary.ties += workload.GradientAllReduce(trained.elements, 2);
      boundary.unsure_bytes += workload.ResidentBytes(tensor);
    } else if (enters) {
      (spans_[id] > far_work_ ? boundary.received_far : boundary.received) +=
          workload.Crossing(tensor);
      boundary.received_bytes += tensor.bytes;
    } else {
      (spans_[id] > far_work_ ? boundary.sent_far : boundary.sent) += workload.Crossing(tensor);
      boundary.unsure_bytes += tensor.bytes + problem_.graph.tensors[tensor.storage].bytes;
    }
  });
  if (far_work_ < kInfinity) boundary.passing = PassingNear(end);
  budget_->Spend(20 + 3 * (end.end_open - end.first_open + start_.end_open - start_.first_open));
  return boundary;
}

Pricer::Peak Pricer::Replay(CutId end, ProcessorId processor, bool recompute) {
  const uint64_t pair = static_cast<uint64_t>(start_id_.value()) * cuts_.size() + end.value();
  const uint64_t key = (pair * processors_.size() + processor.value()) * 2 + (recompute ? 1 : 0);
  budget_->Spend(20);
  const auto [entry, added] = peaks_.try_emplace(key);
  if (!added) return entry->second;

  cuts_.NodesBetween(start_id_, end, nodes_);
  received_.clear();
  sent_.clear();
  ForEachCrossing(cuts_[end], [&](TensorId tensor, bool enters) {
    if (!problem_.graph.tensors[tensor].is_weight()) (enters ? received_ : sent_).push_back(tensor);
  });
  const Footprint footprint = replay_.Run({.nodes = nodes_, .received = received_, .sent = sent_},
                                          problem_.costs[processor], recompute);
  budget_->Spend(100 + 30 * std::ssize(nodes_));
  return entry->second = {.first = footprint.Peak(1), .each_further = footprint.stash};
}

Pricer::Fit Pricer::CheckFit(CutId end, const Boundary& boundary, const SlotType& slot,
                             int in_flight, bool recompute, bool settle) {
  const int end_row = cuts_[end].inner.row;
  const int mode = recompute ? 1 : 0;
  Fit fit = Fit::kYes;
  for (const SlotType::Member& member : slot.members) {
    const ProcessorTotals& before = cuts_.totals().on(start_.outer.row, member.processor);
    const ProcessorTotals& through = cuts_.totals().on(end_row, member.processor);
    const TrainingTotals& at_start = cuts_.totals().training(start_.outer.row, member.processor);
    const TrainingTotals& at_end = cuts_.totals().training(end_row, member.processor);
    const double capacity = member.capacity + extra_memory_;
    const double rounding =
        kRounding * (through.resident_bytes + in_flight * at_end.written_bytes[mode]);
    double least = through.resident_bytes - before.resident_bytes;
    double most = least;
    if (through.estimated > before.estimated) {
      const double received = states_memory_[member.processor] ? 0 : boundary.received_bytes;
      const auto written = [&](int of) {
        return at_end.written_bytes[of] - at_start.written_bytes[of];
      };
      least += in_flight *
               (received + std::max(0.0, at_end.kept_bytes[mode] - at_start.written_bytes[mode]));
      most += in_flight * (boundary.received_bytes + measures_.input_bytes + written(mode)) +
              boundary.received_bytes + boundary.unsure_bytes +
              cuts_.totals().common(end_row).transient_bytes +
              (recompute ? std::min(written(0), measures_.largest_layer_bytes) : 0);
    }
    if (problem_.workload.micro_batches == 1) {  // Gradients may come late.
      most += boundary.trained.elements * problem_.workload.gradient_bytes;
    }
    if (least > capacity + rounding) return Fit::kNo;
    if (most <= capacity - rounding) continue;
    if (!settle) {
      fit = Fit::kPerhaps;
      continue;
    }
    const Peak peak = Replay(end, member.processor, recompute);
    if (peak.first + (in_flight - 1) * peak.each_further > capacity) return Fit::kNo;
  }
  return fit;
}

double Pricer::Seconds(CutId end, const Boundary& boundary, const SlotType& slot, const Move& move,
                       bool recompute) const {
  double slowest = 0;
  for (const SlotType::Member& member : slot.members) {
    const ProcessorTotals& before = cuts_.totals().on(start_.outer.row, member.processor);
    const ProcessorTotals& through = cuts_.totals().on(cuts_[end].inner.row, member.processor);
    if (through.unsupported > before.unsupported) return -1;
    double compute = through.seconds - before.seconds;
    if (recompute) {
      compute += cuts_.totals().training(cuts_[end].inner.row, member.processor).recompute_seconds -
                 cuts_.totals().training(start_.outer.row, member.processor).recompute_seconds;
    }
    Traffic local;
    Traffic across = boundary.received_far;
    across += boundary.sent_far;
    (move.receives_across ? across : local) += boundary.received;
    (move.sends_across ? across : local) += boundary.sent;
    double seconds = std::max(0.0, compute) + TransferSeconds(local, member.local);
    if (across.messages > 0) seconds += TransferSeconds(across, member.network);
    if (boundary.passing.messages > 0 && (move.receives_across || move.sends_across)) {
      seconds += kPassingPenalty * (TransferSeconds(boundary.passing, member.network) -
                                    TransferSeconds(boundary.passing, member.local));
    }
    slowest = std::max(slowest, seconds);
  }
  return slowest;
}

double Pricer::FinishSeconds(CutId end, const Boundary& boundary, const SlotType& slot,
                             int replicas, const Link& replica_link) const {
  const Workload& workload = problem_.workload;
  double longest = 0;
  for (const SlotType::Member& member : slot.members) {
    double seconds = TransferSeconds(boundary.ties, member.local) +
                     workload.OptimizerSeconds(boundary.trained, *processors_[member.processor]);
    if (replicas > 1) {
      // More backward work hides more, so here a bound counts all that the part may hold.
      const double backward =
          cuts_.totals().training(cuts_[end].outer.row, member.processor).backward_seconds -
          cuts_.totals().training(start_.inner.row, member.processor).backward_seconds +
          unseen_backward_seconds_[member.processor];
      seconds += workload.ExposedAllReduceSeconds(boundary.trained.elements, replicas, replica_link,
                                                  backward);
    }
    longest = std::max(longest, seconds);
  }
  return longest;
}

double Pricer::FinishSecondsTo(CutId end, const Move& move, int replicas,
                               const Link& replica_link) {
  const Boundary& boundary = BoundaryTo(end);
  budget_->Spend(15);
  const SlotTypeId slot = move.slot.valid() ? move.slot : supply_->pinned[boundary.fixed];
  return FinishSeconds(end, boundary, supply_->slot_types[slot], replicas, replica_link);
}

std::optional<Price> Pricer::PriceTo(CutId end, const Move& move, int in_flight, double max_seconds,
                                     bool settle) {
  const Boundary& boundary = BoundaryTo(end);
  if (!boundary.valid) return std::nullopt;
  budget_->Spend(15);
  const SlotTypeId pinned = boundary.fixed.valid() ? supply_->pinned[boundary.fixed] : SlotTypeId();
  if (pinned.valid() == move.slot.valid()) return std::nullopt;
  const SlotType& slot = supply_->slot_types[pinned.valid() ? pinned : move.slot];
  const RecomputePolicy policy = problem_.PolicyOf(boundary.fixed);

  for (bool recompute = policy == RecomputePolicy::kAlways;; recompute = true) {
    const double seconds = Seconds(end, boundary, slot, move, recompute);
    if (seconds < 0 || seconds > max_seconds) return std::nullopt;
    const Fit fit = CheckFit(end, boundary, slot, in_flight, recompute, settle);
    if (fit == Fit::kNo) {
      if (recompute || policy == RecomputePolicy::kNever) return std::nullopt;
      continue;
    }
    Price price = {.seconds = seconds, .certain = fit == Fit::kYes};
    if (problem_.workload.training) {
      budget_->Spend(15);
      const double least = cuts_.totals().common(cuts_[end].inner.row).least_seconds -
                           cuts_.totals().common(start_.outer.row).least_seconds;
      price.extra_seconds = std::max(0.0, seconds - std::max(0.0, least));
      price.finish_seconds =
          FinishSeconds(end, boundary, slot, supply_->replicas, slot.replica_link);
    }
    return price;
  }
}

}  // namespace shardplan
