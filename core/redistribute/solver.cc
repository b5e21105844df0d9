#include "core/redistribute/solver.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/base/budget.h"
#include "core/base/errors.h"
#include "core/redistribute/collective/collectives.h"
#include "core/redistribute/evaluator.h"
#include "core/redistribute/floor.h"
#include "core/redistribute/loss.h"
#include "core/redistribute/refusals.h"

namespace shardplan::redistribute {
namespace {

// For the search of one tensor, and of all.
constexpr int64_t kSearchSteps = 3'000'000;
constexpr int64_t kAllSearchSteps = 300'000'000;
// The most deliveries of an exchange that is tried against collectives: one tensor's, and all.
constexpr double kMaxRivalDeliveries = 1 << 18;
constexpr double kAllRivalDeliveries = 1 << 24;
// Where messages have a latency, an exchange must take at most this share of the collectives' time:
// the model is too coarse to trade a few collectives for many messages over less.
constexpr double kRivalShare = 0.9;

// Where neighbouring shards hold the same units in full, the axes that tell them apart replicate.
void DropSharedUnits(Placement& placement) {
  for (int i = 0; i < std::ssize(placement.shape); ++i) {
    const Style style = placement.layout.dims[i].style;
    if (style.unit == 0) continue;
    const std::span<const int64_t> segments = SegmentsOf(placement.shape[i], style);
    const int64_t units = segments[0] / style.unit;
    if (std::ranges::count(segments, segments[0]) != std::ssize(segments) ||
        placement.mesh.SizeOf(SetOf(placement.layout.dims[i].axes)) % units != 0) {
      continue;
    }
    const int count = DivideAxes(placement, i, units);
    if (count < 0) continue;
    Dim& dim = placement.layout.dims[i];
    dim.axes.resize(count);
    dim.style = count > 0 ? Style{style.segments, 0} : Style();
  }
}

// Only index 0 of the `zero_axes` holds it.
Placement Place(const End& end, const Mesh& mesh, AxisSet zero_axes = 0) {
  std::vector<Coordinate> at = end.at;
  for (const int axis : ListOf(zero_axes)) at.push_back({axis, 0});
  Layout layout = end.layout;
  if ((SetOf(layout.terms) & zero_axes) != 0) layout.terms.clear();
  Placement placement = Pinned(end.shape, mesh, layout, at);
  DropSharedUnits(placement);
  return placement;
}

// The checkpoint's copy, which no device holds.
Placement Unplaced(const Shape& shape) {
  Placement placement = {shape, {}, {}};
  placement.layout.dims.resize(shape.size());
  return placement;
}

// At least the pieces that an end's tiles fall into, before any reshape.
double PieceCount(const End& end, const Mesh& mesh) {
  auto count = static_cast<double>(mesh.ranks.size());
  for (const Coordinate& coordinate : end.at) count /= mesh.axes[coordinate.axis].size;
  for (const Dim& dim : end.layout.dims) count *= std::max<double>(dim.style.segments.size(), 1);
  return count;
}

class Solver {
 public:
  Solver(const Problem& problem, absl::FunctionRef<std::string_view(int)> name_of,
         const Cancellation& cancellation)
      : problem_(problem),
        network_(problem.network),
        name_of_(name_of),
        cancellation_(cancellation),
        floors_(network_),
        lost_term_(problem.moves.size()) {}

  absl::StatusOr<Solution> Run(std::vector<std::string>& assumptions) && {
    for (const Move& move : problem_.moves) {
      ABSL_RETURN_IF_ERROR(Charge(move, PieceCount(move.source, problem_.source_mesh) +
                                            PieceCount(move.target, problem_.target_mesh)));
    }
    if (network_.any_lost) {
      ABSL_RETURN_IF_ERROR(SurveyLosses(assumptions));
    }
    Solution solution;
    solution.plans.reserve(problem_.moves.size());
    for (const Move& move : problem_.moves) {
      absl::StatusOr<MovePlan> plan = PlanMove(move, lost_term_[solution.plans.size()]);
      if (cancellation_.cancelled()) return absl::CancelledError();
      ABSL_RETURN_IF_ERROR(plan.status());
      ABSL_RETURN_IF_ERROR(Commit(move, *plan, solution.cost));
      solution.plans.push_back(*std::move(plan));
    }
    if (exchanges_) solution.cost.Append(exchanges_->all.Total());
    solution.cost.floor_bytes = floors_.Total();
    return solution;
  }

 private:
  // An exchange that rivals collectives has an allowance of its own, and failing it is no refusal.
  enum class Role { kOnlyWay, kRival, kRelayingRival };

