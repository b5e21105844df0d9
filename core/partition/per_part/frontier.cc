#include "core/partition/per_part/frontier.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace shardplan::per_part {
namespace {

void TakeBest(const Way& other, Way& way) {
  const auto lower = [](auto& figure, auto value) { figure = std::min(figure, value); };
  lower(way.taken.speed, other.taken.speed);
  lower(way.taken.free_devices, other.taken.free_devices);
  lower(way.window, other.window);
  lower(way.parts, other.parts);
  lower(way.extra_seconds, other.extra_seconds);
}

}  // namespace

bool Frontier::Dominates(const Way& a, const Way& b) const {
  // Sums of the same speeds in another order differ by rounding.
  return a.extra_seconds <= b.extra_seconds && a.taken.free_devices <= b.taken.free_devices &&
         a.taken.speed <= b.taken.speed * (1 + 1e-14) && a.window <= b.window &&
         a.taken.shares_host == b.taken.shares_host &&
         (exact_parts_ ? a.parts == b.parts : a.parts <= b.parts);
}

bool Frontier::Beats(const Way& way) const {
  return std::ranges::any_of(ways_, [&](const Way& other) { return Dominates(other, way); });
}

void Frontier::Add(const Way& way) {
  if (Beats(way)) return;
  std::erase_if(ways_, [&](const Way& other) { return Dominates(way, other); });
  ways_.push_back(way);
  if (ways_.size() > 2 * (size_when_narrowed_ + width_)) Narrow();
}

void Frontier::Narrow() {
  const auto kind = [&](const Way& way) {
    return std::pair(exact_parts_ ? way.parts : 0, way.taken.shares_host);
  };
  std::ranges::stable_sort(ways_, {}, [&](const Way& way) {
    return std::tuple(kind(way), way.taken.speed, way.extra_seconds);
  });
  size_t kept = 0;
  for (size_t first = 0, end = 0; first < ways_.size(); first = end) {
    while (end < ways_.size() && kind(ways_[end]) == kind(ways_[first])) ++end;
    const size_t count = end - first;
    const size_t groups = std::min<size_t>(count, width_);
    narrowed_ |= groups < count;
    // The way that takes least is a group of its own, as it is the likeliest to reach the start.
    ways_[kept++] = ways_[first];
    for (size_t group = 1; group < groups; ++group) {
      const size_t from = first + 1 + (group - 1) * (count - 1) / (groups - 1);
      const size_t to = first + 1 + group * (count - 1) / (groups - 1);
      Way way = *std::ranges::min_element(ways_.begin() + from, ways_.begin() + to, {},
                                          &Way::extra_seconds);
      for (size_t index = from; merge_ && index < to; ++index) TakeBest(ways_[index], way);
      ways_[kept++] = way;
    }
  }
  ways_.resize(size_when_narrowed_ = kept);
}

void Frontier::Flush(std::vector<Way>& all) {
  if (std::ssize(ways_) > width_) Narrow();
  all.append_range(ways_);
  ways_.clear();
  size_when_narrowed_ = 0;
}

}  // namespace shardplan::per_part
