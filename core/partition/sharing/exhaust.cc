// It assigns the units to sites, and cuts into parts only the assignments that may still win.
#include "core/partition/sharing/exhaust.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>
#include <vector>

#include "core/partition/sharing/parts.h"

namespace shardplan::sharing {
namespace {

constexpr int kMaxUnits = 20;
constexpr int kMaxSites = 64;
constexpr int64_t kSteps = 40'000'000;

class Exhauster {
 public:
  Exhauster(const Task& task, const Cancellation& cancellation)
      : task_(task),
        graph_(task.graph),
        goal_(task.problem.goal),
        budget_(kSteps, cancellation),
        assignment_(graph_.size()),
        run_of_(graph_.size(), -1),
        bytes_(task.sites.size()),
        units_on_(task.sites.size()) {
    const bool has_cores = std::ranges::any_of(
        task.problem.cluster.types, [](const DeviceType& type) { return type.cores > 1; });
    // Joining nodes into a part only makes them wait for each other.
    joins_ =
        goal_ != Goal::kLatency || has_cores || graph_.size() < task.problem.graph.nodes.size();
  }

  bool Search() {
    Assign(0);
    return !budget_.exhausted();
  }

 private:
  void Assign(int count) {
    if (!task_.judge.IsOpen(FloorOf(count))) return;
    if (count == graph_.size()) {
      if (goal_ != Goal::kLatency)
        task_.judge.Offer(PlanOf(task_, FormRuns(task_, assignment_)), budget_);
      return Cut(0);
    }
    const UnitId unit(count);
    const UnitId mate = graph_.bundles[graph_.bundle_of[unit]][0];
    std::set<std::pair<DeviceTypeId, int>> fresh;
    for (const SiteId id : task_.sites.ids()) {
      const Site& site = task_.sites[id];
      if (budget_.exhausted()) break;
      if (!task_.MayRun(unit, id) || (mate != unit && assignment_[mate] != id)) continue;
      // Unused sites of one type on one host are interchangeable.
      const int host = goal_ == Goal::kFit ? 0 : site.host;
      if (units_on_[id] == 0 && !site.pinned && !fresh.emplace(site.type, host).second) continue;
      const double before = bytes_[id];
      bytes_[id] += task_.CostOf(unit, id).floor_bytes;
      assignment_[unit] = id;
      ++units_on_[id];
      if (bytes_[id] <= site.capacity) Assign(count + 1);
      --units_on_[id];
      bytes_[id] = before;
    }
    assignment_[unit] = SiteId();
  }

  // Each unit's compute and sending, and each site's receiving, as far as the assignment says.
  void Price(int count, Table<UnitId, double>& own, Table<SiteId, double>& loads,
             double& cut) const {
    for (const UnitId unit : IndexRange<UnitId>(count)) {
      const SiteId site = assignment_[unit];
      own[unit] = task_.CostOf(unit, site).seconds;
      for (const NetId net : graph_.nets_of[unit]) {
        if (!graph_.Writes(unit, net)) continue;
        uint64_t reached = uint64_t{1} << site.value();
        double sending = 0;
        for (const UnitId pin : graph_.pins[net]) {
          const SiteId there = assignment_[pin];
          if (!there.valid() || (reached >> there.value() & 1) != 0) continue;
          reached |= uint64_t{1} << there.value();
          sending = std::max(sending, task_.Price(net, site, there));
          loads[there] += task_.Price(net, there, site);
          cut += graph_.nets[net].bytes;
        }
        own[unit] += sending;
      }
      loads[site] += own[unit];
    }
  }

  // Of the plans that assign the first `count` units so, and begin with the runs so far.
  Floor FloorOf(int count) {
    budget_.Spend(150 + 25 * (count + graph_.pins.item_count()) + 4 * task_.sites.size());
    Table<UnitId, double> own(count);
    Table<SiteId, double> loads(task_.sites.size());
    double cut = 0;
    Price(count, own, loads, cut);
    if (goal_ == Goal::kThroughput) return {.objective = std::ranges::max(loads)};
    if (goal_ == Goal::kLatency) return {.objective = LatencyOf(count, own, loads)};
    const auto unused = std::count(units_on_.begin(), units_on_.end(), 0);
    return {.devices = static_cast<int>(task_.sites.size() - unused),
            .objective = runs_.empty() ? cut : CutBetweenRuns()};
  }

