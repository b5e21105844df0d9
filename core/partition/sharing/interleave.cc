// Training with several parts on a device. A shape is a number of replicas, of devices for each and
// of parts for each device. Shapes are tried by their outlook: the graph's order is cut evenly, and
// the most promising plans then shift work between parts while the evaluator finds that it helps.
#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "core/cost/rank_schedule.h"
#include "core/partition/constraints.h"
#include "core/partition/pipeline/resolution.h"
#include "core/partition/pipeline/totals.h"
#include "core/partition/sharing/contiguous.h"
#include "core/partition/sharing/floors.h"
#include "core/partition/sharing/searches.h"
#include "core/partition/sharing/sites.h"

namespace shardplan::sharing {
namespace {

constexpr int kBlocks = 512;
constexpr int kMostPartsOnADevice = 16;
constexpr int64_t kMaxReplayedPasses = 4'000'000;
constexpr int64_t kShapeSteps = 80'000'000;
constexpr int64_t kShiftingSteps = 150'000'000;
constexpr int kShiftedDrafts = 3;

struct Shape {
  double outlook = 0;  // Its step, were the work shared evenly and nothing sent.
  int replicas = 1;
  Pipelining pipelining;

  int parts() const { return pipelining.ranks * pipelining.virtual_stages; }
};

struct Draft {
  Shape shape;
  std::vector<Site> ranks;
  std::vector<int> ends;  // The block after each part's last.
  Score score = {};
  std::pair<double, double> standing = {kInfinity, kInfinity};  // Bytes over, then the step.
};

// The graph's order in blocks, with running totals.
class Chain {
 public:
  Chain(const Problem& problem, const Measures& measures)
      : problem_(problem),
        blocks_(ChainResolution(problem, measures, std::max(kBlocks, 4 * problem.parts)).units),
        seconds_(problem.costs.size(), {0}),
        unsupported_(problem.costs.size(), {0}),
        crossing_(size() + 1),
        fixed_before_({0}) {
    const UnitTotals sums = SumUnits(problem, measures, blocks_);
    for (const UnitId block : blocks_.ids()) {
      for (const ProcessorId processor : seconds_.ids()) {
        const ProcessorTotals& own = sums.totals.on(block.value(), processor);
        seconds_[processor].push_back(seconds_[processor].back() + own.seconds);
        unsupported_[processor].push_back(unsupported_[processor].back() + own.unsupported);
      }
      const FixedId fixed = problem.FixedIn(blocks_.nodes[block]);
      if (fixed.valid()) fixed_.push_back(fixed);
      fixed_before_.push_back(static_cast<int>(fixed_.size()));
    }
    const Graph& graph = problem.graph;
    for (const TensorId tensor : graph.tensors.ids()) {
      if (!graph.tensors[tensor].writer.valid()) continue;
      const UnitId first = blocks_.of[graph.tensors[tensor].writer];
      UnitId last = first;
      for (const NodeId reader : graph.readers[tensor]) last = std::max(last, blocks_.of[reader]);
      if (last == first) continue;
      const double bytes = problem.workload.Crossing(graph.tensors[tensor]).bytes;
      crossing_[first.value() + 1] += bytes;
      if (last.value() < size()) crossing_[last.value() + 1] -= bytes;
    }
    for (int cut = 1; cut <= size(); ++cut) crossing_[cut] += crossing_[cut - 1];
  }

  int size() const { return blocks_.size(); }

  // Ends for the draft's parts with the least sum of fourth powers of their times. False if none.
  bool CutEvenly(Draft& draft, Budget& budget) const {
    const int parts = draft.shape.parts();
    const int window = 4 + 3 * size() / parts;
    const bool is_one_host = problem_.cluster.host_count == 1;
    std::vector<double> costs(size() + 1, kInfinity);
    costs[0] = 0;
    std::vector<std::vector<int>> starts(parts, std::vector<int>(size() + 1));
    for (int part = 0; part < parts; ++part) {
      const Site& site = draft.ranks[part % draft.ranks.size()];
      const double rate = (is_one_host ? site.local : site.network).bytes_per_second;
      const std::vector<double>& seconds = seconds_[site.processor];
      std::vector<double> next(size() + 1, kInfinity);
      for (int end = part + 1; end <= size() - (parts - 1 - part); ++end) {
        for (int start = end - 1; start >= std::max(part, end - window); --start) {
          if (unsupported_[site.processor][end] > unsupported_[site.processor][start] ||
              fixed_before_[end] - fixed_before_[start] > 1) {
            break;
          }
          const double time =
              (seconds[end] - seconds[start] + (crossing_[start] + crossing_[end]) / rate) /
              (1e-300 + draft.shape.outlook);
          const double cost = costs[start] + std::min(1e300 / parts, time * time * time * time);
          if (cost >= next[end]) continue;
          next[end] = cost;
          starts[part][end] = start;
        }
      }
      budget.Spend(3 * int64_t{window} * (size() - parts + 1));
      costs = std::move(next);
    }
    if (costs.back() == kInfinity) return false;
    draft.ends.assign(parts, size());
    for (int part = parts - 1; part > 0; --part)
      draft.ends[part - 1] = starts[part][draft.ends[part]];
    return true;
  }

