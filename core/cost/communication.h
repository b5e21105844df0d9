// What it costs to move bytes between devices.
#pragma once

#include <span>

#include "core/hardware/cluster.h"

namespace shardplan {

// Messages that one device sends or receives, one after another.
struct Traffic {
  double bytes = 0;
  double messages = 0;

  void operator+=(const Traffic& other) {
    bytes += other.bytes;
    messages += other.messages;
  }
};

inline double TransferSeconds(const Traffic& traffic, const Link& link) {
  return traffic.bytes / link.bytes_per_second + traffic.messages * link.latency_seconds;
}

// The lower rate and the longer latency.
Link Slower(const Link& a, const Link& b);
// The higher rate and the shorter latency.
Link Faster(const Link& a, const Link& b);

// What a device pays to reach a peer in its own host.
Link LocalLink(const DeviceType& type);

// What a device pays to reach other hosts: its own link, or its share of the network if less. In a
// collective, the `members` that one host has pool their shares.
Link NetworkLink(const DeviceType& type, int members = 1);

// What a device pays in a gather or a reduction, if its host can hold so many of the members.
inline Link MemberLink(const DeviceType& type, int members, int members_in_host) {
  return members <= members_in_host ? LocalLink(type) : NetworkLink(type, members_in_host);
}
// The link that paces a collective over these distinct devices.
Link GroupLink(const Cluster& cluster, std::span<const DeviceId> devices);

// What each of `members` devices pays to all-reduce a buffer: the bytes of a ring, the latency of
// a tree.
Traffic AllReduceTraffic(double bytes, int members);

}  // namespace shardplan
