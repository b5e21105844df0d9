// The devices as a search with uneven replicas sees them: what the later parts have taken, and what
// is on offer for the part before them.
#pragma once

#include <vector>

#include "core/base/limits.h"
#include "core/partition/pipeline/device_states.h"
#include "core/partition/pipeline/supply.h"
#include "core/partition/problem.h"

namespace shardplan::per_part {

// Less of each figure leaves more for the earlier parts.
struct Taken {
  double speed = 0;  // Summed over the devices that are used or passed over, pinned ones included.
  int free_devices = 0;
  bool shares_host = false;  // The next part must lie on the same host as the last.
};

// Any number of replicas in a range, all priced as one slot.
struct Offer {
  Move move;
  Taken from;  // After any devices that it passes over.
  int fewest = 1;
  int most = 1;
  double speed = 0;  // What each replica takes at least.
  FixedId pinned;    // If valid, the devices are that part's own.
};

class Stock {
 public:
  Stock(const Stock&) = delete;
  Stock& operator=(const Stock&) = delete;
  virtual ~Stock() = default;

  // The slots, for a pricer. It leaves the replicas' all-reduce to `ReplicaLink`.
  const Supply& supply() const { return supply_; }
  double total_speed() const { return total_speed_; }
  double least_speed() const { return least_speed_; }

  // Appends the offers of free devices.
  virtual void ListOffers(const Taken& taken, bool is_last_part,
                          std::vector<Offer>& offers) const = 0;
  // For a fixed part that lists its devices.
  Offer PinnedOffer(const Taken& taken, FixedId fixed) const;

  Taken After(const Offer& offer, int replicas) const;
  Link ReplicaLink(const Offer& offer, int replicas) const;
  // A number, no smaller, whose all-reduce may be faster.
  virtual int RoundedUp(const Offer& /*offer*/, int replicas) const { return replicas; }

 protected:
  // Counts the pinned devices. The arguments must outlive the stock.
  Stock(const Problem& problem, const Suppliers& suppliers);

  SlotTypeId AddSlot(const std::vector<DeviceId>& devices);
  virtual Taken AfterFree(const Offer& offer, int replicas) const = 0;
  virtual Link FreeLink(const Offer& offer, int replicas) const = 0;
  // Whether a pinned part's transfers are priced as crossing hosts.
  virtual bool Crosses(bool spans_hosts) const = 0;

  const Problem& problem_;
  const Suppliers& suppliers_;
  Supply supply_;
  double total_speed_ = 0;
  double least_speed_ = kInfinity;
};

// Those that are available and in no fixed part, ascending.
std::vector<DeviceId> FreeDevices(const Problem& problem);

}  // namespace shardplan::per_part
