#include "core/autotune/graph_tuner.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/autotune/calibration.h"
#include "core/autotune/graph_evaluator.h"
#include "core/autotune/ranking.h"
#include "core/autotune/refusals.h"
#include "core/base/errors.h"
#include "core/cost/node_work.h"
#include "shardplan/v1/autotune.pb.h"
#include "shardplan/v1/partition.pb.h"

namespace shardplan::autotune {
namespace {

// Each of Partition's searches has a budget of its own, so this one counts them.
constexpr int64_t kMostProposals = 192;
constexpr int64_t kLeastProposals = 16;
constexpr int64_t kProposedNodes = 800'000;
// An assumption, where Partition's bound allows more: no split beats a sketch by a larger share.
constexpr double kMostGainOverSketch = 0.05;
constexpr double kSameStep = 1e-9;  // Steps this close differ only by rounding.

// The job's graph as Partition reads it.
absl::StatusOr<Problem> ReadGraphProblem(const v1::Inventory& inventory, const v1::Graph& graph,
                                         const Job& job, std::vector<std::string>& assumptions,
                                         const Cancellation& cancellation) {
  v1::PartitionRequest request;
  *request.mutable_inventory() = inventory;
  v1::Training& training = *request.mutable_training();
  training.set_micro_batches(job.batch / job.fixed.micro_batch);
  training.set_schedule(v1::ONE_F_ONE_B);
  training.mutable_optimizer()->set_gradient_bytes(job.workload.gradient_bytes);
  training.mutable_optimizer()->set_state_bytes(job.workload.state_bytes);
  std::vector<std::string> notes;
  absl::StatusOr<Problem> problem = ReadProblem(request, graph, notes, cancellation);
  for (std::string& note : notes) {
    if (!std::ranges::contains(assumptions, note)) assumptions.push_back(std::move(note));
  }
  const std::string field = DetailsOf(problem.status()).field;
  if (!field.starts_with("graph")) return problem;
  const std::string_view cause = absl::StripPrefix(problem.status().message(), field + ": ");
  return (absl::IsInvalidArgument(problem.status()) ? InvalidField : LimitExceeded)("job." + field,
                                                                                    cause);
}

// With its hosts multiplied until it has so many devices, or nearly the limit.
v1::Inventory InventoryOf(const v1::Inventory& inventory, int64_t devices) {
  v1::Inventory more = inventory;
  more.clear_unavailable_devices();
  int64_t listed = 0;
  const auto count = [](const auto& message) { return message.has_count() ? message.count() : 1; };
  for (const v1::Host& host : more.hosts()) {
    for (const v1::Device& device : host.devices()) listed += int64_t{count(host)} * count(device);
  }
  const int64_t factor =
      std::max<int64_t>(1, std::min((devices - 1) / listed + 1, kMaxDevices / listed));
  for (v1::Host& host : *more.mutable_hosts()) {
    host.set_count(static_cast<int>(std::min<int64_t>(kMaxDevices, count(host) * factor)));
    // Only what fits is asked of hosts that have none.
    if (!host.has_network() && factor > 1) host.mutable_network()->set_bytes_per_second(1e11);
  }
  return more;
}

class GraphSearch {
 public:
  GraphSearch(const Job& job, Problem& problem, const Cancellation& cancellation)
      : job_(job),
        problem_(problem),
        cancellation_(cancellation),
        proposals_left_(std::clamp(kProposedNodes / problem.graph.nodes.size(), kLeastProposals,
                                   kMostProposals)) {}

  // With `smallest`, stops at the first layout that fits, trying few devices first.
  absl::StatusOr<Ranking> Run(bool smallest) {
    Ranking ranking(smallest ? 1 : job_.max_candidates);
    for (const auto& [bound, layout] : ListDegrees(smallest, ranking)) {
      if (smallest ? !ranking.candidates().empty() : bound > ranking.Threshold()) break;
      if (unfinished_) break;
      ABSL_RETURN_IF_ERROR(Try(layout, smallest, ranking));
    }
    return ranking;
  }

  bool unfinished() const { return unfinished_ || unproven_; }

