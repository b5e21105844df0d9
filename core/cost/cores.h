// A device whose cores may run several parts at once.
#pragma once

#include <algorithm>
#include <vector>

#include "core/hardware/cluster.h"

namespace shardplan {

// How many times as long an operator takes on so many cores as on all of them, by Amdahl's law.
// 0 threads stands for all.
inline double ThreadSlowdown(const DeviceType& type, int threads) {
  if (threads == 0 || threads >= type.cores) return 1;
  const double serial = 1 - type.parallel_share;
  return (serial + type.parallel_share / threads) / (serial + type.parallel_share / type.cores);
}

// Starts parts in the order given, each once enough cores are free and the transfers of the one
// before are done.
class CorePool {
 public:
  explicit CorePool(int cores = 1) : free_at_(std::max(1, cores)) {}

  void Clear() {
    std::ranges::fill(free_at_, 0);
    transfers_end_ = 0;
  }
  double FreeAt(int threads) const {
    return std::max(transfers_end_, free_at_[Count(threads) - 1]);
  }
  void Run(int threads, double transfers_end, double end) {
    transfers_end_ = transfers_end;
    const auto taken = free_at_.begin() + Count(threads);
    const auto later = std::upper_bound(taken, free_at_.end(), end);
    std::fill(std::move(taken, later, free_at_.begin()), later, end);
  }

 private:
  int Count(int threads) const {
    return threads == 0 ? static_cast<int>(free_at_.size()) : threads;
  }

  std::vector<double> free_at_;  // Ascending.
  double transfers_end_ = 0;
};

}  // namespace shardplan
