#include "core/partition/per_part/search.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/partition/evaluator.h"
#include "core/partition/per_part/pace.h"

namespace shardplan::per_part {
namespace {

struct Range {
  double low = 0;
  double high = kInfinity;

  double width() const { return high - low; }
};

// The pipelines whose slowest pace and longest finish lie in these ranges.
struct Box {
  Range pace;
  Range finish;
  double least_sum = 0;
  bool halve = false;  // Before its sweep. Else the sweep may prove at once that it is empty.

  double least() const { return least_sum + pace.low + finish.low; }
};

Box Everything(const Problem& problem, const Measures& measures, const Stock& stock) {
  Box box;
  box.pace.low =
      LeastPace(problem.workload, measures.total_work, stock.total_speed(), stock.least_speed());
  if (problem.workload.training) {
    box.least_sum = measures.total_least_seconds;
  } else {
    box.finish.high = 0;
  }
  return box;
}

class Search {
 public:
  Search(const Task& task, double to_beat, Budget& budget, PathSink offer)
      : task_(task),
        everything_(Everything(task.problem, task.measures, task.stock)),
        budget_(budget),
        offer_(offer),
        best_(to_beat) {}

  Finding Run(double precision) {
    task_.pricer.Use(task_.stock.supply(), budget_);
    Open(everything_);
    const double floor = EvenShareFloor(task_.problem, task_.measures, task_.stock);
    const auto least = [&] {
      return open_.empty() ? best_ : std::min(best_, std::max(floor, open_.begin()->first));
    };
    while (least() < best_ * (1 - precision) && !budget_.exhausted()) {
      Explore(open_.extract(open_.begin()).mapped());
    }
    return {.least = least(), .narrowed = narrowed_};
  }

 private:
  void Open(const Box& box) {
    if (box.pace.low <= box.pace.high && box.finish.low <= box.finish.high) {
      open_.emplace(box.least(), box);
    }
  }

  // Leaves the lower half of its wider range in the box, and opens the upper.
  void Halve(Box& box) {
    Box upper = box;
    const auto range = box.pace.width() >= box.finish.width() ? &Box::pace : &Box::finish;
    const auto [low, high] = box.*range;
    const double base = box.least();  // So that a huge range halves its logarithm.
    const double middle = base > 0 ? low + (std::sqrt(base) * std::sqrt(base + high - low) - base)
                                   : low + (high - low) / 16;
    if (!(middle > low && middle < high)) return;
    (box.*range).high = (upper.*range).low = middle;
    upper.halve = false;
    Open(upper);
  }

  void Explore(Box box) {
    budget_.Spend(500);
    const double room = best_ * kJustUnder - box.least();
    box.pace.high = std::min(box.pace.high, box.pace.low + room);
    box.finish.high = std::min(box.finish.high, box.finish.low + room);
    if (box.halve || sweeps_are_dear_) Halve(box);
    // Under tighter limits a sweep is cheaper, so one that takes long is given up for halves.
    Budget share(room == kInfinity ? budget_.left() : budget_.left() / 3, budget_);
    const Outcome outcome = Sweep(task_,
                                  {.pace = box.pace.high,
                                   .finish_seconds = box.finish.high,
                                   .extra_seconds = box.least_sum - everything_.least_sum + room},
                                  share);
    if (!outcome.finished) {
      sweeps_are_dear_ = true;
      return Open(box);
    }
    narrowed_ |= outcome.narrowed;
    if (outcome.path.empty()) return;

    const Way& found = outcome.path.front();
    const double pace = std::clamp(found.pace, box.pace.low, box.pace.high);
    const double finish = std::clamp(found.finish_seconds, box.finish.low, box.finish.high);
    box.least_sum = std::max(box.least_sum, everything_.least_sum + found.extra_seconds);
    if (everything_.least_sum + found.extra_seconds + found.pace + found.finish_seconds < best_) {
      best_ = std::min(best_, offer_(outcome.path));
    }
    best_ = std::min(best_, box.least_sum + pace + finish);

    box.halve = true;
    Box faster = box;
    faster.pace.high = pace * kJustUnder;
    if (pace > 0) Open(faster);
    box.pace.low = pace;
    box.finish.high = finish * kJustUnder;
    if (finish > 0) Open(box);
  }

  const Task& task_;
  const Box everything_;
  Budget& budget_;
  PathSink offer_;
  double best_;
  bool narrowed_ = false;
  bool sweeps_are_dear_ = false;
  std::multimap<double, Box> open_;  // By their least objective.
};

}  // namespace

Finding SearchBoxes(const Task& task, double to_beat, double precision, Budget& budget,
                    PathSink offer) {
  return Search(task, to_beat, budget, offer).Run(precision);
}

double EvenShareFloor(const Problem& problem, const Measures& measures, const Stock& stock) {
  // A step lasts at least as long as the busiest replica's micro-batches.
  return std::max(Everything(problem, measures, stock).least(),
                  problem.workload.micro_batches * measures.total_work / stock.total_speed());
}

}  // namespace shardplan::per_part
