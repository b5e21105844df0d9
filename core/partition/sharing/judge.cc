#include "core/partition/sharing/judge.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/partition/pipeline/refusals.h"
#include "core/partition/pipeline/search.h"

namespace shardplan::sharing {

std::optional<Score> Judge::Offer(const Plan& plan, Budget& budget) {
  const int64_t parts = plan.placement.size();
  auto split = std::make_unique<Split>(problem_, plan.part_of, parts, replay_);
  std::optional<Score> score = split->ScoreOn(plan.placement, plan.threads);
  const int64_t replays = (problem_.workload.training ? 2 : 1) + std::ssize(problem_.variants);
  budget.Spend(2000 + 100 * replays * plan.part_of.size() + problem_.cluster.devices.size() +
               (500 + 60 * std::ssize(plan.placement[PartId(0)])) *
                   (parts + std::ssize(split->crossings())));
  if (!score) return score;
  if (!score->fits) {
    const auto tightest = std::ranges::max_element(score->parts, {}, &PartScore::excess_bytes);
    if (tightest->excess_bytes() < bytes_short_) {
      bytes_short_ = tightest->excess_bytes();
      tightest_device_ = plan.placement[PartId(tightest - score->parts.begin())][0];
    }
    return score;
  }
  const Floor own = StandingOf(*score);
  const bool is_simpler = has_plan() && parts < plan_.placement.size() &&
                          Floor{own.devices, own.objective * (1 - 1e-13)} <= standing();
  if (IsOpen(own) || is_simpler) {
    plan_ = plan;
    best_ = {.split = std::move(split), .placement = plan.placement, .score = *score};
  }
  return score;
}

Floor Judge::StandingOf(const Score& score) const {
  return {.devices = problem_.goal == Goal::kFit ? score.devices : 0, .objective = score.objective};
}

Floor Judge::standing() const {
  return has_plan() ? StandingOf(best_.score) : Floor{kUnlimited, kInfinity};
}

bool Judge::IsOpen(const Floor& floor) const {
  Floor best = standing();
  best.objective *= 1 - 10 * kTolerance;
  return floor.objective < kInfinity && floor < best;
}

absl::StatusOr<Solution> Judge::Conclude(const Floor& floor, const Measures& measures,
                                         const Cancellation& cancellation) && {
  // A cancelled search stops early, so what it has is not the request's one answer.
  if (cancellation.cancelled()) return absl::CancelledError();
  if (has_plan()) {
    best_.lower_bound = best_.IsAbove(floor.objective) ? floor.objective : best_.score.objective;
    best_.devices_lower_bound = std::min(floor.devices, standing().devices);
    return std::move(best_);
  }
  ABSL_RETURN_IF_ERROR(CheckEachUnitFits(problem_, replay_, cancellation));
  std::optional<Shortfall> shortfall;
  if (tightest_device_.valid()) {
    shortfall = {.bytes = std::ceil(bytes_short_),
                 .tightest = absl::StrCat("device ", tightest_device_.value())};
  }
  return NoPlanFound(problem_, measures, shortfall, /*proven=*/floor.objective == kInfinity,
                     /*is_memory=*/shortfall.has_value());
}

}  // namespace shardplan::sharing