  // A rank with a fixed part that lists its devices takes those, in exchange for its own.
  Plan PlanOf(const Draft& draft) const {
    std::vector<std::vector<DeviceId>> ranks;
    ranks.reserve(draft.ranks.size());
    for (const Site& site : draft.ranks) ranks.push_back(site.devices);
    Plan plan = {.part_of = Table<NodeId, PartId>(problem_.graph.nodes.size()), .placement = {}};
    for (int part = 0, block = 0; part < draft.shape.parts(); ++part) {
      if (fixed_before_[draft.ends[part]] > fixed_before_[block]) {
        const auto pinned =
            std::ranges::find(ranks, problem_.fixed_parts[fixed_[fixed_before_[block]]].devices);
        if (pinned != ranks.end()) std::swap(*pinned, ranks[part % ranks.size()]);
      }
      for (; block < draft.ends[part]; ++block) {
        for (const NodeId node : blocks_.nodes[UnitId(block)]) plan.part_of[node] = PartId(part);
      }
    }
    for (int part = 0; part < draft.shape.parts(); ++part)
      plan.placement.Add(ranks[part % ranks.size()]);
    return plan;
  }

 private:
  const Problem& problem_;
  const Units blocks_;
  Table<ProcessorId, std::vector<double>> seconds_;
  Table<ProcessorId, std::vector<int>> unsupported_;
  std::vector<double> crossing_;  // Bytes, both ways.
  std::vector<FixedId> fixed_;
  std::vector<int> fixed_before_;
};

std::vector<Shape> ListShapes(const Problem& problem, const Measures& measures,
                              const Suppliers& suppliers, int blocks) {
  const Workload& workload = problem.workload;
  const bool is_whole_split = problem.units.size() == problem.fixed_parts.size();
  const int parts = is_whole_split ? problem.units.size() : problem.parts;
  const int devices = suppliers.device_count();
  double largest = 0;
  for (const DeviceTypeId type : problem.processor_of.ids())
    largest = std::max(largest, problem.Capacity(type));
  const double seconds = measures.total_work / suppliers.total_speed() * devices;

  std::vector<Shape> shapes;
  for (int ranks = 1; ranks <= std::min(devices, blocks); ++ranks) {
    if (ranks * largest < measures.least_resident_bytes && ranks < std::min(devices, blocks))
      continue;
    const int most_chunks = std::min(
        {problem.max_parts_per_device, blocks / ranks, parts != 0 ? parts : kMostPartsOnADevice});
    for (int chunks = 1; chunks <= most_chunks; ++chunks) {
      if (parts != 0 ? ranks * chunks != parts : ranks == 1 && chunks > 1) continue;
      // The most replicas, and half as many in case their all-reduce is slow.
      int most = std::min(devices / ranks, workload.micro_batches);
      for (int found = 0, replicas = most; found < 2 && replicas >= 1; --replicas) {
        if (problem.replicas != 0 && replicas != problem.replicas) continue;
        if (replicas > most || (chunks > 1 && workload.micro_batches % (replicas * ranks) != 0))
          continue;
        const int each = workload.MicroBatchesEach(replicas);
        const Pipelining pipelining = {problem.workload.schedule, ranks, chunks, each};
        if (parts == 0 && ReplayedPasses(pipelining) > kMaxReplayedPasses) break;
        const double bubble = pipelining.BubbleShare(/*deferrable=*/1.0 / 3) * (ranks - 1);
        shapes.push_back({seconds / ranks * (each + bubble), replicas, pipelining});
        ++found;
        most = replicas / 2;
      }
    }
  }
  std::ranges::stable_sort(shapes, {}, &Shape::outlook);
  return shapes;
}

class Interleaver {
 public:
  Interleaver(const Problem& problem, const Problem& ordered, const Measures& measures,
              const Suppliers& suppliers, Judge& judge)
      : problem_(problem),
        measures_(measures),
        suppliers_(suppliers),
        judge_(judge),
        chain_(ordered, measures) {}

  void Search(const Cancellation& cancellation) {
    const int64_t patience = 1 + problem_.graph.nodes.size() / 10'000;
    Budget budget(kShapeSteps * patience, cancellation);
    std::vector<Draft> drafts;
    for (const Shape& shape : ListShapes(problem_, measures_, suppliers_, chain_.size())) {
      const bool is_hopeless = 0.9 * shape.outlook > judge_.standing().objective;
      if (is_hopeless || cancellation.cancelled() ||
          budget.spent() > (judge_.has_plan() ? 1 : 4) * kShapeSteps * patience)
        break;
      AddDrafts(shape, drafts, budget);
    }
    // One that is a little over memory may yet be the best.
    std::ranges::stable_sort(drafts, {}, [](const Draft& draft) {
      return draft.standing.second * (1 + 4 * draft.standing.first);
    });
    drafts.resize(std::min<size_t>(drafts.size(), kShiftedDrafts));
    for (Draft& draft : drafts) {
      Budget share(kShiftingSteps / kShiftedDrafts, cancellation);
      while (Shift(draft, share)) {
      }
    }
  }