  double CutBetweenRuns() const {
    double cut = 0;
    for (const NetId net : graph_.nets.ids()) {
      // A unit in no run yet counts as being in its site's last, if that is still open.
      uint64_t runs = 0;
      uint64_t sites = 0;
      for (const UnitId pin : graph_.pins[net]) {
        if (run_of_[pin] >= 0 || assignment_[pin] == runs_.back().site) {
          runs |= uint64_t{1} << (run_of_[pin] >= 0 ? run_of_[pin] : runs_.size() - 1);
        } else {
          sites |= uint64_t{1} << assignment_[pin].value();
        }
      }
      cut += graph_.nets[net].bytes * (std::popcount(runs) + std::popcount(sites) - 1);
    }
    return cut;
  }

  // Units in runs keep their sites busy in that order. The rest wait only for those, and for
  // inputs.
  double LatencyOf(int count, const Table<UnitId, double>& own,
                   const Table<SiteId, double>& loads) const {
    double latest = 0;
    for (const SiteId site : loads.ids()) {
      latest = std::max(latest, loads[site] / std::max(1, task_.TypeOf(site).cores));
    }
    Table<UnitId, double> ends(count);
    Table<SiteId, double> free_at(task_.sites.size());
    Table<NetId, uint64_t> received(graph_.nets.size());
    const auto run = [&](UnitId unit, bool in_turn) {
      const SiteId site = assignment_[unit];
      const bool occupies = in_turn && task_.TypeOf(site).cores <= 1;
      double start = free_at[site];
      double receiving = 0;
      for (const NetId net : graph_.nets_of[unit]) {
        const UnitId writer = graph_.pins[net][0];
        if (!graph_.nets[net].is_written || writer == unit) continue;
        const SiteId from = assignment_[writer];
        const double price = from == site ? 0 : task_.Price(net, site, from);
        const uint64_t bit = uint64_t{1} << site.value();
        start = std::max(start, ends[writer] + (occupies ? 0 : price));
        if (occupies && (std::exchange(received[net], received[net] | bit) & bit) == 0)
          receiving += price;
      }
      latest = std::max(latest, ends[unit] = start + receiving + own[unit]);
      if (occupies) free_at[site] = ends[unit];
    };
    for (const Run& each : runs_) {
      for (const UnitId unit : each.units) run(unit, true);
    }
    for (const UnitId unit : IndexRange<UnitId>(count)) {
      if (run_of_[unit] < 0) run(unit, false);
    }
    return latest;
  }

  // Puts each ready unit in turn into the last run, or into a new one.
  void Cut(int count) {
    if (!task_.judge.IsOpen(FloorOf(graph_.size()))) return;
    if (count == graph_.size()) {
      task_.judge.Offer(PlanOf(task_, runs_), budget_);
      return;
    }
    const Problem& problem = task_.problem;
    const auto has_run = [&](UnitId unit) { return run_of_[unit] >= 0; };
    for (const UnitId unit : graph_.ids()) {
      if (budget_.exhausted()) return;
      if (has_run(unit) || !std::ranges::all_of(problem.units.predecessors[unit], has_run))
        continue;
      const SiteId site = assignment_[unit];
      if (joins_ && !runs_.empty() && runs_.back().site == site &&
          runs_.back().units.back() < unit) {
        Append(unit, count);
      }
      if (std::ranges::count(runs_, site, &Run::site) >= problem.max_parts_per_device) continue;
      if (problem.parts != 0 && std::ssize(runs_) == problem.parts) continue;
      const int cores = goal_ == Goal::kLatency ? task_.TypeOf(site).cores : 0;
      for (int threads = cores; threads >= std::min(1, cores) && !budget_.exhausted(); --threads) {
        runs_.push_back({.site = site, .units = {}, .threads = threads});
        Append(unit, count);
        runs_.pop_back();
      }
    }
  }

  void Append(UnitId unit, int count) {
    runs_.back().units.push_back(unit);
    run_of_[unit] = static_cast<int>(runs_.size()) - 1;
    Cut(count + 1);
    run_of_[unit] = -1;
    runs_.back().units.pop_back();
  }

  const Task& task_;
  const UnitGraph& graph_;
  const Goal goal_;
  Budget budget_;
  bool joins_;
  Assignment assignment_;
  std::vector<Run> runs_;
  Table<UnitId, int> run_of_;
  Table<SiteId, double> bytes_;
  Table<SiteId, int> units_on_;
};

}  // namespace

bool Exhaust(const Task& task, const Cancellation& cancellation) {
  const bool is_small = task.graph.size() <= kMaxUnits && task.sites.size() <= kMaxSites;
  return is_small && task.sites.complete && Exhauster(task, cancellation).Search();
}

}  // namespace shardplan::sharing
