#include "core/partition/pipeline/sweep.h"

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <tuple>
#include <utility>

namespace shardplan {
namespace {

using WayId = Index<struct WayTag>;

struct Cost {
  double extra = 0;
  double slowest = 0;
  double finish = 0;
};

// A way to run everything after a cut: a first part, then the way `rest`.
struct Way {
  CutId cut;
  StateId state;
  WayId rest;
  const Move* move = nullptr;
  Cost cost;
};

// A way, as a later start scans for one to end at.
struct End {
  Outline outline;
  CutId cut;
  WayId way;
};

class Sweeper {
 public:
  Sweeper(const SweepGoal& goal, const Workload& workload, const Measures& measures, Pricer& pricer,
          DeviceStates& states, Budget& budget)
      : goal_(goal),
        workload_(workload),
        objective_(workload, pricer.supply().replicas),
        least_sum_(measures.total_least_seconds),
        cuts_(pricer.cuts()),
        pricer_(pricer),
        states_(states),
        budget_(budget),
        pads_(goal.may_guess && states.exact_parts() && cuts_.size() > kFewCuts) {
    result_.guessed = pads_;
    for (const SlotType& type : pricer.supply().slot_types) {
      reach_ = std::max(reach_, type.speed * goal.max_seconds);
    }
    reach_ = reach_ * kSlack + cuts_.widest_margin();
  }

  SweepResult Run() && {
    start_ = CutId(cuts_.size() - 1);
    Keep({.cut = start_,
          .state = DeviceStates::kStart,
          .rest = {},
          .cost = {.slowest = goal_.slowest_floor, .finish = goal_.finish_floor}});
    const auto granted = static_cast<double>(budget_.left());
    const auto count = goal_.starts.empty() ? cuts_.size() - 1 : std::ssize(goal_.starts);
    for (int64_t index = count - 1; index >= 0; --index) {
      const CutId start = goal_.starts.empty() ? CutId(index) : goal_.starts[index];
      // A minimising sweep that is far behind its budget gives up early.
      const double done = static_cast<double>(count - index) / static_cast<double>(count);
      if (budget_.exhausted() ||
          (goal_.minimize && static_cast<double>(budget_.left()) < granted * (0.88 - 1.3 * done))) {
        return result_;
      }
      start_ = start;
      found_.clear();
      std::erase_if(live_, [&](StateId state) {
        return cuts_.work(by_state_[state].back().cut) - cuts_.work(start) > reach_;
      });
      if (live_.empty()) break;
      FindWays();
      if (start.value() == 0) break;
      Narrow();
      for (const Way& way : found_) Keep(way);
      if (!found_.empty()) result_.reached.push_back(start);
    }
    result_.finished = !budget_.exhausted();
    result_.reached.emplace_back(0);
    std::ranges::reverse(result_.reached);
    if (!found_.empty())
      Trace(*std::ranges::min_element(found_, {}, [&](const Way& way) {
        return std::pair(goal_.minimize ? Value(way.cost) : 0, states_.parts(way.state));
      }));
    return std::move(result_);
  }

 private:
  // Keeps rounding from pruning a way that just fits.
  static constexpr double kSlack = 1 + 1e-12;
  static constexpr int kFewCuts = 256;

  double Value(const Cost& cost) const {
    return objective_(least_sum_ + cost.extra, cost.slowest, cost.finish);
  }

  // With many cuts left, a way can most likely make up an exact number of parts with small ones.
  bool MayPad(StateId state) const {
    constexpr int kCutsForEachPart = 8;
    return pads_ && start_.value() > kCutsForEachPart * states_.parts_left(state);
  }

  // Whether `a` ends no worse than `b`, whatever parts come before them.
  bool Beats(const Way& a, const Way& b) const {
    return (!goal_.minimize ||
            objective_(a.cost.extra - b.cost.extra, std::max(0.0, a.cost.slowest - b.cost.slowest),
                       std::max(0.0, a.cost.finish - b.cost.finish)) <= 0) &&
           (start_.value() == 0 || states_.Dominates(a.state, b.state, MayPad(a.state)));
  }

  bool IsBeaten(const Way& way) const {
    budget_.Spend(states_.comparison_steps() * std::ssize(found_));
    return std::ranges::any_of(found_, [&](const Way& other) { return Beats(other, way); });
  }

