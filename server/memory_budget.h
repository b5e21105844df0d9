// A request's size says little about the memory that planning it takes, so calls are metered.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "core/base/cancellation.h"
#include "server/allocator.h"

namespace shardplan::server {

// The memory that all calls share, for planning and for responses not yet sent. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(int64_t limit_bytes) : limit_(limit_bytes) {}

  int64_t limit_bytes() const { return limit_; }
  int64_t used_bytes() const;

  // False if there is no room. A call that has been stopped for lack of room is waited for.
  bool Take(int64_t bytes);
  void Return(int64_t bytes);

  // Charges the budget for the most that this thread has held since the meter was made. The first
  // few mebibytes are free, so that small calls never fail. With no room left, it cancels the call,
  // and fails large allocations if the call carries on growing.
  class Meter final : public AllocationWatcher {
   public:
    Meter(MemoryBudget& budget, Cancellation& cancellation)
        : budget_(budget), cancellation_(cancellation) {}
    ~Meter() override;

    bool overran() const { return overran_; }
    // The call would have overrun even with the budget to itself.
    bool too_large() const { return too_large_; }
    int64_t peak_bytes() const { return kStep + taken_; }

    bool Allocating(int64_t bytes) override;
    void Freed(int64_t bytes) override { held_ -= bytes; }

   private:
    static constexpr int64_t kStep = 4 << 20;

    MemoryBudget& budget_;
    Cancellation& cancellation_;
    int64_t held_ = 0;
    int64_t taken_ = 0;
    bool overran_ = false;
    bool too_large_ = false;
  };

 private:
  bool Take(int64_t bytes, std::unique_lock<std::mutex>& lock);

  const int64_t limit_;
  mutable std::mutex mutex_;
  std::condition_variable returned_;
  int64_t used_ = 0;
  int stopping_ = 0;  // Meters that have overrun, and still hold their memory.
};

}  // namespace shardplan::server
