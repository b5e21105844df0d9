#include "core/redistribute/exchange/router.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace shardplan::redistribute {
namespace {

// How far a sender may be from its share, as a part of that share, before a box is cut.
constexpr double kTolerance = 0.002;
// The most devices of one host that each take in a part of one cell.
constexpr int kMaxEntries = 16;

int64_t VolumeOf(std::span<const Span> box) {
  int64_t volume = 1;
  for (const Span& span : box) volume *= span.length();
  return volume;
}

size_t LongestDim(std::span<const Span> box) {
  return std::ranges::max_element(box, {}, &Span::length) - box.begin();
}

}  // namespace

Overlay::Overlay(Blocks source, Blocks target)
    : source_(std::move(source)), target_(std::move(target)) {
  for (size_t dim = 0; dim < source_.spans.size(); ++dim) {
    overlaps_.push_back(Overlapping(source_.spans[dim], target_.spans[dim]));
  }
}

double Overlay::DeliveryCount() const {
  std::vector<double> cells = {1};  // Of each target block.
  for (size_t dim = 0; dim < target_.spans.size(); ++dim) {
    const std::vector<IndexRun> runs = Overlapping(target_.spans[dim], source_.spans[dim]);
    for (const double outer : std::exchange(cells, {})) {
      for (const auto [first, last] : runs) cells.push_back(outer * (last - first));
    }
  }
  double count = 0;
  for (const BlockId block : target_.holders.ids()) {
    count += cells[block.value()] * static_cast<double>(target_.holders[block].size());
  }
  return count;
}

// Routes one tensor, a source block at a time.
class Router::Pass {
 public:
  Pass(Router& router, const Overlay& overlay, const Job& job, Ledger& ledger)
      : router_(router),
        members_(router.network_.members),
        overlay_(overlay),
        job_(job),
        ledger_(ledger),
        dims_(overlay.source_.spans.size()),
        element_bytes_(job.widths.Moved(false)),
        cell_(dims_),
        source_index_(dims_) {
    for (size_t dim = 0; dim + 1 < dims_; ++dim) {
      exchange_.shape.push_back(overlay.source_.spans[dim].back().stop);
    }
    exchange_.rounds.resize(1);
    for (const DeviceType& type : router.network_.types) {
      for (const int remote : {0, 1}) {
        const Link link = remote != 0 ? NetworkLink(type) : LocalLink(type);
        if (link.bytes_per_second == kInfinity) continue;
        least_part_[remote] = std::max(
            least_part_[remote], link.latency_seconds * link.bytes_per_second / element_bytes_);
      }
    }
  }

  Exchange Run() && {
    const Blocks& source = overlay_.source_;
    for (const BlockId block : source.holders.ids()) {
      if (Stopped()) break;
      holders_ = source.holders[block];
      VisitCells(0, 0, 1);
      ShareDemands();
      for (size_t dim = dims_; dim-- > 0;) {
        if (++source_index_[dim] < source.spans[dim].size()) break;
        source_index_[dim] = 0;
      }
    }
    return std::move(exchange_);
  }

 private:
  // A box for a receiver, from any of a run of the block's holders.
  struct Demand {
    IndexRun senders;
    bool remote;
    Rank receiver;
    size_t box;  // Its start in `boxes_`.
  };

  bool Stopped() const {
    return router_.cancellation_.cancelled() || exchange_.count > job_.room ||
           (job_.stop_when_full && exchange_.listed > job_.list_room);
  }

  void VisitCells(size_t dim, size_t target_block, int64_t target_volume) {
    if (dim == dims_)
      return Deliver(overlay_.target_.holders[BlockId(target_block)], target_volume);
    const Span& held = overlay_.source_.spans[dim][source_index_[dim]];
    const std::vector<Span>& wanted = overlay_.target_.spans[dim];
    const auto [first, last] = overlay_.overlaps_[dim][source_index_[dim]];
    for (int i = first; i < last; ++i) {
      cell_[dim] = {std::max(held.start, wanted[i].start), std::min(held.stop, wanted[i].stop)};
      VisitCells(dim + 1, target_block * wanted.size() + i, target_volume * wanted[i].length());
    }
  }

