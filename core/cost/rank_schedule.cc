#include "core/cost/rank_schedule.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/log/check.h"

namespace shardplan {
namespace {

constexpr int kReplayedRounds = 4;

// A rank's passes in order: some forward ones, then one of each kind in turn until each runs out.
class RankOrder {
 public:
  RankOrder(const Pipelining& pipelining, int rank)
      : rank_(rank),
        ranks_(pipelining.ranks),
        chunks_(pipelining.virtual_stages),
        count_(chunks_ * pipelining.micro_batches),
        defers_(pipelining.defers()),
        warm_up_(pipelining.WarmUp(rank)),
        deferred_(pipelining.PartsDeferred(rank)) {}

  bool done() const { return (defers_ ? weights_ : backwards_) == count_; }

  Pass next() const {
    if (defers_ && (backwards_ >= weights_ + deferred_ || backwards_ == count_)) {
      return Numbered(PassKind::kWeights, weights_);
    }
    if (forwards_ < count_ && forwards_ <= backwards_ + warm_up_) {
      return Numbered(PassKind::kForward, forwards_);
    }
    return Numbered(PassKind::kBackward, backwards_);
  }

  void Advance(PassKind kind) {
    ++(kind == PassKind::kForward    ? forwards_
       : kind == PassKind::kBackward ? backwards_
                                     : weights_);
  }

 private:
  // Each chunk takes a round of micro-batches before the next does.
  Pass Numbered(PassKind kind, int number) const {
    const int turn = number / ranks_;
    const int chunk = kind == PassKind::kForward ? turn % chunks_ : chunks_ - 1 - turn % chunks_;
    return {.kind = kind,
            .part = chunk * ranks_ + rank_,
            .micro_batch = turn / chunks_ * ranks_ + number % ranks_};
  }

  int rank_;
  int ranks_;
  int chunks_;
  int count_;
  bool defers_;
  int64_t warm_up_;
  int64_t deferred_;
  int forwards_ = 0;
  int backwards_ = 0;
  int weights_ = 0;
};

// Any passes, read as a `RankOrder` is.
struct ListedOrder {
  bool done() const { return left.empty(); }
  Pass next() const { return left.front(); }
  void Advance(PassKind /*kind*/) { left = left.subspan(1); }