  void FindWays() {
    bool prepared = false;
    budget_.Spend(5);
    for (const StateId state : live_) {
      budget_.Spend(3);
      if (budget_.left() <= 0) return;
      // No move leaves more speed than its state has.
      if (cuts_.work(start_) > states_.speed_left(state) * goal_.max_seconds * kSlack) break;
      for (const Move& move : states_.Moves(state)) {
        budget_.Spend(5);
        if (!MayLeadToStart(by_state_[state].back().cut, move)) continue;
        if (!std::exchange(prepared, true) && !Prepare()) return;
        if (goal_.minimize) {
          TryEveryEnd(state, move);
        } else {
          TryNearestEnd(state, move);
        }
      }
    }
  }

  // By work alone: neither the part nor what remains before it is too much.
  bool MayLeadToStart(CutId nearest_end, const Move& move) const {
    const double limit = goal_.max_seconds * kSlack;
    const double work = cuts_.work(start_);
    if (move.slot.valid() && cuts_.work(nearest_end) - work - cuts_.widest_margin() >
                                 pricer_.supply().slot_types[move.slot].speed * limit) {
      return false;
    }
    if (start_.value() == 0) return states_.MayEnd(move.next);
    if (states_.exact_parts() && states_.parts_left(move.next) > start_.value()) return false;
    const double speed = states_.speed_left(move.next);
    return speed > 0 && work <= speed * limit;
  }

  // False if what crosses the start costs too much by itself.
  bool Prepare() {
    pricer_.StartAt(start_);
    outline_ = {};
    if (!goal_.minimize) return true;
    crossing_seconds_ = pricer_.CrossingSeconds();
    return Value({2 * crossing_seconds_, goal_.slowest_floor, goal_.finish_floor}) < goal_.to_beat;
  }

  // Calls `visit` with the state's ways that may contain the start and are within the move's
  // reach, and the least that it pays to receive; nearest first, until `visit` returns false.
  template <typename Visit>
  void ScanEnds(StateId state, const Move& move, const Visit& visit) {
    constexpr int kReachCheckInterval = 32;
    in_flight_ = workload_.InFlight(pricer_.supply().replicas, states_.parts(state));
    int64_t skipped = 0;
    for (const End& end : std::views::reverse(by_state_[state])) {
      if (end.outline.first_word != outline_.first_word) {
        outline_ = cuts_.OutlineOf(start_, end.outline.first_word);
      }
      const bool covers = end.outline.Covers(outline_);
      if (!covers && ++skipped % kReachCheckInterval != 0) continue;
      const auto receiving = pricer_.Reach(end.cut, move, in_flight_, goal_.max_seconds);
      if (!receiving || (covers && !visit(end, *receiving))) break;
    }
    budget_.Spend(skipped);
  }

  void TryNearestEnd(StateId state, const Move& move) {
    Way way = {.cut = start_, .state = move.next, .rest = {}, .move = &move, .cost = {}};
    if (IsBeaten(way)) return;
    if (std::ssize(found_) >= goal_.width) {
      result_.narrowed = true;
      return;
    }
    ScanEnds(state, move, [&](const End& end, double /*receiving*/) {
      const auto price = pricer_.PriceTo(end.cut, move, in_flight_, goal_.max_seconds, true);
      if (!price) return true;
      way.rest = end.way;
      way.cost.slowest = std::max(ways_[end.way].cost.slowest, price->seconds);
      Add(way);
      return false;
    });
  }

  void TryEveryEnd(StateId state, const Move& move) {
    // What remains before the start, shared evenly, is a floor under the slowest part too.
    const double ahead =
        start_.value() == 0 ? 0 : cuts_.work(start_) / (states_.speed_left(move.next) * kSlack);
    const auto is_useful = [&](const Way& way) {
      return Value(way.cost) + objective_(crossing_seconds_, 0, 0) < goal_.to_beat &&
             !IsBeaten(way);
    };
    ScanEnds(state, move, [&](const End& end, double receiving) {
      Cost later = ways_[end.way].cost;
      later.slowest = std::max(later.slowest, ahead);
      Way way = {.cut = start_, .state = move.next, .rest = end.way, .move = &move, .cost = later};
      way.cost.extra += receiving;
      // Each price is dearer to find than the one before, and no lower.
      for (const bool settle : {false, true}) {
        if (!is_useful(way)) return true;
        const auto price = pricer_.PriceTo(end.cut, move, in_flight_, goal_.max_seconds, settle);
        if (!price) return true;
        way.cost = {.extra = later.extra + price->extra_seconds,
                    .slowest = std::max(later.slowest, price->seconds),
                    .finish = std::max(later.finish, price->finish_seconds)};
        if (price->certain || goal_.hopeful) break;
      }
      if (!is_useful(way)) return true;
      Add(way);
      if (std::ssize(found_) > 2 * goal_.width) Narrow();
      return true;
    });
  }

