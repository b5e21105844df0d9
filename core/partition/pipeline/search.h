// Finds the best pipeline over one set of cuts and one supply, by a series of sweeps.
//
// First it brackets the least time that the slowest part can take, with sweeps that ask only
// whether any pipeline stays under a limit. In inference that is the whole objective, and one
// failed sweep just under the best plan proves it optimal. In training, that floor keeps a last,
// minimising sweep narrow.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/base/budget.h"
#include "core/partition/evaluator.h"
#include "core/partition/pipeline/bounds.h"
#include "core/partition/pipeline/pricer.h"

namespace shardplan {

// Up to this many parts, sweeps are narrow and a better plan is near the last.
inline constexpr int kFewParts = 12;

struct SearchTask {
  const Problem& problem;
  const Measures& measures;
  Pricer& pricer;
  const Supply& supply;
  double to_beat = kInfinity;
  double slowest_hint = kInfinity;  // The slowest part of a known plan with as many replicas.
  double slowest_outlook = 0;       // What a scout found the slowest part to take at least.
  double extra_memory = 0;          // For every device.
};

// What a search is charged for the nodes of a plan that it has scored. Capped, so that a large
// graph is searched as well as a small one.
inline int64_t ScoringSteps(const Plan& plan) {
  constexpr int64_t kMaxSteps = 1'000'000;
  return std::min(100 * int64_t{plan.part_of.size()}, kMaxSteps);
}

// Takes a plan, and returns the best objective so far.
using PlanSink = absl::FunctionRef<double(Plan)>;

// Offers plans, if the supply proposes. If both it and the cuts bound, raises `floors` to what it
// proves, but never its objective past the best so far.
void SearchPipelines(const SearchTask& task, Floors& floors, Budget& budget, PlanSink offer);

// A quick, rough search for the slowest part alone. Raises `floors` as `SearchPipelines` does, and
// `outlook` to what the pipelines of these cuts seem to take, proven or not.
void ScoutPipelines(const SearchTask& task, Floors& floors, Floors& outlook, Budget& budget);

// Any plan that fits, however slow. The supply must propose, and the cuts not be relaxed.
std::optional<Plan> FindAnyPipeline(const SearchTask& task, Budget& budget);

}  // namespace shardplan
