// A stock that bounds: it offers every real placement with uneven replicas at no more than its
// cost, and on one host every placement.
//
// A part is priced on its slowest replica's type, and draws that type's speed for each replica from
// one total. Its transfers cross hosts only if it has more replicas than a host has devices.
#pragma once

#include <vector>

#include "core/partition/per_part/stock.h"

namespace shardplan::per_part {

class Pool : public Stock {
 public:
  Pool(const Problem& problem, const Suppliers& suppliers);

  void ListOffers(const Taken& taken, bool is_last_part, std::vector<Offer>& offers) const override;

 private:
  struct Kind {
    DeviceTypeId type;
    int host_devices = 0;  // The most free devices, of any type, on a host that has this one.
    int no_worse = 0;  // The free devices that could be further replicas of a part priced on it.
  };

  Taken AfterFree(const Offer& offer, int replicas) const override;
  Link FreeLink(const Offer& offer, int replicas) const override;
  bool Crosses(bool spans_hosts) const override { return spans_hosts; }

  Table<SlotTypeId, Kind> kinds_;  // Without a type for a pinned slot.
  int free_devices_ = 0;
};

}  // namespace shardplan::per_part
