#include "tests/benchmarks/glow_baseline.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "core/model/graph.h"

namespace shardplan {
namespace {

class GlowPartitioner {
 public:
  GlowPartitioner(const Graph& graph, double capacity)
      : graph_(graph),
        capacity_(capacity),
        part_of_(graph.nodes.size(), -1),
        seen_(graph.tensors.size()) {}

  bool CutByMemory() {
    for (const NodeId node : ByLevel()) {
      if (parts_.empty()) parts_.emplace_back();
      const int last = static_cast<int>(parts_.size()) - 1;
      Put(node, last);
      if (SizeOf(last).total() <= capacity_) continue;
      parts_.emplace_back();
      Put(node, last + 1);
      if (SizeOf(last + 1).total() > capacity_) return false;
    }
    return true;
  }

  void PullConsumers() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int part = 0; part < std::ssize(parts_); ++part) {
        std::vector<NodeId> consumers = OutsideConsumers(part);
        std::ranges::sort(consumers, std::greater(),
                          [&](NodeId id) { return graph_.nodes[id].name; });
        for (const NodeId node : consumers) moved |= Pull(node, part);
      }
    }
  }

  void Combine() {
    for (bool merged = true; merged;) {
      merged = false;
      for (int part = 0; part < std::ssize(parts_); ++part) {
        std::set<int> readers;
        for (const NodeId node : OutsideConsumers(part)) readers.insert(part_of_[node]);
        if (readers.size() != 1) continue;
        const Size own = SizeOf(part);
        if (own.total() + SizeOf(*readers.begin()).total() - own.out >= capacity_) continue;
        while (!parts_[part].empty()) Put(*parts_[part].begin(), *readers.begin());
        merged = true;
      }
    }
  }

  // Smallest first, each device takes as many as fit.
  google::protobuf::RepeatedPtrField<v1::Part> ShareDevices() {
    google::protobuf::RepeatedPtrField<v1::Part> parts;
    std::vector<std::pair<double, int>> by_size;
    for (int part = 0; part < std::ssize(parts_); ++part) {
      if (parts_[part].empty()) continue;
      by_size.emplace_back(SizeOf(part).total(), parts.size());
      v1::Part& added = *parts.Add();
      for (const NodeId node : parts_[part]) added.add_nodes(graph_.nodes[node].name);
    }
    std::ranges::sort(by_size);
    int device = 0;
    double held = 0;
    for (const auto& [bytes, part] : by_size) {
      if (held > 0 && held + bytes > capacity_) {
        ++device;
        held = 0;
      }
      held += bytes;
      parts[part].add_devices(device);
    }
    return parts;
  }

 private:
  // Tensors inside a part count for nothing.
  struct Size {
    double in = 0;  // With the weights.
    double out = 0;
    double total() const { return in + out; }
  };

  std::vector<NodeId> ByLevel() const {
    Table<NodeId, int> levels(graph_.nodes.size());
    std::vector<NodeId> order;
    for (const NodeId node : graph_.nodes.ids().reversed()) {
      for (const TensorId output : graph_.outputs[node]) {
        if (graph_.tensors[output].is_output) levels[node] = std::max(levels[node], 1);
        for (const NodeId reader : graph_.readers[output])
          levels[node] = std::max(levels[node], levels[reader] + 1);
      }
      order.push_back(node);
    }
    std::ranges::sort(order, std::greater(),
                      [&](NodeId id) { return std::pair(levels[id], graph_.nodes[id].name); });
    return order;
  }

  void Put(NodeId node, int part) {
    if (part_of_[node] >= 0) parts_[part_of_[node]].erase(node);
    parts_[part_of_[node] = part].insert(node);
  }

  double BytesLeaving(NodeId node) const {
    double bytes = 0;
    for (const TensorId output : graph_.outputs[node]) {
      const auto is_outside = [&](NodeId reader) { return part_of_[reader] != part_of_[node]; };
      if (graph_.tensors[output].is_output ||
          std::ranges::any_of(graph_.readers[output], is_outside)) {
        bytes += graph_.tensors[output].bytes;
      }
    }
    return bytes;
  }

  Size SizeOf(int part) {
    ++visit_;
    Size size;
    for (const NodeId node : parts_[part]) {
      size.out += BytesLeaving(node);
      for (const TensorId input : graph_.inputs[node]) {
        const Tensor& tensor = graph_.tensors[input];
        if (tensor.writer.valid() && part_of_[tensor.writer] == part) continue;
        if (std::exchange(seen_[input], visit_) != visit_) size.in += tensor.bytes;
      }
    }
    return size;
  }

  std::vector<NodeId> OutsideConsumers(int part) const {
    std::set<NodeId> consumers;
    for (const NodeId node : parts_[part]) {
      for (const TensorId output : graph_.outputs[node]) {
        for (const NodeId reader : graph_.readers[output]) {
          if (part_of_[reader] != part) consumers.insert(reader);
        }
      }
    }
    return {consumers.begin(), consumers.end()};
  }

  bool Pull(NodeId node, int part) {
    for (const TensorId input : graph_.inputs[node]) {
      const NodeId writer = graph_.tensors[input].writer;
      if (writer.valid() ? part_of_[writer] != part : graph_.readers[input].size() > 1)
        return false;
    }
    const int from = part_of_[node];
    const double allowed = SizeOf(part).out + BytesLeaving(node);
    Put(node, part);
    const Size size = SizeOf(part);
    if (size.total() <= capacity_ && size.out <= allowed) return true;
    Put(node, from);
    return false;
  }

  const Graph& graph_;
  const double capacity_;
  Table<NodeId, int> part_of_;
  std::vector<std::set<NodeId>> parts_;
  Table<TensorId, int> seen_;
  int visit_ = 0;
};

}  // namespace

std::optional<google::protobuf::RepeatedPtrField<v1::Part>> GlowParts(const v1::Graph& graph,
                                                                      double capacity) {
  const Graph dense = *ReadGraph(graph);
  GlowPartitioner partitioner(dense, capacity);
  if (!partitioner.CutByMemory()) return std::nullopt;
  partitioner.PullConsumers();
  partitioner.Combine();
  return partitioner.ShareDevices();
}

}  // namespace shardplan
