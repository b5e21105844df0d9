// A stock that proposes: the free devices in a row, of which each part takes a run, the last part
// first. A part may pass over the rest of a host, or of a block of like devices.
#pragma once

#include <vector>

#include "core/partition/per_part/stock.h"

namespace shardplan::per_part {

class Line : public Stock {
 public:
  // `devices` are the free ones, in any order.
  Line(const Problem& problem, const Suppliers& suppliers, std::vector<DeviceId> devices);

  void ListOffers(const Taken& taken, bool is_last_part, std::vector<Offer>& offers) const override;
  // To the end of a host, where the most replicas pool their shares of the network.
  int RoundedUp(const Offer& offer, int replicas) const override;

  // Ascending.
  std::vector<DeviceId> DevicesOf(const Offer& offer, int replicas) const;

 private:
  static constexpr int kMaxBlocksInPart = 4;

  struct Place {
    double speed_before = 0;
    int block = 0;
    int host_start = 0;  // Of the run of places on its host.
    int host_end = 0;
  };
  struct Block {
    int end = 0;
    std::vector<SlotTypeId> slots;  // For a part that starts here and reaches 0, 1, ... blocks on.
  };

  void OffersFrom(const Taken& taken, int first, bool is_last_part,
                  std::vector<Offer>& offers) const;
  Taken AfterFree(const Offer& offer, int replicas) const override;
  Link FreeLink(const Offer& offer, int replicas) const override;
  bool Crosses(bool /*spans_hosts*/) const override { return several_hosts_; }

  const std::vector<DeviceId> devices_;
  const bool several_hosts_;
  std::vector<Place> places_;  // And one past the last.
  std::vector<Block> blocks_;
};

// Orders of the free devices that are worth a line, the likeliest first. A few devices get every
// order that differs; many are ordered by type.
std::vector<std::vector<DeviceId>> ListOrders(const Problem& problem, const Measures& measures);

}  // namespace shardplan::per_part
