#include "core/partition/sharing/timeline.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace shardplan::sharing {
namespace {

// Of all the work done. It steers the search where the latency is flat, away from idle transfers.
constexpr double kWorkWeight = 0.03;

double LeastSeconds(const UnitGraph& graph, UnitId unit) {
  double least = kInfinity;
  for (const auto& costs : graph.costs) least = std::min(least, costs[unit].seconds);
  return least;
}

}  // namespace

std::vector<UnitId> ByUrgency(const Task& task, const Assignment* assignment) {
  const UnitGraph& graph = task.graph;
  Table<UnitId, double> lengths(graph.size());
  for (const UnitId unit : graph.ids().reversed()) {
    double& length = lengths[unit];
    for (const UnitId after : task.problem.units.successors[unit])
      length = std::max(length, lengths[after]);
    if (assignment == nullptr) {
      length += LeastSeconds(graph, unit);
      continue;
    }
    const SiteId site = (*assignment)[unit];
    for (const NetId net : graph.nets_of[unit]) {
      if (!graph.Writes(unit, net)) continue;
      for (const UnitId reader : graph.pins[net]) {
        const SiteId there = (*assignment)[reader];
        if (there == site) continue;
        length = std::max(
            length, lengths[reader] + task.Price(net, site, there) + task.Price(net, there, site));
      }
    }
    length += task.CostOf(unit, site).seconds;
  }
  std::vector<UnitId> order;
  for (const UnitId unit : graph.ids()) order.push_back(unit);
  UnwindIfCancelled();
  std::ranges::stable_sort(order, {}, [&](UnitId unit) { return -lengths[unit]; });
  return order;
}

Timeline::Timeline(const Task& task, const Ledger& ledger, Budget& budget)
    : task_(task),
      ledger_(ledger),
      budget_(budget),
      is_chain_(task.problem.units.IsChain()),
      ends_(task.graph.size()),
      free_at_(task.sites.size()),
      receivers_(task.graph.nets.size()) {
  for (const UnitId unit : task.graph.ids()) {
    for (const NetId net : task.graph.nets_of[unit]) {
      if (task.graph.nets[net].is_written)
        (task.graph.Writes(unit, net) ? writes_ : reads_).Add(net);
    }
    reads_.Close();
    writes_.Close();
  }
  for (const SiteId site : task.sites.ids()) {
    pools_.Add(CorePool(task.TypeOf(site).cores));
    most_cores_ = std::max(most_cores_, task.TypeOf(site).cores);
  }
}

bool Timeline::Start() {
  std::vector<UnitId> listed;
  for (const UnitId unit : task_.graph.ids()) listed.push_back(unit);
  double least = kInfinity;
  for (const std::vector<UnitId>& order : {listed, ByUrgency(task_, &ledger_.assignment())}) {
    for (int most_parts = 1; most_parts == 1 || most_parts <= most_cores_;
         most_parts += 1 + most_parts / 2) {
      state_.order = order;
      ShareCores(most_parts);
      if (const double energy = Energy(kInfinity); energy < least) {
        least = energy;
        best_ = state_;
      }
    }
  }
  state_ = best_;
  return least < kInfinity;
}

// Each unit gets an even share among those that could run at its midpoint, up to `most_parts`.
void Timeline::ShareCores(int most_parts) {
  const UnitGraph& graph = task_.graph;
  state_.threads = Table<UnitId, int>(graph.size());
  if (most_parts == 1) return;
  budget_.Spend(200 * int64_t{graph.size()});
  const Assignment& assignment = ledger_.assignment();
  Table<UnitId, double> starts(graph.size());
  std::vector<std::pair<SiteId, double>> all_starts;
  std::vector<std::pair<SiteId, double>> all_ends;
  for (const UnitId unit : graph.ids()) {
    for (const NetId net : reads_[unit])
      starts[unit] = std::max(starts[unit], ends_[graph.pins[net][0]]);
    ends_[unit] = starts[unit] + task_.CostOf(unit, assignment[unit]).seconds;
    all_starts.emplace_back(assignment[unit], starts[unit]);
    all_ends.emplace_back(assignment[unit], ends_[unit]);
  }
  std::ranges::sort(all_starts);
  std::ranges::sort(all_ends);
  for (const UnitId unit : graph.ids()) {
    const std::pair middle(assignment[unit], (starts[unit] + ends_[unit]) / 2);
    const auto running = (std::ranges::upper_bound(all_starts, middle) - all_starts.begin()) -
                         (std::ranges::upper_bound(all_ends, middle) - all_ends.begin());
    const auto parts = static_cast<int>(std::clamp<int64_t>(running, 1, most_parts));
    state_.threads[unit] = std::max(1, task_.TypeOf(assignment[unit]).cores / parts);
  }
}

int Timeline::ThreadsOf(UnitId unit) const {
  const int cores = task_.TypeOf(ledger_.assignment()[unit]).cores;
  const FixedId fixed = task_.graph.fixed[unit];
  const int required = fixed.valid() ? task_.problem.fixed_parts[fixed].threads : 0;
  const int threads = required != 0 ? required : state_.threads[unit];
  return threads == 0 ? cores : std::min(threads, cores);
}

