// Prices the part between two cuts from their totals, mostly without visiting its nodes.
//
// With a supply that bounds, no price is above the evaluator's for any plan that has such a part.
// On one host with every unit a landmark they are equal, unless a weight is tied over three or more
// parts. On real hosts, two cuts do not tell whether a tensor that skips parts leaves its host: one
// that goes far is taken to, and a host is steered from ending where a nearer one passes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/budget.h"
#include "core/base/limits.h"
#include "core/cost/memory.h"
#include "core/partition/pipeline/cuts.h"
#include "core/partition/pipeline/device_states.h"
#include "core/partition/pipeline/measures.h"
#include "core/partition/pipeline/supply.h"

namespace shardplan {

struct Price {
  double seconds = 0;  // Compute and transfers, for one micro-batch.
  // What is left of `seconds` after its nodes' least times. Over a plan, that makes the parts' sum
  // a constant plus these.
  double extra_seconds = 0;
  double finish_seconds = 0;
  bool certain = true;  // If not, a replay of its memory may still raise the price, or refuse it.
};

class Pricer {
 public:
  // Keeps what it learns of memory for as long as it lives, whatever the supply.
  Pricer(const Problem& problem, const Measures& measures, const Cuts& cuts, MemoryReplay& replay);

  const Cuts& cuts() const { return cuts_; }
  // For the calls that follow. Every device is given `extra_memory` more than it has.
  void Use(const Supply& supply, Budget& budget, double extra_memory = 0);
  const Supply& supply() const { return *supply_; }
  void StartAt(CutId start);
  // The least that the parts on either side of the start pay, together, for what crosses it.
  double CrossingSeconds() const;

  // The least that the move's slot pays to receive, for a part from the start to `end` or to any
  // later cut. Null if every such part is too slow or too large for it.
  std::optional<double> Reach(CutId end, const Move& move, int in_flight, double max_seconds) const;

  // The part from the start to `end`, with so many micro-batches in flight. Null if it is no valid
  // part, does not fit, or takes over `max_seconds`. With `settle`, the price is certain.
  std::optional<Price> PriceTo(CutId end, const Move& move, int in_flight, double max_seconds,
                               bool settle);
  // The fixed part that it holds, if any.
  FixedId FixedTo(CutId end) { return BoundaryTo(end).fixed; }
  // Its finish with other replicas than the supply's. It must have a price for the move.
  double FinishSecondsTo(CutId end, const Move& move, int replicas, const Link& replica_link);

 private:
  // What follows from the two cuts alone.
  struct Boundary {
    int64_t visit = -1;
    bool valid = false;
    FixedId fixed;
    Traffic received;
    Traffic sent;
    // Where hosts matter: those of them that go far, and the others that pass over the part.
    Traffic received_far;
    Traffic sent_far;
    Traffic passing;
    Traffic ties;
    Parameters trained;
    double received_bytes = 0;
    double unsure_bytes = 0;  // No less than what tied weights and sent tensors add to the totals.
  };
  struct Peak {
    double first;  // With one micro-batch in flight.
    double each_further;
  };
  // Over a block of cuts and all later ones, less a little for rounding.
  struct Least {
    double seconds = kInfinity;
    double recomputing_seconds = kInfinity;
    double resident_bytes = kInfinity;
    std::array<double, 2> kept_bytes = {kInfinity, kInfinity};
  };
  // An activation that crosses the start, and the last cut that it may cross.
  struct Incoming {
    CutId last_cut;
    Traffic traffic;
    double bytes;
  };
  enum class Fit : uint8_t { kNo, kPerhaps, kYes };

  template <typename Visit>
  void ForEachCrossing(const Cut& end, const Visit& visit) const;
  const Boundary& BoundaryTo(CutId end);
  Traffic PassingNear(const Cut& end) const;
  Fit CheckFit(CutId end, const Boundary& boundary, const SlotType& slot, int in_flight,
               bool recompute, bool settle);
  Peak Replay(CutId end, ProcessorId processor, bool recompute);
  // Negative if a member of the slot does not run the part.
  double Seconds(CutId end, const Boundary& boundary, const SlotType& slot, const Move& move,
                 bool recompute) const;
  double FinishSeconds(CutId end, const Boundary& boundary, const SlotType& slot, int replicas,
                       const Link& replica_link) const;

  const Problem& problem_;
  const Measures& measures_;
  const Cuts& cuts_;
  MemoryReplay& replay_;
  Table<ProcessorId, const Processor*> processors_;
  Table<ProcessorId, bool> states_memory_;
  Table<TensorId, CutId> last_cuts_;  // That each tensor may cross.
  Table<TensorId, double> spans_;     // The work from the first such cut to the last.
  bool may_keep_ = false;             // Whether the policy of some part allows it.
  bool may_recompute_ = false;
  int block_size_;
  Table<ProcessorId, std::vector<Least>> least_onward_;
  Table<ProcessorId, double> unseen_backward_seconds_;  // Of the nodes that the cuts leave out.

  const Supply* supply_ = nullptr;
  Budget* budget_ = nullptr;
  double extra_memory_ = 0;
  Link fastest_link_;
  double far_work_ = kInfinity;  // A tensor with a longer span is taken to leave its host.
  CutId start_id_;
  Cut start_;
  std::vector<Incoming> incoming_;
  int64_t visit_ = 0;
  // A direct-mapped cache: one start meets only ends that are close together.
  std::vector<Boundary> boundaries_;
  absl::flat_hash_map<uint64_t, Peak> peaks_;
  std::vector<NodeId> nodes_;
  std::vector<TensorId> received_;
  std::vector<TensorId> sent_;
};

}  // namespace shardplan
