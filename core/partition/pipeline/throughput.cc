#include "core/partition/pipeline/throughput.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/base/budget.h"
#include "core/partition/pipeline/measures.h"
#include "core/partition/pipeline/polish.h"
#include "core/partition/pipeline/race.h"
#include "core/partition/pipeline/refusals.h"
#include "core/partition/pipeline/resolution.h"
#include "core/partition/pipeline/supply.h"

namespace shardplan {
namespace {

constexpr int64_t kCoarseSteps = 15'000'000;
constexpr int64_t kFineSteps = 28'000'000;
constexpr int64_t kLatticeSteps = 45'000'000;
constexpr int64_t kCountingSteps = 7'500'000;
constexpr int64_t kPolishSteps = 3'000'000;
constexpr int kLandmarksForEachPart = 4;

class Ladder {
 public:
  Ladder(const Problem& problem, MemoryReplay& replay, const Cancellation& cancellation,
         const CutLimits& limits)
      : problem_(problem),
        replay_(replay),
        cancellation_(cancellation),
        limits_(limits),
        measures_(Measure(problem)),
        suppliers_(problem, measures_),
        race_(problem, measures_, suppliers_, replay, cancellation),
        counting_(kCountingSteps, cancellation) {}

  absl::StatusOr<Solution> Climb() && {
    Solution& best = race_.best();
    const int units = problem_.units.size();
    const int coarse = limits_.coarse_chain * std::max(1, race_.max_parts() / 64);
    const int fine = limits_.fine_chain * std::clamp(race_.max_parts() / 32, 1, 8);
    SearchChain(coarse, units <= coarse ? kCoarseSteps + kFineSteps : kCoarseSteps);
    if (!best.split) {
      ABSL_RETURN_IF_ERROR(CheckEachUnitFits(problem_, replay_, cancellation_));
    }
    if (units > coarse) SearchChain(std::min(units, fine), kFineSteps);
    if (units <= limits_.all_landmarks && (units > fine || !problem_.units.IsChain()))
      SearchLandmarks();
    if (best.split && !race_.Solved() && problem_.cluster.host_count > 1) {
      Budget budget(kPolishSteps, cancellation_);
      PolishPlacement(problem_, *best.split, best.placement, best.score, budget);
    }
    best.lower_bound = race_.Solved() ? best.ToBeat() : race_.LowerBound();
    return SolutionOrRefusal(std::move(best), problem_, measures_, suppliers_, replay_,
                             cancellation_);
  }

 private:
  void SearchChain(int cuts, int64_t steps) {
    if (!race_.Solved()) race_.SearchAt(ChainResolution(problem_, measures_, cuts), cuts, steps);
  }

  void SearchLandmarks() {
    if (race_.Solved()) return;
    const Landmarks all(problem_.units.size(), true);
    const Landmarks without_leaves = AllButFreeLeaves(problem_, measures_);
    const bool has_leaves = !std::ranges::equal(all, without_leaves);
    Resolution finest =
        has_leaves ? Relaxation(problem_, measures_, without_leaves) : Restriction(problem_, all);
    const std::optional<int> cuts = CountCuts(finest, limits_.all_landmarks, counting_);
    const int heavy_cuts = limits_.heavy_landmarks + problem_.units.size();
    if (!cuts || *cuts > 4 * heavy_cuts) SearchHeavyLandmarks(heavy_cuts, cuts.has_value());
    if (!cuts) return;
    race_.SearchAt(std::move(finest), *cuts, kLatticeSteps);
    if (!has_leaves || race_.Solved()) return;
    Resolution exact = Restriction(problem_, all);
    if (const auto all_cuts = CountCuts(exact, limits_.all_landmarks, counting_)) {
      race_.SearchAt(std::move(exact), *all_cuts, kLatticeSteps);
    } else {
      race_.SearchAt(Restriction(problem_, without_leaves), *cuts, kFineSteps);
    }
  }

  void SearchHeavyLandmarks(int cuts, bool finer_follows) {
    const std::optional<Landmarks> heavy = HeavyLandmarks(problem_, measures_, cuts, counting_);
    if (!heavy) return;
    race_.SearchAt(Relaxation(problem_, measures_, *heavy), cuts, kLatticeSteps);
    // In inference, finer cuts reach their best plan as quickly without these.
    if (race_.Solved() || (finer_follows && !problem_.workload.training)) return;
    race_.SearchAt(Restriction(problem_, *heavy), cuts, kFineSteps);

    // With many parts, only on fewer cuts can a sweep afford to bound their sum too.
    const int parts = race_.best().placement.size();
    if (!problem_.workload.training || parts <= kFewParts || race_.HasNarrowGap()) return;
    const int count = std::max(2 * limits_.coarse_chain, kLandmarksForEachPart * parts);
    race_.SearchAt(Relaxation(problem_, measures_, HeaviestOf(problem_, measures_, *heavy, count)),
                   count, kCoarseSteps);
  }

  const Problem& problem_;
  MemoryReplay& replay_;
  const Cancellation& cancellation_;
  const CutLimits& limits_;
  const Measures measures_;
  const Suppliers suppliers_;
  Race race_;
  Budget counting_;
};

}  // namespace

absl::StatusOr<Solution> MaximizeThroughput(const Problem& problem, MemoryReplay& replay,
                                            const Cancellation& cancellation,
                                            const CutLimits& limits) {
  ABSL_RETURN_IF_ERROR(CheckEachUnitHasADevice(problem));
  return Ladder(problem, replay, cancellation, limits).Climb();
}

}  // namespace shardplan
