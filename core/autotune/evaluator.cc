#include "core/autotune/evaluator.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <tuple>
#include <utility>

#include "core/autotune/block_cost.h"
#include "core/cost/communication.h"

namespace shardplan::autotune {

std::vector<int> EvenLayers(int layers, int parts) {
  std::vector<int> counts(parts, layers / parts);
  const int extra = layers % parts;
  // The first part takes one before the last, which has the head.
  const int first = extra == parts - 1 ? 0 : 1;
  for (int part = first; part < first + extra; ++part) ++counts[part];
  return counts;
}

Evaluator::Evaluator(const Job& job, const Layout& layout, const Arrangement& arrangement,
                     const Table<DeviceTypeId, Blocks>& blocks,
                     const std::vector<std::vector<int>>& layers_before)
    : job_(job),
      layout_(layout),
      arrangement_(arrangement),
      layers_before_(layers_before),
      crossing_bytes_(ResidualBytes(*job.shape, layout)) {
  for (const Site& site : arrangement.sites) sites_.push_back(PriceSite(site, blocks));
  const Block& layer = blocks[arrangement.sites[0].types[0]][1];
  deferrable_ =
      job.calibration.compute * layer.weight_gradient_seconds / sites_[0].blocks[1].seconds();
  FindLeast();
}

Evaluator::SiteCosts Evaluator::PriceSite(const Site& site,
                                          const Table<DeviceTypeId, Blocks>& blocks) const {
  SiteCosts costs;
  costs.stages = site.stages;
  costs.blocks.resize(layers_before_.size() + 2);
  for (const DeviceTypeId id : site.types) {
    const DeviceType& type = job_.cluster.types[id];
    for (size_t index = 0; index < costs.blocks.size(); ++index) {
      costs.blocks[index].Raise(BlockCost(job_, layout_, site, type, blocks[id][index]));
    }
    costs.capacity = std::min(costs.capacity, static_cast<double>(*type.memory_bytes));
    if (layout_.pipeline == 1) continue;

    // Without sequence parallelism, every tensor rank passes the whole activation. An interleaved
    // schedule passes so many that it splits them instead, and gathers them on arrival.
    const double scale = job_.calibration.communication;
    for (const int interleaved : {0, 1}) {
      const bool regathers = interleaved == 1 && !*layout_.sequence_parallel;
      const int shares = regathers || *layout_.sequence_parallel ? layout_.tensor : 1;
      const Traffic crossing = {.bytes = 2 * crossing_bytes_ / shares, .messages = 2};
      const double gather = regathers
                                ? job_.overheads.Seconds(Collective::kAllGather, crossing_bytes_,
                                                         site.Group(1, layout_.tensor), type)
                                : 0;
      const auto raise = [&](double& seconds, const Link& link) {
        seconds = std::max(seconds, scale * (TransferSeconds(crossing, link) + gather));
      };
      raise(costs.local_seconds[interleaved], LocalLink(type));
      raise(costs.remote_seconds[interleaved], NetworkLink(type));
    }
    if (job_.shape->tied_embeddings) {
      const Traffic tie = job_.workload.GradientAllReduce(blocks[id][0].dense.trained.elements, 2);
      const Link link = arrangement_.next_is_remote.back() ? NetworkLink(type) : LocalLink(type);
      costs.tied_seconds = std::max(costs.tied_seconds, scale * TransferSeconds(tie, link));
    }
  }
  if (job_.shape->tied_embeddings && layout_.pipeline == 1) {
    // The head holds the one table. The embedding keeps its learned positions.
    const auto positions = static_cast<double>(job_.shape->learned_positions);
    const double kept =
        positions / (positions + static_cast<double>(job_.shape->vocab_size) / layout_.tensor);
    StageCost& embedding = costs.blocks[0];
    for (double* figure : {&embedding.synchronization, &embedding.optimizer, &embedding.parameters,
                           &embedding.gradients, &embedding.state, &embedding.copies}) {
      *figure *= kept;
    }
  }
  return costs;
}

StageCost Evaluator::Base(const Pipelining& pipelining, const SiteCosts& site, int rank) const {
  StageCost cost;
  const int last = pipelining.ranks - 1;
  if (rank == 0) {
    cost.Add(site.blocks.front(), 1);
    cost.Keep(site.blocks.front(), pipelining.PartsInFlight(0), pipelining.PartsDeferred(0));
  }
  if (rank == last) {
    cost.Add(site.blocks.back(), 1);
    cost.Keep(site.blocks.back(), pipelining.LastPartInFlight(), pipelining.PartsDeferred(last));
  }
  if (last == 0) return cost;
  if (rank == 0 || rank == last) cost.synchronization += site.tied_seconds;
  const auto seconds = [&](int from) {
    return (arrangement_.next_is_remote[from]
                ? site.remote_seconds
                : site.local_seconds)[pipelining.virtual_stages > 1 ? 1 : 0];
  };
  cost.communication +=
      (pipelining.virtual_stages - (rank == 0 ? 1 : 0)) * seconds(rank == 0 ? last : rank - 1) +
      (pipelining.virtual_stages - (rank == last ? 1 : 0)) * seconds(rank);
  cost.buffers = std::max(cost.buffers, 2 * crossing_bytes_);
  return cost;
}

Estimate Evaluator::Score(const Pipelining& pipelining, std::span<const int> layers) const {
  absl::InlinedVector<int, 256> starts(layers.size() + 1);
  std::partial_sum(layers.begin(), layers.end(), starts.begin() + 1);
  StepTotals totals(job_.calibration);
  int rank = 0;
  for (const SiteCosts& site : sites_) {
    for (const int end = rank + site.stages; rank < end; ++rank) {
      StageCost cost = Base(pipelining, site, rank);
      StageCost largest;
      for (size_t part = rank; part < layers.size(); part += pipelining.ranks) {
        Held stash;
        Held deferred;
        for (size_t kind = 0; kind < layers_before_.size(); ++kind) {
          const int count =
              layers_before_[kind][starts[part + 1]] - layers_before_[kind][starts[part]];
          cost.Add(site.blocks[kind + 1], count);
          stash.Add(site.blocks[kind + 1].stash, count);
          deferred.Add(site.blocks[kind + 1].deferred, count);
        }
        largest.stash.Raise(stash);
        largest.deferred.Raise(deferred);
      }
      cost.Keep(largest, pipelining.PartsInFlight(rank), pipelining.PartsDeferred(rank));
      totals.AddStage(cost, site.capacity);
    }
  }
  return totals.Finish(pipelining.micro_batches, pipelining.BubbleShare(deferrable_));
}

void Evaluator::FindLeast() {
  const auto layers = static_cast<double>(job_.shape->layers);
  const double most_layers = std::ceil(layers / layout_.pipeline);
  double layer_finish = kInfinity;
  double layers_per_second = 0;
  for (SiteCosts& site : sites_) {
    double own = kInfinity;
    for (size_t kind = 1; kind + 1 < site.blocks.size(); ++kind) {
      own = std::min(own, site.blocks[kind].seconds());
      layer_finish = std::min(layer_finish, site.blocks[kind].finish());
      site.dearest_layer.Raise(site.blocks[kind]);
    }
    layers_per_second += site.stages / own;
    least_.layer_seconds = std::min(least_.layer_seconds, own);
    const auto& crossings = arrangement_.all_remote ? site.remote_seconds : site.local_seconds;
    for (const int interleaved : {0, 1}) {
      least_.crossing_seconds[interleaved] =
          std::min(least_.crossing_seconds[interleaved], crossings[interleaved]);
    }
  }
  least_.slowest_seconds = std::max(most_layers * least_.layer_seconds, layers / layers_per_second);
  least_.finish_seconds = most_layers * layer_finish;
}

void Evaluator::DropWeights() {
  const auto drop = [](StageCost& cost) {
    cost.parameters = cost.gradients = cost.state = cost.copies = 0;
  };
  for (SiteCosts& site : sites_) {
    std::ranges::for_each(site.blocks, drop);
    drop(site.dearest_layer);
    site.dearest_layer.parameters = 1;  // `Balance` divides by it.
  }
  least_.finish_seconds = 0;
}

// What every rank pays to pass activations on.
double Evaluator::LeastCrossings(const Pipelining& pipelining) const {
  return (2 * pipelining.virtual_stages - 1) *
         least_.crossing_seconds[pipelining.virtual_stages > 1 ? 1 : 0];
}

double Evaluator::LeastSum(const Pipelining& pipelining) const {
  return static_cast<double>(job_.shape->layers) * least_.layer_seconds +
         sites_.back().blocks.back().seconds() + pipelining.ranks * LeastCrossings(pipelining);
}

double Evaluator::LowerBound(const Pipelining& pipelining, bool finish) const {
  const double sum = LeastSum(pipelining);
  const double slowest = std::max({LeastCrossings(pipelining) + least_.slowest_seconds,
                                   sum / pipelining.ranks, sites_.back().blocks.back().seconds()});
  // Another ZeRO stage only lowers the deferrable share.
  return StepSeconds(pipelining.micro_batches, pipelining.BubbleShare(deferrable_), sum, slowest,
                     finish ? least_.finish_seconds : 0);
}

std::vector<int> Evaluator::Balance(const Pipelining& pipelining, double max_step) const {
  struct Rank {
    double seconds;
    double layer_seconds;
    int layers;
    int most_layers;
  };
  const int chunks = pipelining.virtual_stages;
  const int last = pipelining.ranks - 1;
  const auto total = static_cast<int>(job_.shape->layers);
  const double bubble = pipelining.BubbleShare(deferrable_);
  double max_seconds = kInfinity;
  if (layers_before_.size() == 1 && pipelining.micro_batches > bubble) {
    max_seconds = (max_step - least_.finish_seconds - bubble * LeastSum(pipelining)) /
                  (pipelining.micro_batches - bubble);
  }
  const auto in_time = [&](double base_seconds, const StageCost& layer) {
    return static_cast<int>(
        std::clamp<double>((max_seconds - base_seconds) / layer.seconds(), 0, total));
  };
  // The layers that the ranks could take beyond the model's. It falls as each rank is looked at.
  int spare = -total;
  for (const SiteCosts& site : sites_)
    spare += site.stages * in_time(LeastCrossings(pipelining), site.dearest_layer);
  if (spare < 0) return {};

  absl::InlinedVector<Rank, 64> ranks;
  int left = total;
  for (const SiteCosts& site : sites_) {
    const StageCost& layer = site.dearest_layer;
    const double allowance = job_.calibration.Allowance(site.capacity);
    const int hoped = in_time(LeastCrossings(pipelining), layer);
    for (int index = 0; index < site.stages; ++index) {
      const auto rank = static_cast<int>(ranks.size());
      const StageCost base = Base(pipelining, site, rank);
      if (base.peak() > allowance) return {};
      const double free = std::max(
          0.0, allowance - base.peak() - std::max(0.0, layer.working.bytes - base.working.bytes) -
                   std::max(0.0, layer.buffers - base.buffers));
      // Every part is counted as large as the largest, which grows with each round of layers.
      const double round_stash =
          static_cast<double>(pipelining.PartsInFlight(rank)) * layer.stash.bytes +
          static_cast<double>(pipelining.PartsDeferred(rank)) * layer.deferred.bytes;
      const double round = chunks * layer.resident() + round_stash;
      const double rounds = std::floor(free / round);
      const double more =
          std::max(0.0, std::floor((free - rounds * round - round_stash) / layer.resident()));
      const auto most = static_cast<int>(
          std::min<double>(in_time(base.seconds(), layer), rounds * chunks + more));
      const int least = std::max(0, chunks - (rank == 0 ? 1 : 0) - (rank == last ? 1 : 0));
      spare -= hoped - most;
      left -= least;
      if (most < least || spare < 0 || left < 0) return {};
      ranks.push_back({base.seconds() + least * layer.seconds(), layer.seconds(), least, most});
    }
  }

  // Each layer goes where it ends soonest. Ties go to the later rank, which keeps less in flight.
  std::priority_queue<std::pair<double, int>> next;
  const auto offer = [&](int rank) {
    const Rank& each = ranks[rank];
    if (each.layers < each.most_layers) next.emplace(-(each.seconds + each.layer_seconds), rank);
  };
  for (int rank = 0; rank <= last; ++rank) offer(rank);
  for (; left > 0; --left) {
    const int rank = next.top().second;
    next.pop();
    ranks[rank].seconds += ranks[rank].layer_seconds;
    ++ranks[rank].layers;
    offer(rank);
  }
  std::vector<int> layers(static_cast<size_t>(chunks) * pipelining.ranks);
  for (int rank = 0; rank <= last; ++rank) {
    for (int chunk = 0; chunk < chunks; ++chunk) {
      // The parts with the embedding and the head are the lighter ones.
      const int place = rank == 0 ? chunks - 1 - chunk : chunk;
      layers[chunk * pipelining.ranks + rank] =
          ranks[rank].layers / chunks + (place < ranks[rank].layers % chunks ? 1 : 0);
    }
  }
  return layers;
}

absl::StatusOr<Candidate> Evaluate(const Job& job, const Pools& pools, BlockPricer& pricer,
                                   Layout layout, bool list_devices) {
  const auto& blocks = pricer.Price(layout);
  if (!blocks.ok()) return blocks.status();
  if (layout.layers.empty())
    layout.layers =
        EvenLayers(static_cast<int>(job.shape->layers), static_cast<int>(layout.parts()));
  Candidate best;
  const Arrangement* chosen = nullptr;
  const auto rank = [](const Estimate& estimate) {
    return std::tuple(!estimate.fits, estimate.step_seconds);
  };
  const std::vector<Arrangement> arrangements =
      pools.Arrange(layout.pipeline, static_cast<int>(layout.stage_devices()));
  for (const Arrangement& arrangement : arrangements) {
    const Estimate estimate = Evaluator(job, layout, arrangement, *blocks, pricer.layers_before())
                                  .Score(layout.PipeliningOf(job.batch), layout.layers);
    if (chosen != nullptr && rank(estimate) >= rank(best.estimate)) continue;
    best.estimate = estimate;
    chosen = &arrangement;
  }
  if (list_devices) best.devices = pools.DevicesOf(*chosen);
  best.layout = std::move(layout);
  return best;
}

}  // namespace shardplan::autotune
