// The ways to run everything after one cut that no other way beats.
#pragma once

#include <cstdint>
#include <vector>

#include "core/partition/per_part/stock.h"
#include "core/partition/pipeline/cuts.h"

namespace shardplan::per_part {

struct Way {
  Taken taken;
  int window = 0;  // Of its first part, where that decides what earlier ones hold.
  int parts = 0;   // Counted only if the request fixes their number.
  double extra_seconds = 0;

  // Limits keep these in hand, so they do not count when ways are compared.
  double pace = 0;
  double finish_seconds = 0;

  // Its first part, and the way after that.
  Offer offer;
  int replicas = 0;
  CutId end;
  int32_t rest = -1;
};

class Frontier {
 public:
  // Keeps about `width` ways of each kind. With `merge`, the others are not dropped but merged into
  // ways with the best of each. With `exact_parts`, ways with unlike numbers of parts are two
  // kinds.
  Frontier(int width, bool merge, bool exact_parts)
      : width_(width), merge_(merge), exact_parts_(exact_parts) {}

  bool Beats(const Way& way) const;
  void Add(const Way& way);
  // Moves the ways to the end of `all`.
  void Flush(std::vector<Way>& all);

  int64_t size() const { return std::ssize(ways_); }
  // Whether the width ever dropped or merged a way.
  bool narrowed() const { return narrowed_; }

 private:
  bool Dominates(const Way& a, const Way& b) const;
  void Narrow();

  const int width_;
  const bool merge_;
  const bool exact_parts_;
  std::vector<Way> ways_;
  size_t size_when_narrowed_ = 0;
  bool narrowed_ = false;
};

}  // namespace shardplan::per_part
