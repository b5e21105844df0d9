// Which elements each device holds, one dimension at a time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/redistribute/layout.h"

namespace shardplan::redistribute {

struct Span {
  int64_t start = 0;
  int64_t stop = 0;

  int64_t length() const { return stop - start; }
  auto operator<=>(const Span&) const = default;
};

using Box = absl::InlinedVector<Span, 6>;

// One dimension's shards. A shard's spans are ascending and never empty; any two spans of a cut
// are equal or disjoint.
class Cut {
 public:
  Cut(int64_t length, const Dim& dim, const Mesh& mesh);
  // Two neighbouring dimensions seen as one.
  Cut(const Cut& outer, const Cut& inner);

  int64_t length() const { return length_; }
  bool whole() const { return shard_at_.empty(); }
  int shard_count() const { return static_cast<int>(starts_.size()) - 1; }
  int ShardAt(int position) const { return whole() ? 0 : shard_at_[position]; }
  std::span<const Span> SpansOf(int shard) const {
    return {spans_.data() + starts_[shard], spans_.data() + starts_[shard + 1]};
  }
  std::span<const Span> SpansAt(int position) const { return SpansOf(ShardAt(position)); }
  std::span<const Span> all_spans() const { return spans_; }

 private:
  void AddShard(std::span<const Span> pieces);
  void AddShards(std::span<const Span> pieces, std::span<const uint8_t> axes, int64_t unit,
                 const Mesh& mesh);
  void CloseShard() { starts_.push_back(static_cast<int32_t>(spans_.size())); }

  int64_t length_;
  absl::InlinedVector<Span, 8> spans_;
  absl::InlinedVector<int32_t, 10> starts_ = {0};
  std::vector<int32_t> shard_at_;
};

// A position's tile is the product of its shards' spans.
using Tiling = std::vector<Cut>;

Tiling TilingOf(const Shape& shape, const Layout& layout, const Mesh& mesh);

// A last dimension that tells the terms of a sum apart, as if they were stacked.
Cut CutOfTerms(const AxisList& partial_axes, const Mesh& mesh);

int64_t VolumeAt(const Tiling& tiling, int position);

// The elements that two tiles share.
int64_t Overlap(const Tiling& a, int position_in_a, const Tiling& b, int position_in_b);

}  // namespace shardplan::redistribute
