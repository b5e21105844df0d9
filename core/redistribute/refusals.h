// Why a tensor has no plan, in words, and the limits that those name.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "core/redistribute/loss.h"

namespace shardplan::redistribute {

// Tiles, pieces of tiles and transfers, over all unlike tensors.
inline constexpr int64_t kMaxWork = int64_t{1} << 26;
// Pieces of tiles of one tensor, which are all in memory at once.
inline constexpr int64_t kMaxPieces = int64_t{1} << 22;
inline constexpr int64_t kMaxListedTransfers = 1'000'000;
inline constexpr int64_t kMaxListedDevices = int64_t{1} << 24;  // In plans' meshes and permutes.

// A tensor of the request.
struct Subject {
  int index;
  std::string_view name;

  absl::Status DataLost(const Loss& loss) const;
  absl::Status TileOverLimit(double tile_bytes, double limit_bytes) const;
  absl::Status NotByCollectives(std::string_view obstacle) const;
  // `enough_bytes` is a limit under which a plan was found.
  absl::Status NoPlanFound(double limit_bytes, double enough_bytes) const;
  absl::Status TermsInPieces() const;
  absl::Status TooManyPieces() const;
  absl::Status TooMuchWork() const;
};

absl::Status TooManyTransfers();
absl::Status TooManyDevices();

}  // namespace shardplan::redistribute
