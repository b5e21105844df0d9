// Clusters that grow by merges and never form a cycle.
//
// They are kept in a topological order, so a merge searches only between its two clusters, and from
// whichever of them has less to search.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/base/disjoint_sets.h"
#include "core/base/index.h"
#include "core/partition/fusion/netlist.h"
#include "core/partition/fusion/unit_order.h"

namespace shardplan::fusion {

class Clusters {
 public:
  // One for each unit. The netlist must outlive them. Unusable once cancelled.
  Clusters(const Netlist& netlist, const Cancellation& cancellation);

  // Joins the clusters of two units, and all that lie on a path between them. Does nothing if the
  // netlist does not allow the result, or if it would take too long to find out.
  void Merge(UnitId a, UnitId b);

  // Numbered from 0 in a topological order.
  Labels Numbered();
  int64_t steps() const { return steps_; }

 private:
  enum Direction : uint8_t { kForward, kBackward };
  enum class Finding : uint8_t { kAllowed, kForbidden, kUnknown };
  using EdgeId = Index<struct EdgeTag>;
  struct Edge {
    UnitId target;
    EdgeId next;
  };
  struct Cluster {
    Bulk bulk;
    std::array<EdgeId, 2> last_edges;  // Of a ring for each direction.
    int32_t search = 0;                // The last that came here.
    bool on_path = false;              // In that search.
  };
  struct Visit {
    UnitId cluster;
    EdgeId edge;  // The last that it followed.
  };

  // Advances the visit, and drops edges inside its cluster. Invalid after the last.
  UnitId NextNeighbour(Direction direction, Visit& visit);
  // Sorts what `from` reaches before `to` into `on_paths_` and `beside_`.
  Finding Search(Direction direction, UnitId from, UnitId to, int64_t max_steps);
  void Absorb(UnitId leader, UnitId other);

  const Netlist& netlist_;
  DisjointSets<UnitId> sets_;
  Table<UnitId, Cluster> clusters_;
  Table<EdgeId, Edge> edges_;
  UnitOrder order_;
  Allowance allowance_;
  int64_t steps_ = 0;
  int32_t search_ = 0;
  std::vector<Visit> path_;
  std::vector<UnitId> on_paths_;
  std::vector<UnitId> beside_;  // Each comes after those that the search reached through it.
};

}  // namespace shardplan::fusion
