// What lost devices took with them.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/redistribute/layout.h"
#include "core/redistribute/problem.h"
#include "core/redistribute/tiling.h"

namespace shardplan::redistribute {

struct Loss {
  Box region;  // The first that is gone.
  int other_regions = 0;
  bool of_term = false;  // Of a partial sum.
};

// The work is that of `HoldingCount`. Fails only if cancelled.
absl::StatusOr<std::optional<Loss>> FindLoss(const Placement& placement, const Network& network,
                                             const Cancellation& cancellation);

// The same tiles and terms on a mesh of one survivor for each, without the axes that replicate.
// Nothing if some tile has no survivor. An empty tile needs none.
std::optional<Placement> OnSurvivors(const Placement& placement, const Network& network);

}  // namespace shardplan::redistribute