 private:
  // By a lower bound on the step, or by devices.
  std::multimap<double, Layout> ListDegrees(bool smallest, Ranking& ranking) {
    double seconds = 0;
    for (const NodeId node : problem_.graph.nodes.ids()) {
      double least = kInfinity;
      for (const NodeCosts& costs : problem_.costs) {
        if (costs[node].supported) least = std::min(least, costs[node].seconds());
      }
      seconds += least * job_.calibration.compute;
    }
    const std::vector<DeviceId> devices = job_.cluster.AvailableDevices();
    for (const DeviceId device : devices) {
      allowance_ = std::max(allowance_, job_.calibration.Allowance(static_cast<double>(
                                            *job_.cluster.TypeOf(device).memory_bytes)));
    }
    MeasureWeights();
    std::multimap<double, Layout> layouts;
    Layout layout = job_.fixed;
    for (const int data :
         Choices(job_.fixed.data, job_.batch / layout.micro_batch, std::ssize(devices))) {
      layout.data = data;
      const int64_t most =
          std::min<int64_t>({std::ssize(devices) / data, problem_.units.size(), kMaxParts});
      for (layout.pipeline = std::max(1, job_.fixed.pipeline); layout.pipeline <= most;
           ++layout.pipeline) {
        const double bound =
            seconds / layout.pipeline * (layout.MicroBatches(job_.batch) + layout.pipeline - 1);
        if (ranking.Admits(job_, layout))
          layouts.emplace(smallest ? static_cast<double>(layout.devices()) : bound, layout);
        if (job_.fixed.pipeline > 0) break;
      }
    }
    return layouts;
  }

  // Of the weights whose memory no profile states.
  void MeasureWeights() {
    const Graph& graph = problem_.graph;
    Table<TensorId, bool> counted(graph.tensors.size());
    for (const NodeId node : graph.nodes.ids()) {
      if (std::ranges::any_of(problem_.costs,
                              [&](const NodeCosts& costs) { return costs[node].memory_is_stated; }))
        continue;
      for (const TensorId weight : graph.weights[node]) {
        if (counted[weight]) continue;
        counted[weight] = true;
        weights_.Add(graph.tensors[weight], job_.workload);
      }
    }
  }

  // Whether the weights alone leave any room.
  bool MayFit(const Layout& layout) const {
    const auto share = [&](int from_stage) {
      return layout.zero_stage >= from_stage ? 1.0 / layout.data_shard : 1.0;
    };
    const double trained =
        share(2) * job_.workload.gradient_bytes + share(1) * job_.workload.state_bytes;
    return share(3) * weights_.bytes + trained * weights_.trained.elements <=
           allowance_ * layout.pipeline;
  }

  // The ZeRO stages and groups that the layout allows. The last takes the least memory.
  std::vector<Layout> Shardings(Layout layout, Ranking& ranking) const {
    std::vector<Layout> allowed;
    const std::vector<int> shards = Choices(job_.fixed.data_shard, layout.data, layout.data);
    for (const int stage : Choices(job_.fixed.zero_stage, {0, 1, 2, 3})) {
      for (const int shard : shards) {
        // Stage 0 has no groups, and a group of one shards nothing.
        if (stage == 0 ? shard != shards.back() : shard == 1 && !job_.fixed.zero_stage) continue;
        layout.zero_stage = stage;
        layout.data_shard = shard;
        if (MayFit(layout) && ranking.Admits(job_, layout)) allowed.push_back(layout);
      }
    }
    return allowed;
  }

  // Null if no split fits, or the budget has ended.
  absl::StatusOr<std::optional<GraphPlan>> Propose(const Layout& layout, bool sketch) {
    unfinished_ = proposals_left_-- <= 0;
    if (unfinished_) return std::nullopt;
    auto plan = sketch ? SketchPlan(job_, layout, problem_, cancellation_)
                       : ProposePlan(job_, layout, /*must_fit=*/true, problem_, cancellation_);
    if (!absl::IsResourceExhausted(plan.status())) return plan;
    unproven_ = true;
    return std::nullopt;
  }