 private:
  void AddDrafts(const Shape& shape, std::vector<Draft>& drafts, Budget& budget) {
    std::vector<int> layouts = suppliers_.ReplicasPerHost(shape.replicas);
    // All of a part's replicas on a host, or as many of a replica's parts.
    if (layouts.size() > 2) layouts = {layouts.front(), layouts.back()};
    if (layouts.empty()) layouts = {1};
    for (const int replicas_per_host : layouts) {
      budget.Spend(150 * int64_t{suppliers_.device_count()});
      const Sites sites =
          ListSites(problem_, measures_, suppliers_, shape.replicas, replicas_per_host);
      if (sites.size() < shape.pipelining.ranks) continue;
      Draft draft = {.shape = shape,
                     .ranks = {sites.all.begin(), sites.all.begin() + shape.pipelining.ranks},
                     .ends = {}};
      if (chain_.CutEvenly(draft, budget) && Adopt(draft, draft.ends, budget))
        drafts.push_back(std::move(draft));
    }
  }

  // Gives the draft these ends, if they are better than its own.
  bool Adopt(Draft& draft, std::vector<int> ends, Budget& budget) {
    std::swap(draft.ends, ends);
    budget.Spend(10 * ReplayedPasses(draft.shape.pipelining));
    std::optional<Score> score = judge_.Offer(chain_.PlanOf(draft), budget);
    std::pair<double, double> standing = {score ? 0 : kInfinity,
                                          score ? score->objective : kInfinity};
    for (int rank = 0; score && rank < draft.shape.pipelining.ranks; ++rank) {
      const PartScore& part = score->parts[PartId(rank)];
      const double over = std::max(0.0, part.excess_bytes()) / (1 + part.capacity);
      standing.first = std::max(standing.first, over) + 1e-3 * over;
    }
    if (standing >= draft.standing) {
      draft.ends = std::move(ends);
      return false;
    }
    draft.standing = standing;
    draft.score = *std::move(score);
    return true;
  }

  // Takes blocks from a part of a strained rank and gives as many to a part of an easy one.
  bool Shift(Draft& draft, Budget& budget) {
    const int ranks = draft.shape.pipelining.ranks;
    const int parts = draft.shape.parts();
    std::vector<double> strains(ranks);
    for (int index = 0; index < parts; ++index) {
      const PartScore& part = draft.score.parts[PartId(index)];
      strains[index % ranks] +=
          draft.score.fits ? part.compute_seconds + part.transfer_seconds : part.excess_bytes();
    }
    const double spread = std::ranges::max(strains) - std::ranges::min(strains);
    std::vector<std::tuple<double, int, int>> pairs;
    for (int from = 0; from < parts; ++from) {
      for (int to = std::max(0, from - 2 * ranks); to < std::min(parts, from + 2 * ranks + 1);
           ++to) {
        const double relief = strains[from % ranks] - strains[to % ranks];
        // Each cut that moves may come to lie on a heavy tensor, so near parts are tried first.
        if (relief > 0) pairs.emplace_back(spread * 0.02 * std::abs(from - to) - relief, from, to);
      }
    }
    budget.Spend(50 * std::ssize(pairs));
    std::ranges::sort(pairs);
    for (const auto& [order, from, to] : pairs) {
      const int size = draft.ends[from] - (from == 0 ? 0 : draft.ends[from - 1]);
      for (int blocks = 1; blocks < size; blocks *= 3) {
        if (budget.exhausted()) return false;
        std::vector<int> ends = draft.ends;
        for (int part = std::min(from, to); part < std::max(from, to); ++part)
          ends[part] += from < to ? -blocks : blocks;
        if (Adopt(draft, std::move(ends), budget)) return true;
      }
    }
    return false;
  }

  const Problem& problem_;
  const Measures& measures_;
  const Suppliers& suppliers_;
  Judge& judge_;
  const Chain chain_;
};

}  // namespace

absl::StatusOr<Solution> InterleaveTraining(const Problem& problem, MemoryReplay& replay,
                                            const Cancellation& cancellation) {
  const Measures measures = Measure(problem);
  const Suppliers suppliers(problem, measures);
  Judge judge(problem, replay);
  Budget scoring(0, cancellation);
  if (const std::optional<Plan> plan = BestContiguousPlan(problem, cancellation))
    judge.Offer(*plan, scoring);
  // Colocated nodes may share a part, or only happen to come to the same device.
  const std::optional<Problem> joined =
      problem.colocated.empty() ? std::nullopt : WithOnePartOnEachDevice(problem);
  if (joined) Interleaver(problem, *joined, measures, suppliers, judge).Search(cancellation);
  Interleaver(problem, problem, measures, suppliers, judge).Search(cancellation);

  const double floor =
      problem.workload.micro_batches * BottleneckFloor(problem, measures, suppliers);
  return std::move(judge).Conclude({.objective = floor}, measures, cancellation);
}

}  // namespace shardplan::sharing
