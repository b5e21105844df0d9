#include "core/redistribute/collective/collectives.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/base/limits.h"
#include "core/redistribute/collective/counting.h"
#include "core/redistribute/collective/search.h"
#include "core/redistribute/collective/steps.h"
#include "core/redistribute/tiling.h"

namespace shardplan::redistribute {
namespace {

bool SameDevices(std::vector<Rank> a, std::vector<Rank> b) {
  std::ranges::sort(a);
  std::ranges::sort(b);
  return a == b;
}

bool SharesUnits(const Placement& placement) {
  for (size_t dim = 0; dim < placement.shape.size(); ++dim) {
    if (placement.layout.dims[dim].style.unit == 0) continue;
    const Cut cut(placement.shape[dim], placement.layout.dims[dim], placement.mesh);
    int64_t held = 0;
    for (const Span& span : cut.all_spans()) held += span.length();
    if (held > cut.length()) return true;
  }
  return false;
}

// Whether a stack has room for a factor of an axis but not for all of it, beside what the source
// or the target puts there. Only then can the factors go where the axis cannot.
bool IsTight(const Puzzle& puzzle) {
  for (size_t stack = 0; stack < puzzle.stacks.size(); ++stack) {
    for (const Arrangement* end : {&puzzle.source, &puzzle.target}) {
      const AxisSet there = SetOf(end->stacks[stack]);
      const int64_t room = puzzle.stacks[stack].even_shards / puzzle.mesh.SizeOf(there);
      const int others = puzzle.mesh.SizeOf(puzzle.movable & ~there);
      if (room > 1 && room % others != 0) return true;
    }
  }
  return false;
}

// The dimension that is best split by an axis of this size, or -1.
int DimToSplit(const Placement& now, int size, const Placement& target) {
  int best = -1;
  std::tuple<bool, bool, int64_t> best_merit;
  for (int i = 0; i < std::ssize(now.shape); ++i) {
    const Dim& dim = now.layout.dims[i];
    const int64_t extent = LargestExtent(now.shape[i], dim.axes, dim.style, now.mesh);
    if (dim.style.unit > 0 || extent < size) continue;
    const int shards = now.mesh.SizeOf(SetOf(dim.axes)) * size;
    const bool wanted = now.shape == target.shape &&
                        target.mesh.SizeOf(SetOf(target.layout.dims[i].axes)) % shards == 0;
    const std::tuple merit = {EvenShards(now.shape[i], dim.style) % shards == 0, wanted, extent};
    if (best < 0 || merit > best_merit) {
      best = i;
      best_merit = merit;
    }
  }
  return best;
}

}  // namespace

std::string_view ObstacleToCollectives(const Transition& transition, const Network& network) {
  const std::vector<Rank>& from = transition.source.mesh.ranks;
  const std::vector<Rank>& to = transition.target.mesh.ranks;
  if (from != to && (from.size() != to.size() || !SameDevices(from, to))) {
    return "other devices hold it afterwards";
  }
  if (network.HasLostDevice(transition.source.mesh)) return "a device that holds it is lost";
  if (SharesUnits(transition.source) || SharesUnits(transition.target)) {
    return "its shards overlap in part";
  }
  return {};
}

std::optional<CollectivePlan> PlanCollectives(const Transition& transition,
                                              const Conditions& conditions, Budget& budget) {
  std::optional<Path> best;
  const Puzzle* solved = nullptr;
  const auto keep = [&](const Puzzle& puzzle, std::optional<Path> path) {
    if (!path || (best && !Below(path->seconds, best->seconds))) return;
    best = std::move(path);
    solved = &puzzle;
  };
  const auto search = [&](const Puzzle& puzzle, int64_t steps) {
    Budget share(steps, budget);
    keep(puzzle, SearchPath(puzzle, best ? best->seconds : kInfinity, share));
  };
  const auto unbeatable = [&](const Puzzle& puzzle) {
    return best && puzzle.even && !puzzle.has_rivals && !puzzle.shuffled &&
           !Below(LeastSeconds(puzzle), best->seconds);
  };

  const std::optional<Puzzle> coarse = PosePuzzle(transition, conditions, Grain::kCoarse);
  if (coarse) {
    search(*coarse, 0);
    if (unbeatable(*coarse)) return StepsOf(transition, *coarse, *best);
  }
  const std::optional<Puzzle> fine = PosePuzzle(transition, conditions, Grain::kPrime);
  if (fine && !fine->has_rivals) keep(*fine, CountPath(*fine));
  if (coarse && !unbeatable(*coarse)) search(*coarse, budget.left() * 3 / 4);
  if (fine && (!coarse || (fine->mesh.axis_count() > coarse->mesh.axis_count() &&
                           !unbeatable(*coarse) && (!best || IsTight(*coarse))))) {
    search(*fine, best ? budget.left() / 4 : budget.left());
  }
  if (!best) return std::nullopt;
  return StepsOf(transition, *solved, *best);
}

CollectivePlan PlanReduction(const Placement& source, const Placement& target) {
  CollectivePlan plan = {.start = source, .starts_shuffled = false, .steps = {}};
  Placement now = source;
  const auto split = [&](AxisSet axes) {
    for (const int axis : ListOf(axes)) {
      const int dim = DimToSplit(now, now.mesh.axes[axis].size, target);
      if (dim >= 0) now.layout.dims[dim].axes.push_back(axis);
      if (dim < 0) axes &= ~Only(axis);
    }
    return axes;
  };
  const auto add = [&](StepKind kind, AxisSet axes) {
    now.layout.pending &= ~axes;
    if (axes != 0) plan.steps.push_back({kind, axes, now.shape, now.layout, {}});
  };
  add(StepKind::kSlice, split(now.mesh.all() & ~now.layout.Used()));
  add(StepKind::kReduceScatter, split(now.layout.pending));
  add(StepKind::kAllReduce, now.layout.pending);
  return plan;
}

}  // namespace shardplan::redistribute
