// One pass through the graph with each unit a part of its own, which no larger parts can beat.
#pragma once

#include <vector>

#include "core/base/budget.h"
#include "core/cost/cores.h"
#include "core/partition/sharing/anneal.h"

namespace shardplan::sharing {

// Beside the ledger's assignment, it has an order for the units and a number of threads for each.
class Timeline final : public Landscape {
 public:
  Timeline(const Task& task, const Ledger& ledger, Budget& budget);

  // Takes the best of a few orders, and of a few ways to share out cores.
  bool Start() override;
  bool Vary(Dice& dice) override;
  double Energy(double ceiling) override;
  bool Accept(std::span<const Move> moves) override;
  void Reject() override;
  double Objective(double /*ceiling*/) override { return latency_; }
  void Remember() override { best_ = state_; }
  std::vector<Run> Recall() override;

 private:
  struct State {
    std::vector<UnitId> order;
    Table<UnitId, int> threads;  // 0, or more than its site has: all.
  };

  int ThreadsOf(UnitId unit) const;
  void ShareCores(int most_parts);
  bool Shift(Dice& dice);
  bool Rethread(Dice& dice);

  const Task& task_;
  const Ledger& ledger_;
  Budget& budget_;
  Lists<UnitId, NetId> reads_;
  Lists<UnitId, NetId> writes_;
  const bool is_chain_;
  int most_cores_ = 0;
  State state_;
  State before_;
  State best_;
  bool varied_ = false;
  double latency_ = 0;
  double trial_latency_ = 0;
  Table<UnitId, double> ends_;
  Table<SiteId, double> free_at_;
  Table<SiteId, CorePool> pools_;
  Table<NetId, uint64_t> receivers_;
};

// The units by the longest path from each to the end, longest first, which is a topological order.
// With an assignment it counts their times and transfers there; without, their least times.
std::vector<UnitId> ByUrgency(const Task& task, const Assignment* assignment);

}  // namespace shardplan::sharing