  void Deliver(std::span<const Rank> needers, int64_t target_volume) {
    const auto host_of = [&](Rank rank) { return members_[rank].host; };
    for (auto next = needers.begin(); next != needers.end() && !Stopped();) {
      const HostId host = host_of(*next);
      const auto neighbours = std::ranges::equal_range(holders_, host, {}, host_of);
      lacking_.clear();
      for (; next != needers.end() && host_of(*next) == host; ++next) {
        if (!std::ranges::binary_search(neighbours, *next)) lacking_.push_back(*next);
      }
      const bool remote = neighbours.empty();
      const std::span<const Rank> pool = remote ? holders_ : std::span(neighbours);
      const IndexRun senders = {static_cast<int>(pool.begin() - holders_.begin()),
                                static_cast<int>(pool.end() - holders_.begin())};
      if (lacking_.size() > std::max<size_t>(neighbours.size(), 1) &&
          (remote || job_.relay_inside_hosts)) {
        Relay(senders, remote, target_volume);
      } else {
        for (const Rank receiver : lacking_) Ask(senders, remote, receiver, cell_);
      }
    }
  }

  // Brings the cell to one device of a host, which passes it on to the others. Where a block has
  // too few cells for them all to take in the same amount, the cell comes in parts.
  void Relay(IndexRun senders, bool remote, int64_t target_volume) {
    const int64_t volume = VolumeOf(cell_);
    const int64_t cells = (target_volume + volume / 2) / volume;
    const int64_t entries = std::min<int64_t>(std::ssize(lacking_), kMaxEntries);
    const size_t dim = LongestDim(cell_);
    const auto [start, stop] = cell_[dim];
    const auto worthwhile = static_cast<int64_t>(static_cast<double>(volume) / least_part_[remote]);
    const int64_t parts = std::clamp<int64_t>(
        cells >= 8 * entries ? 1 : std::min(entries / std::gcd(cells, entries), worthwhile), 1,
        stop - start);
    Box part = cell_;
    for (int64_t i = 0; i < parts; ++i) {
      part[dim] = {start + (stop - start) * i / parts, start + (stop - start) * (i + 1) / parts};
      const Rank entry =
          std::ranges::min(lacking_, {}, [&](Rank rank) { return router_.intake_[rank]; });
      router_.intake_[entry] += Weight(VolumeOf(part));
      Ask(senders, remote, entry, part);
      for (const Rank receiver : lacking_) {
        if (receiver != entry) Send(1, entry, receiver, part);
      }
    }
  }

  void Ask(IndexRun senders, bool remote, Rank receiver, const Box& box) {
    if (senders.last == senders.first) return Send(0, Rank(), receiver, box);
    if (senders.last == senders.first + 1) {
      return SendFirst(holders_[senders.first], remote, receiver, box);
    }
    demands_.push_back({senders, remote, receiver, boxes_.size()});
    boxes_.append_range(box);
    if (boxes_.size() >= kMaxWaitingSpans) ShareDemands();
  }

  void ShareDemands() {
    const auto pool = [](const Demand& demand) {
      return std::pair(demand.remote, demand.senders.first);
    };
    if (!std::ranges::is_sorted(demands_, {}, pool)) std::ranges::stable_sort(demands_, {}, pool);
    for (auto first = demands_.begin(); first != demands_.end();) {
      const auto last = std::find_if(first, demands_.end(),
                                     [&](const Demand& d) { return pool(d) != pool(*first); });
      double volume = 0;
      for (const Demand& demand : std::span(first, last)) volume += VolumeOf(BoxOf(demand));
      Level(*first, volume);
      for (; first != last; ++first) Pour({BoxOf(*first).begin(), BoxOf(*first).end()}, *first);
    }
    demands_.clear();
    boxes_.clear();
  }

  std::span<const Span> BoxOf(const Demand& demand) const {
    return std::span(boxes_).subspan(demand.box, dims_);
  }

  // Gives the least loaded senders the shares of `volume` that bring them to one level.
  void Level(const Demand& demand, double volume) {
    shares_.clear();
    for (int i = demand.senders.first; i < demand.senders.last; ++i) {
      shares_.emplace_back(router_.outflow_[demand.remote][holders_[i]] / Weight(1), holders_[i]);
    }
    std::ranges::sort(shares_);
    const double lowest = shares_[0].first;
    double sum = volume;
    size_t count = 0;
    for (; count < shares_.size() && (shares_[count].first - lowest) * count < sum; ++count) {
      sum += shares_[count].first - lowest;
    }
    shares_.resize(count);
    for (auto& [share, sender] : shares_) share = sum / count - (share - lowest);
    sender_ = 0;
    room_ = shares_[0].first;
    slack_ = std::max(least_part_[demand.remote], kTolerance * volume / count);
  }

