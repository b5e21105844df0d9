// Keeps an assignment within a limit on each site's parts, at little cost for each move.
//
// It holds a sequence of stops, each a visit to a site. A unit runs at the first stop at its site
// that its inputs reach. Now and then, a move that leaves some unit without one gets a new
// sequence.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/base/budget.h"
#include "core/partition/sharing/ledger.h"
#include "core/partition/sharing/parts.h"

namespace shardplan::sharing {

// The most parts for each site. An empty table sets no limit.
using Allowances = Table<SiteId, int>;

class Itinerary {
 public:
  Itinerary(const Task& task, const Ledger& ledger, Allowances allowances, Budget& budget);

  // Whether the ledger's assignment is within the limits, as far as it can tell.
  bool Start();
  // Likewise, once these moves are made in the ledger. If not, they must be undone.
  bool Follow(std::span<const Move> moves);
  void Remember();
  // For the ledger's assignment, which must be the one last remembered.
  std::vector<Run> Recall();

 private:
  bool IsAllowed(const std::vector<Run>& runs, Allowances& left) const;
  bool Replan();
  bool Adopt(std::vector<SiteId> stops);
  bool Propagate(std::span<const Move> moves);
  int FirstStop(UnitId unit) const;

  const Task& task_;
  const Assignment& assignment_;
  const Allowances allowances_;
  Budget& budget_;
  int64_t next_replan_ = 0;  // In steps spent.
  int replans_ = 0;
  int remembered_replans_ = 0;
  std::vector<SiteId> stops_;
  std::vector<SiteId> remembered_stops_;
  Lists<SiteId, int> stops_at_;
  // Fixed parts must stay apart, so each stops after the one before.
  Table<UnitId, UnitId> fixed_before_;
  Table<UnitId, UnitId> fixed_after_;
  Table<UnitId, int> stop_of_;
  Table<UnitId, uint8_t> is_due_;
  std::vector<UnitId> due_;
  std::vector<std::pair<UnitId, int>> journal_;
};

}  // namespace shardplan::sharing
