#include "core/partition/sharing/itinerary.h"

#include <algorithm>
#include <functional>

namespace shardplan::sharing {

Itinerary::Itinerary(const Task& task, const Ledger& ledger, std::vector<SiteId> stops,
                     Budget& budget)
    : task_(task),
      assignment_(ledger.assignment()),
      budget_(budget),
      stops_(std::move(stops)),
      fixed_before_(task.graph.size()),
      fixed_after_(task.graph.size()),
      stop_of_(task.graph.size()),
      is_due_(task.graph.size()) {
  stops_at_ = Lists<SiteId, int>::Collect(task.sites.size(), [&](const auto& emit) {
    for (int stop = 0; stop < std::ssize(stops_); ++stop) emit(stops_[stop], stop);
  });
  UnitId previous;
  for (const UnitId unit : task.graph.ids()) {
    if (!task.graph.fixed[unit].valid()) continue;
    if (previous.valid()) fixed_after_[previous] = unit;
    fixed_before_[unit] = std::exchange(previous, unit);
  }
}

// -1 if there is none.
int Itinerary::FirstStop(UnitId unit) const {
  int earliest = fixed_before_[unit].valid() ? stop_of_[fixed_before_[unit]] + 1 : 0;
  for (const UnitId before : task_.problem.units.predecessors[unit]) {
    earliest = std::max(earliest, stop_of_[before]);
  }
  const auto stops = stops_at_[assignment_[unit]];
  const auto found = std::ranges::lower_bound(stops, earliest);
  return found == stops.end() ? -1 : *found;
}

bool Itinerary::Start() {
  if (stops_.empty()) return true;
  for (const UnitId unit : task_.graph.ids()) {
    if ((stop_of_[unit] = FirstStop(unit)) < 0) return false;
  }
  return true;
}

bool Itinerary::Follow(std::span<const Move> moves) {
  if (stops_.empty()) return true;
  const auto add = [&](UnitId unit) {
    if (!unit.valid() || std::exchange(is_due_[unit], 1) != 0) return;
    due_.push_back(unit);
    std::ranges::push_heap(due_, std::greater());
  };
  for (const Move& move : moves) add(move.unit);
  journal_.clear();
  bool admitted = true;
  while (!due_.empty()) {
    std::ranges::pop_heap(due_, std::greater());
    const UnitId unit = due_.back();
    due_.pop_back();
    is_due_[unit] = 0;
    budget_.Spend(30);
    const int stop = admitted ? FirstStop(unit) : -1;
    admitted = stop >= 0;
    if (!admitted || stop == stop_of_[unit]) continue;
    journal_.emplace_back(unit, std::exchange(stop_of_[unit], stop));
    for (const UnitId after : task_.problem.units.successors[unit]) add(after);
    add(fixed_after_[unit]);
  }
  if (admitted) return true;
  for (const auto& [unit, stop] : journal_) stop_of_[unit] = stop;
  return false;
}

std::vector<Run> Itinerary::Runs() {
  std::vector<Run> formed = FormRuns(task_, assignment_);
  std::erase_if(formed, [](const Run& run) { return run.units.empty(); });
  Table<SiteId, size_t> counts(task_.sites.size());
  const auto has_a_stop = [&](const Run& run) {
    return ++counts[run.site] <= stops_at_[run.site].size();
  };
  if (stops_.empty() || std::ranges::all_of(formed, has_a_stop) || !Start()) return formed;
  std::vector<Run> runs;
  runs.reserve(stops_.size());
  for (const SiteId site : stops_) runs.push_back({.site = site, .units = {}});
  for (const UnitId unit : task_.graph.ids()) runs[stop_of_[unit]].units.push_back(unit);
  return runs;
}

}  // namespace shardplan::sharing
