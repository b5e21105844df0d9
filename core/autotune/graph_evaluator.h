// The one judge of a graph's layouts.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/autotune/job.h"
#include "core/autotune/pools.h"
#include "core/autotune/stage_cost.h"
#include "core/base/cancellation.h"
#include "core/partition/problem.h"

namespace shardplan::autotune {

// A split on its devices, ready to be scored under any ZeRO stage.
struct GraphPlan {
  // The nodes of one layer, or those between two: what ZeRO gathers at once.
  struct Group {
    Weights weights;
    double forward_seconds = 0;
    double backward_seconds = 0;  // With any recomputation.
  };
  struct Stage {
    Site site;
    StageCost cost;  // Without the groups' weights.
    double capacity = 0;
    std::vector<Group> groups;
  };

  std::vector<Stage> stages;
  std::vector<DeviceId> devices;
  std::vector<std::vector<std::string_view>> nodes;
  double bound_share = 1;  // Partition's lower bound, over its objective for this split.

  Estimate Score(const Job& job, const Layout& layout) const;
};

// Partition's best split for the layout's degrees, schedule and recomputation, with gradients and
// optimizer state as small as its ZeRO stage makes them. Null if it has none that fits; with
// `must_fit` false, it then gives the fastest that does not. It sets the problem's own choices.
absl::StatusOr<std::optional<GraphPlan>> ProposePlan(const Job& job, const Layout& layout,
                                                     bool must_fit, Problem& problem,
                                                     const Cancellation& cancellation);

// A rough split for the layout's degrees, made far more quickly, and without regard to memory or
// ZeRO. Null if there is none.
absl::StatusOr<std::optional<GraphPlan>> SketchPlan(const Job& job, const Layout& layout,
                                                    Problem& problem,
                                                    const Cancellation& cancellation);

}  // namespace shardplan::autotune
