#include "core/hardware/cluster.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/checks.h"
#include "core/base/errors.h"
#include "core/base/sort_unique.h"
#include "core/base/units.h"
#include "core/hardware/catalog.h"
#include "shardplan/v1/inventory.pb.h"

namespace shardplan {
namespace {

constexpr double kDefaultHeadroom = 0.08;
constexpr double kDefaultParallelShare = 0.9;
constexpr int kMaxCores = 1024;
// The share of a catalog link's peak that a large message reaches.
constexpr double kLinkEfficiency = 0.8;
// With these, no time that a request can ask about overflows a double.
constexpr double kMinRate = 1e-6;
constexpr double kMaxRate = 1e36;
constexpr double kMaxLatencySeconds = 1e6;
constexpr double kMaxMemoryBytes = 0x1p62;

template <typename Message>
absl::StatusOr<int> ReadCount(const Message& message, const std::string& field) {
  if (!message.has_count()) return 1;
  if (message.count() < 0) return OutOfRange(field + ".count", message.count(), 0, kMaxDevices);
  return message.count();
}

std::vector<std::string> Sorted(const google::protobuf::RepeatedPtrField<std::string>& names) {
  std::vector<std::string> sorted(names.begin(), names.end());
  SortUnique(sorted);
  return sorted;
}

class InventoryReader {
 public:
  explicit InventoryReader(const v1::Inventory& inventory)
      : inventory_(inventory),
        headroom_(inventory.has_memory_headroom() ? inventory.memory_headroom()
                                                  : kDefaultHeadroom) {}

  absl::StatusOr<Cluster> Read(std::vector<std::string>& assumptions) && {
    ABSL_RETURN_IF_ERROR(CheckRange("inventory.memory_headroom", headroom_, 0, 1));
    for (int index = 0; index < inventory_.hosts_size(); ++index) {
      ABSL_RETURN_IF_ERROR(
          AddHosts(inventory_.hosts(index), absl::StrCat("inventory.hosts[", index, "]")));
    }
    if (cluster_.host_count == 0) {
      return InvalidField("inventory.hosts", "lists no device; give a host with at least one");
    }
    if (cluster_.host_count > 1 && !host_without_network_.empty()) {
      return InvalidField(host_without_network_ + ".network",
                          "is required, because the inventory has several hosts; "
                          R"(a host with 400 Gb/s has {"bytes_per_second": 50e9})");
    }
    for (int index = 0; index < inventory_.unavailable_devices_size(); ++index) {
      const int device = inventory_.unavailable_devices(index);
      if (device < 0 || device >= cluster_.devices.size()) {
        return OutOfRange(absl::StrCat("inventory.unavailable_devices[", index, "]"), device, 0,
                          cluster_.devices.size() - 1);
      }
      cluster_.devices[DeviceId(device)].available = false;
    }
    assumptions.append_range(catalog_notes_);
    return std::move(cluster_);
  }

