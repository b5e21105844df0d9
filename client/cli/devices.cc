#include "client/cli/devices.h"

#include <array>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/json.h"
#include "client/cli/terminal.h"
#include "core/base/errors.h"
#include "core/base/units.h"
#include "core/hardware/catalog.h"
#include "google/protobuf/struct.pb.h"

namespace shardplan::cli {
namespace {

constexpr int kDefaultDevicesPerHost = 8;
constexpr double kDefaultGigabitsPerDevice = 200;
constexpr double kNetworkLatencySeconds = 5e-6;

// In bytes a second. The unit is required, and its case tells bits from bytes.
absl::StatusOr<double> ReadRate(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 6> kUnits = {{{"GB/s", 1e9},
                                                                          {"Gb/s", 1e9 / 8},
                                                                          {"Gbps", 1e9 / 8},
                                                                          {"Gbit/s", 1e9 / 8},
                                                                          {"Tb/s", 1e12 / 8},
                                                                          {"Tbps", 1e12 / 8}}};
  for (const auto& [unit, bytes] : kUnits) {
    std::string_view number = absl::StripAsciiWhitespace(text);
    double rate = 0;
    if (absl::ConsumeSuffix(&number, unit) && absl::SimpleAtod(number, &rate) && rate > 0 &&
        std::isfinite(rate)) {
      return rate * bytes;
    }
  }
  return BadValue("network", "a rate in bytes or bits, such as 400GB/s or 3200Gb/s", text);
}

// "16xh100-sxm", "16 x H100", or a kind alone.
absl::StatusOr<v1::Device> ReadDevice(std::string_view entry) {
  const size_t digits = std::min(entry.size(), entry.find_first_not_of("0123456789"));
  std::string_view kind = absl::StripAsciiWhitespace(entry.substr(digits));
  int count = 1;
  const auto consume = [&](std::string_view times) { return absl::ConsumePrefix(&kind, times); };
  if (entry.empty() ||
      (digits > 0 && !(absl::SimpleAtoi(entry.substr(0, digits), &count) && count > 0 &&
                       (consume("x") || consume("X") || consume("*") || consume("×"))))) {
    return BadValue("devices", "counts and kinds, such as 16xh100-sxm,8xa100-sxm-80gb", entry);
  }
  kind = absl::StripAsciiWhitespace(kind);
  const CatalogDevice* known = FindInCatalog(kind);
  if (known == nullptr) {
    return BadUsage(absl::StrCat("--devices: ", Quoted(kind),
                                 " names no one kind; after a count, as in 8xh100-sxm, use one of ",
                                 absl::StrJoin(SimilarKinds(kind), ", "),
                                 ", or give its figures with --inventory"));
  }
  v1::Device device;
  device.set_kind(known->kind);
  device.set_count(count);
  return device;
}

}  // namespace

absl::StatusOr<v1::Inventory> ReadDeviceList(const Options& options,
                                             std::vector<std::string>& assumptions) {
  int per_host = kDefaultDevicesPerHost;
  const auto stated_per_host = options.find("devices-per-host");
  if (stated_per_host != options.end()) {
    ABSL_ASSIGN_OR_RETURN(per_host, ReadCount(stated_per_host->first, stated_per_host->second));
  }
  std::optional<double> rate;
  if (options.contains("network")) {
    ABSL_ASSIGN_OR_RETURN(rate, ReadRate(options.at("network")));
  }
  v1::Inventory inventory;
  for (const std::string_view entry : Items(options.at("devices"), ',')) {
    ABSL_ASSIGN_OR_RETURN(const v1::Device device, ReadDevice(entry));
    for (const auto& [hosts, devices] : {std::pair(device.count() / per_host, per_host),
                                         std::pair(1, device.count() % per_host)}) {
      if (hosts == 0 || devices == 0) continue;
      v1::Host& host = *inventory.add_hosts();
      host.set_count(hosts);
      (*host.add_devices() = device).set_count(devices);
      host.mutable_network()->set_bytes_per_second(
          rate.value_or(kDefaultGigabitsPerDevice * 1e9 / 8 * devices));
      host.mutable_network()->set_latency_seconds(kNetworkLatencySeconds);
    }
  }
  if (inventory.hosts_size() == 1 && inventory.hosts(0).count() == 1) return inventory;
  if (stated_per_host == options.end()) {
    assumptions.push_back(absl::StrCat("A host has up to ", per_host,
                                       " devices of one kind; --devices-per-host changes that."));
  }
  if (!rate) {
    assumptions.push_back(absl::StrCat("Hosts are linked at ", kDefaultGigabitsPerDevice,
                                       " Gb/s for each device; --network changes that."));
  }
  return inventory;
}

std::string CatalogTable() {
  std::vector<Row> rows;
  const auto in = [](double unit, double rate) { return absl::StrFormat("%g", rate / unit); };
  for (const CatalogDevice& device : Catalog()) {
    rows.push_back({{std::string(device.kind)},
                    {FormatBytes(static_cast<double>(device.usable_memory_bytes))},
                    {in(1e12, device.flops_per_second)},
                    {in(1e12, device.fp32_flops_per_second)},
                    {device.has_fp8 ? "yes" : "no"},
                    {in(1e9, device.memory_bytes_per_second)},
                    {in(1e9, device.link_bytes_per_second)}});
  }
  constexpr Align kRight = Align::kRight;
  return FormatTable({{"Kind"},
                      {"Usable memory", kRight},
                      {"16-bit TFLOP/s", kRight},
                      {"fp32 TFLOP/s", kRight},
                      {"fp8"},
                      {"Memory GB/s", kRight},
                      {"Link GB/s", kRight}},
                     rows) +
         "\nRates are the makers' peaks. Usable memory is what a job can allocate.\n";
}

absl::StatusOr<std::string> CatalogJson() {
  google::protobuf::ListValue list;
  for (const CatalogDevice& device : Catalog()) {
    auto& fields = *list.add_values()->mutable_struct_value()->mutable_fields();
    fields["kind"].set_string_value(device.kind);
    fields["usable_memory_bytes"].set_number_value(static_cast<double>(device.usable_memory_bytes));
    fields["flops_per_second"].set_number_value(device.flops_per_second);
    fields["fp32_flops_per_second"].set_number_value(device.fp32_flops_per_second);
    fields["has_fp8"].set_bool_value(device.has_fp8);
    fields["memory_bytes_per_second"].set_number_value(device.memory_bytes_per_second);
    fields["link_bytes_per_second"].set_number_value(device.link_bytes_per_second);
  }
  return ToJson(list);
}

}  // namespace shardplan::cli
