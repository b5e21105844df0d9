#include "server/job_queue.h"

#include <algorithm>

namespace shardplan::server {

bool JobQueue::Push(Job& job) {
  std::deque<Job*>& line = LineOf(job);
  Load& load = LoadOf(job);
  const QueueLimits& limits = job.is_long ? long_limits_ : quick_limits_;
  const int64_t kept_for_others = job.is_long ? 0 : std::ssize(line);
  if (load.jobs + kept_for_others >= limits.jobs ||
      load.bytes + (kept_for_others + 1) * job.bytes > limits.bytes) {
    return false;
  }
  if (!job.is_long && line.empty()) {
    // An idle lane saves up no time.
    std::chrono::nanoseconds& served = lanes_[job.lane].served;
    served = std::max(served, last_served_);
  }
  line.push_back(&job);
  ++load.jobs;
  load.bytes += job.bytes;
  return true;
}

bool JobQueue::Remove(const Job& job) {
  if (std::erase(LineOf(job), &job) == 0) return false;
  --LoadOf(job).jobs;
  LoadOf(job).bytes -= job.bytes;
  return true;
}

Job& JobQueue::PopQuick() {
  const auto turn = [](const auto& entry) {
    return entry.second.jobs.empty() ? std::chrono::nanoseconds::max() : entry.second.served;
  };
  Lane& lane = std::ranges::min_element(lanes_, {}, turn)->second;
  last_served_ = lane.served;
  return PopFront(lane.jobs);
}

Job& JobQueue::PopLong() { return PopFront(long_); }

void JobQueue::Charge(const Job& job, std::chrono::nanoseconds time, bool stopped) {
  Lane& lane = lanes_[job.lane];
  lane.served += time;
  lane.last_was_stopped = stopped;
}

bool JobQueue::IsHopeless(const Job& job) const {
  const Lane& lane = lanes_.at(job.lane);
  return long_load_.jobs >= long_limits_.jobs && lane.last_was_stopped && !lane.jobs.empty();
}

Job& JobQueue::PopFront(std::deque<Job*>& line) {
  Job& job = *line.front();
  line.pop_front();
  --LoadOf(job).jobs;
  LoadOf(job).bytes -= job.bytes;
  return job;
}

}  // namespace shardplan::server
