// Turns two tilings into transfers.
//
// Where a source block meets a target block is a cell, which each holder of the target block needs.
// One that lacks it takes it from a holder in its own host if there is one. If not, the cell enters
// the host once, and a second round spreads it there. So every device receives just what it lacks.
// Holders of a block share its sending so that their loads, over all tensors so far, end up level.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/cancellation.h"
#include "core/redistribute/digest.h"
#include "core/redistribute/exchange/blocks.h"
#include "core/redistribute/exchange/ledger.h"
#include "core/redistribute/problem.h"

namespace shardplan::redistribute {

struct Transfer {
  Rank sender;  // None: the checkpoint.
  Rank receiver;
};

// The transfers of one round that the response lists.
struct Round {
  std::vector<Transfer> transfers;
  std::vector<Span> boxes;  // One span for each transfer and dimension.
};

struct Exchange {
  Shape shape;
  std::vector<Round> rounds;  // At least one.
  int64_t count = 0;
  int64_t listed = 0;  // Counts on after the lists are full.
  Digest digest;       // Of all transfers, listed or not.
};

// The two sides of an exchange. The last dimension of both tells terms apart.
class Overlay {
 public:
  Overlay(Blocks source, Blocks target);

  // The pairs of a cell and a device that needs it, whether or not it holds it already.
  double DeliveryCount() const;

 private:
  friend class Router;

  Blocks source_;
  Blocks target_;
  std::vector<std::vector<IndexRun>> overlaps_;  // By dimension and source span.
};

class Router {
 public:
  struct Job {
    Widths widths;
    double count;       // Of tensors that share the plan.
    int64_t room;       // Routing stops once it has made more transfers.
    int64_t list_room;  // How many transfers may be listed.
    bool stop_when_full;
    // Where a host has fewer holders of a cell than devices that lack it, those relay it as well.
    bool relay_inside_hosts;
  };

  // What a device has been given to do so far.
  struct Load {
    Rank rank;
    std::array<double, 2> outflow;
    double intake;
  };

  Router(const Network& network, const Cancellation& cancellation);

  // Writes every transfer into `ledger`. Returns early if the call is cancelled.
  Exchange Route(const Overlay& overlay, const Job& job, Ledger& ledger);

  // To take back an exchange between two meshes, if it is routed and then not chosen.
  std::vector<Load> LoadsOn(const Mesh& source, const Mesh& target) const;
  void Restore(std::span<const Load> loads);

 private:
  class Pass;

  const Network& network_;
  const Cancellation& cancellation_;
  // The bytes so far: sent inside a host, sent beyond it, and taken in for a host.
  std::array<Table<Rank, double>, 2> outflow_;
  Table<Rank, double> intake_;
};

}  // namespace shardplan::redistribute
