#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>

#include "core/base/cancellation.h"

namespace shardplan::server {

// Work for the planning pool. It must be safe to stop and start again.
class Job {
 public:
  enum class Fate { kDone, kRefused, kCancelled };

  virtual ~Job() = default;
  // Returns false if `cancellation` cut it short.
  virtual bool Attempt(Cancellation& cancellation) = 0;
  // Called exactly once, and last, so a job may end its own life here.
  virtual void End(Fate fate) = 0;

  int64_t bytes = 0;     // What it holds while it waits.
  int lane = 0;          // Jobs that look alike share one. There must be few.
  uint64_t digest = 0;   // Equal for equal work; never 0.
  bool is_long = false;  // Until it is known to be, a job is taken for quick.
};

struct QueueLimits {
  int jobs = 0;
  int64_t bytes = 0;
};

// The jobs that wait. Long ones go in order of arrival. Quick ones wait in lanes, and the lane that
// has had the least time goes first, so a flood of one kind does not hold up another.
class JobQueue {
 public:
  struct Load {
    int jobs = 0;
    int64_t bytes = 0;
  };

  JobQueue(QueueLimits quick, QueueLimits lengthy) : quick_limits_(quick), long_limits_(lengthy) {}

  // False if there is no room. No lane gets more than is left for the others.
  bool Push(Job& job);
  // False if it was not waiting.
  bool Remove(const Job& job);
  // There must be one.
  Job& PopQuick();
  Job& PopLong();

  // Records the time that a quick job took, and whether it had to be stopped.
  void Charge(const Job& job, std::chrono::nanoseconds time, bool stopped);
  // Whether a quick job that has just left its lane would most likely be stopped and then find no
  // room. Never so for a lane's last, whose trial may show that the lane has changed.
  bool IsHopeless(const Job& job) const;

  const Load& quick_load() const { return quick_load_; }
  const Load& long_load() const { return long_load_; }

 private:
  struct Lane {
    std::deque<Job*> jobs;
    std::chrono::nanoseconds served{0};
    bool last_was_stopped = false;
  };

  std::deque<Job*>& LineOf(const Job& job) { return job.is_long ? long_ : lanes_[job.lane].jobs; }
  Load& LoadOf(const Job& job) { return job.is_long ? long_load_ : quick_load_; }
  Job& PopFront(std::deque<Job*>& line);

  const QueueLimits quick_limits_;
  const QueueLimits long_limits_;
  std::map<int, Lane> lanes_;
  std::chrono::nanoseconds last_served_{0};  // Of the lane that went last.
  std::deque<Job*> long_;
  Load quick_load_;
  Load long_load_;
};

}  // namespace shardplan::server
