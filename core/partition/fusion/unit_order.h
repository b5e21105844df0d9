// A list of units that tells in constant time which of two comes first, and moves one in amortised
// logarithmic time: the simpler structure of Dietz and Sleator (STOC 1987).
#pragma once

#include <cstdint>

#include "core/base/index.h"
#include "core/partition/units.h"

namespace shardplan::fusion {

class UnitOrder {
 public:
  // The first `count` units, ascending.
  explicit UnitOrder(int32_t count) : end_(count) {
    links_.Reserve(count + 1);
    const uint64_t gap = ~uint64_t{0} / (count + 1);
    for (int32_t index = 0; index <= count; ++index) {
      links_.Add({.tag = gap * index,
                  .previous = UnitId(index == 0 ? count : index - 1),
                  .next = UnitId(index == count ? 0 : index + 1)});
    }
  }

  // The list is a ring, in which this comes after the last unit and before the first.
  UnitId end() const { return end_; }
  UnitId Next(UnitId unit) const { return links_[unit].next; }
  UnitId Previous(UnitId unit) const { return links_[unit].previous; }
  bool Before(UnitId a, UnitId b) const { return Distance(end_, a) < Distance(end_, b); }

  void Remove(UnitId unit) {
    links_[Previous(unit)].next = Next(unit);
    links_[Next(unit)].previous = Previous(unit);
  }

  // The list must hold some unit, and not this one.
  void InsertAfter(UnitId anchor, UnitId unit) {
    uint64_t count = 1;
    UnitId far = Next(anchor);
    for (; far != anchor && Distance(anchor, far) <= count * count; far = Next(far)) ++count;
    const uint64_t gap = (far == anchor ? ~uint64_t{0} : Distance(anchor, far)) / count;
    for (UnitId each = Next(anchor); each != far; each = Next(each)) {
      links_[each].tag = links_[Previous(each)].tag + gap;
    }
    links_[unit] = {.tag = links_[anchor].tag + gap / 2, .previous = anchor, .next = Next(anchor)};
    links_[Next(unit)].previous = links_[anchor].next = unit;
  }

 private:
  struct Link {
    uint64_t tag;  // Tags wrap around.
    UnitId previous;
    UnitId next;
  };

  uint64_t Distance(UnitId from, UnitId to) const { return links_[to].tag - links_[from].tag; }

  UnitId end_;
  Table<UnitId, Link> links_;
};

}  // namespace shardplan::fusion
