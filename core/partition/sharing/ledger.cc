#include "core/partition/sharing/ledger.h"

#include <algorithm>
#include <utility>

namespace shardplan::sharing {

Ledger::Ledger(const Task& task, Assignment assignment)
    : task_(task),
      in_flight_(task.sites.size(), task.problem.workload.training ? 1 : 0),
      changes_of_sites_(task.sites.size()),
      visits_of_sites_(task.sites.size()),
      changes_of_nets_(task.graph.nets.size()) {
  for (const Site& site : task.sites.all) rooms_.Add(site.capacity);
  Reset(std::move(assignment));
}

void Ledger::Reset(Assignment assignment) {
  assignment_ = std::move(assignment);
  accounts_ = Table<SiteId, Account>(task_.sites.size());
  totals_ = {};
  for (const UnitId unit : task_.graph.ids()) Book(unit, 1);
  for (const NetId net : task_.graph.nets.ids()) Book(net, 1);
  for (const SiteId site : accounts_.ids()) Count(site, accounts_[site], 1);
}

void Ledger::Calibrate(const Plan& plan, const Score& score, bool only_raise) {
  Table<SiteId, const PartScore*> verdicts(task_.sites.size());
  for (const UnitId unit : task_.graph.ids()) {
    const PartScore& part = score.parts[plan.part_of[task_.problem.units.nodes[unit][0]]];
    verdicts[assignment_[unit]] = &part;
    if (task_.problem.workload.training) in_flight_[assignment_[unit]] = part.in_flight;
  }
  Reset(std::move(assignment_));
  std::vector<double> reserves;
  for (const SiteId site : verdicts.ids()) {
    if (verdicts[site] == nullptr) continue;
    const double room = accounts_[site].bytes - verdicts[site]->excess_bytes();
    rooms_[site] = only_raise ? std::min(room, rooms_[site]) : room;
    reserves.push_back(task_.sites[site].capacity - room);
  }
  std::ranges::sort(reserves);
  for (const SiteId site : verdicts.ids()) {
    if (verdicts[site] != nullptr || only_raise) continue;
    rooms_[site] = task_.sites[site].capacity - std::max(0.0, reserves[(reserves.size() - 1) / 2]);
  }
  Reset(std::move(assignment_));
}

int64_t Ledger::Apply(std::span<const Move> moves) {
  ++change_;
  totals_before_ = totals_;
  changed_.clear();
  moves_back_.clear();
  nets_.clear();
  int64_t pins = 0;
  for (const Move& move : moves) {
    for (const NetId net : task_.graph.nets_of[move.unit]) {
      if (std::exchange(changes_of_nets_[net], change_) == change_) continue;
      nets_.push_back(net);
      Book(net, -1);
      pins += std::ssize(task_.graph.pins[net]);
    }
  }
  for (const auto& [unit, to] : moves) {
    Book(unit, -1);
    moves_back_.push_back({unit, std::exchange(assignment_[unit], to)});
    Book(unit, 1);
  }
  for (const NetId net : nets_) Book(net, 1);
  for (const auto& [site, before] : changed_) {
    Count(site, before, -1);
    Count(site, accounts_[site], 1);
  }
  return 20 * std::ssize(moves) + 15 * std::ssize(nets_) + 4 * pins;
}

void Ledger::Undo() {
  totals_ = totals_before_;
  for (const auto& [site, before] : changed_) accounts_[site] = before;
  for (const auto& [unit, to] : moves_back_) assignment_[unit] = to;
}

Ledger::Account& Ledger::Open(SiteId site) {
  if (std::exchange(changes_of_sites_[site], change_) != change_) {
    changed_.push_back({site, accounts_[site]});
  }
  return accounts_[site];
}

void Ledger::Book(UnitId unit, double sign) {
  const SiteId site = assignment_[unit];
  const UnitCost& cost = task_.CostOf(unit, site);
  Account& account = Open(site);
  account.seconds += sign * cost.seconds;
  account.bytes += sign * (cost.resident_bytes + in_flight_[site] * cost.stash_bytes);
  account.units += static_cast<int>(sign);
}

void Ledger::Book(NetId id, double sign) {
  const Net& net = task_.graph.nets[id];
  const auto pins = task_.graph.pins[id];
  const SiteId writer = net.is_written ? assignment_[pins[0]] : SiteId();
  ++visit_;
  SiteId farthest;
  for (const UnitId pin : pins) {
    const SiteId site = assignment_[pin];
    if (site == writer || std::exchange(visits_of_sites_[site], visit_) == visit_) continue;
    Account& account = Open(site);
    if (task_.CostOf(pin, site).holds_nets) {
      account.bytes += sign * net.held_bytes * (net.is_weight ? 1 : 1 + in_flight_[site]);
    }
    if (!writer.valid()) continue;
    account.seconds += sign * task_.Price(id, site, writer);
    totals_.cut_bytes += sign * net.bytes;
    if (!farthest.valid() || task_.sites[site].host != task_.sites[writer].host) farthest = site;
  }
  if (farthest.valid()) Open(writer).seconds += sign * task_.Price(id, writer, farthest);
}

void Ledger::Count(SiteId site, const Account& account, int sign) {
  if (account.units == 0) return;
  totals_.sites_used += sign;
  if (account.bytes <= rooms_[site]) return;
  totals_.overfull += sign;
  totals_.overflow += sign * (account.bytes - rooms_[site]) / (1 + task_.sites[site].capacity);
}

}  // namespace shardplan::sharing