  // Sends a box from one sender after another, each until its share is full.
  void Pour(Box box, const Demand& demand) {
    for (;;) {
      const auto volume = static_cast<double>(VolumeOf(box));
      while (room_ < std::min(slack_, volume / 2) && sender_ + 1 < shares_.size()) {
        room_ += shares_[++sender_].first;
      }
      if (volume <= room_ + slack_ || sender_ + 1 == shares_.size()) {
        room_ -= volume;
        return SendFirst(shares_[sender_].second, demand.remote, demand.receiver, box);
      }
      const size_t dim = LongestDim(box);
      const double slab = volume / static_cast<double>(box[dim].length());
      const auto slabs = static_cast<int64_t>((room_ + std::min(slack_, slab / 2)) / slab);
      Box front = box;
      front[dim].stop = box[dim].start += std::clamp<int64_t>(slabs, 1, box[dim].length() - 1);
      Pour(front, demand);
    }
  }

  double Weight(int64_t volume) const {
    return static_cast<double>(volume) * element_bytes_ * job_.count;
  }

  void SendFirst(Rank sender, bool remote, Rank receiver, const Box& box) {
    router_.outflow_[remote][sender] += Weight(VolumeOf(box));
    Send(0, sender, receiver, box);
  }

  void Send(int round, Rank sender, Rank receiver, const Box& box) {
    const auto volume = static_cast<double>(VolumeOf(box));
    ledger_.Record(round, sender, receiver, volume * element_bytes_,
                   volume * job_.widths.source_bytes);
    const std::span<const Span> spans(box.data(), dims_ - 1);
    const Member& to = members_[receiver];
    exchange_.digest.Add(sender.valid() ? members_[sender].device : -1);
    exchange_.digest.Add(to.device * kRounds + round);
    for (const auto [start, stop] : spans) {
      exchange_.digest.Add(start);
      exchange_.digest.Add(stop);
    }
    ++exchange_.count;
    if (round == std::ssize(exchange_.rounds)) exchange_.rounds.emplace_back();
    if (!to.listed && !(sender.valid() && members_[sender].listed)) return;
    if (++exchange_.listed > job_.list_room) return;
    Round& listing = exchange_.rounds[round];
    listing.transfers.push_back({sender, receiver});
    listing.boxes.append_range(spans);
  }

  static constexpr size_t kMaxWaitingSpans = 1 << 20;

  Router& router_;
  const Table<Rank, Member>& members_;
  const Overlay& overlay_;
  const Job& job_;
  Ledger& ledger_;
  const size_t dims_;
  const double element_bytes_;
  // The elements that cross a link in the time of its latency. A smaller part is not worth cutting.
  std::array<double, 2> least_part_ = {1, 1};
  Exchange exchange_;

  // The source block.
  Box cell_;
  std::vector<size_t> source_index_;
  std::span<const Rank> holders_;
  std::vector<Rank> lacking_;
  std::vector<Demand> demands_;
  std::vector<Span> boxes_;

  // The senders that are being filled, in elements.
  std::vector<std::pair<double, Rank>> shares_;
  size_t sender_ = 0;
  double room_ = 0;
  double slack_ = 0;
};

Router::Router(const Network& network, const Cancellation& cancellation)
    : network_(network), cancellation_(cancellation), intake_(network.members.size()) {
  outflow_.fill(intake_);
}

Exchange Router::Route(const Overlay& overlay, const Job& job, Ledger& ledger) {
  return Pass(*this, overlay, job, ledger).Run();
}

std::vector<Router::Load> Router::LoadsOn(const Mesh& source, const Mesh& target) const {
  std::vector<Load> loads;
  loads.reserve(source.ranks.size() + target.ranks.size());
  for (const Mesh* mesh : {&source, &target}) {
    for (const Rank rank : mesh->ranks) {
      loads.push_back({rank, {outflow_[0][rank], outflow_[1][rank]}, intake_[rank]});
    }
  }
  return loads;
}

void Router::Restore(std::span<const Load> loads) {
  for (const auto& [rank, outflow, intake] : loads) {
    for (const int remote : {0, 1}) outflow_[remote][rank] = outflow[remote];
    intake_[rank] = intake;
  }
}

}  // namespace shardplan::redistribute