  void Add(const Way& way) {
    budget_.Spend(20 + states_.comparison_steps() * std::ssize(found_));
    std::erase_if(found_, [&](const Way& other) { return Beats(way, other); });
    found_.push_back(way);
  }

  // Lines the ways up from the most devices left to the fewest, and keeps one of each stretch.
  void Narrow() {
    const auto count = std::ssize(found_);
    if (count <= goal_.width) return;
    result_.narrowed = true;
    budget_.Spend(40 * count);
    std::ranges::stable_sort(found_, [&](const Way& a, const Way& b) {
      return a.state != b.state ? states_.Before(a.state, b.state) : Value(a.cost) < Value(b.cost);
    });
    narrowed_.clear();
    for (int64_t stretch = 0; stretch < goal_.width; ++stretch) {
      const auto first = found_.begin() + stretch * count / goal_.width;
      const auto last = found_.begin() + (stretch + 1) * count / goal_.width;
      if (goal_.merge) {
        Merge({first, last});
      } else {
        // The way with the most devices left is the surest to reach the empty cut.
        narrowed_.push_back(
            stretch == 0 ? *first : *std::ranges::min_element(first, last, {}, [&](const Way& way) {
              return Value(way.cost);
            }));
      }
    }
    found_.swap(narrowed_);
  }

  void Merge(std::span<const Way> ways) {
    const auto first = std::ssize(narrowed_);
    for (const Way& way : ways) {
      const auto host =
          std::find_if(narrowed_.begin() + first, narrowed_.end(),
                       [&](const Way& kept) { return states_.Dominates(kept.state, way.state); });
      budget_.Spend(states_.comparison_steps() * (std::ssize(narrowed_) - first));
      if (host == narrowed_.end()) {
        narrowed_.push_back(way);
        continue;
      }
      host->cost = {.extra = std::min(host->cost.extra, way.cost.extra),
                    .slowest = std::min(host->cost.slowest, way.cost.slowest),
                    .finish = std::min(host->cost.finish, way.cost.finish)};
    }
  }

  void Keep(const Way& way) {
    budget_.Spend(30);
    while (by_state_.size() <= way.state.value()) by_state_.Add({});
    by_state_[way.state].push_back(
        {.outline = cuts_.OutlineOf(way.cut, cuts_[way.cut].inner.first_word),
         .cut = way.cut,
         .way = ways_.Add(way)});
    const auto place = std::ranges::lower_bound(
        live_, way.state, [&](StateId a, StateId b) { return states_.Before(a, b); });
    if (place == live_.end() || *place != way.state) live_.insert(place, way.state);
  }

  void Trace(const Way& first) {
    result_.objective = Value(first.cost);
    Path& path = result_.path.emplace();
    path.slowest_seconds = first.cost.slowest;
    for (const Way* way = &first; way->rest.valid(); way = &ways_[way->rest]) {
      path.ends.push_back(ways_[way->rest].cut);
      path.moves.push_back(*way->move);
    }
  }

  const SweepGoal& goal_;
  const Workload& workload_;
  const Objective objective_;
  const double least_sum_;
  const Cuts& cuts_;
  Pricer& pricer_;
  DeviceStates& states_;
  Budget& budget_;
  const bool pads_;
  double reach_ = 0;  // The most work that a part can hold.

  Table<WayId, Way> ways_;
  Table<StateId, std::vector<End>> by_state_;  // Nearest last.
  std::vector<StateId> live_;  // Those with a way within reach, most devices left first.
  CutId start_;
  Outline outline_;              // Of the start.
  double crossing_seconds_ = 0;  // Likewise.
  std::vector<Way> found_;       // At the start.
  std::vector<Way> narrowed_;
  int in_flight_ = 0;  // In the part that is being scanned.
  SweepResult result_;
};

}  // namespace

SweepResult Sweep(const SweepGoal& goal, const Workload& workload, const Measures& measures,
                  Pricer& pricer, DeviceStates& states, Budget& budget) {
  return Sweeper(goal, workload, measures, pricer, states, budget).Run();
}

}  // namespace shardplan
