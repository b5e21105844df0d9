// What tables and pages say of the request's devices, which a response gives only by number.
#pragma once

#include <span>
#include <string>

#include "core/hardware/cluster.h"
#include "shardplan/v1/inventory.pb.h"

namespace shardplan::cli {

class HardwareSummary {
 public:
  HardwareSummary() = default;
  // An inventory that is absent or invalid counts as having no devices.
  explicit HardwareSummary(const v1::Inventory& inventory);

  bool has_several_kinds() const;

  // Such as "h100-sxm, l4". Numbers that the inventory lacks are passed over.
  std::string KindsOf(std::span<const int> devices) const;

  // Such as "8 more left idle". Empty if `used` is all that are available.
  std::string Idle(int used) const;

 private:
  Cluster cluster_;
};

}  // namespace shardplan::cli
