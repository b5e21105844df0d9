// Chooses each tensor's plan: collectives or an exchange, whichever the evaluators find quicker.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/redistribute/exchange/router.h"
#include "core/redistribute/plan.h"
#include "core/redistribute/problem.h"

namespace shardplan::redistribute {

struct MovePlan {
  CollectivePlan collectives;  // They come first, and may be none.
  std::optional<Exchange> exchange;
  AxisSet zero_axes = 0;  // Of the request's target mesh.
  Cost cost;
};

struct Solution {
  std::vector<MovePlan> plans;  // One for each move.
  Cost cost;
};

// `name_of` gives the name of the request's tensor with an index, for refusals.
absl::StatusOr<Solution> Solve(const Problem& problem,
                               absl::FunctionRef<std::string_view(int)> name_of,
                               std::vector<std::string>& assumptions,
                               const Cancellation& cancellation);

}  // namespace shardplan::redistribute
