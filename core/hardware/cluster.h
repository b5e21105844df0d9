// A validated inventory: numbered devices, each of one of a few types.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/api_types.h"
#include "core/base/index.h"
#include "core/base/limits.h"
#include "core/hardware/catalog.h"

namespace shardplan {

using DeviceId = Index<struct DeviceTag>;  // Its value is the device's number in the API.
using HostId = Index<struct HostTag>;
using DeviceTypeId = Index<struct DeviceTypeTag>;

inline constexpr int kMaxDevices = 1 << 17;
inline constexpr int kMaxDeviceTypes = 256;

// The default is free.
struct Link {
  double bytes_per_second = kInfinity;
  double latency_seconds = 0;

  auto operator<=>(const Link&) const = default;
};

// A stated rate is sustained. The catalog's is a peak, of which operators reach only a share.
struct Rate {
  double per_second = 0;  // 0: unknown.
  bool peak = false;

  auto operator<=>(const Rate&) const = default;
};

// All that decides how long an operator takes on a device, and whether it runs there.
struct Processor {
  std::string kind;  // As `CanonicalKind` spells it.
  Rate flops;
  Rate fp32_flops;
  Rate fp8_flops;  // 0 if it has no such arithmetic.
  Rate memory_bandwidth;
  KernelTraits kernels;                    // They apply to peak rates.
  std::vector<std::string> supported_ops;  // Both sorted.
  std::vector<std::string> unsupported_ops;

  bool Supports(std::string_view op) const;
  auto operator<=>(const Processor&) const = default;
};

// What interchangeable devices have in common.
struct DeviceType {
  Processor processor;
  std::optional<int64_t> memory_bytes;  // What a plan may use.
  std::optional<Link> link;             // Inside its host.
  Link network;                         // Its share of its host's link. Free if none is stated.
  int cores = 0;                        // Of a CPU that may run several parts at once.
  double parallel_share = 0;            // Of an operator's time on one core.

  auto operator<=>(const DeviceType&) const = default;
};

struct Device {
  DeviceTypeId type;
  HostId host;
  bool available = true;
};

struct Cluster {
  Table<DeviceId, Device> devices;  // A host's devices are consecutive.
  Table<DeviceTypeId, DeviceType> types;
  Table<DeviceTypeId, std::string> type_fields;  // Where the request first lists each type.
  int host_count = 0;                            // Of hosts that have devices.

  const DeviceType& TypeOf(DeviceId device) const { return types[devices[device].type]; }
  std::vector<DeviceId> AvailableDevices() const;
  bool SpansHosts(std::span<const DeviceId> some) const;
  // Of some ascending devices, the type of the first that shares a host with another and has no
  // link to it. Invalid if there is none.
  DeviceTypeId FirstWithoutLink(const auto& some) const {
    Device previous;
    for (const DeviceId id : some) {
      const Device before = std::exchange(previous, devices[id]);
      if (before.host != devices[id].host) continue;
      for (const DeviceTypeId type : {before.type, devices[id].type}) {
        if (!types[type].link) return type;
      }
    }
    return {};
  }
  // INVALID_ARGUMENT: the call needs a figure, such as "memory_bytes", that the type lacks.
  absl::Status MissingFigure(DeviceTypeId type, std::string_view figure,
                             std::string_view purpose) const;
};

absl::StatusOr<Link> ReadLink(const v1::Link& link, const std::string& field);

// Appends the defaults that it applies to `assumptions`.
absl::StatusOr<Cluster> ReadInventory(const v1::Inventory& inventory,
                                      std::vector<std::string>& assumptions);

// The catalog's name for a well-known kind; any other kind as it is.
std::string_view CanonicalKind(std::string_view kind);

}  // namespace shardplan
