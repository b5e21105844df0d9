#include "core/partition/per_part/sweep.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "core/partition/per_part/demand.h"
#include "core/partition/per_part/pace.h"

namespace shardplan::per_part {
namespace {

// The first number in a range that passes a test which the last one passes.
template <typename Test>
int FirstPassing(int low, int high, const Test& test) {
  const auto numbers = std::views::iota(low, high);
  return low + static_cast<int>(std::ranges::partition_point(numbers, std::not_fn(test)) -
                                numbers.begin());
}

class Sweeper {
 public:
  Sweeper(const Task& task, const Limits& limits, Budget& budget)
      : problem_(task.problem),
        workload_(task.problem.workload),
        pricer_(task.pricer),
        cuts_(task.pricer.cuts()),
        stock_(task.stock),
        limits_(limits),
        budget_(budget),
        relaxed_(cuts_.resolution().relaxed),
        exact_parts_(NeedsExactParts(problem_, cuts_.resolution())),
        has_windows_(workload_.training && !workload_.is_gpipe()),
        demand_(workload_, stock_, task.measures.total_work, limits.pace),
        frontier_(task.width, stock_.supply().bounds, exact_parts_),
        quotes_(4 * (stock_.supply().slot_types.size() + 1)) {}

  Outcome Run() {
    const CutId full(cuts_.size() - 1);
    frontier_.Add(Way());
    Settle(full);
    for (const CutId start : IndexRange<CutId>(full.value()).reversed()) {
      budget_.Spend(8 + demand_.steps());
      if (budget_.exhausted()) return {};
      const double outer_work = cuts_.totals().common(cuts_[start].outer.row).work;
      const auto [least, most] =
          demand_.SpeedAfter(cuts_.work(start), cuts_.work(full) - outer_work);
      speed_needed_ = least;
      speed_allowed_ = most;
      if (speed_needed_ > speed_allowed_) continue;
      pricer_.StartAt(start_ = start);
      // The parts on each side of the start pay for what crosses it.
      const double crossing = workload_.training ? pricer_.CrossingSeconds() : 0;
      extra_allowed_ = limits_.extra_seconds - crossing;
      if (crossing > extra_allowed_) continue;
      for (const End& end : EndsInReach()) {
        budget_.Spend(4);
        if (budget_.exhausted()) return {};
        part_speed_ = demand_.SpeedFor(cuts_.work(end.cut) - outer_work);
        if (end.least_speed + part_speed_ <= speed_allowed_) TryEnd(end);
      }
      Settle(start);
    }
    return {.path = BestPath(), .narrowed = frontier_.narrowed(), .finished = true};
  }

 private:
  // A cut that has ways.
  struct End {
    CutId cut;
    int32_t first_way;
    int32_t end_way;
    double least_speed;
  };
  // The part's price with one micro-batch in flight, which no number of replicas beats.
  struct Quote {
    int64_t part = -1;
    std::optional<Price> price;
  };

  void Settle(CutId cut) {
    if (frontier_.size() == 0) return;
    const auto first = static_cast<int32_t>(ways_.size());
    frontier_.Flush(ways_);
    End end = {cut, first, static_cast<int32_t>(ways_.size()), kInfinity};
    for (const Way& way : std::span(ways_).subspan(first)) {
      end.least_speed = std::min(end.least_speed, way.taken.speed);
      stock_.ListOffers(way.taken, /*is_last_part=*/way.rest < 0, offers_);
      offer_starts_.push_back(offers_.size());
    }
    budget_.Spend(60 * (end.end_way - first) + 10 * (offers_.size() - offer_starts_[first]));
    ends_.push_back(end);
  }

  // Farthest first, without those that end a part too large for any device.
  std::span<const End> EndsInReach() const {
    const auto too_far = [&](const End& end) {
      Move move;
      for (const SlotTypeId slot : stock_.supply().slot_types.ids()) {
        move.slot = slot;
        if (pricer_.Reach(end.cut, move, 1, kInfinity)) return false;
      }
      return true;
    };
    if (!too_far(ends_.front())) return ends_;
    return {std::ranges::partition_point(ends_, too_far), ends_.end()};
  }

