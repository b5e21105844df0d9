#include "core/partition/sharing/chain_packing.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/partition/pipeline/resolution.h"
#include "core/partition/sharing/parts.h"

namespace shardplan::sharing {
namespace {

using BlockId = Index<struct BlockTag>;

constexpr int kMaxKinds = 8;
constexpr int kFewestBlocks = 768;
constexpr int kBlocksForEachSite = 24;
// Colocated units this close together stay in one block. Others are brought together afterwards.
constexpr int kLongestBundle = 16;
constexpr int kMaxBlocks = 1 << 15;

// Interchangeable sites.
using Kind = std::vector<SiteId>;

// The fastest site's, then the roomiest, then any that runs what those do not.
std::vector<Kind> ChooseKinds(const Task& task) {
  std::vector<Kind> all;
  std::map<std::pair<ProcessorId, double>, size_t> indices;
  for (const SiteId id : task.sites.ids()) {
    const Site& site = task.sites[id];
    const auto [entry, added] = indices.try_emplace({site.processor, site.capacity}, all.size());
    if (added) all.emplace_back();
    all[entry->second].push_back(id);
  }
  if (std::ssize(all) <= kMaxKinds) return all;
  std::ranges::stable_sort(all.begin() + 1, all.end(), {},
                           [&](const Kind& kind) { return -task.sites[kind[0]].capacity; });
  // The others join the last kind with their processor, at its least capacity.
  std::vector<Kind> chosen;
  std::map<ProcessorId, size_t> lasts;
  for (Kind& kind : all) {
    const ProcessorId processor = task.sites[kind[0]].processor;
    const bool is_known = lasts.contains(processor);
    if (std::ssize(chosen) < (is_known ? kMaxKinds / 2 : kMaxKinds)) {
      lasts[processor] = chosen.size();
      chosen.push_back(std::move(kind));
    } else if (is_known) {
      Kind& last = chosen[lasts[processor]];
      last.append_range(kind);
    }
  }
  return chosen;
}

// Runs of consecutive units that the packing does not cut.
struct Blocks {
  Blocks(const Task& task, const std::vector<Kind>& kinds, int count) {
    const UnitGraph& graph = task.graph;
    const Units chain = ChainResolution(task.problem, task.measures, count).units;
    const auto differ = [&](UnitId a, UnitId b) {
      const auto& nodes = task.problem.units.nodes;
      return chain.of[nodes[a][0]] != chain.of[nodes[b][0]] ||
             std::ranges::any_of(kinds, [&](const Kind& kind) {
               return (task.CostOf(a, kind[0]).seconds < kInfinity) !=
                      (task.CostOf(b, kind[0]).seconds < kInfinity);
             });
    };
    int bundled_until = -1;
    bool is_due = true;
    for (const UnitId unit : graph.ids()) {
      is_due = is_due || differ(UnitId(unit.value() - 1), unit);
      const bool starts_block = is_due && unit.value() > bundled_until;
      if (const auto mates = graph.bundles[graph.bundle_of[unit]]; mates[0] == unit) {
        const int last = std::ranges::max(mates).value();
        if (last - unit.value() < kLongestBundle) bundled_until = std::max(bundled_until, last);
      }
      if (starts_block) {
        is_due = false;
        transient_bytes.Add(0);
        costs.resize(costs.size() + kinds.size());
      }
      const BlockId block(size() - 1);
      of.Add(block);
      transient_bytes[block] = std::max(transient_bytes[block], graph.transient_bytes[unit]);
      for (size_t kind = 0; kind < kinds.size(); ++kind) {
        costs[block.value() * kinds.size() + kind] += task.CostOf(unit, kinds[kind][0]);
      }
    }
    nets = Lists<BlockId, NetId>::Collect(size(), [&](const auto& emit) {
      for (const NetId net : graph.nets.ids()) {
        const auto pins = graph.pins[net];
        if (graph.nets[net].is_written && of[pins.front()] == of[pins.back()]) continue;
        BlockId previous;
        for (const UnitId pin : pins) {
          if (std::exchange(previous, of[pin]) != of[pin]) emit(of[pin], net);
        }
      }
    });
  }

  int size() const { return transient_bytes.size(); }

