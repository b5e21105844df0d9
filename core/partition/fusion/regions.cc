#include "core/partition/fusion/regions.h"

#include <algorithm>
#include <span>
#include <vector>

#include "core/base/budget.h"
#include "core/partition/fusion/region.h"

namespace shardplan::fusion {
namespace {

constexpr int64_t kBaseSteps = 20'000'000;
constexpr int64_t kStepsForEachUnit = 400;
constexpr int64_t kStepsForEachRegion = 300'000;
constexpr size_t kRegionUnits = 24;
// A region passes over what is wider: the pins of a net, or the lighter nets of a unit.
constexpr size_t kMaxFan = 16;

// Labels each cluster by its first unit, as a region does.
Labels ByFirstUnit(const Labels& plan) {
  Labels firsts(plan.size());
  for (const UnitId unit : plan.ids().reversed()) firsts[plan[unit]] = unit;
  Labels labels(plan.size());
  for (const UnitId unit : plan.ids()) labels[unit] = firsts[plan[unit]];
  return labels;
}

void Record(const Region& region, const RegionResult& result, RegionFindings& findings) {
  findings.least_bytes += result.least_bytes;
  for (size_t index = 0; index < result.leaders.size(); ++index) {
    findings.hint[region.units[index]] = result.leaders[index];
    findings.changed = true;
  }
}

class RegionGrower {
 public:
  RegionGrower(const Netlist& netlist, const Labels& plan)
      : netlist_(netlist),
        plan_(plan),
        nets_of_(netlist.pins.Inverted(netlist.units.size())),
        seeds_(netlist.units.size()),
        taken_(netlist.pins.size()) {}

  bool IsFree(NetId net) const { return !taken_[net] && netlist_.pins[net].size() <= kMaxFan; }

  // The pins of a free net and the nearest units of their clusters, with the free nets among them.
  Region Grow(NetId seed) {
    Region region;
    const auto add = [&](UnitId unit) {
      if (region.units.size() == kRegionUnits || seeds_[unit] == seed) return;
      seeds_[unit] = seed;
      region.units.push_back(unit);
    };
    for (const UnitId pin : netlist_.pins[seed]) add(pin);
    std::vector<NetId> met = {seed};
    for (size_t next = 0; next < region.units.size();) {  // They grow meanwhile.
      const UnitId unit = region.units[next++];
      const auto nets = nets_of_[unit];
      for (const NetId net : nets.first(std::min(nets.size(), kMaxFan))) {
        if (!IsFree(net)) continue;
        met.push_back(net);
        for (const UnitId pin : netlist_.pins[net]) {
          if (plan_[pin] == plan_[unit]) add(pin);
        }
      }
    }
    const auto is_inside = [&](UnitId pin) { return seeds_[pin] == seed; };
    for (const NetId net : met) {
      if (taken_[net] || std::ranges::count_if(netlist_.pins[net], is_inside) < 2) continue;
      taken_[net] = true;
      region.nets.push_back(net);
    }
    std::ranges::sort(region.units);
    std::ranges::sort(region.nets);
    return region;
  }

 private:
  const Netlist& netlist_;
  const Labels& plan_;
  const Lists<UnitId, NetId> nets_of_;
  Table<UnitId, NetId> seeds_;  // Of the last region that held each unit.
  Table<NetId, bool> taken_;
};

}  // namespace

RegionFindings SolveRegions(const Netlist& netlist, const Table<NetId, int32_t>& least_cuts,
                            const Labels& plan, const Cancellation& cancellation) {
  RegionFindings findings = {.hint = ByFirstUnit(plan)};
  const Table<NetId, int32_t> cuts = netlist.Cuts(plan, cancellation);
  Budget budget(kBaseSteps + kStepsForEachUnit * plan.size(), cancellation);
  RegionGrower grower(netlist, plan);
  for (const NetId net : cuts.ids()) {
    if (budget.exhausted()) break;
    if (cuts[net] == least_cuts[net] || !grower.IsFree(net)) continue;
    const Region region = grower.Grow(net);
    budget.Spend(200 + 50 * std::ssize(region.units));
    Budget share(kStepsForEachRegion, budget);
    Record(region, SolveRegion(netlist, region, least_cuts, plan, share), findings);
  }
  return findings;
}

RegionFindings SolveWhole(const Netlist& netlist, const Table<NetId, int32_t>& least_cuts,
                          const Labels& plan, const Cancellation& cancellation) {
  RegionFindings findings;
  Region region;
  for (const UnitId unit : plan.ids()) {
    if (!netlist.IsBarrier(unit)) region.units.push_back(unit);
    if (region.units.size() > kMaxRegionUnits) return findings;
  }
  for (const NetId net : netlist.pins.ids()) region.nets.push_back(net);
  findings.hint = ByFirstUnit(plan);
  Budget budget(kBaseSteps, cancellation);
  Record(region, SolveRegion(netlist, region, least_cuts, plan, budget), findings);
  return findings;
}

}  // namespace shardplan::fusion
