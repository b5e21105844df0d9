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
  // The call stops by itself, but an array may be too large to wait for. Nothing smaller may fail:
  // Protocol Buffers does not survive an exception while it makes a message.
  if (bytes < kStep || held_ <= peak_bytes() + budget_.limit_ / 8) return true;
  held_ -= bytes;
  return false;
}

}  // namespace shardplan::server
