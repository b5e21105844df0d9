#include "core/partition/per_part/demand.h"

#include <algorithm>
#include <cmath>

#include "core/base/limits.h"
#include "core/partition/per_part/pace.h"

namespace shardplan::per_part {
namespace {

constexpr int kMaxTabulatedDevices = 64;
// Speeds are long sums, which rounding may move by this share.
constexpr double kRounding = 1e-11;

}  // namespace

Demand::Demand(const Workload& workload, const Stock& stock, double total_work, double pace)
    : workload_(workload),
      total_work_(total_work),
      pace_(pace),
      total_speed_(stock.total_speed() * (1 + kRounding)),
      least_speed_(stock.least_speed()) {
  const double devices = std::round(total_speed_ / least_speed_);
  const auto is_faster = [&](const SlotType& slot) { return slot.speed > least_speed_; };
  if (devices > kMaxTabulatedDevices || std::ranges::any_of(stock.supply().slot_types, is_faster))
    return;
  capacities_ = {0};
  for (int count = 1; count <= devices; ++count) {
    const double weight = Pace(workload, 1, count);
    double most = weight == 0 ? kInfinity : pace / weight * least_speed_ * (1 + kRounding);
    for (int some = 1; some <= count / 2; ++some) {
      most = std::max(most, capacities_[some] + capacities_[count - some]);
    }
    capacities_.push_back(most);
  }
}

// In training, r replicas that take t each need r >= M t / (pace + t), which is concave in t.
double Demand::SpeedFor(double work) const {
  if (work <= 0) return 0;
  if (!capacities_.empty()) {
    return least_speed_ * (std::ranges::lower_bound(capacities_, work) - capacities_.begin());
  }
  if (!workload_.training) return work / pace_;
  return workload_.micro_batches * work / (pace_ + work / least_speed_);
}

Demand::Range Demand::SpeedAfter(double work_before, double work_after) const {
  if (capacities_.empty()) return {SpeedFor(work_after), total_speed_ - SpeedFor(work_before)};
  Range range = {kInfinity, 0};
  for (size_t count = 0; count < capacities_.size(); ++count) {
    const double after = capacities_[count];
    const double before = capacities_[capacities_.size() - 1 - count];
    if (after < work_after || before < work_before || before + after < total_work_) continue;
    range.least = std::min(range.least, count * least_speed_);
    range.most = count * least_speed_ * (1 + kRounding);
  }
  return range;
}

}  // namespace shardplan::per_part
