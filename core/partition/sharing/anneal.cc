#include "core/partition/sharing/anneal.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/partition/sharing/proposer.h"

namespace shardplan::sharing {
namespace {

constexpr int kLogStages = 6;
constexpr int kMaxRepairs = 3;

// The best assignment met, copied only where it differs from the one before.
class Record {
 public:
  explicit Record(const Ledger& ledger)
      : ledger_(ledger), best_(ledger.assignment()), is_stale_(best_.size()) {}

  void Note(std::span<const Move> moves) {
    for (const Move& move : moves) {
      if (!is_stale_[move.unit]) stale_.push_back(move.unit);
      is_stale_[move.unit] = true;
    }
  }

  void Consider(Landscape& landscape) {
    if (ledger_.overflow() > standing_.first) return;
    const double ceiling = ledger_.overflow() < standing_.first ? kInfinity : standing_.second;
    const std::pair standing(ledger_.overflow(), landscape.Objective(ceiling));
    if (standing >= standing_) return;
    standing_ = standing;
    landscape.Remember();
    for (const UnitId unit : stale_) {
      best_[unit] = ledger_.assignment()[unit];
      is_stale_[unit] = false;
    }
    stale_.clear();
  }

  bool Reaches(double objective) const { return standing_ <= std::pair(0.0, objective); }
  const Assignment& best() const { return best_; }

 private:
  const Ledger& ledger_;
  Assignment best_;
  std::pair<double, double> standing_ = {kInfinity, kInfinity};  // Overflow, then the objective.
  std::vector<UnitId> stale_;
  Table<UnitId, bool> is_stale_;
};

void Cool(const Task& task, const Annealing& annealing, int64_t steps, Ledger& ledger,
          Landscape& landscape, Budget& budget) {
  Dice dice(annealing.seed);
  Proposer proposer(task, ledger, annealing.targets, dice);
  Record record(ledger);
  double cooling = annealing.cold / annealing.hot;
  for (int halving = 0; halving < kLogStages; ++halving) cooling = std::sqrt(cooling);

  ledger.Apply({});
  double energy = landscape.Energy(kInfinity);
  landscape.Accept({});
  record.Consider(landscape);
  double temperature = annealing.hot;
  for (int stage = 0; stage < 1 << kLogStages; ++stage, temperature *= cooling) {
    // Any overflow at all costs about what a move may gain, so that states end up fitting.
    const double weight = annealing.overflow_weight * (1 + stage / 8.0);
    const auto penalty = [&] {
      return ledger.overflow() == 0 ? 1 : 1 + weight * (ledger.overflow() + 0.01);
    };
    const int64_t end = budget.spent() + (steps >> kLogStages);
    while (budget.spent() < end && !budget.exhausted() && !record.Reaches(annealing.enough)) {
      const double ceiling = energy * penalty() * (1 + temperature * dice.Exponential());
      std::span<const Move> moves;
      if (!landscape.Vary(dice)) {
        moves = proposer.Propose();
        budget.Spend(proposer.steps());
        if (moves.empty()) continue;
      }
      budget.Spend(30 + ledger.Apply(moves));
      const double trial = landscape.Energy(ceiling / penalty());
      if (trial * penalty() <= ceiling && landscape.Accept(moves)) {
        energy = trial;
        record.Note(moves);
        record.Consider(landscape);
      } else {
        ledger.Undo();
        landscape.Reject();
      }
    }
  }
  ledger.Reset(record.best());
}

}  // namespace

bool Anneal(const Task& task, const Annealing& annealing, Ledger& ledger, Landscape& landscape,
            Budget& budget) {
  Annealing current = annealing;
  int64_t steps = budget.left() * 3 / 4;
  for (int repair = 0; repair <= kMaxRepairs && landscape.Start(); ++repair) {
    Cool(task, current, steps, ledger, landscape, budget);
    const Plan plan = PlanOf(task, landscape.Recall());
    const std::optional<Score> score = task.judge.Offer(plan, budget);
    if (!score || score->fits) return score.has_value();
    if (ledger.overflow() > 0 || budget.exhausted()) break;
    ledger.Calibrate(plan, *score, /*only_raise=*/true);
    current.hot = std::sqrt(annealing.hot * annealing.cold);
    steps = budget.left() / 2;
  }
  return false;
}

int64_t StepsWorthAnnealing(const Task& task) {
  constexpr int64_t kMostSteps = 300'000'000;
  constexpr int64_t kStepsForEachSquaredUnit = 100'000;
  constexpr int64_t kLargeGraph = 1000;
  const int64_t units = task.graph.size();
  if (units <= kLargeGraph) return std::min(kMostSteps, kStepsForEachSquaredUnit * units * units);
  if (!task.judge.has_plan()) return kMostSteps + 3000 * units;
  return units > 8 * kLargeGraph ? 0 : kMostSteps * kLargeGraph * kLargeGraph / (units * units);
}

std::vector<SiteId> SitesInReach(const Task& task, const Ledger& ledger, int spare) {
  Table<DeviceTypeId, int> taken(task.problem.cluster.types.size());
  std::vector<SiteId> sites;
  for (const SiteId site : task.sites.ids()) {
    if (ledger[site].units > 0 || taken[task.sites[site].type]++ < spare) sites.push_back(site);
  }
  return sites;
}

}  // namespace shardplan::sharing
