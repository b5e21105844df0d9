#pragma once

#include <cstdint>

#include "core/base/index.h"

namespace shardplan {

// Sets of indices, each known by one of its members. At first every index is alone.
template <typename Id>
class DisjointSets {
 public:
  explicit DisjointSets(int32_t size) : parents_(size) {
    for (const Id id : parents_.ids()) parents_[id] = id;
  }

  Id Leader(Id id) {
    while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
    return id;
  }
  // Both must lead their sets. `leader` then leads the union.
  void Absorb(Id leader, Id other) { parents_[other] = leader; }

 private:
  Table<Id, Id> parents_;
};

}  // namespace shardplan
