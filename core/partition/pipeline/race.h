// The race between the best plan found and the lowest floor of any number of replicas.
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/budget.h"
#include "core/base/cancellation.h"
#include "core/partition/evaluator.h"
#include "core/partition/pipeline/candidates.h"
#include "core/partition/pipeline/resolution.h"
#include "core/partition/pipeline/search.h"

namespace shardplan {

class Race {
 public:
  // The arguments must outlive the race.
  Race(const Problem& problem, const Measures& measures, const Suppliers& suppliers,
       MemoryReplay& replay, const Cancellation& cancellation);

  // Spends about `steps` on better plans and higher floors at one resolution.
  void SearchAt(Resolution resolution, int expected_cuts, int64_t steps);

  // Has no split until a plan is found. Its lower bound is left to the caller.
  Solution& best() { return best_; }
  // Infinite once it is proven that no plan exists.
  double LowerBound() const;
  // Whether no search can change the answer, or the call is cancelled.
  bool Solved() const;
  bool HasNarrowGap() const { return best_.ToBeat() < 1.005 * LowerBound(); }
  // With the fewest replicas.
  int max_parts() const { return candidates_.empty() ? 0 : candidates_.front().max_parts; }

 private:
  // Whether a better plan may lie above these floors.
  bool IsOpen(const Floors& floors) const { return best_.IsAbove(floors.objective); }
  int OpenCount() const;
  // Searches real devices for the candidate with the best outlook, then the next.
  void FindPlans(Pricer& pricer, Budget& budget);
  // Works on whichever candidate has the lowest floor, until that one can rise no further.
  void RaiseBound(Pricer& pricer, Budget& budget);
  // False if that is done already.
  bool Scout(Candidate& candidate, Pricer& pricer, Budget& budget);
  void Search(Candidate& candidate, const Supply& supply, Pricer& pricer, Budget& budget);
  SearchTask TaskFor(const Candidate& candidate, const Supply& supply, Pricer& pricer) const;
  double SlowestHint(int replicas) const;
  void Consider(Plan plan, Budget& budget);

  const Problem& problem_;
  const Measures& measures_;
  const Suppliers& suppliers_;
  MemoryReplay& replay_;
  const Cancellation& cancellation_;
  const bool has_one_plan_;  // The request fixes every part and its devices.
  std::vector<Candidate> candidates_;
  int64_t steps_after_first_plan_ = 0;
  Solution best_;
};

}  // namespace shardplan