  void TryEnd(const End& end) {
    budget_.Spend(6);
    if (!cuts_.Contains(cuts_[end.cut].inner, cuts_[start_].inner)) return;
    end_ = end.cut;
    ++part_;
    const FixedId fixed = problem_.fixed_parts.size() > 0 ? pricer_.FixedTo(end_) : FixedId();
    const bool pinned = fixed.valid() && stock_.supply().pinned[fixed].valid();
    for (int32_t rest = end.first_way; rest < end.end_way; ++rest) {
      const Way& after = ways_[rest];
      budget_.Spend(3);
      if (after.taken.speed + part_speed_ > speed_allowed_ ||
          after.extra_seconds > extra_allowed_ || !MayPrecede(after)) {
        continue;
      }
      if (!pinned) {
        for (size_t index = offer_starts_[rest]; index < offer_starts_[rest + 1]; ++index) {
          TryOffer(rest, offers_[index]);
        }
      } else if (!after.taken.shares_host) {
        budget_.Spend(std::ssize(problem_.fixed_parts[fixed].devices));
        TryOffer(rest, stock_.PinnedOffer(after.taken, fixed));
      }
    }
  }

  bool MayPrecede(const Way& after) const {
    if (problem_.parts == 0) return true;
    const int earlier = problem_.parts - after.parts - 1;
    if (start_ == CutId(0)) return exact_parts_ ? earlier == 0 : earlier >= 0;
    return earlier > 0 && (!exact_parts_ || earlier <= start_.value());
  }

  const std::optional<Price>& QuoteFor(const Move& move) {
    Quote& quote = quotes_[4 * (move.slot.value() + 1) + (move.sends_across ? 2 : 0) +
                           (move.receives_across ? 1 : 0)];
    if (std::exchange(quote.part, part_) != part_) {
      quote.price = pricer_.PriceTo(end_, move, 1, kInfinity, /*settle=*/false);
    }
    return quote.price;
  }

  void TryOffer(int32_t rest, const Offer& offer) {
    budget_.Spend(8);
    const double affordable = (speed_allowed_ - offer.from.speed) / offer.speed;
    if (affordable < offer.fewest) return;
    const std::optional<Price>& quote = QuoteFor(offer.move);
    if (!quote || quote->finish_seconds > limits_.finish_seconds) return;
    int most = static_cast<int>(std::min<double>(offer.most, affordable));
    if (workload_.training) most = std::min(most, workload_.micro_batches);
    int fewest = std::max(offer.fewest, FewestReplicas(workload_, quote->seconds, limits_.pace));
    if (fewest > most) return;
    std::optional<Way> hoped = Extend(rest, offer, fewest, *quote);
    if (!hoped) return;
    hoped->window = std::min(hoped->window, ways_[rest].window + fewest);
    if (frontier_.Beats(*hoped)) return;

    const auto price_with = [&](int replicas) {
      const int later = Window(replicas, ways_[rest].window) / replicas - 1;
      return pricer_.PriceTo(end_, offer.move, workload_.InFlight(replicas, later), kInfinity,
                             /*settle=*/!relaxed_);
    };
    const auto keeps_pace = [&](int replicas) {
      const std::optional<Price> price = price_with(replicas);
      return price && FewestReplicas(workload_, price->seconds, limits_.pace) <= replicas;
    };
    std::optional<Price> price = price_with(fewest);
    if (price && price->seconds <= quote->seconds) return Add(rest, offer, fewest, most, *price);
    if (!keeps_pace(most)) return;
    fewest = FirstPassing(fewest, most, keeps_pace);
    price = price_with(fewest);
    Add(rest, offer, fewest, most, *price);
    const Price best = *price_with(most);
    if (best.seconds >= price->seconds) return;
    fewest = FirstPassing(fewest + 1, most, [&](int replicas) {
      return price_with(replicas)->seconds <= best.seconds;
    });
    Add(rest, offer, fewest, most, best);
  }