  // Made only if a tensor needs them.
  struct Exchanges {
    Exchanges(const Network& network, const Cancellation& cancellation)
        : router(network, cancellation), latest(network), all(network) {}

    Router router;
    Ledger latest;
    Ledger all;
  };

  static double CountOf(const Move& move) { return static_cast<double>(move.tensors.size()); }
  Subject About(const Move& move) const { return {move.tensors[0], name_of_(move.tensors[0])}; }

  absl::Status Charge(const Move& move, double pieces) {
    if (pieces > kMaxPieces) return About(move).TooManyPieces();
    work_ += pieces;
    return work_ > kMaxWork ? About(move).TooMuchWork() : absl::OkStatus();
  }

  absl::Status SurveyLosses(std::vector<std::string>& assumptions) {
    for (size_t i = 0; i < problem_.moves.size() && !reload_all_; ++i) {
      if (cancellation_.cancelled()) return absl::CancelledError();
      const Move& move = problem_.moves[i];
      const bool partial = move.source.layout.pending != 0 || !move.source.layout.terms.empty();
      // An exchange fills gaps from a checkpoint of the same step as it meets them.
      if (Volume(move.source.shape) == 0 || (problem_.checkpoint_is_same_step && !partial))
        continue;
      const Placement source = Place(move.source, problem_.source_mesh);
      if (!network_.HasLostDevice(source.mesh)) continue;
      ABSL_ASSIGN_OR_RETURN(const std::optional<Loss> loss,
                            FindLoss(source, network_, cancellation_));
      if (!loss) {
        // A term may survive only in pieces of other shards, which no collective can add.
        lost_term_[i] = problem_.checkpoint_is_same_step && source.layout.pending != 0 &&
                        !OnSurvivors(source, network_);
        continue;
      }
      if (!network_.checkpoint_read) return About(move).DataLost(*loss);
      lost_term_[i] = loss->of_term;
      reload_all_ = !problem_.checkpoint_is_same_step;
      if (reload_all_) {
        assumptions.push_back(absl::StrCat("Part of tensor ", Quoted(About(move).name),
                                           " is lost and the checkpoint is of another step, so "
                                           "every tensor is read from it."));
      }
    }
    return absl::OkStatus();
  }

  // The plan's cost leaves out its exchange, which is in the latest ledger.
  absl::StatusOr<MovePlan> PlanMove(const Move& move, bool lost_term) {
    if (Volume(move.source.shape) == 0) return absl::StatusOr<MovePlan>(std::in_place);
    // The checkpoint has sums, not terms.
    const bool reload = reload_all_ || lost_term;
    const AxisSet zero_axes = move.zero_axes | (reload ? SetOf(move.target.layout.terms) : 0);
    const Transition transition =
        Unify(reload ? Unplaced(move.source.shape) : Place(move.source, problem_.source_mesh),
              Place(move.target, problem_.target_mesh, zero_axes));
    const auto tile_bytes = [](const End& end, const Mesh& mesh, double element_bytes) {
      return static_cast<double>(LargestTile(end.shape, end.layout, mesh)) * element_bytes;
    };
    const double before = tile_bytes(move.source, problem_.source_mesh, move.widths.source_bytes);
    const double after = tile_bytes(move.target, problem_.target_mesh, move.widths.target_bytes);
    const Conditions conditions = {network_, move.widths,
                                   problem_.memory_limit_bytes
                                       ? static_cast<double>(*problem_.memory_limit_bytes)
                                       : std::max(before, after)};
    if (after > conditions.memory_limit_bytes) {
      return About(move).TileOverLimit(after, conditions.memory_limit_bytes);
    }
    const bool knotted = !std::ranges::all_of(transition.groups, &DimGroup::common);
    const double spans = knotted ? FlatSpanCount(transition) : 0;
    const bool flattens = spans <= kMaxPieces;
    if (flattens) {
      ABSL_RETURN_IF_ERROR(Charge(move, spans));
    }
    const double floor = floors_.Add(transition, move.widths, CountOf(move), flattens);
    if (cancellation_.cancelled()) return absl::CancelledError();

    std::optional<MovePlan> best;
    if (reload && problem_.collectives_only) {
      return About(move).NotByCollectives("it must be read from the checkpoint");
    }
    if (!reload) {
      // Collectives bring the value to every index of the zero axes.
      std::optional<Transition> everywhere;
      if (zero_axes != 0) {
        everywhere = Unify(Place(move.source, problem_.source_mesh),
                           Place(move.target, problem_.target_mesh));
      }
      ABSL_ASSIGN_OR_RETURN(best,
                            ByCollectives(move, everywhere ? *everywhere : transition, conditions));
    }
    if (!best) {
      ABSL_ASSIGN_OR_RETURN(best, ByExchange(move, transition, conditions, Role::kOnlyWay));
    } else if (!problem_.collectives_only) {
      Challenge(move, transition, conditions, floor, *best);
    }
    if (best->exchange) best->cost.copied_bytes += after;  // Each device puts its tile together.
    best->zero_axes = zero_axes;
    best->cost.floor_bytes = floor;
    best->cost.peak_bytes = std::max({best->cost.peak_bytes, before, after});
    return *std::move(best);
  }

