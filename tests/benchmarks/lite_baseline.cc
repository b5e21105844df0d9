#include "tests/benchmarks/lite_baseline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/limits.h"
#include "core/model/graph.h"

namespace shardplan {
namespace {

constexpr double kLeastCost = 50;
constexpr size_t kMaxJoins = 20;
constexpr size_t kMaxRecords = 10;
// Lite tries every subset of any number of pieces; past this many it would not return.
constexpr size_t kMaxPieces = 24;

using Piece = std::set<NodeId>;
using Sides = std::array<Piece, 2>;

class LiteSplitter {
 public:
  explicit LiteSplitter(const Graph& graph) : graph_(graph), claimed_(graph.nodes.size()) {}

  void SplitByOutput() {
    std::vector<Piece> pieces;
    for (const NodeId node : graph_.nodes.ids()) {
      const auto is_output = [&](TensorId tensor) { return graph_.tensors[tensor].is_output; };
      if (std::ranges::none_of(graph_.outputs[node], is_output)) continue;
      Piece piece = Grow(node);
      for (const NodeId member : piece) claimed_[member] = true;
      const auto reads_input = [&](NodeId member) {
        const std::vector<TensorId> operands = Operands(member);
        return !operands.empty() && !graph_.tensors[operands[0]].writer.valid();
      };
      pieces.push_back(std::ranges::any_of(piece, reads_input) ? Piece() : piece);
    }
    claimed_ = Table<NodeId, bool>(graph_.nodes.size());
    if (pieces.size() >= 2) Emit(Balance(pieces));
  }

  void SplitByMiddle() {
    std::vector<NodeId> joins;
    for (const NodeId node : graph_.nodes.ids()) {
      if (!claimed_[node] && Operands(node).size() > 1) joins.push_back(node);
    }
    if (joins.size() > kMaxJoins) return;
    std::map<NodeId, std::vector<Piece>> records;
    for (const NodeId join : joins) {
      for (const TensorId operand : Operands(join)) {
        const NodeId writer = graph_.tensors[operand].writer;
        if (!writer.valid()) continue;
        for (const NodeId member : records[join].emplace_back(Grow(writer))) records.erase(member);
      }
    }
    if (records.size() > kMaxRecords) return;
    for (const auto& [join, branches] : records) {
      Sides sides = Balance(branches);
      if (sides[0].empty() || sides[1].empty()) continue;
      for (Piece& side : sides) Extend(side, join);
      Emit(Balance({sides[0], sides[1]}));
    }
  }

  // Each side stands where its last node does, and the main graph's nodes run between the sides.
  google::protobuf::RepeatedPtrField<v1::Part> Parts() const {
    std::map<NodeId, const Sides*> by_last;
    for (const Sides& sides : emitted_)
      by_last[std::max(*sides[0].rbegin(), *sides[1].rbegin())] = &sides;
    google::protobuf::RepeatedPtrField<v1::Part> parts;
    for (const NodeId node : graph_.nodes.ids()) {
      if (!claimed_[node]) {
        if (parts.empty() || parts.rbegin()->devices(0) != 0) parts.Add()->add_devices(0);
        parts.rbegin()->add_nodes(graph_.nodes[node].name);
      }
      if (!by_last.contains(node)) continue;
      for (const int side : {0, 1}) {
        v1::Part& part = *parts.Add();
        part.add_devices(1 + side);
        for (const NodeId member : (*by_last[node])[side])
          part.add_nodes(graph_.nodes[member].name);
      }
    }
    return parts;
  }

 private:
  std::vector<TensorId> Operands(NodeId node) const {
    std::vector<TensorId> operands;
    for (const TensorId input : graph_.inputs[node]) {
      if (!graph_.tensors[input].is_weight()) operands.push_back(input);
    }
    return operands;
  }

  bool IsReadOnlyBy(NodeId node, const Piece& piece, NodeId also = {}) const {
    return std::ranges::all_of(graph_.outputs[node], [&](TensorId output) {
      return std::ranges::all_of(graph_.readers[output], [&](NodeId reader) {
        return reader == also || piece.contains(reader);
      });
    });
  }

  Piece Grow(NodeId last) const {
    Piece piece;
    for (std::vector<NodeId> stack = {last}; !stack.empty();) {
      const NodeId node = stack.back();
      stack.pop_back();
      const auto outputs = graph_.outputs[node];
      const bool has_one_use = outputs.size() == 1 && graph_.readers[outputs[0]].size() == 1;
      if (claimed_[node] || !(has_one_use || IsReadOnlyBy(node, piece)) ||
          !piece.insert(node).second)
        continue;
      for (const TensorId operand : Operands(node)) {
        if (graph_.tensors[operand].writer.valid()) stack.push_back(graph_.tensors[operand].writer);
      }
    }
    return piece;
  }

  void Extend(Piece& side, NodeId join) const {
    for (auto member = side.rbegin(); member != side.rend(); ++member) {
      const std::vector<TensorId> operands = Operands(*member);
      const NodeId writer = operands.size() == 1 ? graph_.tensors[operands[0]].writer : NodeId();
      if (writer.valid() && !claimed_[writer] && Operands(writer).size() == 1 &&
          IsReadOnlyBy(writer, side, join)) {
        side.insert(writer);
      }
    }
  }

  // A convolution costs its multiplications, and anything else 1.
  double Cost(const Piece& piece) const {
    double cost = 0;
    for (const NodeId member : piece) {
      const v1::Node& node = *graph_.nodes[member].source;
      cost += absl::StrContains(absl::AsciiStrToLower(node.op()), "conv") ? node.flops() / 2 : 1;
    }
    return cost;
  }

  Sides Balance(const std::vector<Piece>& pieces) const {
    if (pieces.size() > kMaxPieces) return {};
    std::vector<double> costs;
    double total = 0;
    for (const Piece& piece : pieces) total += costs.emplace_back(Cost(piece));
    const auto takes = [&](unsigned subset, size_t piece) {
      return (subset >> (pieces.size() - 1 - piece) & 1) == 0;
    };
    unsigned best = 0;
    double best_miss = kInfinity;
    for (unsigned subset = 0; subset < 1U << pieces.size(); ++subset) {
      double miss = -std::floor(total / 2);
      for (size_t piece = 0; piece < pieces.size(); ++piece)
        miss += takes(subset, piece) ? costs[piece] : 0;
      if (std::abs(miss) >= std::abs(best_miss)) continue;
      best = subset;
      best_miss = miss;
    }
    Sides sides;
    for (size_t piece = 0; piece < pieces.size(); ++piece) {
      sides[takes(best, piece) == (best_miss >= 0) ? 0 : 1].insert(pieces[piece].begin(),
                                                                   pieces[piece].end());
    }
    return sides;
  }

  void Emit(const Sides& sides) {
    if (std::min(Cost(sides[0]), Cost(sides[1])) < kLeastCost) return;
    for (const Piece& side : emitted_.emplace_back(sides)) {
      for (const NodeId member : side) claimed_[member] = true;
    }
  }

  const Graph& graph_;
  Table<NodeId, bool> claimed_;
  std::vector<Sides> emitted_;
};

}  // namespace

google::protobuf::RepeatedPtrField<v1::Part> LiteParts(const v1::Graph& graph) {
  const Graph dense = *ReadGraph(graph);
  LiteSplitter splitter(dense);
  splitter.SplitByOutput();
  splitter.SplitByMiddle();
  return splitter.Parts();
}

}  // namespace shardplan
