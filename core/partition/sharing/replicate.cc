#include "core/partition/sharing/replicate.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "core/base/limits.h"

namespace shardplan::sharing {
namespace {

// A device of the plan, and those that copy it.
struct Original {
  std::vector<DeviceId> devices;
  double peak_bytes = 0;
  Table<ProcessorId, bool> runs_on;
  std::vector<DeviceTypeId> stand_ins = {};  // Its own type first, then the smallest.
};

std::map<DeviceId, Original> ListOriginals(const Problem& problem, const Solution& solution,
                                           bool on_any_processor) {
  std::map<DeviceId, Original> originals;
  for (const PartId part : solution.placement.ids()) {
    const DeviceId device = solution.placement[part][0];
    const PartScore& score = solution.score.parts[part];
    Original& original =
        originals
            .try_emplace(device,
                         Original{.devices = {device},
                                  .peak_bytes = score.footprint.Peak(score.in_flight),
                                  .runs_on = Table<ProcessorId, bool>(problem.costs.size(), true)})
            .first->second;
    for (const ProcessorId processor : problem.costs.ids()) {
      for (const NodeId node : solution.split->nodes()[part]) {
        if (!problem.costs[processor][node].supported) original.runs_on[processor] = false;
      }
    }
  }
  for (auto& [device, original] : originals) {
    const DeviceTypeId own = problem.cluster.devices[device].type;
    for (const DeviceTypeId type : problem.processor_of.ids()) {
      const ProcessorId processor = problem.processor_of[type];
      if (processor.valid() && original.runs_on[processor] &&
          problem.Capacity(type) >= original.peak_bytes &&
          (on_any_processor || processor == problem.processor_of[own])) {
        original.stand_ins.push_back(type);
      }
    }
    std::ranges::stable_sort(original.stand_ins, {}, [&](DeviceTypeId type) {
      return std::pair(type != own, problem.Capacity(type));
    });
  }
  return originals;
}

Placement WithCopies(const Problem& problem, const Solution& solution, bool on_any_processor) {
  std::map<DeviceId, Original> originals = ListOriginals(problem, solution, on_any_processor);
  Table<DeviceTypeId, std::vector<DeviceId>> free(problem.cluster.types.size());
  for (const DeviceId id : problem.cluster.devices.ids().reversed()) {
    const Device& device = problem.cluster.devices[id];
    if (device.available && !originals.contains(id)) free[device.type].push_back(id);
  }
  std::vector<Original*> choosiest;
  choosiest.reserve(originals.size());
  for (auto& entry : originals) choosiest.push_back(&entry.second);
  std::ranges::stable_sort(choosiest, {},
                           [](const Original* each) { return each->stand_ins.size(); });

  const auto add_copy = [&](Original* original) {
    const auto type = std::ranges::find_if(original->stand_ins,
                                           [&](DeviceTypeId id) { return !free[id].empty(); });
    if (type == original->stand_ins.end()) return false;
    original->devices.push_back(free[*type].back());
    free[*type].pop_back();
    return true;
  };
  const int most = problem.workload.training ? problem.workload.micro_batches : kUnlimited;
  int replicas = 1;
  while (replicas < most && std::ranges::all_of(choosiest, add_copy)) ++replicas;
  Placement placement;
  for (const std::vector<DeviceId>& devices : solution.placement) {
    const auto first = originals.at(devices[0]).devices.begin();
    placement.Add({first, first + replicas});
  }
  return placement;
}

}  // namespace

std::optional<std::pair<Placement, Score>> Replicate(const Problem& problem,
                                                     const Solution& solution) {
  if (problem.replicas != 0 || solution.placement[PartId(0)].size() > 1) return std::nullopt;
  // On another processor, profiles may state more memory.
  for (const bool on_any_processor : {true, false}) {
    Placement placement = WithCopies(problem, solution, on_any_processor);
    if (placement[PartId(0)].size() == 1) continue;
    std::optional<Score> score = solution.split->ScoreOn(placement);
    if (score && score->fits) return std::pair(std::move(placement), *std::move(score));
  }
  return std::nullopt;
}

}  // namespace shardplan::sharing
