// One side of an exchange as a grid of disjoint boxes, each with the devices that hold all of it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/cancellation.h"
#include "core/base/index.h"
#include "core/redistribute/problem.h"
#include "core/redistribute/tiling.h"

namespace shardplan::redistribute {

using BlockId = Index<struct BlockTag>;  // Row-major in the grid.

struct Blocks {
  std::vector<std::vector<Span>> spans;  // For each dimension; ascending, and they cover it.
  Lists<BlockId, Rank> holders;          // Ascending, so that a host's are together.

  Box BoxOf(BlockId block) const;
};

// `ranks` has the device at each position. With `survivors_of`, lost devices hold nothing. Fails
// only if cancelled.
absl::StatusOr<Blocks> BlocksOf(const Tiling& tiling, const std::vector<Rank>& ranks,
                                const Cancellation& cancellation,
                                const Network* survivors_of = nullptr);

// At least the pairs of a block and a holder.
double HoldingCount(const Tiling& tiling, size_t positions);

// Indices from `first` up to `last`.
struct IndexRun {
  int first = 0;
  int last = 0;
};

// For each of the spans, those of `others` that it overlaps. Both cover the same dimension.
std::vector<IndexRun> Overlapping(std::span<const Span> spans, std::span<const Span> others);

}  // namespace shardplan::redistribute
