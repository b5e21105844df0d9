#include "core/partition/pipeline/refusals.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/budget.h"
#include "core/base/errors.h"
#include "core/base/limits.h"
#include "core/base/units.h"
#include "core/partition/evaluator.h"
#include "core/partition/fixed_parts.h"
#include "core/partition/pipeline/cuts.h"
#include "core/partition/pipeline/resolution.h"
#include "core/partition/pipeline/search.h"

namespace shardplan {
namespace {

std::string Exact(double bytes) { return absl::StrFormat("%.0f", std::ceil(bytes)); }

std::string Describe(const Problem& problem, UnitId unit) {
  const auto nodes = problem.units.nodes[unit];
  std::string first = absl::StrCat("node ", Quoted(problem.graph.nodes[nodes[0]].name));
  if (const FixedId fixed = problem.FixedIn(problem.units.nodes[unit]); fixed.valid()) {
    return absl::StrCat(FixedField(fixed), ", from ", first, " on,");
  }
  if (nodes.size() == 1) return first;
  return absl::StrCat(first, ", with ", nodes.size() - 1, " more that must share its device,");
}

bool Runs(const Problem& problem, ProcessorId processor, UnitId unit) {
  return std::ranges::all_of(problem.units.nodes[unit],
                             [&](NodeId node) { return problem.costs[processor][node].supported; });
}

absl::Status CheckCounts(const Problem& problem) {
  const auto devices = std::ssize(problem.cluster.AvailableDevices());
  if (devices == 0) return NoPlan("TOO_FEW_DEVICES", "every device is in unavailable_devices");
  const int parts = std::max(problem.parts, problem.fixed_parts.size());
  const int64_t needed =
      int64_t{(parts + problem.max_parts_per_device - 1) / problem.max_parts_per_device} *
      std::max(1, problem.replicas);
  if (needed > devices) {
    return NoPlan("TOO_FEW_DEVICES",
                  absl::StrCat(parts, " parts need ", needed, " devices, but the inventory has ",
                               devices, " available"),
                  {{"devices_needed", absl::StrCat(needed)}});
  }
  if (parts > problem.units.size()) {
    return NoPlan("TOO_MANY_PARTS",
                  absl::StrCat("throughput.parts is ", parts, ", but the model can be cut into ",
                               problem.units.size(), " parts at most"),
                  {{"max_parts", absl::StrCat(problem.units.size())}});
  }
  return absl::OkStatus();
}

absl::Status CheckSupport(const Problem& problem, UnitId unit) {
  const auto on_any = [&](const auto& runs) {
    for (const ProcessorId processor : problem.costs.ids()) {
      if (runs(processor)) return true;
    }
    return false;
  };
  if (const FixedId fixed = problem.FixedIn(problem.units.nodes[unit]); fixed.valid()) {
    for (const DeviceId device : problem.fixed_parts[fixed].devices) {
      if (Runs(problem, problem.ProcessorOf(device), unit)) continue;
      return NoPlan("UNSUPPORTED_OPERATOR",
                    absl::StrCat(Describe(problem, unit), " has an operator that its device ",
                                 device.value(), " does not run"));
    }
  }
  if (on_any([&](ProcessorId processor) { return Runs(problem, processor, unit); })) {
    return absl::OkStatus();
  }
  for (const NodeId id : problem.units.nodes[unit]) {
    if (on_any([&](ProcessorId processor) { return problem.costs[processor][id].supported; }))
      continue;
    const v1::Node& node = *problem.graph.nodes[id].source;
    return NoPlan("UNSUPPORTED_OPERATOR",
                  absl::StrCat("no available device runs node ", Quoted(node.name()), " (op ",
                               Quoted(node.op()),
                               "); see its device_kinds and the devices' "
                               "supported_ops and unsupported_ops"),
                  {{"node", node.name()}, {"op", node.op()}});
  }
  return NoPlan("UNSUPPORTED_OPERATOR",
                absl::StrCat(Describe(problem, unit), " has operators that no one device runs"));
}

// A plan that would fit if every device had so many more bytes, and its tightest part.
struct NearMiss {
  double extra_bytes = kInfinity;
  PartId part;
  NodeId first_node;
};

std::optional<NearMiss> FindNearMiss(const Problem& problem, const Measures& measures,
                                     const Suppliers& suppliers, MemoryReplay& replay,
                                     Budget& budget) {
  const int replicas = std::max(1, problem.replicas);
  const Supply supply = suppliers.Real(replicas, suppliers.ReplicasPerHost(replicas)[0]);
  const int max_cuts = std::max(1024, 4 * supply.max_parts);
  const std::optional<Cuts> cuts =
      Cuts::List(problem, measures, ChainResolution(problem, measures, max_cuts), max_cuts, budget);
  if (!cuts) return std::nullopt;
  Pricer pricer(problem, measures, *cuts, replay);
  SearchTask task = {.problem = problem, .measures = measures, .pricer = pricer, .supply = supply};

  std::optional<NearMiss> best;
  double too_little = 0;
  for (task.extra_memory = kInfinity; !budget.exhausted();) {
    const std::optional<Plan> plan = FindAnyPipeline(task, budget);
    std::optional<Score> score;
    if (plan) {
      Split split(problem, plan->part_of, plan->placement.size(), replay);
      score = split.ScoreOn(plan->placement);
      budget.Spend(100 * int64_t{problem.graph.nodes.size()});
      if (score) {
        const auto tightest = std::ranges::max_element(score->parts, {}, &PartScore::excess_bytes);
        const PartId part(tightest - score->parts.begin());
        best = {std::ceil(tightest->excess_bytes()), part, split.nodes()[part][0]};
      }
    }
    if (!best) break;
    if (!score) too_little = task.extra_memory;
    if (best->extra_bytes - too_little <= std::max(1.0, 0.002 * best->extra_bytes)) break;
    task.extra_memory = std::floor((too_little + best->extra_bytes) / 2);
  }
  return best;
}

}  // namespace

absl::Status CheckEachUnitHasADevice(const Problem& problem) {
  ABSL_RETURN_IF_ERROR(CheckCounts(problem));
  for (const UnitId unit : problem.units.ids()) ABSL_RETURN_IF_ERROR(CheckSupport(problem, unit));
  return absl::OkStatus();
}

absl::Status CheckEachUnitFits(const Problem& problem, MemoryReplay& replay,
                               const Cancellation& cancellation) {
  Table<ProcessorId, double> capacities(problem.costs.size());
  for (const DeviceTypeId type : problem.processor_of.ids()) {
    const ProcessorId processor = problem.processor_of[type];
    if (processor.valid())
      capacities[processor] = std::max(capacities[processor], problem.Capacity(type));
  }
  for (const UnitId unit : problem.units.ids()) {
    if (cancellation.cancelled()) return absl::CancelledError();
    const RecomputePolicy policy = problem.PolicyOf(problem.FixedIn(problem.units.nodes[unit]));
    // With nothing received or sent, the replay is a floor for any part that holds the unit.
    const PartView view = {.nodes = problem.units.nodes[unit], .received = {}, .sent = {}};
    double short_by = kInfinity;
    double capacity = 0;
    for (const ProcessorId processor : problem.costs.ids()) {
      for (const bool recompute : {false, true}) {
        if (short_by <= 0 || !Runs(problem, processor, unit) ||
            policy == (recompute ? RecomputePolicy::kNever : RecomputePolicy::kAlways)) {
          continue;
        }
        const double excess =
            replay.Run(view, problem.costs[processor], recompute).Peak(1) - capacities[processor];
        if (excess < short_by) capacity = capacities[processor];
        short_by = std::min(short_by, excess);
      }
    }
    if (short_by <= 0) continue;
    return NoPlan(
        "NODE_TOO_LARGE",
        absl::StrCat(Describe(problem, unit), " needs at least ", FormatBytes(capacity + short_by),
                     " of memory, but the best device for it has ", FormatBytes(capacity), ": ",
                     Exact(short_by), " bytes short"),
        {{"node", std::string(problem.graph.nodes[view.nodes[0]].name)},
         {"bytes_short", Exact(short_by)}});
  }
  return absl::OkStatus();
}

absl::StatusOr<Solution> SolutionOrRefusal(Solution best, const Problem& problem,
                                           const Measures& measures, const Suppliers& suppliers,
                                           MemoryReplay& replay, const Cancellation& cancellation) {
  // A cancelled search stops early, so what it has is not the request's one answer.
  if (cancellation.cancelled()) return absl::CancelledError();
  if (best.split) return best;

  Budget budget(100'000'000 + 2000 * int64_t{problem.graph.nodes.size()}, cancellation);
  const std::optional<NearMiss> miss = FindNearMiss(problem, measures, suppliers, replay, budget);
  if (cancellation.cancelled()) return absl::CancelledError();

  std::optional<Shortfall> shortfall;
  if (miss && miss->extra_bytes > 0) {
    shortfall = {
        .bytes = miss->extra_bytes,
        .tightest = absl::StrCat("part ", miss->part.value(), ", from node ",
                                 Quoted(problem.graph.nodes[miss->first_node].name), " on")};
  }
  return NoPlanFound(problem, measures, shortfall, /*proven=*/best.lower_bound == kInfinity,
                     /*is_memory=*/shortfall || budget.exhausted());
}

absl::Status NoPlanFound(const Problem& problem, const Measures& measures,
                         const std::optional<Shortfall>& shortfall, bool proven, bool is_memory) {
  std::map<std::string, std::string> facts;
  std::string remedy;
  if (shortfall) {
    facts["bytes_short_per_device"] = Exact(shortfall->bytes);
    remedy = absl::StrCat(
        " A plan would fit with ", FormatBytes(shortfall->bytes), " (", Exact(shortfall->bytes),
        " bytes) more memory on each device; its tightest is ", shortfall->tightest, ".");
  }
  if (shortfall && problem.workload.schedule == PipelineSchedule::kZeroBubble) {
    remedy += " The schedule ONE_F_ONE_B needs less memory than ZERO_BUBBLE.";
  }
  if (!proven) {
    return BudgetExhausted(absl::StrCat(
        "the search budget ended with no plan found, though one may exist; keep_whole or fewer "
        "kinds of device make the search smaller.",
        remedy));
  }
  if (!is_memory) {
    return NoPlan("NO_VALID_PIPELINE",
                  "no plan over these devices both fits their memory and meets the operator "
                  "lists, colocation, fixed parts and number of parts");
  }

  double total = 0;
  double largest = 0;
  for (const DeviceId device : problem.cluster.AvailableDevices()) {
    const double capacity = problem.Capacity(problem.cluster.devices[device].type);
    total += capacity;
    largest = std::max(largest, capacity);
  }
  std::string cause = "no plan fits the devices' memory.";
  if (measures.least_resident_bytes > total && largest > 0) {
    facts["bytes_short"] = Exact(measures.least_resident_bytes - total);
    facts["devices_needed"] = Exact(measures.least_resident_bytes / largest);
    cause =
        absl::StrCat("the model needs ", FormatBytes(measures.least_resident_bytes),
                     " of memory before any activation, but the devices have ", FormatBytes(total),
                     ": ", facts["bytes_short"], " bytes short. It takes at least ",
                     facts["devices_needed"], " devices like the largest.");
  }
  if (problem.workload.training && problem.recompute == RecomputePolicy::kNever) {
    remedy += " Allowing recomputation may also help.";
  }
  return NoPlan("OUT_OF_MEMORY", cause + remedy, facts);
}

}  // namespace shardplan
