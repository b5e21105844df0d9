#include "core/partition/sharing/itinerary.h"

#include <algorithm>
#include <functional>

#include "core/partition/sharing/dice.h"

namespace shardplan::sharing {

Itinerary::Itinerary(const Task& task, const Ledger& ledger, Allowances allowances, Budget& budget)
    : task_(task),
      assignment_(ledger.assignment()),
      allowances_(std::move(allowances)),
      budget_(budget),
      fixed_before_(task.graph.size()),
      fixed_after_(task.graph.size()),
      stop_of_(task.graph.size()),
      is_due_(task.graph.size()) {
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
  return allowances_.size() == 0 || Replan() || (!stops_.empty() && Adopt(stops_));
}

bool Itinerary::Follow(std::span<const Move> moves) {
  return allowances_.size() == 0 || Propagate(moves) ||
         (budget_.spent() >= next_replan_ && Replan());
}

bool Itinerary::IsAllowed(const std::vector<Run>& runs, Allowances& left) const {
  left = allowances_;
  const int parts = task_.problem.parts;
  return (parts == 0 || std::ssize(runs) <= parts) &&
         std::ranges::all_of(runs, [&](const Run& run) { return --left[run.site] >= 0; });
}

// The stops that the assignment needs, with the spare ones spread between them.
bool Itinerary::Replan() {
  const int64_t steps = 500 + 60 * int64_t{task_.graph.size()} + 20 * int64_t{task_.sites.size()};
  budget_.Spend(steps);
  next_replan_ = budget_.spent() + steps;
  const std::vector<Run> runs = FormRuns(task_, assignment_);
  Allowances left;
  if (!IsAllowed(runs, left)) return false;
  Dice dice(replans_);
  std::vector<std::pair<int, SiteId>> placed;
  placed.reserve(runs.size());
  for (const Run& run : runs) placed.emplace_back(2 * placed.size() + 1, run.site);
  const int most = task_.problem.parts == 0 ? kUnlimited : task_.problem.parts;
  for (const SiteId site : left.ids()) {
    for (; left[site] > 0 && std::ssize(placed) < most; --left[site]) {
      placed.emplace_back(2 * dice.Below(std::ssize(runs) + 1), site);
    }
  }
  std::ranges::sort(placed);
  std::vector<SiteId> stops;
  stops.reserve(placed.size());
  for (const auto& [position, site] : placed) stops.push_back(site);

  std::vector<SiteId> old_stops = stops_;
  Table<UnitId, int> old_stop_of = stop_of_;
  Lists<SiteId, int> old_stops_at = stops_at_;
  if (Adopt(std::move(stops))) return true;
  stops_ = std::move(old_stops);
  stop_of_ = std::move(old_stop_of);
  stops_at_ = std::move(old_stops_at);
  return false;
}

bool Itinerary::Adopt(std::vector<SiteId> stops) {
  ++replans_;
  stops_ = std::move(stops);
  stops_at_ = Lists<SiteId, int>::Collect(task_.sites.size(), [&](const auto& emit) {
    for (int stop = 0; stop < std::ssize(stops_); ++stop) emit(stops_[stop], stop);
  });
  for (const UnitId unit : task_.graph.ids()) {
    stop_of_[unit] = FirstStop(unit);
    if (stop_of_[unit] < 0) return false;
  }
  return true;
}

bool Itinerary::Propagate(std::span<const Move> moves) {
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

void Itinerary::Remember() {
  if (std::exchange(remembered_replans_, replans_) != replans_) remembered_stops_ = stops_;
}

std::vector<Run> Itinerary::Recall() {
  std::vector<Run> formed = FormRuns(task_, assignment_);
  Allowances left;
  if (allowances_.size() == 0 || IsAllowed(formed, left) || !Adopt(remembered_stops_))
    return formed;
  std::vector<Run> runs;
  runs.reserve(stops_.size());
  for (const SiteId site : stops_) runs.push_back({.site = site, .units = {}});
  for (const UnitId unit : task_.graph.ids()) runs[stop_of_[unit]].units.push_back(unit);
  return runs;
}

}  // namespace shardplan::sharing
