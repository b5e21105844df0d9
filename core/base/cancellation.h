#pragma once

#include <atomic>
#include <exception>

namespace shardplan {

// Lets any thread stop a running call, which then returns CANCELLED.
class Cancellation {
 public:
  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }
  bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }

 private:
  std::atomic<bool> cancelled_ = false;
};

// A search that is cancelled can return what it has, but half a pass over a graph is of no use to
// its caller. Such a pass calls UnwindIfCancelled, and whoever made the scope catches Unwinding.
class CancellationScope {
 public:
  struct Unwinding : std::exception {};

  // Holds for this thread, until it is destroyed.
  explicit CancellationScope(const Cancellation& cancellation);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

 private:
  const Cancellation* outer_;
};

// Does nothing outside a scope. Every loop over a large IndexRange begins with it.
void UnwindIfCancelled();

}  // namespace shardplan