  std::span<const Pass> left;
};

Pipelining Shortened(Pipelining pipelining, int rounds) {
  pipelining.micro_batches = std::min(pipelining.micro_batches, rounds * pipelining.ranks);
  return pipelining;
}

// `orders` has an entry for each device, and `device_of` takes a part and a micro-batch.
template <typename Order>
double Replay(std::vector<Order>& orders, std::span<const PassSeconds> parts, int micro_batches,
              bool defers, const auto& device_of, const auto& visit) {
  // A micro-batch makes one trip through the parts and back, so one time and place describe it.
  struct Trip {
    int passes = 0;
    double seconds = 0;
  };
  std::vector<Trip> trips(micro_batches);
  const int last_part = static_cast<int>(parts.size()) - 1;
  std::vector<int> may_go_on(orders.size());
  std::iota(may_go_on.begin(), may_go_on.end(), 0);
  std::vector<double> free_at(orders.size());
  while (!may_go_on.empty()) {
    const int device = may_go_on.back();
    may_go_on.pop_back();
    for (Order& order = orders[device]; !order.done();) {
      const Pass pass = order.next();
      const PassSeconds& seconds = parts[pass.part];
      const double deferred = defers ? seconds.deferrable : 0;
      double start = free_at[device];
      if (pass.kind == PassKind::kWeights) {
        free_at[device] += deferred;
      } else {
        const bool forward = pass.kind == PassKind::kForward;
        Trip& trip = trips[pass.micro_batch];
        if (trip.passes != (forward ? pass.part : 2 * last_part + 1 - pass.part)) break;
        ++trip.passes;
        start = std::max(start, trip.seconds);
        trip.seconds = free_at[device] =
            start + (forward ? seconds.forward : seconds.backward - deferred);
        if (pass.part != (forward ? last_part : 0)) {
          may_go_on.push_back(device_of(pass.part + (forward ? 1 : -1), pass.micro_batch));
        }
      }
      visit(device, pass, start, free_at[device]);
      order.Advance(pass.kind);
    }
  }
  CHECK(std::ranges::all_of(orders, &Order::done));
  return std::ranges::max(free_at);
}

double Replay(const Pipelining& pipelining, std::span<const PassSeconds> parts) {
  std::vector<RankOrder> orders;
  orders.reserve(pipelining.ranks);
  for (int rank = 0; rank < pipelining.ranks; ++rank) orders.emplace_back(pipelining, rank);
  return Replay(
      orders, parts, pipelining.micro_batches, pipelining.defers(),
      [&](int part, int /*micro_batch*/) { return part % pipelining.ranks; },
      [](const auto&... /*unused*/) {});
}

}  // namespace

std::vector<Pass> PassesOf(const Pipelining& pipelining, int rank) {
  std::vector<Pass> passes;
  for (RankOrder order(pipelining, rank); !order.done(); order.Advance(passes.back().kind)) {
    passes.push_back(order.next());
  }
  return passes;
}

double ReplayPasses(
    std::span<const std::vector<Pass>> devices, std::span<const PassSeconds> parts,
    absl::FunctionRef<void(int device, const Pass& pass, double start, double end)> visit) {
  std::vector<ListedOrder> orders;
  std::vector<int> owners;  // By micro-batch, and then by part.
  for (const std::vector<Pass>& passes : devices) {
    for (const Pass& pass : passes) {
      owners.resize(std::max(owners.size(), (pass.micro_batch + 1) * parts.size()));
      owners[pass.micro_batch * parts.size() + pass.part] = static_cast<int>(orders.size());
    }
    orders.push_back({passes});
  }
  return Replay(
      orders, parts, static_cast<int>(owners.size() / parts.size()), /*defers=*/true,
      [&](int part, int micro_batch) { return owners[micro_batch * parts.size() + part]; }, visit);
}

double ScheduleSeconds(const Pipelining& pipelining, std::span<const PassSeconds> parts) {
  const Pipelining shortened = Shortened(pipelining, kReplayedRounds);
  const double seconds = Replay(shortened, parts);
  const int further = pipelining.micro_batches - shortened.micro_batches;
  if (further == 0) return seconds;
  std::vector<double> work(pipelining.ranks);
  for (size_t part = 0; part < parts.size(); ++part) {
    work[part % work.size()] += parts[part].forward + parts[part].backward;
  }
  const double round = seconds - Replay(Shortened(pipelining, kReplayedRounds - 1), parts);
  return seconds + further * std::max(round / pipelining.ranks, std::ranges::max(work));
}

int64_t ReplayedPasses(const Pipelining& pipelining) {
  return int64_t{5} * Shortened(pipelining, kReplayedRounds).micro_batches * pipelining.ranks *
         pipelining.virtual_stages;
}

double PeakKeptBytes(const Pipelining& pipelining, int rank, std::span<const Kept> parts) {
  const bool defers = pipelining.defers();
  double held = 0;
  double peak = 0;
  // The warm-up ends within the third round, and from then on every round is alike.
  for (RankOrder order(Shortened(pipelining, kReplayedRounds), rank); !order.done();) {
    const Pass pass = order.next();
    const Kept& kept = parts[pass.part / pipelining.ranks];
    if (pass.kind == PassKind::kForward) held += kept.stash;
    if (pass.kind == PassKind::kBackward) held += defers ? kept.deferred : -kept.stash;
    if (pass.kind == PassKind::kWeights) held -= kept.stash + kept.deferred;
    peak = std::max(peak, held);
    order.Advance(pass.kind);
  }
  return peak;
}

}  // namespace shardplan
