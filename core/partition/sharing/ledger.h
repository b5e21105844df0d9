// What an assignment asks of each site, kept up to date as units move.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/partition/sharing/task.h"

namespace shardplan::sharing {

struct Move {
  UnitId unit;
  SiteId to;
};

class Ledger {
 public:
  struct Account {
    double seconds = 0;  // Compute and transfers.
    double bytes = 0;
    int units = 0;
  };
  struct Entry {
    SiteId site;
    Account before;
  };

  Ledger(const Task& task, Assignment assignment);

  // Makes the bytes of each site that the plan uses those that the evaluator found. The plan must
  // have this assignment. With `only_raise`, what earlier plans showed a site to need still holds.
  void Calibrate(const Plan& plan, const Score& score, bool only_raise);
  void Reset(Assignment assignment);

  // Each unit at most once. Returns the steps that it took.
  int64_t Apply(std::span<const Move> moves);
  // Of the last `Apply`.
  void Undo();
  const std::vector<Entry>& changed() const { return changed_; }

  const Assignment& assignment() const { return assignment_; }
  const Account& operator[](SiteId site) const { return accounts_[site]; }
  // Each tensor once for every other site that reads it.
  double cut_bytes() const { return totals_.cut_bytes; }
  // Over all sites, as shares of their capacities.
  double overflow() const { return totals_.overfull == 0 ? 0 : totals_.overflow; }
  int sites_used() const { return totals_.sites_used; }

 private:
  struct Totals {
    double cut_bytes = 0;
    double overflow = 0;
    int overfull = 0;
    int sites_used = 0;
  };

  Account& Open(SiteId site);
  void Book(UnitId unit, double sign);
  void Book(NetId id, double sign);
  void Count(SiteId site, const Account& account, int sign);

  const Task& task_;
  Assignment assignment_;
  Table<SiteId, Account> accounts_;
  Table<SiteId, double> rooms_;   // Its capacity, less what the accounts leave out.
  Table<SiteId, int> in_flight_;  // 0 in inference.
  Totals totals_;

  Totals totals_before_;
  std::vector<Entry> changed_;
  std::vector<Move> moves_back_;
  std::vector<NetId> nets_;
  int64_t change_ = 0;
  int64_t visit_ = 0;
  Table<SiteId, int64_t> changes_of_sites_;
  Table<SiteId, int64_t> visits_of_sites_;
  Table<NetId, int64_t> changes_of_nets_;
};

}  // namespace shardplan::sharing
