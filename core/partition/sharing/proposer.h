// Random changes to an assignment.
//
// Moving one unit seldom pays, as it cuts the heavy tensors on both its sides. So a change moves a
// cluster that ends at light ones, and often sends another back to make room.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/partition/sharing/dice.h"
#include "core/partition/sharing/ledger.h"

namespace shardplan::sharing {

class Proposer {
 public:
  // Units move to their neighbours' sites, and to `targets`.
  Proposer(const Task& task, const Ledger& ledger, std::vector<SiteId> targets, Dice& dice);

  // Keeps to pins, bundles and operator lists. May be empty.
  std::span<const Move> Propose();
  // Of the last proposal.
  int64_t steps() const { return steps_; }

 private:
  UnitId AnyUnit() { return UnitId(dice_.Below(task_.graph.size())); }
  UnitId AnyNeighbour(UnitId unit);
  UnitId AnyUnitOn(SiteId site);
  bool Take(UnitId unit, SiteId to);
  bool TakeCluster(UnitId seed, SiteId to);
  bool TakeStretch(UnitId seed, SiteId to, int size);
  bool TakeSites(SiteId from, SiteId to, bool exchange);

  const Task& task_;
  const Assignment& assignment_;
  const std::vector<SiteId> targets_;
  Dice& dice_;
  int size_classes_;
  std::vector<Move> moves_;
  int64_t proposal_ = 0;
  Table<BundleId, int64_t> taken_in_;
  int64_t steps_ = 0;
};

}  // namespace shardplan::sharing
