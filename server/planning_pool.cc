#include "server/planning_pool.h"

#include <pthread.h>

#include <algorithm>
#include <ranges>

namespace shardplan::server {
namespace {

constexpr int kThreadsPerCore = 2;

std::chrono::nanoseconds Read(clockid_t clock) {
  timespec now = {};
  clock_gettime(clock, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

std::chrono::nanoseconds PlanningPool::Turn::Spent() const { return Read(clock) - start; }

PlanningPool::PlanningPool(const Options& options)
    : options_(options), queue_(options.quick_queue, options.long_queue) {
  for (int i = 0; i < kThreadsPerCore * options.cores; ++i) {
    threads_.emplace_back([this] { Work(); });
  }
  threads_.emplace_back([this] { Watch(); });
}

PlanningPool::~PlanningPool() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  has_work_.notify_all();
  is_blocked_.notify_all();
}

void PlanningPool::Submit(Job& job) {
  std::unique_lock lock(mutex_);
  job.is_long |= Remembered(job) == job.digest;
  const bool queued = queue_.Push(job);
  const bool blocked = Blocked() > 0;
  lock.unlock();
  if (!queued) return job.End(Job::Fate::kRefused);
  has_work_.notify_one();
  if (blocked) is_blocked_.notify_one();
}

void PlanningPool::Cancel(Job& job) {
  std::unique_lock lock(mutex_);
  for (Turn* turn : turns_) {
    if (&turn->job != &job) continue;
    turn->abandoned = true;
    return turn->cancellation.Cancel();
  }
  if (!queue_.Remove(job)) return;
  lock.unlock();
  job.End(Job::Fate::kCancelled);
}

PlanningPool::Counts PlanningPool::counts() const {
  const std::lock_guard lock(mutex_);
  return {.running = static_cast<int>(turns_.size()),
          .quick_waiting = queue_.quick_load(),
          .long_waiting = queue_.long_load(),
          .restarts = restarts_};
}

bool PlanningPool::CanStartLong() const {
  return queue_.long_load().jobs > 0 && long_turns_ < options_.cores;
}

int PlanningPool::FreeThreads() const {
  return kThreadsPerCore * options_.cores - static_cast<int>(turns_.size());
}

void PlanningPool::Work() {
  clockid_t clock = 0;
  pthread_getcpuclockid(pthread_self(), &clock);
  std::unique_lock lock(mutex_);
  for (;;) {
    has_work_.wait(lock,
                   [this] { return stopping_ || CanStartLong() || queue_.quick_load().jobs > 0; });
    if (stopping_) return;
    Job& job = CanStartLong() ? queue_.PopLong() : queue_.PopQuick();
    const std::optional<Job::Fate> fate = Run(job, clock, lock);
    if (!fate) continue;
    if (CanStartLong()) has_work_.notify_one();
    lock.unlock();
    job.End(*fate);
    lock.lock();
  }
}

std::optional<Job::Fate> PlanningPool::Run(Job& job, clockid_t clock,
                                           std::unique_lock<std::mutex>& lock) {
  const bool on_trial = !job.is_long;
  if (on_trial && Remembered(job) == job.digest) return QueueAsLong(job);
  if (on_trial && queue_.IsHopeless(job)) return Job::Fate::kRefused;

  Turn turn = {.job = job, .clock = clock, .start = Read(clock)};
  turns_.push_back(&turn);
  long_turns_ += job.is_long;
  if (Blocked() > 0) is_blocked_.notify_one();
  lock.unlock();
  const bool done = job.Attempt(turn.cancellation);
  const std::chrono::nanoseconds spent = std::min(turn.Spent(), options_.slice);
  lock.lock();
  std::erase(turns_, &turn);
  long_turns_ -= job.is_long;
  if (on_trial) queue_.Charge(job, spent, /*stopped=*/!done && !turn.abandoned);

  if (done) {
    if (Remembered(job) == job.digest) Remembered(job) = 0;
    return Job::Fate::kDone;
  }
  if (turn.abandoned) return Job::Fate::kCancelled;
  Remembered(job) = job.digest;
  return QueueAsLong(job);
}

std::optional<Job::Fate> PlanningPool::QueueAsLong(Job& job) {
  job.is_long = true;
  if (queue_.Push(job)) return std::nullopt;
  return Job::Fate::kRefused;
}

void PlanningPool::Watch() {
  std::unique_lock lock(mutex_);
  for (;;) {
    is_blocked_.wait(lock, [this] { return stopping_ || Blocked() > 0; });
    if (stopping_) return;
    MakeWayForQuickJobs();
    lock.unlock();
    std::this_thread::sleep_for(options_.slice / 5);
    lock.lock();
  }
}

// The oldest jobs carry on and the youngest are stopped, so the least work is lost.
void PlanningPool::MakeWayForQuickJobs() {
  int needed = Blocked();
  // Each clock is read once, or a job could be stopped although there was room for it to carry on.
  std::vector<Turn*> outran;
  for (Turn* turn : turns_) {
    if (turn->job.is_long) continue;
    if (turn->cancellation.cancelled()) {
      --needed;
      continue;
    }
    if (turn->Spent() <= options_.slice) continue;
    if (long_turns_ < options_.cores && queue_.long_load().jobs == 0) {
      turn->job.is_long = true;
      ++long_turns_;
    } else {
      outran.push_back(turn);
    }
  }
  for (Turn* turn : outran | std::views::reverse | std::views::take(std::max(0, needed))) {
    turn->cancellation.Cancel();
    ++restarts_;
  }
}

}  // namespace shardplan::server
