// How finely a search sees the graph.
//
// A pipeline is a chain of cuts, each a predecessor-closed set of units. A real graph has too many
// cuts to list, so a search works at a resolution that has fewer:
//
//  - A restriction joins units. Each of its cuts is a real one, so it proposes plans.
//  - A relaxation tells cuts apart only by their landmarks. Another unit is surely before a cut if
//    a landmark before the cut needs it, and surely after if it needs a landmark after the cut. A
//    part is charged only for what it surely holds, so every real plan is there at no more than
//    its cost, and the best is a lower bound.
//
// With every unit a landmark, the two are the same, and the search is exact.
#pragma once

#include <cstdint>
#include <optional>

#include "core/base/budget.h"
#include "core/base/index.h"
#include "core/partition/pipeline/measures.h"
#include "core/partition/problem.h"
#include "core/partition/units.h"

namespace shardplan {

// For each of the problem's units.
using Landmarks = Table<UnitId, bool>;

struct Resolution {
  Units units;
  Table<UnitId, bool> is_landmark;
  bool relaxed = false;
  bool bounds = false;  // It is relaxed, or exact.
  // If relaxed: for each node, a landmark's node whose part it can join to make a real plan.
  Table<NodeId, NodeId> guides;
};

// The number of cuts; null if it is over `max_cuts`, or the budget ends.
std::optional<int> CountCuts(const Resolution& resolution, int max_cuts, Budget& budget);

// Whether a search must find just the number of parts that the request states. A relaxation cannot
// see a part that holds no landmark, so it may have fewer.
inline bool NeedsExactParts(const Problem& problem, const Resolution& resolution) {
  return problem.parts != 0 && !resolution.relaxed;
}

// Runs of consecutive units, in their one order, split at about `max_cuts` cheap places.
Resolution ChainResolution(const Problem& problem, const Measures& measures, int max_cuts);

// Each unit that is no landmark joins one next to it.
Resolution Restriction(const Problem& problem, const Landmarks& landmarks);

// Units that could lie almost anywhere, such as a mask that every layer reads, are left out.
Resolution Relaxation(const Problem& problem, const Measures& measures, const Landmarks& landmarks);

// Every unit but those that take no time and have one neighbour.
Landmarks AllButFreeLeaves(const Problem& problem, const Measures& measures);

// The heaviest path, and as many of the heaviest units close to it as give `max_cuts` cuts at
// most. Null if the path alone gives more.
std::optional<Landmarks> HeavyLandmarks(const Problem& problem, const Measures& measures,
                                        int max_cuts, Budget& budget);

// About `count` of these landmarks: those with the most work.
Landmarks HeaviestOf(const Problem& problem, const Measures& measures, const Landmarks& landmarks,
                     int count);

}  // namespace shardplan
