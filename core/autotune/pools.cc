#include "core/autotune/pools.h"

#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/errors.h"
#include "core/cost/operator_time.h"

namespace shardplan::autotune {
namespace {

constexpr int kMaxPools = 32;

using Shares = absl::InlinedVector<Arrangement::Share, 2>;

// Draws on the pools in order, in multiples of `unit`. Empty if they do not have enough.
Shares Draw(const std::vector<Pool>& pools, const std::vector<int>& order, int devices, int unit) {
  Shares shares;
  for (const int pool : order) {
    const int taken = std::min(devices, pools[pool].count / unit * unit);
    if (taken > 0) shares.push_back({pool, taken});
    devices -= taken;
  }
  return devices == 0 ? shares : Shares();
}

}  // namespace

absl::StatusOr<Pools> Pools::Of(const Cluster& cluster) {
  std::map<std::pair<DeviceTypeId, int>, std::vector<DeviceId>> members;
  const std::vector<DeviceId> available = cluster.AvailableDevices();
  const auto host = [&](DeviceId device) { return cluster.devices[device].host; };
  for (auto first = available.begin(); first != available.end();) {
    std::map<DeviceTypeId, std::vector<DeviceId>> by_type;
    for (const HostId own = host(*first); first != available.end() && host(*first) == own;
         ++first) {
      by_type[cluster.devices[*first].type].push_back(*first);
    }
    for (const auto& [type, devices] : by_type) {
      std::vector<DeviceId>& pool = members[{type, devices.size()}];
      pool.append_range(devices);
    }
  }
  if (members.size() > kMaxPools) {
    return LimitExceeded(
        "inventory.hosts",
        absl::StrCat("has ", members.size(), " sets of devices that differ in their figures or ",
                     "in how many a host has; the limit for a job is ", kMaxPools));
  }
  Pools pools;
  pools.one_host_ = host(available.front()) == host(available.back());
  for (auto& [key, devices] : members) {
    const auto count = static_cast<int>(devices.size());
    pools.pools_.push_back(
        {.type = key.first, .per_host = key.second, .count = count, .devices = std::move(devices)});
  }
  const auto room = [&](const Pool& pool) {
    return cluster.types[pool.type].memory_bytes.value_or(0);
  };
  std::ranges::stable_sort(pools.pools_, {}, [&](const Pool& pool) {
    const DeviceType& type = cluster.types[pool.type];
    return std::tuple(OperatorSeconds({.flops = 1e18}, type.processor), -pool.per_host, -room(pool),
                      -type.network.bytes_per_second);
  });
  std::vector<int> order(members.size());
  std::iota(order.begin(), order.end(), 0);
  pools.orders_.push_back(order);
  std::ranges::stable_sort(order, {}, [&](int pool) { return -room(pools.pools_[pool]); });
  if (order != pools.orders_[0]) pools.orders_.push_back(order);
  return pools;
}

Pools Pools::Imagined(int64_t devices) const {
  Pools more;
  const auto factor = static_cast<int>((devices - 1) / device_count() + 1);
  for (const Pool& pool : pools_)
    more.pools_.push_back({pool.type, pool.per_host, pool.count * factor, {}});
  more.orders_ = orders_;
  more.one_host_ = one_host_ && factor == 1;
  return more;
}

Pools Pools::Roomiest() const {
  Pools one = *this;
  one.pools_ = {pools_[orders_.back()[0]]};
  one.orders_ = {{0}};
  return one;
}

int64_t Pools::device_count() const {
  int64_t count = 0;
  for (const Pool& pool : pools_) count += pool.count;
  return count;
}

std::vector<Arrangement> Pools::Arrange(int stages, int stage_devices) const {
  std::vector<Arrangement> arrangements;
  for (const std::vector<int>& order : orders_) {
    Shares shares = Draw(pools_, order, stages * stage_devices, stage_devices);
    if (shares.empty()) shares = Draw(pools_, order, stages * stage_devices, 1);
    const int directions = shares.size() > 1 && stages > 1 ? 2 : 1;
    for (int direction = 0; direction < directions; ++direction) {
      Arrangement arrangement = Place(shares, stages, stage_devices);
      if (!std::ranges::contains(arrangements, arrangement))
        arrangements.push_back(std::move(arrangement));
      std::ranges::reverse(shares);
    }
  }
  return arrangements;
}

Arrangement Pools::Place(Shares shares, int stages, int stage_devices) const {
  Arrangement arrangement = {
      .shares = std::move(shares), .sites = {}, .next_is_remote = std::vector(stages, !one_host_)};
  const Shares& all = arrangement.shares;
  size_t share = 0;
  int share_start = 0;
  for (int stage = 0; stage < stages;) {
    const int start = stage * stage_devices;
    while (share_start + all[share].devices <= start) share_start += all[share++].devices;
    const Pool& first = pools_[all[share].pool];
    const int whole_stages = (share_start + all[share].devices - start) / stage_devices;
    Site& site = arrangement.sites.emplace_back(
        Site{.types = {}, .host_devices = 0, .stages = std::max(1, whole_stages)});
    int end = share_start;
    for (size_t each = share; end < start + stage_devices; end += all[each++].devices) {
      const Pool& pool = pools_[all[each].pool];
      if (!std::ranges::contains(site.types, pool.type)) site.types.push_back(pool.type);
      site.host_devices = std::gcd(site.host_devices, std::gcd(pool.per_host, end));
    }
    if (one_host_ || (whole_stages > 0 && all[share].devices <= first.per_host))
      site.host_devices = stage_devices;
    for (int index = 0; index + 1 < whole_stages && 2 * stage_devices <= first.per_host; ++index) {
      const int offset = start - share_start + index * stage_devices;
      if (offset % first.per_host + 2 * stage_devices <= first.per_host)
        arrangement.next_is_remote[stage + index] = false;
    }
    stage += site.stages;
  }
  if (all.size() == 1 && all[0].devices <= pools_[all[0].pool].per_host)
    arrangement.next_is_remote.back() = false;
  arrangement.all_remote = std::ranges::all_of(arrangement.next_is_remote, std::identity());
  return arrangement;
}

std::vector<DeviceId> Pools::DevicesOf(const Arrangement& arrangement) const {
  std::vector<DeviceId> devices;
  for (const auto [pool, count] : arrangement.shares) {
    devices.insert(devices.end(), pools_[pool].devices.begin(),
                   pools_[pool].devices.begin() + count);
  }
  return devices;
}

}  // namespace shardplan::autotune
