#include "server/planning_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>

#include "gtest/gtest.h"
#include "server/job_queue.h"
#include "tests/processes/waiting.h"
#include "tests/testing/random.h"

namespace shardplan::server {
namespace {

using Fate = Job::Fate;

// Keeps a core busy until it is let go.
class FakeJob final : public Job {
 public:
  explicit FakeJob(uint64_t work, bool held = true) : held_(held) { digest = work; }

  bool Attempt(Cancellation& cancellation) override {
    ++attempts_;
    while (held_ && !cancellation.cancelled()) {
    }
    return !held_;
  }
  void End(Fate fate) override {
    fate_ = fate;
    ++ends_;
  }

  void LetGo() { held_ = false; }
  int attempts() const { return attempts_; }
  int ends() const { return ends_; }
  Fate Wait() const {
    WaitUntil([&] { return ends_ > 0; });
    return fate_;
  }

 private:
  std::atomic<bool> held_;
  std::atomic<int> attempts_ = 0;
  std::atomic<int> ends_ = 0;
  std::atomic<Fate> fate_;
};

constexpr PlanningPool::Options kOneCore = {.cores = 1,
                                            .quick_queue = {.jobs = 100, .bytes = 100},
                                            .long_queue = {.jobs = 1, .bytes = 100},
                                            .slice = std::chrono::milliseconds(1)};

void Begin(PlanningPool& pool, FakeJob& job) {
  pool.Submit(job);
  WaitUntil([&] { return job.attempts() == 1; });
}

Fate RunQuickJob(PlanningPool& pool) {
  FakeJob quick(99, /*held=*/false);
  pool.Submit(quick);
  return quick.Wait();
}

TEST(PlanningPoolTest, JobsThatTurnOutLongMakeWayAndThenFinishOrAreRefused) {
  std::deque<FakeJob> jobs;
  PlanningPool pool(kOneCore);
  FakeJob& oldest = jobs.emplace_back(1);
  oldest.is_long = true;
  Begin(pool, oldest);
  FakeJob& stopped = jobs.emplace_back(2);
  Begin(pool, stopped);
  EXPECT_EQ(RunQuickJob(pool), Fate::kDone);
  EXPECT_EQ(pool.counts().long_waiting.jobs, 1);

  FakeJob& excess = jobs.emplace_back(3);
  Begin(pool, excess);
  EXPECT_EQ(RunQuickJob(pool), Fate::kDone);
  EXPECT_EQ(excess.Wait(), Fate::kRefused);
  FakeJob& retry = jobs.emplace_back(3);
  pool.Submit(retry);
  EXPECT_EQ(retry.Wait(), Fate::kRefused);
  EXPECT_EQ(retry.attempts(), 0);

  stopped.LetGo();
  oldest.LetGo();
  EXPECT_EQ(oldest.Wait(), Fate::kDone);
  EXPECT_EQ(oldest.attempts(), 1);
  EXPECT_EQ(stopped.Wait(), Fate::kDone);
  EXPECT_EQ(stopped.attempts(), 2);
}

TEST(PlanningPoolTest, WithACoreFreeOnlyOneOfTwoLongJobsStartsAgain) {
  FakeJob first(1);
  FakeJob second(2);
  PlanningPool pool(kOneCore);
  Begin(pool, first);
  Begin(pool, second);
  EXPECT_EQ(RunQuickJob(pool), Fate::kDone);
  first.LetGo();
  second.LetGo();
  EXPECT_EQ(first.Wait(), Fate::kDone);
  EXPECT_EQ(second.Wait(), Fate::kDone);
  EXPECT_EQ(first.attempts() + second.attempts(), 3);
}

TEST(PlanningPoolTest, EveryJobEndsOnceWhateverIsCancelledWhen) {
  std::deque<FakeJob> jobs;
  {
    PlanningPool pool(kOneCore);
    Random random(7);
    for (int i = 0; i < 3000; ++i) {
      FakeJob& job = jobs.emplace_back(random.Between(1, 50), random.Between(0, 9) == 0);
      job.is_long = random.Between(0, 9) == 0;
      job.lane = random.Between(0, 3);
      pool.Submit(job);
      pool.Cancel(jobs[std::max<int>(0, i - random.Between(0, 20))]);
      if (i % 100 == 0) RunQuickJob(pool);
      if (i >= 40) jobs[i - 40].LetGo();
    }
    for (FakeJob& job : jobs) job.LetGo();
    for (const FakeJob& job : jobs) job.Wait();
    EXPECT_EQ(pool.counts().running, 0);
  }
  for (const FakeJob& job : jobs) ASSERT_EQ(job.ends(), 1);
}

TEST(JobQueueTest, AFloodedLaneLeavesRoomForAnotherAndGoesAfterIt) {
  JobQueue queue({.jobs = 10, .bytes = 1000}, {});
  std::deque<FakeJob> flood;
  while (queue.Push(flood.emplace_back(1))) {
  }
  EXPECT_EQ(queue.quick_load().jobs, 5);
  queue.Charge(queue.PopQuick(), std::chrono::milliseconds(10), /*stopped=*/false);
  FakeJob other(2);
  other.lane = 1;
  ASSERT_TRUE(queue.Push(other));
  EXPECT_EQ(&queue.PopQuick(), &other);
  EXPECT_EQ(&queue.PopQuick(), &flood[1]);
}

TEST(JobQueueTest, WithNoRoomForLongJobsOnlyTheLastOfALaneOfThemIsTried) {
  JobQueue queue({.jobs = 10, .bytes = 1000}, {.jobs = 1, .bytes = 1000});
  std::deque<FakeJob> jobs;
  for (int i = 0; i < 4; ++i) ASSERT_TRUE(queue.Push(jobs.emplace_back(i + 1)));
  Job& first = queue.PopQuick();
  queue.Charge(first, std::chrono::milliseconds(10), /*stopped=*/true);
  EXPECT_FALSE(queue.IsHopeless(queue.PopQuick()));
  first.is_long = true;
  ASSERT_TRUE(queue.Push(first));
  EXPECT_TRUE(queue.IsHopeless(queue.PopQuick()));
  EXPECT_FALSE(queue.IsHopeless(queue.PopQuick()));
}

TEST(JobQueueTest, BoundsTheBytesThatWait) {
  JobQueue queue({}, {.jobs = 10, .bytes = 100});
  FakeJob first(1);
  FakeJob second(2);
  first.is_long = second.is_long = true;
  first.bytes = second.bytes = 60;
  EXPECT_TRUE(queue.Push(first));
  EXPECT_FALSE(queue.Push(second));
  EXPECT_TRUE(queue.Remove(first));
  EXPECT_TRUE(queue.Push(second));
}

}  // namespace
}  // namespace shardplan::server
