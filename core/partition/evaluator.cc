#include "core/partition/evaluator.h"

#include <algorithm>
#include <map>

#include "core/base/limits.h"
#include "core/cost/communication.h"

namespace shardplan {
namespace {

void Raise(double& figure, double value) { figure = std::max(figure, value); }

}  // namespace

Split::Split(const Problem& problem, const Table<NodeId, PartId>& part_of, int part_count,
             MemoryReplay& replay)
    : problem_(problem), replay_(replay), contents_(part_count) {
  nodes_ = Lists<PartId, NodeId>::Collect(part_count, [&](const auto& emit) {
    for (const NodeId node : part_of.ids()) emit(part_of[node], node);
  });
  valid_ = CheckStructure(part_of);
  if (!valid_) return;
  FindCrossings(part_of);
  FindWeights();
}

bool Split::CheckStructure(const Table<NodeId, PartId>& part_of) {
  if (problem_.parts != 0 && nodes_.size() != problem_.parts) return false;
  for (const PartId part : nodes_.ids()) {
    if (nodes_[part].empty()) return false;
  }
  const Units& units = problem_.units;
  for (const UnitId unit : units.ids()) {
    const PartId part = part_of[units.nodes[unit][0]];
    FixedId& fixed = contents_[part].fixed;
    for (const NodeId node : units.nodes[unit]) {
      if (part_of[node] != part) return false;
      if (!problem_.fixed_of[node].valid()) continue;
      if (fixed.valid() && fixed != problem_.fixed_of[node]) return false;
      fixed = problem_.fixed_of[node];
    }
    for (const UnitId before : units.predecessors[unit]) {
      if (part_of[units.nodes[before][0]] > part) return false;
    }
  }
  return true;
}

void Split::FindCrossings(const Table<NodeId, PartId>& part_of) {
  const Graph& graph = problem_.graph;
  for (const TensorId tensor : graph.tensors.ids()) {
    const NodeId writer = graph.tensors[tensor].writer;
    if (!writer.valid()) continue;
    std::vector<PartId> to;
    for (const NodeId reader : graph.readers[tensor]) {
      if (part_of[reader] != part_of[writer]) to.push_back(part_of[reader]);
    }
    if (to.empty()) continue;
    std::ranges::sort(to);
    to.erase(std::unique(to.begin(), to.end()), to.end());
    contents_[part_of[writer]].sent.push_back(tensor);
    for (const PartId part : to) contents_[part].received.push_back(tensor);
    crossings_.push_back({.tensor = tensor, .from = part_of[writer], .to = std::move(to)});
  }
}

void Split::FindWeights() {
  if (!problem_.workload.training) return;
  const Graph& graph = problem_.graph;
  Table<TensorId, PartId> last_holder(graph.tensors.size());
  std::map<TensorId, TiedWeight> tied;
  for (const PartId part : nodes_.ids()) {
    for (const NodeId node : nodes_[part]) {
      for (const TensorId weight : graph.weights[node]) {
        const PartId earlier = std::exchange(last_holder[weight], part);
        if (earlier == part) continue;
        const Parameters trained = problem_.workload.Trained(graph.tensors[weight]);
        contents_[part].trained += trained;
        if (!earlier.valid()) continue;
        tied.try_emplace(weight, TiedWeight{.elements = trained.elements, .holders = {earlier}})
            .first->second.holders.push_back(part);
      }
    }
  }
  for (auto& entry : tied) tied_weights_.push_back(std::move(entry.second));
}

bool Split::CheckPlacement(const Placement& placement) {
  if (placement.size() != nodes_.size()) return false;
  const auto replicas = std::ssize(placement[PartId(0)]);
  if (replicas == 0 || (problem_.replicas != 0 && replicas != problem_.replicas)) return false;
  if (problem_.workload.training && replicas > problem_.workload.micro_batches) return false;
  Table<DeviceId, bool> taken(problem_.cluster.devices.size());
  for (const PartId part : placement.ids()) {
    if (std::ssize(placement[part]) != replicas) return false;
    if (const FixedId fixed = contents_[part].fixed; fixed.valid()) {
      const std::vector<DeviceId>& required = problem_.fixed_parts[fixed].devices;
      if (!required.empty() && required != placement[part]) return false;
    }
    for (const DeviceId device : placement[part]) {
      if (taken[device] || !problem_.cluster.devices[device].available) return false;
      taken[device] = true;
      if (!LoadOn(part, device).supported) return false;
    }
  }
  return true;
}

Split::Load& Split::LoadOn(PartId part, DeviceId device) {
  const ProcessorId processor = problem_.processor_of[problem_.cluster.devices[device].type];
  const auto [entry, added] = loads_.try_emplace({part.value(), processor.value()});
  Load& load = entry->second;
  if (!added) return load;
  for (const NodeId node : nodes_[part]) {
    const NodeCost& cost = problem_.costs[processor][node];
    load.supported &= cost.supported;
    load.seconds += cost.seconds();
    load.backward_seconds += cost.backward_seconds;
    if (IsRecomputed(problem_.graph.nodes[node])) load.recompute_seconds += cost.forward_seconds;
  }
  return load;
}

void Split::ScoreMemory(PartId part, const std::vector<DeviceId>& devices, PartScore& score) {
  const PartView view = {
      .nodes = nodes_[part], .received = contents_[part].received, .sent = contents_[part].sent};
  double worst = -kInfinity;
  for (const DeviceId device : devices) {
    const DeviceTypeId type = problem_.cluster.devices[device].type;
    Load& load = LoadOn(part, device);
    std::optional<Footprint>& footprint = score.recomputes ? load.recomputing : load.keeping;
    if (!footprint) {
      footprint = replay_.Run(view, problem_.costs[problem_.processor_of[type]], score.recomputes);
    }
    const double excess = footprint->Peak(score.in_flight) - problem_.Capacity(type);
    if (excess <= worst) continue;
    worst = excess;
    score.footprint = *footprint;
    score.capacity = problem_.Capacity(type);
  }
}

void Split::AddReplicaTraffic(const Placement& placement, int replica,
                              Table<PartId, double>& transfers, Table<PartId, double>& ties) const {
  const Cluster& cluster = problem_.cluster;
  const auto host = [&](PartId part) { return cluster.devices[placement[part][replica]].host; };
  const auto price = [&](PartId part, const Traffic& traffic, bool across_hosts) {
    const DeviceType& type = cluster.TypeOf(placement[part][replica]);
    return TransferSeconds(traffic, across_hosts ? NetworkLink(type) : LocalLink(type));
  };
  for (const Crossing& crossing : crossings_) {
    const Traffic traffic = problem_.workload.Crossing(problem_.graph.tensors[crossing.tensor]);
    bool leaves_host = false;
    for (const PartId to : crossing.to) {
      const bool across_hosts = host(to) != host(crossing.from);
      transfers[to] += price(to, traffic, across_hosts);
      leaves_host |= across_hosts;
    }
    transfers[crossing.from] += price(crossing.from, traffic, leaves_host);
  }
  for (const TiedWeight& weight : tied_weights_) {
    const Traffic traffic = problem_.workload.GradientAllReduce(
        weight.elements, static_cast<int>(weight.holders.size()));
    const bool across_hosts = std::ranges::any_of(
        weight.holders, [&](PartId part) { return host(part) != host(weight.holders[0]); });
    for (const PartId part : weight.holders) ties[part] += price(part, traffic, across_hosts);
  }
}

std::optional<Score> Split::ScoreOn(const Placement& placement) {
  if (!valid_ || !CheckPlacement(placement)) return std::nullopt;
  const Workload& workload = problem_.workload;
  const int part_count = placement.size();
  const auto replicas = static_cast<int>(placement[PartId(0)].size());

  Score score;
  score.parts = Table<PartId, PartScore>(part_count);
  Table<PartId, Link> replica_links(part_count);
  for (const PartId id : placement.ids()) {
    PartScore& part = score.parts[id];
    const RecomputePolicy policy = problem_.PolicyOf(contents_[id].fixed);
    part.in_flight = workload.InFlight(replicas, part_count - 1 - id.value());
    part.recomputes = policy == RecomputePolicy::kAlways;
    ScoreMemory(id, placement[id], part);
    if (part.excess_bytes() > 0 && policy == RecomputePolicy::kIfNeeded) {
      PartScore recomputing = part;
      recomputing.recomputes = true;
      ScoreMemory(id, placement[id], recomputing);
      if (recomputing.excess_bytes() < part.excess_bytes()) part = recomputing;
    }
    score.fits &= part.excess_bytes() <= 0;
    if (replicas > 1) replica_links[id] = GroupLink(problem_.cluster, placement[id]);
  }

  Table<PartId, double> part_seconds(part_count);
  double finish = 0;
  for (int replica = 0; replica < replicas; ++replica) {
    Table<PartId, double> transfers(part_count);
    Table<PartId, double> ties(part_count);
    AddReplicaTraffic(placement, replica, transfers, ties);
    for (const PartId id : placement.ids()) {
      PartScore& part = score.parts[id];
      const DeviceId device = placement[id][replica];
      const Load& load = LoadOn(id, device);
      const Parameters& trained = contents_[id].trained;
      const double compute = load.seconds + (part.recomputes ? load.recompute_seconds : 0);
      const double synchronization =
          ties[id] + workload.ExposedAllReduceSeconds(trained.elements, replicas, replica_links[id],
                                                      load.backward_seconds);
      const double optimizer =
          workload.OptimizerSeconds(trained, problem_.cluster.TypeOf(device).processor);
      Raise(part.compute_seconds, compute);
      Raise(part.backward_seconds,
            load.backward_seconds + (part.recomputes ? load.recompute_seconds : 0));
      Raise(part.transfer_seconds, transfers[id]);
      Raise(part.synchronization_seconds, synchronization);
      Raise(part.optimizer_seconds, optimizer);
      Raise(part_seconds[id], compute + transfers[id]);
      Raise(finish, synchronization + optimizer);
    }
  }
  double sum = 0;
  for (const double seconds : part_seconds) sum += seconds;
  const double slowest = std::ranges::max(part_seconds);
  score.objective = Objective(workload, replicas)(sum, slowest, finish);
  score.bottleneck_seconds = slowest / replicas;
  return score;
}

}  // namespace shardplan