bool Timeline::Vary(Dice& dice) {
  varied_ = false;
  if (is_chain_ && most_cores_ <= 1) return false;
  if (!dice.OneIn(most_cores_ > 1 ? 2 : 24)) return false;
  budget_.Spend(task_.graph.size());
  before_ = state_;
  if (dice.OneIn(16)) {
    budget_.Spend(60 * int64_t{task_.graph.size()});
    state_.order = ByUrgency(task_, &ledger_.assignment());
    return varied_ = true;
  }
  return varied_ = most_cores_ > 1 && dice.OneIn(2) ? Rethread(dice) : Shift(dice);
}

// Moves a unit earlier with all that it needs, or later with all that needs it.
bool Timeline::Shift(Dice& dice) {
  std::vector<UnitId>& order = state_.order;
  const Units& units = task_.problem.units;
  const int from = dice.Below(std::ssize(order));
  const int step = dice.OneIn(2) ? 1 : -1;
  const int to = std::clamp<int>(from + step * (1 + dice.Below(2 << dice.Below(6))), 0,
                                 static_cast<int>(order.size()) - 1);
  std::vector<UnitId> carried = {order[from]};
  int at = from;
  for (int next = from + step; next != to + step; next += step) {
    const auto ties = (step > 0 ? units.predecessors : units.successors)[order[next]];
    if (std::ranges::find_first_of(ties, carried) != ties.end()) {
      carried.push_back(order[next]);
    } else {
      order[std::exchange(at, at + step)] = order[next];
    }
  }
  const bool changed = at != from;
  for (const UnitId unit : carried) order[std::exchange(at, at + step)] = unit;
  return changed;
}

// Gives a stretch of units on one site another number of threads.
bool Timeline::Rethread(Dice& dice) {
  const UnitId first(dice.Below(task_.graph.size()));
  const SiteId site = ledger_.assignment()[first];
  const int cores = task_.TypeOf(site).cores;
  if (cores <= 1) return false;
  const int threads =
      dice.OneIn(2) ? 1 + dice.Below(cores) : cores / (1 + dice.Below(std::min(cores, 4)));
  const int end = std::min(task_.graph.size(), first.value() + 1 + dice.Below(1 << dice.Below(6)));
  for (int unit = first.value(); unit < end; ++unit) {
    if (ledger_.assignment()[UnitId(unit)] == site) state_.threads[UnitId(unit)] = threads;
  }
  return true;
}

double Timeline::Energy(double ceiling) {
  const UnitGraph& graph = task_.graph;
  const Assignment& assignment = ledger_.assignment();
  double work = 0;
  double busiest = 0;
  for (const SiteId site : free_at_.ids()) {
    work += ledger_[site].seconds;
    if (task_.TypeOf(site).cores <= 1) busiest = std::max(busiest, ledger_[site].seconds);
    free_at_[site] = 0;
    if (most_cores_ > 1) pools_[site].Clear();
  }
  budget_.Spend(4 * free_at_.size());
  const double steering = kWorkWeight * work / ledger_.sites_used();
  if (busiest + steering > ceiling) return kInfinity;

  trial_latency_ = 0;
  for (const UnitId unit : state_.order) {
    const SiteId site = assignment[unit];
    // Past 64 sites, some share a bit; the evaluator has the last word.
    const uint64_t bit = uint64_t{1} << (site.value() % 64);
    double start = 0;
    double transfers = 0;
    for (const NetId net : reads_[unit]) {
      const UnitId writer = graph.pins[net][0];
      start = std::max(start, ends_[writer]);
      if ((receivers_[net] & bit) != 0) continue;
      receivers_[net] |= bit;
      transfers += task_.Price(net, site, assignment[writer]);
    }
    for (const NetId net : writes_[unit]) {
      receivers_[net] = bit;
      double sending = 0;
      for (const UnitId reader : graph.pins[net].subspan(1)) {
        if (assignment[reader] != site)
          sending = std::max(sending, task_.Price(net, site, assignment[reader]));
      }
      transfers += sending;
    }
    const double seconds = task_.CostOf(unit, site).seconds;
    if (most_cores_ > 1) {
      const int threads = ThreadsOf(unit);
      start = std::max(start, pools_[site].FreeAt(threads));
      ends_[unit] = start + transfers + seconds * ThreadSlowdown(task_.TypeOf(site), threads);
      pools_[site].Run(threads, start + transfers, ends_[unit]);
    } else {
      ends_[unit] = free_at_[site] = std::max(start, free_at_[site]) + transfers + seconds;
    }
    trial_latency_ = std::max(trial_latency_, ends_[unit]);
  }
  budget_.Spend((most_cores_ > 1 ? 20 + most_cores_ / 4 : 4) * int64_t{graph.size()} +
                2 * graph.pins.item_count());
  return trial_latency_ + steering;
}

bool Timeline::Accept(std::span<const Move> /*moves*/) {
  latency_ = trial_latency_;
  return true;
}

void Timeline::Reject() {
  if (varied_) std::swap(state_, before_);
}

std::vector<Run> Timeline::Recall() {
  state_ = best_;
  std::vector<Run> runs;
  runs.reserve(state_.order.size());
  for (const UnitId unit : state_.order) {
    UnwindIfCancelled();
    runs.push_back(
        {.site = ledger_.assignment()[unit], .units = {unit}, .threads = ThreadsOf(unit)});
  }
  return runs;
}

}  // namespace shardplan::sharing
