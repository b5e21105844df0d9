#include "client/cli/hardware_summary.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace shardplan::cli {

HardwareSummary::HardwareSummary(const v1::Inventory& inventory) {
  std::vector<std::string> assumptions;  // The response has them.
  cluster_ = ReadInventory(inventory, assumptions).value_or(Cluster());
}

bool HardwareSummary::has_several_kinds() const {
  return std::ranges::any_of(cluster_.types, [&](const DeviceType& type) {
    return type.processor.kind != cluster_.types[DeviceTypeId(0)].processor.kind;
  });
}

std::string HardwareSummary::KindsOf(std::span<const int> devices) const {
  std::set<std::string_view> kinds;
  for (const int device : devices) {
    if (device < 0 || device >= cluster_.devices.size()) continue;
    kinds.insert(cluster_.TypeOf(DeviceId(device)).processor.kind);
  }
  return absl::StrJoin(kinds, ", ");
}

std::string HardwareSummary::Idle(int used) const {
  const auto idle = std::ssize(cluster_.AvailableDevices()) - used;
  return idle > 0 ? absl::StrCat(idle, " more left idle") : "";
}

}  // namespace shardplan::cli
