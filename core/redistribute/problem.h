// A validated RedistributeRequest.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/api_types.h"
#include "core/base/cancellation.h"
#include "core/base/index.h"
#include "core/hardware/cluster.h"
#include "core/redistribute/layout.h"

namespace shardplan::redistribute {

struct Member {
  int32_t device = 0;  // Its number in the API.
  HostId host;         // Among the hosts that have members, so ascending with the rank.
  DeviceTypeId type;
  bool lost = false;
  bool listed = true;  // The response has its transfers.
};

// The devices of both meshes, and what joins them.
struct Network {
  Table<Rank, Member> members;
  Table<DeviceTypeId, DeviceType> types;
  int host_count = 1;
  bool any_lost = false;
  std::optional<Link> checkpoint_read;

  bool HasLostDevice(const Mesh& mesh) const;
  // A type with the slowest links that any of these devices has.
  DeviceType SlowestOf(const std::vector<Rank>& ranks) const;
};

// Where a tensor is or must be, on the request's mesh.
struct End {
  Shape shape;
  Layout layout;
  std::vector<Coordinate> at;
};

// The size of an element. Terms are added in the source's type, and all else moves in the smaller.
struct Widths {
  double source_bytes = 2;
  double target_bytes = 2;

  double Moved(bool adding) const {
    return adding || source_bytes < target_bytes ? source_bytes : target_bytes;
  }
};

// Tensors that differ only in name.
struct Move {
  std::vector<int> tensors;  // Indices into the request's.
  End source;
  End target;
  AxisSet zero_axes = 0;  // The target's partial axes that keep no terms; not in its layout.
  Widths widths;
  bool has_gradient = true;
};

struct Problem {
  Network network;
  Mesh source_mesh;
  Mesh target_mesh;
  std::vector<std::string> axis_names;  // By `Axis::origin`.
  std::vector<Move> moves;
  bool collectives_only = false;
  std::optional<int64_t> memory_limit_bytes;
  bool checkpoint_is_same_step = false;
};

// Appends the defaults that it applies to `assumptions`.
absl::StatusOr<Problem> ReadProblem(const v1::RedistributeRequest& request,
                                    std::vector<std::string>& assumptions,
                                    const Cancellation& cancellation);

}  // namespace shardplan::redistribute