  // Replaces a plan of collectives by an exchange that is quicker, or as quick with fewer bytes.
  void Challenge(const Move& move, const Transition& transition, const Conditions& conditions,
                 double floor_bytes, MovePlan& best) {
    Link quickest = {0, kInfinity};
    bool has_latency = false;
    for (const DeviceType& type : network_.types) {
      quickest = Faster(quickest, LocalLink(type));
      has_latency |= NetworkLink(type).latency_seconds > 0;
    }
    const double to_beat = best.cost.seconds * (has_latency ? kRivalShare : 1);
    if (!Below(TransferSeconds({floor_bytes, 1}, quickest), to_beat)) return;
    if (!exchanges_) exchanges_.emplace(network_, cancellation_);
    Router& router = exchanges_->router;
    const auto loads = router.LoadsOn(transition.source.mesh, transition.target.mesh);
    for (const Role role : {Role::kRival, Role::kRelayingRival}) {
      absl::StatusOr<MovePlan> plan = ByExchange(move, transition, conditions, role);
      if (!plan.ok()) return router.Restore(loads);
      const Cost transfers = exchanges_->latest.Total();
      Cost cost = plan->cost;
      cost.Append(transfers);
      if (Below(cost.seconds, to_beat) ||
          (!Below(to_beat, cost.seconds) && Below(cost.received_bytes, best.cost.received_bytes))) {
        best = *std::move(plan);
        return;
      }
      router.Restore(loads);
      // Relaying helps only where senders are the bottleneck.
      if (transfers.backward_received_bytes <= transfers.received_bytes) return;
    }
  }

  absl::StatusOr<MovePlan> Priced(CollectivePlan collectives, const Move& move) const {
    ABSL_ASSIGN_OR_RETURN(const Cost cost, Evaluate(collectives, network_, move.widths));
    return MovePlan{std::move(collectives), std::nullopt, 0, cost};
  }

  // With no plan: nothing, or a refusal if the request allows no other kind.
  absl::StatusOr<std::optional<MovePlan>> ByCollectives(const Move& move,
                                                        const Transition& transition,
                                                        Conditions conditions) const {
    const std::string_view obstacle = ObstacleToCollectives(transition, network_);
    if (!obstacle.empty()) {
      if (problem_.collectives_only) return About(move).NotByCollectives(obstacle);
      return std::nullopt;
    }
    const auto search = [&] {
      Budget budget(std::min(kSearchSteps, kAllSearchSteps / std::ssize(problem_.moves)),
                    cancellation_);
      return PlanCollectives(transition, conditions, budget);
    };
    if (std::optional<CollectivePlan> plan = search()) return Priced(*std::move(plan), move);
    if (!problem_.collectives_only) return std::nullopt;

    const double limit_bytes = std::exchange(conditions.memory_limit_bytes, kInfinity);
    std::optional<CollectivePlan> roomy = search();
    if (!roomy) {
      return About(move).NotByCollectives("its tiles fit no factoring that both meshes have");
    }
    ABSL_ASSIGN_OR_RETURN(const MovePlan plan, Priced(*std::move(roomy), move));
    return About(move).NoPlanFound(limit_bytes, std::max(limit_bytes, plan.cost.peak_bytes));
  }

  absl::StatusOr<MovePlan> ByExchange(const Move& move, const Transition& transition,
                                      const Conditions& conditions, Role role) {
    if (transition.source.layout.pending == 0) {
      MovePlan plan;
      ABSL_RETURN_IF_ERROR(Route(move, transition, role, plan));
      return plan;
    }
    std::optional<Placement> source = Place(move.source, problem_.source_mesh);
    if (network_.HasLostDevice(source->mesh)) source = OnSurvivors(*source, network_);
    if (!source) return About(move).TermsInPieces();
    Placement target = Place(move.target, problem_.target_mesh, move.zero_axes);
    ABSL_ASSIGN_OR_RETURN(MovePlan plan, Priced(PlanReduction(*source, target), move));
    if (plan.cost.peak_bytes > conditions.memory_limit_bytes) {
      return About(move).NoPlanFound(conditions.memory_limit_bytes, plan.cost.peak_bytes);
    }
    source->layout = plan.collectives.steps.back().result;
    ABSL_RETURN_IF_ERROR(Route(move, Unify(*std::move(source), std::move(target)), role, plan));
    return plan;
  }

