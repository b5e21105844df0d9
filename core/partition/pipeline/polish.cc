#include "core/partition/pipeline/polish.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace shardplan {
namespace {

using Slots = std::vector<std::vector<DeviceId>>;

// The placement's slots, then with one replica, an idle device of each type on each host.
Slots ListSlots(const Problem& problem, const Placement& placement) {
  Slots slots(placement.begin(), placement.end());
  if (slots[0].size() > 1) return slots;
  Table<DeviceId, bool> used(problem.cluster.devices.size());
  for (const auto& slot : slots) used[slot[0]] = true;
  std::set<std::pair<HostId, DeviceTypeId>> listed;
  for (const DeviceId id : problem.cluster.AvailableDevices()) {
    const Device& device = problem.cluster.devices[id];
    if (!used[id] && listed.emplace(device.host, device.type).second) slots.push_back({id});
  }
  return slots;
}

}  // namespace

void PolishPlacement(const Problem& problem, Split& split, Placement& placement, Score& score,
                     Budget& budget) {
  const int parts = placement.size();
  const int64_t steps_per_trial =
      problem.cluster.devices.size() / 8 +
      std::ssize(placement[PartId(0)]) * (200 * parts + 40 * std::ssize(split.crossings()));
  Slots slots = ListSlots(problem, placement);
  bool improved = false;
  const auto attempt = [&](const auto& change) {
    budget.Spend(steps_per_trial + 40 * std::ssize(slots));
    Slots changed = slots;
    change(changed);
    Placement trial;
    for (int part = 0; part < parts; ++part) trial.Add(changed[part]);
    std::optional<Score> result = split.ScoreOn(trial);
    if (!result || !result->fits || result->objective >= score.objective * kJustUnder) return;
    slots = std::move(changed);
    placement = std::move(trial);
    score = *std::move(result);
    improved = true;
  };
  const auto alike = [&](DeviceId a, DeviceId b) {
    const auto& devices = problem.cluster.devices;
    return devices[a].host == devices[b].host && devices[a].type == devices[b].type;
  };
  do {
    improved = false;
    // A rotation puts the first and last parts, which often share a weight, on one host.
    for (int shift = 1; shift < parts && !budget.exhausted(); ++shift) {
      attempt(
          [&](Slots& all) { std::rotate(all.begin(), all.begin() + shift, all.begin() + parts); });
    }
    for (int a = 0; a < parts; ++a) {
      for (int b = a + 1; b < std::ssize(slots) && !budget.exhausted(); ++b) {
        if (std::ranges::equal(slots[a], slots[b], alike)) continue;
        attempt([&](Slots& all) { std::swap(all[a], all[b]); });
      }
    }
  } while (improved && !budget.exhausted());
}

}  // namespace shardplan