  Table<UnitId, BlockId> of;
  Lists<BlockId, NetId> nets;
  Table<BlockId, double> transient_bytes;
  std::vector<UnitCost> costs;  // For each block, on each kind.
};

// Blocks from some start on, and what crosses their ends.
struct Stretch {
  std::array<UnitCost, kMaxKinds> costs = {};
  double received_bytes = 0;
  Traffic traffic;  // In and out.
  double weight_bytes = 0;
  double buffer_bytes = 0;
  double transient_bytes = 0;
};

// A way to run all blocks from one on. Built from the last, it knows how many parts follow.
struct Way {
  struct Open {
    int count = 0;  // Of the kind's sites in use. The figures are the last one's.
    double bytes = 0;
    double transient_bytes = 0;
  };
  std::array<Open, kMaxKinds> open = {};
  uint64_t key = 0;  // A hash of the counts.
  int sites = 0;
  int parts = 0;
  double cost = 0;
  double bytes = 0;  // On all the open sites.
  int kind = 0;      // Of its first stretch.
  int next_block = 0;
  int next_way = 0;
};

class Packer {
 public:
  Packer(const Task& task, double transient_share, Budget& budget)
      : task_(task),
        transient_share_(transient_share),
        budget_(budget),
        kinds_(ChooseKinds(task)),
        blocks_(task, kinds_, BlockCount()),
        ways_(blocks_.size() + 1),
        last_starts_(task.graph.nets.size(), -1) {
    for (size_t kind = 0; kind < kinds_.size(); ++kind) {
      capacities_[kind] = kInfinity;
      for (const SiteId site : kinds_[kind]) {
        capacities_[kind] = std::min(capacities_[kind], task.sites[site].capacity);
      }
    }
  }

  std::optional<Assignment> Pack() {
    ways_.back().emplace_back();
    for (int start = blocks_.size() - 1; start >= 0; --start) {
      if (budget_.exhausted()) return std::nullopt;
      const int64_t allowance = budget_.left() / (start + 1);
      const int64_t before = budget_.spent();
      Extend(start, before + 4 * allowance);
      width_ = std::clamp(width_ + (budget_.spent() - before > allowance ? -1 : 1), 4, 48);
      Thin(ways_[start]);
    }
    if (ways_[0].empty()) return std::nullopt;
    const Way* way = &*std::ranges::min_element(ways_[0], {}, [&](const Way& each) {
      return std::pair(IsFit() ? each.sites : 0, each.cost);
    });
    Assignment assignment;
    for (const UnitId unit : task_.graph.ids()) {
      if (blocks_.of[unit].value() == way->next_block) way = &ways_[way->next_block][way->next_way];
      assignment.Add(kinds_[way->kind][way->open[way->kind].count - 1]);
    }
    InOrderOfUse(assignment);
    return assignment;
  }

 private:
  bool IsFit() const { return task_.problem.goal == Goal::kFit; }

  int BlockCount() const {
    const double largest = std::ranges::max(task_.sites.all, {}, &Site::capacity).capacity;
    const double sites = task_.measures.least_resident_bytes / (1 + largest);
    return static_cast<int>(
        std::clamp<double>(kBlocksForEachSite * sites, kFewestBlocks, kMaxBlocks));
  }

  void Add(int start, BlockId block, Stretch& stretch) {
    for (size_t kind = 0; kind < kinds_.size(); ++kind) {
      stretch.costs[kind] += blocks_.costs[block.value() * kinds_.size() + kind];
    }
    stretch.transient_bytes =
        std::max(stretch.transient_bytes, transient_share_ * blocks_.transient_bytes[block]);
    budget_.Spend(10 + 6 * std::ssize(blocks_.nets[block]));
    for (const NetId id : blocks_.nets[block]) {
      const Net& net = task_.graph.nets[id];
      const auto pins = task_.graph.pins[id];
      if (net.is_written && blocks_.of[pins.front()].value() >= start) {
        if (blocks_.of[pins.front()] == block) stretch.traffic += net.traffic;
        if (blocks_.of[pins.back()] == block) {
          stretch.traffic += {-net.traffic.bytes, -net.traffic.messages};
        }
      } else if (std::exchange(last_starts_[id], start) != start) {
        stretch.received_bytes += net.bytes;
        stretch.traffic += net.traffic;
        (net.is_weight ? stretch.weight_bytes : stretch.buffer_bytes) += net.held_bytes;
      }
    }
  }

  void Extend(int start, int64_t last_step) {
    slots_.clear();
    Stretch stretch;
    bool may_fit = true;
    for (int end = start + 1; end <= blocks_.size() && may_fit; ++end) {
      if (budget_.spent() > last_step && !ways_[start].empty()) return;
      Add(start, BlockId(end - 1), stretch);
      may_fit = false;
      for (int kind = 0; kind < std::ssize(kinds_); ++kind) {
        const UnitCost& cost = stretch.costs[kind];
        if (cost.seconds == kInfinity || cost.floor_bytes > capacities_[kind]) continue;
        may_fit = true;
        Try(start, end, kind, stretch);
      }
    }
  }