 private:
  absl::Status AddHosts(const v1::Host& host, const std::string& field) {
    ABSL_ASSIGN_OR_RETURN(const int host_count, ReadCount(host, field));
    ABSL_RETURN_IF_ERROR(CheckRange(field + ".cpu_cores", host.cpu_cores(), 0, 1e6));
    ABSL_RETURN_IF_ERROR(CheckRange(field + ".memory_bytes",
                                    static_cast<double>(host.memory_bytes()), 0, kMaxMemoryBytes));
    const auto device_field = [&](int index) {
      return absl::StrCat(field, ".devices[", index, "]");
    };
    std::vector<int> counts;
    int64_t per_host = 0;
    for (int index = 0; index < host.devices_size(); ++index) {
      ABSL_ASSIGN_OR_RETURN(const int count, ReadCount(host.devices(index), device_field(index)));
      counts.push_back(count);
      per_host += count;
    }
    if (host_count == 0 || per_host == 0) return absl::OkStatus();
    if (per_host > (kMaxDevices - cluster_.devices.size()) / host_count) {
      return LimitExceeded(field, absl::StrCat("brings the inventory past the limit of ",
                                               kMaxDevices, " devices; check each count"));
    }

    Link share;
    if (host.has_network()) {
      ABSL_ASSIGN_OR_RETURN(share, ReadLink(host.network(), field + ".network"));
      share.bytes_per_second /= static_cast<double>(per_host);
    } else if (host_without_network_.empty()) {
      host_without_network_ = field;
    }
    std::vector<DeviceTypeId> types;
    for (int index = 0; index < host.devices_size(); ++index) {
      if (counts[index] == 0) continue;
      ABSL_ASSIGN_OR_RETURN(DeviceType type, ReadDevice(host.devices(index), device_field(index)));
      type.network = share;
      if (FindInCatalog(type.processor.kind) != nullptr)
        WarnOfSlips(host, field, host.devices(index), device_field(index));
      ABSL_ASSIGN_OR_RETURN(const DeviceTypeId id, Intern(type, device_field(index)));
      types.insert(types.end(), counts[index], id);
    }
    for (int copy = 0; copy < host_count; ++copy) {
      const HostId id(cluster_.host_count++);
      for (const DeviceTypeId type : types) cluster_.devices.Add({.type = type, .host = id});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<DeviceType> ReadDevice(const v1::Device& device, const std::string& field) {
    DeviceType type;
    Processor& processor = type.processor;
    processor.kind = device.kind();
    processor.supported_ops = Sorted(device.supported_ops());
    processor.unsupported_ops = Sorted(device.unsupported_ops());
    if (const CatalogDevice* known = FindInCatalog(device.kind())) {
      FillFromCatalog(*known, type);
      if (!device.has_memory_bytes()) {
        catalog_notes_.insert(absl::StrFormat(
            "A plan may use %s of each %s: what a job can allocate, less %g%% headroom.",
            FormatBytes(static_cast<double>(type.memory_bytes.value_or(0))), known->kind,
            100 * headroom_));
      }
    }
    if (device.has_memory_bytes()) {
      ABSL_RETURN_IF_ERROR(CheckRange(
          field + ".memory_bytes", static_cast<double>(device.memory_bytes()), 0, kMaxMemoryBytes));
      type.memory_bytes = device.memory_bytes();
    }
    if (device.has_flops_per_second()) {
      ABSL_RETURN_IF_ERROR(
          CheckRange(field + ".flops_per_second", device.flops_per_second(), kMinRate, kMaxRate));
      processor.flops = processor.fp32_flops =
          processor.fp8_flops = {.per_second = device.flops_per_second()};
    }
    if (device.has_memory_bytes_per_second()) {
      ABSL_RETURN_IF_ERROR(CheckRange(field + ".memory_bytes_per_second",
                                      device.memory_bytes_per_second(), kMinRate, kMaxRate));
      processor.memory_bandwidth = {.per_second = device.memory_bytes_per_second()};
    }
    if (device.has_link()) {
      ABSL_ASSIGN_OR_RETURN(type.link, ReadLink(device.link(), field + ".link"));
    }
    ABSL_RETURN_IF_ERROR(CheckRange(field + ".cores", device.cores(), 0, kMaxCores));
    type.cores = device.cores();
    type.parallel_share =
        device.has_parallel_share() ? device.parallel_share() : kDefaultParallelShare;
    ABSL_RETURN_IF_ERROR(CheckRange(field + ".parallel_share", type.parallel_share, 0, 1));
    return type;
  }

  // Figures that are allowed, but that beside a real GPU are likely in the wrong unit or place.
  void WarnOfSlips(const v1::Host& host, const std::string& host_field, const v1::Device& device,
                   const std::string& device_field) {
    constexpr double kLeastLikely = 1e6;
    constexpr int kLargestLikelyHost = 72;  // An NVL72 rack.
    const auto warn = [&](const auto&... words) {
      catalog_notes_.insert(absl::StrCat("Warning: ", words..., "."));
    };
    const auto check = [&](bool stated, double value, const std::string& field) {
      if (stated && value < kLeastLikely)
        warn(field, " is only ", value, "; its unit has no giga or tera");
    };
    check(host.has_network(), host.network().bytes_per_second(),
          host_field + ".network.bytes_per_second");
    check(device.has_memory_bytes(), static_cast<double>(device.memory_bytes()),
          device_field + ".memory_bytes");
    check(device.has_flops_per_second(), device.flops_per_second(),
          device_field + ".flops_per_second");
    if (host.network().latency_seconds() >= 1)
      warn(host_field, ".network has a latency of ", host.network().latency_seconds(), " seconds");
    if (device.count() > kLargestLikelyHost)
      warn(device_field, " puts ", device.count(),
           " devices in one host, with no network between them; the host's count gives several "
           "hosts");
  }

  void FillFromCatalog(const CatalogDevice& known, DeviceType& type) const {
    type.processor.kind = known.kind;
    type.processor.flops = {.per_second = known.flops_per_second, .peak = true};
    type.processor.fp32_flops = {.per_second = known.fp32_flops_per_second, .peak = true};
    if (known.has_fp8)
      type.processor.fp8_flops = {.per_second = 2 * known.flops_per_second, .peak = true};
    type.processor.kernels = known.kernels;
    type.processor.memory_bandwidth = {.per_second = known.memory_bytes_per_second, .peak = true};
    type.memory_bytes =
        static_cast<int64_t>(static_cast<double>(known.usable_memory_bytes) * (1 - headroom_));
    type.link = Link{known.link_bytes_per_second * kLinkEfficiency, known.link_latency_seconds};
  }

  absl::StatusOr<DeviceTypeId> Intern(const DeviceType& type, const std::string& field) {
    const auto [entry, added] = type_ids_.emplace(type, DeviceTypeId(cluster_.types.size()));
    if (!added) return entry->second;
    if (cluster_.types.size() == kMaxDeviceTypes) {
      return LimitExceeded(field, absl::StrCat("is past the limit of ", kMaxDeviceTypes,
                                               " unlike devices; round their figures"));
    }
    cluster_.type_fields.Add(field);
    return cluster_.types.Add(type);
  }

  const v1::Inventory& inventory_;
  const double headroom_;
  Cluster cluster_;
  std::map<DeviceType, DeviceTypeId> type_ids_;
  std::set<std::string> catalog_notes_;
  std::string host_without_network_;
};

}  // namespace

bool Processor::Supports(std::string_view op) const {
  return (supported_ops.empty() || std::ranges::binary_search(supported_ops, op)) &&
         !std::ranges::binary_search(unsupported_ops, op);
}

std::vector<DeviceId> Cluster::AvailableDevices() const {
  std::vector<DeviceId> available;
  for (const DeviceId device : devices.ids()) {
    if (devices[device].available) available.push_back(device);
  }
  return available;
}

bool Cluster::SpansHosts(std::span<const DeviceId> some) const {
  return std::ranges::any_of(
      some, [&](DeviceId device) { return devices[device].host != devices[some[0]].host; });
}

absl::Status Cluster::MissingFigure(DeviceTypeId type, std::string_view figure,
                                    std::string_view purpose) const {
  const std::string& kind = types[type].processor.kind;
  return InvalidField(absl::StrCat(type_fields[type], ".", figure),
                      absl::StrCat("is needed ", purpose, ", and kind ", Quoted(kind),
                                   " is not in the catalog; state it, or use one of ",
                                   absl::StrJoin(SimilarKinds(kind), ", ")));
}

absl::StatusOr<Link> ReadLink(const v1::Link& link, const std::string& field) {
  ABSL_RETURN_IF_ERROR(
      CheckRange(field + ".bytes_per_second", link.bytes_per_second(), kMinRate, kMaxRate));
  ABSL_RETURN_IF_ERROR(
      CheckRange(field + ".latency_seconds", link.latency_seconds(), 0, kMaxLatencySeconds));
  return Link{link.bytes_per_second(), link.latency_seconds()};
}

absl::StatusOr<Cluster> ReadInventory(const v1::Inventory& inventory,
                                      std::vector<std::string>& assumptions) {
  return InventoryReader(inventory).Read(assumptions);
}

std::string_view CanonicalKind(std::string_view kind) {
  const CatalogDevice* known = FindInCatalog(kind);
  return known != nullptr ? known->kind : kind;
}

}  // namespace shardplan