  // Offers the layout with a split of its own. Returns its step, or null if it does not fit.
  absl::StatusOr<std::optional<double>> Offer(const Layout& layout, Ranking& ranking) {
    ABSL_ASSIGN_OR_RETURN(std::optional<GraphPlan> plan, Propose(layout, /*sketch=*/false));
    if (!plan) return std::nullopt;
    const Estimate estimate = plan->Score(job_, layout);
    if (!estimate.fits) return std::nullopt;
    ranking.Offer({layout, estimate, std::move(plan->devices), std::move(plan->nodes)});
    return estimate.step_seconds;
  }

  absl::Status Try(Layout layout, bool smallest, Ranking& ranking) {
    const Layout& fixed = job_.fixed;
    const bool fills = layout.MicroBatches(job_.batch) >= layout.pipeline;
    layout.schedule =
        fixed.schedule.value_or(fills ? PipelineSchedule::kOneFOneB : PipelineSchedule::kGpipe);
    for (const Recompute recompute :
         Choices(fixed.recompute, {Recompute::kNone, Recompute::kFull})) {
      if (smallest && !fixed.recompute && recompute == Recompute::kNone) continue;
      layout.recompute = recompute;
      const std::vector<Layout> shardings = Shardings(layout, ranking);
      if (shardings.empty()) continue;
      if (smallest) return Offer(shardings.back(), ranking).status();
      ABSL_ASSIGN_OR_RETURN(const bool short_of_room, TryShardings(shardings, ranking));
      if (!short_of_room) break;  // Recomputing only helps by making room.
    }
    return absl::OkStatus();
  }

  // A sketch tells which shardings are worth a split of their own. True if one of them might get
  // into the ranking, given more memory.
  absl::StatusOr<bool> TryShardings(const std::vector<Layout>& shardings, Ranking& ranking) {
    const Layout& degrees = shardings.back();
    ABSL_ASSIGN_OR_RETURN(const std::optional<GraphPlan> sketch, Propose(degrees, /*sketch=*/true));
    if (!sketch) return false;
    double fastest = kInfinity;
    std::multimap<double, const Layout*> promising;
    for (const Layout& each : shardings) {
      const Estimate estimate = sketch->Score(job_, each);
      fastest = std::min(fastest, estimate.step_seconds);
      // One stage on one type of device has no other split.
      if (estimate.fits || each.pipeline > 1 || job_.cluster.types.size() > 1)
        promising.emplace(estimate.step_seconds, &each);
    }
    // What a proper split may leave of the sketch's step: at first the least that is likely, then
    // what the last one left.
    double share = std::max(sketch->bound_share, 1 - kMostGainOverSketch);
    const auto may_get_in = [&](double seconds) {
      return share * seconds < ranking.Threshold(degrees) * (1 - kSameStep);
    };
    for (const auto& [seconds, layout] : promising) {
      if (!may_get_in(seconds)) break;
      ABSL_ASSIGN_OR_RETURN(const std::optional<double> step, Offer(*layout, ranking));
      if (step) share = *step < seconds ? *step / seconds : 1;
    }
    return may_get_in(fastest);
  }

