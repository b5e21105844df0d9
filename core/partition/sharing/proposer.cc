#include "core/partition/sharing/proposer.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace shardplan::sharing {
namespace {

constexpr int kLargestCluster = 256;
// A tensor with more readers, such as a mask, says nothing about which of them belong together.
constexpr size_t kMaxBondingPins = 16;

}  // namespace

Proposer::Proposer(const Task& task, const Ledger& ledger, std::vector<SiteId> targets, Dice& dice)
    : task_(task),
      assignment_(ledger.assignment()),
      targets_(std::move(targets)),
      dice_(dice),
      size_classes_(static_cast<int>(std::bit_width(
          static_cast<unsigned>(std::clamp(task.graph.size() / 4, 2, kLargestCluster))))),
      taken_in_(task.graph.bundles.size()) {}

std::span<const Move> Proposer::Propose() {
  ++proposal_;
  moves_.clear();
  steps_ = 40;
  UnitId seed = AnyUnit();
  SiteId to = dice_.Pick(targets_);
  UnitId other;
  if (!dice_.OneIn(3)) {
    // At the edge of a part, if a few tries find one.
    for (int tries = 0; tries < 12 && !other.valid(); ++tries) {
      steps_ += 15;
      const UnitId neighbour = AnyNeighbour(seed = AnyUnit());
      if (assignment_[neighbour] != assignment_[seed]) other = neighbour;
    }
    if (other.valid()) to = assignment_[other];
  }
  const SiteId from = assignment_[seed];
  if (from == to) return {};

  const bool whole_sites = dice_.OneIn(16 + task_.graph.size() / 4);
  bool valid =
      whole_sites ? TakeSites(from, to, /*exchange=*/dice_.OneIn(2)) : TakeCluster(seed, to);
  if (!whole_sites && valid && dice_.OneIn(2)) {
    const UnitId back = AnyUnitOn(to);
    const SiteId next = dice_.OneIn(2) ? from : assignment_[AnyNeighbour(back)];
    if (assignment_[back] == to && next != to) valid = TakeCluster(back, next);
  }
  return valid ? moves_ : std::span<const Move>();
}

// Or itself.
UnitId Proposer::AnyNeighbour(UnitId unit) {
  const auto nets = task_.graph.nets_of[unit];
  if (nets.empty()) return unit;
  const auto pins = task_.graph.pins[dice_.Pick(nets)];
  return pins[0] != unit || pins.size() == 1 ? pins[0] : dice_.Pick(pins.subspan(1));
}

// Or, if a few tries find none, any unit. Those at the edge of a part are likelier.
UnitId Proposer::AnyUnitOn(SiteId site) {
  UnitId found = AnyUnit();
  for (int tries = 0, hits = 0; tries < 32 && hits < 3; ++tries) {
    steps_ += 4;
    const UnitId unit = AnyUnit();
    if (assignment_[unit] != site) continue;
    ++hits;
    found = unit;
    if (assignment_[AnyNeighbour(unit)] != site) break;
  }
  return found;
}

bool Proposer::Take(UnitId unit, SiteId to) {
  const BundleId bundle = task_.graph.bundle_of[unit];
  if (std::exchange(taken_in_[bundle], proposal_) == proposal_) return true;
  for (const UnitId mate : task_.graph.bundles[bundle]) {
    steps_ += 10;
    if (!task_.MayRun(mate, to)) return false;
    moves_.push_back({mate, to});
  }
  return true;
}

bool Proposer::TakeCluster(UnitId seed, SiteId to) {
  const UnitGraph& graph = task_.graph;
  const int size_class = std::min(dice_.Below(size_classes_), dice_.Below(size_classes_ + 1));
  const int size = (1 << size_class) + dice_.Below(1 << size_class);
  if (dice_.OneIn(4)) return TakeStretch(seed, to, size);

  // Tensors no heavier than some other one end the cluster.
  const double light = graph.nets.size() == 0 || dice_.OneIn(4)
                           ? -1
                           : graph.nets[NetId(dice_.Below(graph.nets.size()))].bytes;
  const SiteId from = assignment_[seed];
  const size_t first = moves_.size();
  if (!Take(seed, to)) return false;
  for (size_t next = first; next < moves_.size(); ++next) {
    for (const NetId net : graph.nets_of[moves_[next].unit]) {
      steps_ += 4;
      if (graph.nets[net].bytes <= light || graph.pins[net].size() > kMaxBondingPins) continue;
      for (const UnitId pin : graph.pins[net]) {
        if (moves_.size() >= first + size) return true;
        if (assignment_[pin] == from && !Take(pin, to)) return false;
      }
    }
  }
  return true;
}

// Units that follow the seed in the graph's order, or come before it.
bool Proposer::TakeStretch(UnitId seed, SiteId to, int size) {
  const int step = dice_.OneIn(2) ? 1 : -1;
  const SiteId from = assignment_[seed];
  for (int at = seed.value(); size > 0 && at >= 0 && at < task_.graph.size(); at += step, --size) {
    if (assignment_[UnitId(at)] == from && !Take(UnitId(at), to)) return false;
  }
  return true;
}

bool Proposer::TakeSites(SiteId from, SiteId to, bool exchange) {
  steps_ += task_.graph.size();
  for (const UnitId unit : task_.graph.ids()) {
    if (assignment_[unit] == from && !Take(unit, to)) return false;
    if (assignment_[unit] == to && exchange && !Take(unit, from)) return false;
  }
  return true;
}

}  // namespace shardplan::sharing
