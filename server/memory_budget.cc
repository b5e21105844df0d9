#include "server/memory_budget.h"

namespace shardplan::server {

int64_t MemoryBudget::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

bool MemoryBudget::Take(int64_t bytes) {
  std::unique_lock lock(mutex_);
  return Take(bytes, lock);
}

// Without the wait, calls that grow side by side would all be stopped.
bool MemoryBudget::Take(int64_t bytes, std::unique_lock<std::mutex>& lock) {
  const auto fits = [&] { return bytes <= limit_ - used_; };
  returned_.wait(lock, [&] { return fits() || stopping_ == 0; });
  if (!fits()) return false;
  used_ += bytes;
  return true;
}

void MemoryBudget::Return(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  used_ -= bytes;
  returned_.notify_all();
}

MemoryBudget::Meter::~Meter() {
  if (taken_ == 0 && !overran_) return;
  const std::lock_guard lock(budget_.mutex_);
  budget_.used_ -= taken_;
  if (overran_) --budget_.stopping_;
  budget_.returned_.notify_all();
}

bool MemoryBudget::Meter::Allocating(int64_t bytes) {
  held_ += bytes;
  if (held_ <= peak_bytes()) return true;
  if (!overran_) {
    std::unique_lock lock(budget_.mutex_);
    if (budget_.Take(held_ - taken_, lock)) {
      taken_ = held_;
      return true;
    }
    overran_ = true;
    too_large_ = held_ > budget_.limit_;
    ++budget_.stopping_;
    cancellation_.Cancel();
  }
  // Not every library is safe from exceptions, so the call has some room to stop by itself. Only
  // one allocation fails, as unwinding may need others.
  if (failed_ || held_ <= peak_bytes() + budget_.limit_ / 8) return true;
  failed_ = true;
  held_ -= bytes;
  return false;
}

}  // namespace shardplan::server
