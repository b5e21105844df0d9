// The devices that work needs in order to keep a pace, however it is split into parts.
#pragma once

#include <cstdint>
#include <vector>

#include "core/cost/workload.h"
#include "core/partition/per_part/stock.h"

namespace shardplan::per_part {

// Devices count by their summed speed. Where they are few and equally fast, it also counts that
// replicas and their micro-batches come in whole numbers, which rules out most cuts.
class Demand {
 public:
  struct Range {
    double least;
    double most;
  };

  // The workload must outlive it.
  Demand(const Workload& workload, const Stock& stock, double total_work, double pace);

  // At least. Over the stock's total if no number of its devices keeps the pace.
  double SpeedFor(double work) const;
  // What the parts after a cut may take, with at least so much work on each side of it.
  Range SpeedAfter(double work_before, double work_after) const;

  // Of one call.
  int64_t steps() const { return std::ssize(capacities_); }

 private:
  const Workload& workload_;
  const double total_work_;
  const double pace_;
  const double total_speed_;
  const double least_speed_;
  std::vector<double> capacities_;  // The most work for each number of devices. May be empty.
};

}  // namespace shardplan::per_part
