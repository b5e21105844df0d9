// Simulated annealing over assignments, for any goal.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/budget.h"
#include "core/partition/sharing/dice.h"
#include "core/partition/sharing/ledger.h"
#include "core/partition/sharing/parts.h"

namespace shardplan::sharing {

// A goal's view of a ledger, with any state of its own. It spends what its work takes.
class Landscape {
 public:
  virtual ~Landscape() = default;

  // Starts from what the ledger now holds. False if that is no state of this landscape.
  virtual bool Start() = 0;
  // May change its own state instead of having units move.
  virtual bool Vary(Dice& /*dice*/) { return false; }
  // What annealing lowers, after a change. Where that is over `ceiling`, any such figure will do.
  virtual double Energy(double ceiling) = 0;
  // Makes the change final, unless it breaks a rule.
  virtual bool Accept(std::span<const Move> moves) = 0;
  virtual void Reject() {}
  // Of the accepted state. Where that is over `ceiling`, any such figure will do.
  virtual double Objective(double ceiling) = 0;
  // The accepted state is the best so far.
  virtual void Remember() {}
  // Returns to that state, whose assignment the ledger holds again, and gives its parts.
  virtual std::vector<Run> Recall() = 0;
};

// Temperatures are shares of the energy.
struct Annealing {
  std::vector<SiteId> targets;
  double hot = 0;
  double cold = 0;
  double overflow_weight = 1;  // In shares of the energy, for a whole device's capacity.
  double enough = 0;           // An objective to stop at.
  uint64_t seed = 0;
};

// Spends the budget on the ledger's assignment, offers the judge the best that it meets, and leaves
// that in the ledger. Returns whether it fits. If the evaluator finds that it does not, the ledger
// learns from that, and a shorter run follows.
bool Anneal(const Task& task, const Annealing& annealing, Ledger& ledger, Landscape& landscape,
            Budget& budget);

// For all of a search's runs together. On a large graph, moving a few units at a time improves a
// plan too little to wait for, so this falls to 0 unless the judge has no plan yet.
int64_t StepsWorthAnnealing(const Task& task);

// The sites in use, and of each type at most `spare` others.
std::vector<SiteId> SitesInReach(const Task& task, const Ledger& ledger, int spare);

}  // namespace shardplan::sharing