  const Job& job_;
  Problem& problem_;
  const Cancellation& cancellation_;
  int64_t proposals_left_;
  bool unfinished_ = false;
  bool unproven_ = false;  // Partition gave up on some layout.
  double allowance_ = 0;
  Weights weights_;
};

absl::Status RequireSupport(const Problem& problem) {
  for (const NodeId node : problem.graph.nodes.ids()) {
    if (std::ranges::any_of(problem.costs,
                            [&](const NodeCosts& costs) { return costs[node].supported; }))
      continue;
    const Node& stranded = problem.graph.nodes[node];
    return NoPlan("UNSUPPORTED_OPERATOR",
                  absl::StrCat("no available device runs node ", Quoted(stranded.name),
                               ", whose operator is ", Quoted(stranded.source->op())));
  }
  return absl::OkStatus();
}

double StepFlops(const Graph& graph, const Job& job) {
  double flops = 0;
  for (const NodeId node : graph.nodes.ids()) {
    const Work forward = ForwardWork(graph, node);
    flops += forward.flops;
    if (graph.nodes[node].has_backward)
      flops += std::min(2 * forward.flops, BackwardWork(graph, node, forward).flops);
  }
  return flops * job.batch / job.fixed.micro_batch;
}

// The job and its problem on a larger inventory of the same kinds.
struct Enlarged {
  Job job;
  Problem problem;
};

absl::StatusOr<Enlarged> Enlarge(const v1::AutoTuneRequest& request, const Job& job,
                                 int64_t devices, const Cancellation& cancellation) {
  std::vector<std::string> unused;
  ABSL_ASSIGN_OR_RETURN(Problem problem,
                        ReadGraphProblem(InventoryOf(request.inventory(), devices),
                                         request.job().graph(), job, unused, cancellation));
  Enlarged enlarged = {job, std::move(problem)};
  enlarged.job.cluster = enlarged.problem.cluster;
  return enlarged;
}

absl::Status CalibrateGraphJob(const v1::AutoTuneRequest& request, Job& job,
                               std::vector<std::string>& assumptions,
                               const Cancellation& cancellation) {
  int64_t devices = 0;
  for (const MeasuredRun& run : job.measured) devices = std::max(devices, run.layout.devices());
  if (devices == 0) return Calibrate(job, nullptr, assumptions);
  ABSL_ASSIGN_OR_RETURN(Enlarged more, Enlarge(request, job, devices, cancellation));
  std::vector<GraphPlan> plans;
  for (const MeasuredRun& run : job.measured) {
    ABSL_ASSIGN_OR_RETURN(
        std::optional<GraphPlan> plan,
        ProposePlan(more.job, run.layout, /*must_fit=*/false, more.problem, cancellation));
    plans.push_back(*std::move(plan));
  }
  const RunScorer score = [&](int index) -> absl::StatusOr<Estimate> {
    if (cancellation.cancelled()) return absl::CancelledError();
    return plans[index].Score(more.job, job.measured[index].layout);
  };
  ABSL_RETURN_IF_ERROR(Calibrate(more.job, score, assumptions));
  job.calibration = more.job.calibration;
  return absl::OkStatus();
}

absl::Status ExplainNoFitOfGraph(const v1::AutoTuneRequest& request, const Job& job,
                                 const Cancellation& cancellation) {
  constexpr int64_t kMostImagined = 4096;
  ABSL_ASSIGN_OR_RETURN(Enlarged more, Enlarge(request, job, kMostImagined, cancellation));
  ABSL_ASSIGN_OR_RETURN(Ranking smallest,
                        GraphSearch(more.job, more.problem, cancellation).Run(/*smallest=*/true));
  const DeviceId first =
      smallest.candidates().empty() ? DeviceId(0) : smallest.candidates()[0].devices[0];
  return NothingFits(job, more.job.cluster.TypeOf(first).processor.kind, smallest);
}

}  // namespace

absl::StatusOr<Tuning> TuneGraph(const v1::AutoTuneRequest& request, Job& job,
                                 std::vector<std::string>& assumptions,
                                 const Cancellation& cancellation) {
  ABSL_ASSIGN_OR_RETURN(
      Problem problem,
      ReadGraphProblem(request.inventory(), request.job().graph(), job, assumptions, cancellation));
  ABSL_RETURN_IF_ERROR(RequireSupport(problem));
  ABSL_RETURN_IF_ERROR(CalibrateGraphJob(request, job, assumptions, cancellation));
  Tuning result = {.candidates = {}, .step_flops = StepFlops(problem.graph, job)};
  if (job.fixed.complete()) {
    ABSL_ASSIGN_OR_RETURN(std::optional<GraphPlan> plan,
                          ProposePlan(job, job.fixed, /*must_fit=*/false, problem, cancellation));
    result.candidates.push_back(
        {job.fixed, plan->Score(job, job.fixed), std::move(plan->devices), std::move(plan->nodes)});
    return result;
  }
  GraphSearch search(job, problem, cancellation);
  ABSL_ASSIGN_OR_RETURN(Ranking ranking, search.Run(/*smallest=*/false));
  result.candidates = std::move(ranking.candidates());
  if (search.unfinished()) {
    ABSL_RETURN_IF_ERROR(NoteUnfinishedSearch(result.candidates, assumptions));
  }
  if (result.candidates.empty()) return ExplainNoFitOfGraph(request, job, cancellation);
  return result;
}

}  // namespace shardplan::autotune