  void Try(int start, int end, int kind, const Stretch& stretch) {
    const Workload& workload = task_.problem.workload;
    const UnitCost& own = stretch.costs[kind];
    const Site& site = task_.sites[kinds_[kind][0]];
    const bool is_alone = task_.problem.cluster.host_count == 1;
    const double cost =
        IsFit()
            ? stretch.received_bytes
            : own.seconds + TransferSeconds(stretch.traffic, is_alone ? site.local : site.network);
    const double holds = own.holds_nets ? 1 : 0;
    const double transient = holds * stretch.transient_bytes;
    budget_.Spend(14 * std::ssize(ways_[end]));
    for (int index = 0; index < std::ssize(ways_[end]); ++index) {
      const Way& next = ways_[end][index];
      const int in_flight = workload.training ? workload.InFlight(1, next.parts) : 0;
      const double bytes = own.resident_bytes + in_flight * own.stash_bytes +
                           holds * (stretch.weight_bytes + (1 + in_flight) * stretch.buffer_bytes);
      const Way::Open& last = next.open[kind];
      Way::Open open = {last.count, last.bytes + bytes, std::max(last.transient_bytes, transient)};
      if (open.count == 0 || open.bytes + open.transient_bytes > capacities_[kind]) {
        open = {last.count + 1, bytes, transient};
        if (open.count > std::ssize(kinds_[kind]) || bytes + transient > capacities_[kind])
          continue;
      }
      const int opened = open.count - last.count;
      const uint64_t key = next.key + opened * KeyOf(kind);
      const double total = next.cost + cost;
      const double total_bytes = next.bytes - last.bytes + open.bytes;
      const auto write = [&](Way& way) {
        way = next;
        way.open[kind] = open;
        way.key = key;
        way.sites += opened;
        ++way.parts;
        way.cost = total;
        way.bytes = total_bytes;
        way.kind = kind;
        way.next_block = end;
        way.next_way = index;
      };
      // For each count of sites, the cheapest way and the one with the most room.
      std::vector<Way>& ways = ways_[start];
      const auto [slot, added] = slots_.try_emplace(key, ways.size());
      if (added) ways.resize(ways.size() + 2);
      Way& cheapest = ways[slot->second];
      Way& roomiest = ways[slot->second + 1];
      if (added || std::tie(total, total_bytes) < std::tie(cheapest.cost, cheapest.bytes))
        write(cheapest);
      if (added || std::tie(total_bytes, total) < std::tie(roomiest.bytes, roomiest.cost))
        write(roomiest);
    }
  }

  static uint64_t KeyOf(int kind) {
    uint64_t key = 1;
    for (; kind > 0; --kind) key *= 0x9e3779b97f4a7c15;
    return key;
  }

  void Thin(std::vector<Way>& ways) {
    std::ranges::stable_sort(ways, {},
                             [](const Way& way) { return std::pair(way.sites, way.cost); });
    std::vector<Way> kept;
    for (const Way& way : ways) {
      // A further site at the same cut is of use only if it spares one of another kind.
      if (IsFit() && way.sites > ways[0].sites + (kinds_.size() > 1 ? 2 : 0)) break;
      const auto beats = [&](const Way& other) {
        if (other.cost > way.cost && !(IsFit() && other.sites < way.sites)) return false;
        if (other.key == way.key) return other.bytes <= way.bytes;
        return std::ranges::equal(other.open, way.open, std::less_equal(), &Way::Open::count,
                                  &Way::Open::count);
      };
      budget_.Spend(30 + 4 * std::ssize(kept));
      if (std::ranges::none_of(kept, beats)) kept.push_back(way);
    }
    ways = {};
    const int64_t count = std::min<int64_t>(width_, std::ssize(kept));
    ways.reserve(count);
    for (int64_t index = 0; index < count; ++index) {
      const bool spreads = !IsFit() && count > 1;
      ways.push_back(kept[spreads ? index * (std::ssize(kept) - 1) / (count - 1) : index]);
    }
  }

  // Ways open sites from the last stretch back; people expect the first on the lowest device.
  void InOrderOfUse(Assignment& assignment) const {
    Table<SiteId, SiteId> renamed(task_.sites.size());
    Table<SiteId, size_t> kind_of(task_.sites.size());
    for (size_t kind = 0; kind < kinds_.size(); ++kind) {
      for (const SiteId site : kinds_[kind]) kind_of[site] = kind;
    }
    std::array<size_t, kMaxKinds> counts = {};
    for (const UnitId unit : assignment.ids()) {
      const SiteId old = assignment[unit];
      if (!renamed[old].valid()) renamed[old] = kinds_[kind_of[old]][counts[kind_of[old]]++];
      assignment[unit] = renamed[old];
    }
  }

  const Task& task_;
  const double transient_share_;
  Budget& budget_;
  const std::vector<Kind> kinds_;
  const Blocks blocks_;
  std::array<double, kMaxKinds> capacities_ = {};
  std::vector<std::vector<Way>> ways_;
  Table<NetId, int> last_starts_;
  absl::flat_hash_map<uint64_t, size_t> slots_;
  int width_ = 16;
};

}  // namespace

std::optional<Assignment> PackChain(const Task& task, double transient_share, Budget& budget) {
  std::optional<Assignment> assignment = Packer(task, transient_share, budget).Pack();
  if (assignment && !MeetConstraints(task, *assignment)) return std::nullopt;
  return assignment;
}

}  // namespace shardplan::sharing
