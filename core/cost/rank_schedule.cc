#include "core/cost/rank_schedule.h"

#include <algorithm>
#include <vector>

#include "absl/log/check.h"

namespace shardplan {
namespace {

constexpr int kReplayedRounds = 4;

enum class PassKind : uint8_t { kForward, kBackward, kWeights };

struct Pass {
  PassKind kind;
  int chunk;  // Which of the rank's parts.
  int micro_batch;
};

// A rank's passes in order: some forward ones, then one of each kind in turn until each runs out.
class RankOrder {
 public:
  RankOrder(const Pipelining& pipelining, int rank)
      : ranks_(pipelining.ranks),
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
    return {.kind = kind,
            .chunk = kind == PassKind::kForward ? turn % chunks_ : chunks_ - 1 - turn % chunks_,
            .micro_batch = turn / chunks_ * ranks_ + number % ranks_};
  }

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

Pipelining Shortened(Pipelining pipelining, int rounds) {
  pipelining.micro_batches = std::min(pipelining.micro_batches, rounds * pipelining.ranks);
  return pipelining;
}

double Replay(const Pipelining& pipelining, std::span<const PassSeconds> parts) {
  const int ranks = pipelining.ranks;
  const bool defers = pipelining.defers();
  // A micro-batch makes one trip through the parts and back, so one time and place describe it.
  struct Trip {
    int passes = 0;
    double seconds = 0;
  };
  std::vector<Trip> trips(pipelining.micro_batches);
  std::vector<RankOrder> orders;
  std::vector<int> may_go_on;
  for (int rank = 0; rank < ranks; ++rank) {
    orders.emplace_back(pipelining, rank);
    may_go_on.push_back(rank);
  }
  std::vector<double> free_at(ranks);
  while (!may_go_on.empty()) {
    const int rank = may_go_on.back();
    may_go_on.pop_back();
    bool ran = false;
    for (RankOrder& order = orders[rank]; !order.done(); ran = true) {
      const Pass pass = order.next();
      const int part = pass.chunk * ranks + rank;
      const double deferred = defers ? parts[part].deferrable : 0;
      if (pass.kind == PassKind::kWeights) {
        free_at[rank] += deferred;
      } else {
        const bool forward = pass.kind == PassKind::kForward;
        Trip& trip = trips[pass.micro_batch];
        if (trip.passes != (forward ? part : 2 * std::ssize(parts) - 1 - part)) break;
        ++trip.passes;
        trip.seconds = free_at[rank] =
            std::max(free_at[rank], trip.seconds) +
            (forward ? parts[part].forward : parts[part].backward - deferred);
      }
      order.Advance(pass.kind);
    }
    if (ran) may_go_on.insert(may_go_on.end(), {(rank + ranks - 1) % ranks, (rank + 1) % ranks});
  }
  CHECK(std::ranges::all_of(orders, &RankOrder::done));
  return std::ranges::max(free_at);
}

}  // namespace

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
    const Kept& kept = parts[pass.chunk];
    if (pass.kind == PassKind::kForward) held += kept.stash;
    if (pass.kind == PassKind::kBackward) held += defers ? kept.deferred : -kept.stash;
    if (pass.kind == PassKind::kWeights) held -= kept.stash + kept.deferred;
    peak = std::max(peak, held);
    order.Advance(pass.kind);
  }
  return peak;
}

}  // namespace shardplan
