#include "core/redistribute/exchange/blocks.h"

#include <algorithm>
#include <utility>

namespace shardplan::redistribute {
namespace {

// Millions of items take a large part of a second, so this sorts in pieces. It stops if cancelled.
template <typename Item>
void Sort(std::span<Item> items, const Cancellation& cancellation) {
  constexpr size_t kPiece = 1 << 15;
  if (items.size() <= kPiece) return std::sort(items.begin(), items.end());
  const size_t half = items.size() / 2;
  for (const std::span<Item> part : {items.first(half), items.subspan(half)}) {
    Sort(part, cancellation);
    if (cancellation.cancelled()) return;
  }
  std::inplace_merge(items.begin(), items.begin() + half, items.end());
}

// For each span of a cut, its index among the distinct ones, which it writes in order. Stops short
// if cancelled.
std::vector<int32_t> NumberSpans(std::span<const Span> spans, const Cancellation& cancellation,
                                 std::vector<Span>& distinct) {
  std::vector<std::pair<int64_t, int32_t>> order;  // Starts and indices.
  order.reserve(spans.size());
  for (const Span& span : spans) order.emplace_back(span.start, order.size());
  if (!std::ranges::is_sorted(order)) Sort(std::span(order), cancellation);
  std::vector<int32_t> numbers(spans.size());
  distinct.reserve(spans.size());
  for (const auto& [start, index] : order) {
    if (cancellation.cancelled()) break;
    if (distinct.empty() || distinct.back() != spans[index]) distinct.push_back(spans[index]);
    numbers[index] = static_cast<int32_t>(distinct.size()) - 1;
  }
  return numbers;
}

}  // namespace

Box Blocks::BoxOf(BlockId block) const {
  Box box(spans.size());
  size_t rest = block.value();
  for (size_t dim = spans.size(); dim-- > 0; rest /= spans[dim].size()) {
    box[dim] = spans[dim][rest % spans[dim].size()];
  }
  return box;
}

absl::StatusOr<Blocks> BlocksOf(const Tiling& tiling, const std::vector<Rank>& ranks,
                                const Cancellation& cancellation, const Network* survivors_of) {
  Blocks blocks;
  std::vector<std::vector<int32_t>> numbers;
  size_t block_count = 1;
  for (const Cut& cut : tiling) {
    numbers.push_back(NumberSpans(cut.all_spans(), cancellation, blocks.spans.emplace_back()));
    if (cancellation.cancelled()) return absl::CancelledError();
    block_count *= blocks.spans.back().size();
  }
  std::vector<int32_t> holders;  // Positions, each once for every block that it holds.
  holders.reserve(ranks.size());
  for (int position = 0; position < std::ssize(ranks); ++position) {
    if (survivors_of == nullptr || !survivors_of->members[ranks[position]].lost) {
      holders.push_back(position);
    }
  }
  if (!std::ranges::is_sorted(ranks)) {
    std::ranges::sort(holders, {}, [&](int32_t position) { return ranks[position]; });
  }
  std::vector<int32_t> held(holders.size());  // Those blocks, in the dimensions so far.
  for (size_t dim = 0; dim < tiling.size(); ++dim) {
    const auto count = static_cast<int32_t>(blocks.spans[dim].size());
    if (tiling[dim].whole()) continue;
    const std::vector<int32_t> outer_holders = std::exchange(holders, {});
    const std::vector<int32_t> outer = std::exchange(held, {});
    holders.reserve(outer.size() * tiling[dim].SpansOf(0).size());
    held.reserve(holders.capacity());
    for (size_t i = 0; i < outer.size(); ++i) {
      if (cancellation.cancelled()) return absl::CancelledError();
      for (const Span& span : tiling[dim].SpansAt(outer_holders[i])) {
        holders.push_back(outer_holders[i]);
        held.push_back(outer[i] * count + numbers[dim][&span - tiling[dim].all_spans().data()]);
      }
    }
  }
  blocks.holders =
      Lists<BlockId, Rank>::Collect(static_cast<int32_t>(block_count), [&](const auto& emit) {
        for (size_t i = 0; i < held.size(); ++i) emit(BlockId(held[i]), ranks[holders[i]]);
      });
  return blocks;
}

double HoldingCount(const Tiling& tiling, size_t positions) {
  auto count = static_cast<double>(positions);
  // The first shard has the most spans.
  for (const Cut& cut : tiling) count *= static_cast<double>(cut.SpansOf(0).size());
  return count;
}

std::vector<IndexRun> Overlapping(std::span<const Span> spans, std::span<const Span> others) {
  std::vector<IndexRun> runs;
  runs.reserve(spans.size());
  IndexRun run;
  for (const Span& span : spans) {
    while (others[run.first].stop <= span.start) ++run.first;
    while (run.last < std::ssize(others) && others[run.last].start < span.stop) ++run.last;
    runs.push_back(run);
  }
  return runs;
}

}  // namespace shardplan::redistribute
