#include "core/cost/overheads.h"

namespace shardplan {

Overheads Overheads::Fitted() {
  return {.kernel_dispatch_seconds = 120e-6,
          .collective_dispatch_seconds = 460e-6,
          .pipeline_dispatch_slowdown = 1.9,
          .collective_start_seconds = 290e-6,
          .ring_hop_seconds = 71e-6,
          .network_efficiency = 0.5,
          .weight_slowdown = 7.3,
          .hidden_tensor_share = 0.54,
          .hidden_prefetch_share = 0.42,
          .hidden_step_share = 0.6};
}

double Overheads::Seconds(Collective kind, double bytes, CollectiveGroup group,
                          const DeviceType& type) const {
  if (group.members == 1 || bytes == 0) return 0;
  const auto seconds = [&](double size, int members, int in_host) {
    if (members == 1) return 0.0;
    return CollectiveSeconds(kind, CollectiveTraffic(kind, size, members), members, in_host, type);
  };
  const int hosts = group.members / group.in_host;
  if (hosts == 1 || kind == Collective::kAllToAll) {
    return collective_start_seconds + seconds(bytes, group.members, group.in_host);
  }
  // Inside each host, then each member's share between hosts.
  return collective_start_seconds + seconds(bytes, group.in_host, group.in_host) +
         seconds(bytes / group.in_host / network_efficiency, hosts, 1);
}

double Overheads::RingSeconds(Collective kind, CollectiveGroup group) const {
  constexpr int kLongestRing = 128;  // An assumption: a larger group works over a tree.
  if (group.in_host == group.members) return 0;
  const int laps = kind == Collective::kAllReduce ? 2 : 1;
  return laps * std::min(group.members, kLongestRing) * ring_hop_seconds;
}

}  // namespace shardplan
