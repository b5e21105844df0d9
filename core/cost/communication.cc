#include "core/cost/communication.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace shardplan {

Link Slower(const Link& a, const Link& b) {
  return {std::min(a.bytes_per_second, b.bytes_per_second),
          std::max(a.latency_seconds, b.latency_seconds)};
}

Link Faster(const Link& a, const Link& b) {
  return {std::max(a.bytes_per_second, b.bytes_per_second),
          std::min(a.latency_seconds, b.latency_seconds)};
}

Link LocalLink(const DeviceType& type) { return type.link.value_or(Link()); }

Link NetworkLink(const DeviceType& type, int members) {
  return Slower(LocalLink(type),
                {type.network.bytes_per_second * members, type.network.latency_seconds});
}

Link GroupLink(const Cluster& cluster, std::span<const DeviceId> devices) {
  std::vector<DeviceId> sorted(devices.begin(), devices.end());
  std::ranges::sort(sorted);
  const auto members = static_cast<int>(sorted.size());
  Link link;
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto last = std::find_if(first, sorted.end(), [&](DeviceId device) {
      return cluster.devices[device].host != cluster.devices[*first].host;
    });
    const auto in_host = static_cast<int>(last - first);
    for (; first != last; ++first) {
      link = Slower(link, MemberLink(cluster.TypeOf(*first), members, in_host));
    }
  }
  return link;
}

Traffic AllReduceTraffic(double bytes, int members) {
  if (bytes == 0) return {};
  return {.bytes = 2 * bytes * (members - 1) / members,
          .messages = 2.0 * std::bit_width(static_cast<unsigned>(members - 1))};
}

}  // namespace shardplan