  absl::Status Route(const Move& move, const Transition& transition, Role role, MovePlan& plan) {
    const Placement& source = transition.source;
    const Placement& target = transition.target;
    const bool rival = role != Role::kOnlyWay;
    const double room =
        rival ? std::min(kMaxRivalDeliveries, kAllRivalDeliveries - rival_work_) : kMaxPieces;
    if (FlatSpanCount(transition) > std::min<double>(4 * room, kMaxPieces))
      return About(move).TooManyPieces();
    auto [held, needed] = FlatTilings(transition);
    const double pieces = HoldingCount(held, source.mesh.ranks.size()) +
                          HoldingCount(needed, target.mesh.ranks.size());
    if (pieces > room) return About(move).TooManyPieces();
    held.push_back(CutOfTerms(source.layout.terms, source.mesh));
    needed.push_back(CutOfTerms(target.layout.terms, target.mesh));
    ABSL_ASSIGN_OR_RETURN(Blocks from, BlocksOf(held, source.mesh.ranks, cancellation_, &network_));
    ABSL_ASSIGN_OR_RETURN(Blocks to, BlocksOf(needed, target.mesh.ranks, cancellation_));
    const Overlay overlay(std::move(from), std::move(to));
    double& work = rival ? rival_work_ : work_;
    if (rival) work += pieces;
    const double allowed = rival ? room : kMaxWork - work;
    const double deliveries = overlay.DeliveryCount();
    if (deliveries > allowed) return About(move).TooMuchWork();
    if (!exchanges_) exchanges_.emplace(network_, cancellation_);
    exchanges_->latest.Clear();
    plan.exchange = exchanges_->router.Route(overlay,
                                             {.widths = move.widths,
                                              .count = CountOf(move),
                                              .room = static_cast<int64_t>(allowed),
                                              .list_room = kMaxListedTransfers - listed_transfers_,
                                              .stop_when_full = !rival,
                                              .relay_inside_hosts = role == Role::kRelayingRival},
                                             exchanges_->latest);
    const auto made = static_cast<double>(plan.exchange->count);
    work += std::max(deliveries, made);
    return made > allowed ? About(move).TooMuchWork() : absl::OkStatus();
  }

  // Adds a chosen plan to the whole request's, and completes its cost.
  absl::Status Commit(const Move& move, MovePlan& plan, Cost& total) {
    if (!move.has_gradient) plan.cost.backward_received_bytes = 0;
    total.Append(plan.cost, CountOf(move));
    listed_devices_ += std::ssize(plan.collectives.start.mesh.ranks);
    for (const Step& step : plan.collectives.steps) listed_devices_ += std::ssize(step.sources);
    if (listed_devices_ > kMaxListedDevices) return TooManyDevices();
    if (!plan.exchange) return absl::OkStatus();
    listed_transfers_ += plan.exchange->listed;
    if (listed_transfers_ > kMaxListedTransfers) return TooManyTransfers();
    exchanges_->all.Merge(exchanges_->latest, CountOf(move), move.has_gradient);
    plan.cost.Append(exchanges_->latest.Total());
    if (!move.has_gradient) plan.cost.backward_received_bytes = 0;
    return absl::OkStatus();
  }

  const Problem& problem_;
  const Network& network_;
  const absl::FunctionRef<std::string_view(int)> name_of_;
  const Cancellation& cancellation_;
  FloorMeter floors_;
  std::optional<Exchanges> exchanges_;
  std::vector<bool> lost_term_;  // By move.
  bool reload_all_ = false;
  double work_ = 0;
  double rival_work_ = 0;
  int64_t listed_transfers_ = 0;
  int64_t listed_devices_ = 0;
};

}  // namespace

absl::StatusOr<Solution> Solve(const Problem& problem,
                               absl::FunctionRef<std::string_view(int)> name_of,
                               std::vector<std::string>& assumptions,
                               const Cancellation& cancellation) {
  return Solver(problem, name_of, cancellation).Run(assumptions);
}

}  // namespace shardplan::redistribute