  // All but its finish. Null if it breaks a limit.
  std::optional<Way> Extend(int32_t rest, const Offer& offer, int replicas, const Price& price) {
    budget_.Spend(25 + frontier_.size());
    const Way& after = ways_[rest];
    Way way = {.taken = stock_.After(offer, replicas),
               .window = has_windows_ ? Window(replicas, after.window) : 0,
               .parts = problem_.parts != 0 ? after.parts + 1 : 0,
               .extra_seconds = after.extra_seconds + price.extra_seconds,
               .pace = std::max(after.pace, Pace(workload_, price.seconds, replicas)),
               .finish_seconds = after.finish_seconds,
               .offer = offer,
               .replicas = replicas,
               .end = end_,
               .rest = rest};
    // A relaxation does not see the work at the edges of its parts, but devices must do it.
    if (relaxed_) way.taken.speed = std::max(way.taken.speed, speed_needed_);
    if (way.taken.speed > speed_allowed_ || way.extra_seconds > extra_allowed_) return {};
    return way;
  }

  // More replicas than the fewest may round up less, and so leave earlier parts less to hold.
  void Add(int32_t rest, const Offer& offer, int fewest, int most, const Price& price) {
    const int next = ways_[rest].window;
    int narrowest = kUnlimited;
    for (int replicas = fewest; replicas <= most && replicas + next < narrowest;) {
      const int window = Window(replicas, next);
      if (window < narrowest && AddFirstToFinish(rest, offer, replicas, most, price))
        narrowest = window;
      // The fewest replicas that each hold one micro-batch less.
      const int share = window / replicas - 2;
      if (share < 1) return;
      replicas = (next + share - 1) / share;
      budget_.Spend(4);
    }
  }

  // False unless `fewest` itself is in time.
  bool AddFirstToFinish(int32_t rest, const Offer& offer, int fewest, int most,
                        const Price& price) {
    const int rounded = workload_.training ? stock_.RoundedUp(offer, fewest) : fewest;
    for (const int replicas : {fewest, rounded}) {
      std::optional<Way> way = Extend(rest, offer, replicas, price);
      if (!way || replicas > most) break;
      if (workload_.training) {
        const double finish = pricer_.FinishSecondsTo(end_, offer.move, replicas,
                                                      stock_.ReplicaLink(offer, replicas));
        way->finish_seconds = std::max(way->finish_seconds, finish);
      }
      if (way->finish_seconds <= limits_.finish_seconds) {
        frontier_.Add(*way);
        return replicas == fewest;
      }
      if (rounded == fewest) break;
    }
    return false;
  }

  std::vector<Way> BestPath() const {
    const End& first = ends_.back();
    if (first.cut != CutId(0)) return {};
    std::vector<Way> path = {*std::ranges::min_element(
        ways_.begin() + first.first_way, ways_.end(), {}, [](const Way& way) {
          return std::pair(way.extra_seconds, way.pace + way.finish_seconds);
        })};
    while (path.back().rest > 0) path.push_back(ways_[path.back().rest]);
    return path;
  }

  const Problem& problem_;
  const Workload& workload_;
  Pricer& pricer_;
  const Cuts& cuts_;
  const Stock& stock_;
  const Limits limits_;
  Budget& budget_;
  const bool relaxed_;
  const bool exact_parts_;
  const bool has_windows_;
  const Demand demand_;

  std::vector<End> ends_;  // Descending.
  std::vector<Way> ways_;
  std::vector<Offer> offers_;
  std::vector<size_t> offer_starts_ = {0};  // For each way, and one past the last.

  // At the start being tried: what all that follows it may take, and must.
  CutId start_;
  double speed_allowed_ = 0;
  double speed_needed_ = 0;
  double extra_allowed_ = 0;
  Frontier frontier_;

  // For the part being tried.
  CutId end_;
  int64_t part_ = 0;
  double part_speed_ = 0;  // What it needs at least.
  std::vector<Quote> quotes_;
};

}  // namespace

Outcome Sweep(const Task& task, const Limits& limits, Budget& budget) {
  return Sweeper(task, limits, budget).Run();
}

}  // namespace shardplan::per_part
