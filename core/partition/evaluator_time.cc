// What each part takes, and what they take together under each goal.
#include <algorithm>
#include <map>

#include "core/cost/communication.h"
#include "core/cost/cores.h"
#include "core/cost/rank_schedule.h"
#include "core/partition/evaluator.h"

namespace shardplan {
namespace {

void Raise(double& figure, double value) { figure = std::max(figure, value); }

// The host that has all the devices, or else a number that no other part has.
int CommonHost(const Cluster& cluster, PartId part, const std::vector<DeviceId>& devices) {
  return cluster.SpansHosts(devices) ? -1 - part.value() : cluster.devices[devices[0]].host.value();
}

}  // namespace

void Split::AddReplicaTraffic(const Layout& layout, const Table<PartId, int>& hosts, int replica,
                              Table<PartId, double>& transfers, Table<PartId, double>& ties) const {
  const auto price = [&](PartId part, const Traffic& traffic, bool across_hosts) {
    const std::vector<DeviceId>& devices = layout.placement[part];
    const DeviceType& type = problem_.cluster.TypeOf(devices[replica % devices.size()]);
    return TransferSeconds(traffic, across_hosts ? NetworkLink(type) : LocalLink(type));
  };
  // Whether this is the first time that the tensor is seen on the part's device.
  Table<PartId, int> last_seen(hosts.size(), -1);
  int tensor = 0;
  const auto is_new_at = [&](PartId part) {
    return std::exchange(last_seen[layout.leaders[part]], tensor) != tensor;
  };
  for (const Crossing& crossing : crossings_) {
    ++tensor;
    is_new_at(crossing.from);
    const Traffic traffic = problem_.workload.Crossing(problem_.graph.tensors[crossing.tensor]);
    bool leaves_device = false;
    bool leaves_host = false;
    for (const PartId to : crossing.to) {
      if (!is_new_at(to)) continue;
      const bool across_hosts = hosts[to] != hosts[crossing.from];
      transfers[to] += price(to, traffic, across_hosts);
      leaves_device = true;
      leaves_host |= across_hosts;
    }
    if (leaves_device) transfers[crossing.from] += price(crossing.from, traffic, leaves_host);
  }
  std::vector<PartId> holders;
  for (const TiedWeight& weight : tied_weights_) {
    ++tensor;
    holders.clear();
    std::ranges::copy_if(weight.holders, std::back_inserter(holders), is_new_at);
    const Traffic traffic =
        problem_.workload.GradientAllReduce(weight.elements, static_cast<int>(holders.size()));
    const bool across_hosts =
        std::ranges::any_of(holders, [&](PartId part) { return hosts[part] != hosts[holders[0]]; });
    for (const PartId part : holders) ties[part] += price(part, traffic, across_hosts);
  }
}

// Also gives each part's time for a micro-batch, and the longest that a device takes after its
// last.
void Split::ScoreParts(const Layout& layout, Score& score, Table<PartId, double>& seconds,
                       double& finish_seconds) {
  const Cluster& cluster = problem_.cluster;
  const Workload& workload = problem_.workload;
  const Placement& placement = layout.placement;
  const int part_count = placement.size();
  Table<PartId, Link> replica_links(part_count);
  Table<PartId, int> hosts(part_count);
  for (const PartId id : placement.ids()) {
    if (placement[id].size() > 1) replica_links[id] = GroupLink(cluster, placement[id]);
    // Where the counts differ, any replica of a part talks to any of the next.
    if (!layout.even) hosts[id] = CommonHost(cluster, id, placement[id]);
  }

  for (int replica = 0; replica < layout.most_replicas; ++replica) {
    for (const PartId id : placement.ids()) {
      if (layout.even) hosts[id] = cluster.devices[placement[id][replica]].host.value();
    }
    Table<PartId, double> transfers(part_count);
    Table<PartId, double> ties(part_count);
    AddReplicaTraffic(layout, hosts, replica, transfers, ties);
    Table<PartId, double> busy(part_count);
    Table<PartId, double> finishing(part_count);
    for (const PartId id : placement.ids()) {
      const auto replicas = static_cast<int>(placement[id].size());
      if (replica >= replicas) continue;
      PartScore& part = score.parts[id];
      const DeviceType& type = cluster.TypeOf(placement[id][replica]);
      const Load& load = LoadOn(id, placement[id][replica]);
      const Parameters& trained = contents_[id].trained;
      const double again = part.recomputes ? load.recompute_seconds : 0;
      const double compute = (load.seconds + again) * ThreadSlowdown(type, part.threads);
      const double synchronization =
          ties[id] + workload.ExposedAllReduceSeconds(trained.elements, replicas, replica_links[id],
                                                      load.backward_seconds);
      const double optimizer = workload.OptimizerSeconds(trained, type.processor);
      Raise(part.compute_seconds, compute);
      Raise(part.backward_seconds, load.backward_seconds + again);
      Raise(part.transfer_seconds, transfers[id]);
      Raise(part.synchronization_seconds, synchronization);
      Raise(part.optimizer_seconds, optimizer);
      Raise(seconds[id], compute + transfers[id]);
      const PartId leader = layout.leaders[id];
      Raise(score.bottleneck_seconds, (busy[leader] += compute + transfers[id]) / replicas);
      Raise(finish_seconds, finishing[leader] += synchronization + optimizer);
    }
  }
}

// From the first forward pass of a training step to the last backward one.
double Split::PipelineSeconds(const Layout& layout, const Score& score,
                              const Table<PartId, double>& seconds) const {
  if (!layout.rounds) {
    double sum = 0;
    double rest = 0;
    for (const PartId id : seconds.ids()) {
      const Objective objective(problem_.workload, static_cast<int>(layout.placement[id].size()));
      sum += seconds[id];
      Raise(rest, objective.slowest_weight * seconds[id]);
    }
    return sum + rest;
  }
  std::vector<PassSeconds> passes;
  for (const PartId id : seconds.ids()) {
    const PartScore& part = score.parts[id];
    const NodeCosts& costs = problem_.costs[problem_.ProcessorOf(layout.placement[id][0])];
    const double deferrable = DeferrableSeconds(problem_.graph, costs, nodes_[id]);
    passes.push_back(
        TimePasses(part.compute_seconds, part.backward_seconds, part.transfer_seconds, deferrable));
  }
  return ScheduleSeconds(*layout.rounds, passes);
}

// Starts each part of a single pass as soon as it can, and returns when the last one ends.
double Split::LatencySeconds(const Layout& layout, Score& score) const {
  std::map<PartId, CorePool> pools;
  double latest = 0;
  for (const PartId id : layout.placement.ids()) {
    PartScore& part = score.parts[id];
    const int cores = problem_.cluster.TypeOf(layout.placement[id][0]).cores;
    CorePool& pool = pools.try_emplace(layout.leaders[id], cores).first->second;
    Raise(part.start_seconds, pool.FreeAt(part.threads));
    const double end = part.start_seconds + part.compute_seconds + part.transfer_seconds;
    pool.Run(part.threads, part.start_seconds + part.transfer_seconds, end);
    Raise(latest, end);
    for (const TensorId tensor : contents_[id].sent) {
      for (const PartId to : CrossingOf(tensor).to) Raise(score.parts[to].start_seconds, end);
    }
  }
  return latest;
}

}  // namespace shardplan
