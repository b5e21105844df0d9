// Keeps an assignment within a given sequence of parts, and so within a limit on their number.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/base/budget.h"
#include "core/partition/sharing/ledger.h"
#include "core/partition/sharing/parts.h"

namespace shardplan::sharing {

// A stop is a visit to a site. Each unit runs at the first stop at its site that its inputs reach.
class Itinerary {
 public:
  // With no stops, it admits every assignment.
  Itinerary(const Task& task, const Ledger& ledger, std::vector<SiteId> stops, Budget& budget);

  // Whether every unit of the ledger's assignment has a stop.
  bool Start();
  // Likewise, once these moves are made in the ledger. If not, they must be undone.
  bool Follow(std::span<const Move> moves);
  // For the ledger's assignment, which must have been admitted once.
  std::vector<Run> Runs();

 private:
  int FirstStop(UnitId unit) const;

  const Task& task_;
  const Assignment& assignment_;
  Budget& budget_;
  const std::vector<SiteId> stops_;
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
