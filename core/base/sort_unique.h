#pragma once

#include <algorithm>
#include <functional>

namespace shardplan {

// Sorts a vector and drops its repeats.
template <typename Vector, typename Before = std::less<>>
void SortUnique(Vector& items, Before before = {}) {
  if (!std::ranges::is_sorted(items, before)) std::ranges::sort(items, before);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace shardplan
