#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/budget.h"
#include "core/base/limits.h"
#include "core/partition/evaluator.h"
#include "core/partition/pipeline/measures.h"

namespace shardplan::sharing {

// What no plan can beat. Fewer devices come first, under the fit goal alone.
struct Floor {
  int devices = 0;
  double objective = 0;

  auto operator<=>(const Floor&) const = default;
};

// Has the evaluator score each plan that a search offers, and keeps the best.
class Judge {
 public:
  // The arguments must outlive the judge and its solution.
  Judge(const Problem& problem, MemoryReplay& replay) : problem_(problem), replay_(replay) {}

  // Null if the plan breaks a rule. Only a plan that fits is kept.
  std::optional<Score> Offer(const Plan& plan, Budget& budget);

  bool has_plan() const { return best_.split != nullptr; }
  const Plan& plan() const { return plan_; }
  const Score& score() const { return best_.score; }
  // The best plan's figures; without one, worse than any.
  Floor standing() const;
  // Whether a plan at the floor would be better, by more than rounding.
  bool IsOpen(const Floor& floor) const;

  // The best plan under this floor, which is infinite if no plan exists. Else why there is none.
  absl::StatusOr<Solution> Conclude(const Floor& floor, const Measures& measures,
                                    const Cancellation& cancellation) &&;

 private:
  Floor StandingOf(const Score& score) const;

  const Problem& problem_;
  MemoryReplay& replay_;
  Plan plan_;
  Solution best_;
  // The valid plan that came nearest to fitting: its fullest device, and what that lacks.
  DeviceId tightest_device_;
  double bytes_short_ = kInfinity;
};

}  // namespace shardplan::sharing
