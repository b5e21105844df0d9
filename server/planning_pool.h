#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <ctime>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/base/cancellation.h"
#include "server/job_queue.h"

namespace shardplan::server {

// The threads that plan, so that gRPC's own stay free for health checks and cancellations.
// Thread-safe.
//
// A request of a hundred bytes may take microseconds or seconds, so jobs are sorted by trying them.
// There are two threads for each core, and long jobs get at most half. When quick jobs wait, one
// that has outrun its slice becomes long: where it is if there is room, or else it is stopped and
// joins the long queue.
class PlanningPool {
 public:
  struct Options {
    int cores = 1;
    QueueLimits quick_queue;
    QueueLimits long_queue;
    std::chrono::nanoseconds slice = std::chrono::milliseconds(10);  // Of a thread's CPU time.
  };

  struct Counts {
    int running = 0;
    JobQueue::Load quick_waiting;
    JobQueue::Load long_waiting;
    int64_t restarts = 0;
  };

  explicit PlanningPool(const Options& options);
  // Every job must have ended.
  ~PlanningPool();

  // `job` must live until it ends, which it does here if there is no room.
  void Submit(Job& job);

  // Ends a job that waits, or stops one that runs. It may have ended already.
  void Cancel(Job& job);

  Counts counts() const;

 private:
  // One attempt at a job.
  struct Turn {
    Job& job;
    clockid_t clock;
    std::chrono::nanoseconds start;
    Cancellation cancellation = {};
    bool abandoned = false;  // Its caller has gone.

    std::chrono::nanoseconds Spent() const;
  };

  void Work();
  // Releases the lock while the job runs. Returns its fate, unless it is back in the queue.
  std::optional<Job::Fate> Run(Job& job, clockid_t clock, std::unique_lock<std::mutex>& lock);
  std::optional<Job::Fate> QueueAsLong(Job& job);
  void Watch();
  void MakeWayForQuickJobs();

  bool CanStartLong() const;
  int FreeThreads() const;
  // The quick jobs that no free thread is about to take.
  int Blocked() const { return queue_.quick_load().jobs - FreeThreads(); }
  uint64_t& Remembered(const Job& job) { return stopped_[job.digest % stopped_.size()]; }

  const Options options_;
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_blocked_;
  JobQueue queue_;
  std::vector<Turn*> turns_;  // Oldest first.
  int long_turns_ = 0;
  // The digests of jobs lately stopped. Ranks and retries send the same request, and skip the
  // trial.
  std::array<uint64_t, 1024> stopped_ = {};
  int64_t restarts_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;  // Last, so that they end before the rest goes.
};

}  // namespace shardplan::server
