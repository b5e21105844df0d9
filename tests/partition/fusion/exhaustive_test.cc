// Fusion against every clustering of small graphs, judged without the library's evaluator.
#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/base/limits.h"
#include "gtest/gtest.h"
#include "tests/benchmarks/fusion_baseline.h"
#include "tests/partition/plans.h"
#include "tests/testing/fusion_graphs.h"
#include "tests/testing/random.h"

namespace shardplan {
namespace {

class Judge {
 public:
  explicit Judge(const v1::PartitionRequest& request) : request_(request) {
    std::map<std::string, size_t> tensors;
    for (const v1::Tensor& tensor : request.graph().tensors()) {
      tensors[tensor.name()] = tensors_.size();
      tensors_.push_back({.bytes = tensor.bytes(), .writer = 0, .readers = {}});
    }
    for (const v1::Node& node : request.graph().nodes()) {
      const int index = nodes_[node.name()] = static_cast<int>(fusable_.size());
      fusable_.push_back(node.op() == kFusableOp);
      kinds_.push_back(node.device_kinds().empty() ? "" : node.device_kinds(0));
      for (const std::string& name : node.inputs())
        tensors_[tensors[name]].readers.push_back(index);
      for (const std::string& name : node.outputs()) tensors_[tensors[name]].writer = index;
    }
  }

  // Expects a valid plan, in order, and returns its bytes.
  double Check(const v1::PartitionResponse& response) const {
    std::vector<int> parts(nodes_.size(), -1);
    for (int part = 0; part < response.parts_size(); ++part) {
      for (const std::string& node : response.parts(part).nodes()) parts[nodes_.at(node)] = part;
    }
    EXPECT_GE(std::ranges::min(parts), 0);
    EXPECT_TRUE(Allows(parts));
    for (const Flow& tensor : tensors_) {
      for (const int reader : tensor.readers) EXPECT_LE(parts[tensor.writer], parts[reader]);
    }
    EXPECT_EQ(response.cut_bytes(), Bytes(parts));
    EXPECT_EQ(response.objective(), Bytes(parts));
    return Bytes(parts);
  }

  double Optimum() const {
    std::vector<int> parts;
    double best = kInfinity;
    Assign(parts, best);
    return best;
  }

 private:
  struct Flow {
    int64_t bytes;
    int writer;
    std::vector<int> readers;
  };

  // A part is named by its first node.
  void Assign(std::vector<int>& parts, double& best) const {
    const auto node = static_cast<int>(parts.size());
    if (parts.size() == nodes_.size()) {
      if (Bytes(parts) < best && Allows(parts) && !HasCycle(parts)) best = Bytes(parts);
      return;
    }
    for (int part = 0; part <= node; ++part) {
      if (part < node && (parts[part] != part || !fusable_[part] || !fusable_[node])) continue;
      parts.push_back(part);
      Assign(parts, best);
      parts.pop_back();
    }
  }

  double Bytes(const std::vector<int>& parts) const {
    double total = 0;
    for (const Flow& tensor : tensors_) {
      for (auto reader = tensor.readers.begin(); reader != tensor.readers.end(); ++reader) {
        const auto same = [&](int node) { return parts[node] == parts[*reader]; };
        if (!same(tensor.writer) && std::none_of(tensor.readers.begin(), reader, same)) {
          total += tensor.bytes;
        }
      }
    }
    return total;
  }

  bool Allows(const std::vector<int>& parts) const {
    const int limit = request_.fusion().max_nodes();
    for (size_t node = 0; node < parts.size(); ++node) {
      const auto size = std::ranges::count(parts, parts[node]);
      if (size > 1 && (!fusable_[node] || (limit != 0 && size > limit))) return false;
      for (size_t other = 0; other < node && !kinds_[node].empty(); ++other) {
        const bool unlike = !kinds_[other].empty() && kinds_[other] != kinds_[node];
        if (unlike && parts[other] == parts[node]) return false;
      }
    }
    std::set<int> fixed;
    return std::ranges::all_of(request_.fixed_parts(), [&](const v1::Part& part) {
      return fixed.insert(parts[nodes_.at(part.nodes(0))]).second;
    });
  }

  bool HasCycle(const std::vector<int>& parts) const {
    std::vector<size_t> depths(parts.size());
    for (size_t round = 0; round <= parts.size(); ++round) {
      for (const Flow& tensor : tensors_) {
        for (const int reader : tensor.readers) {
          if (parts[reader] == parts[tensor.writer]) continue;
          depths[parts[reader]] = std::max(depths[parts[reader]], depths[parts[tensor.writer]] + 1);
        }
      }
    }
    return std::ranges::max(depths) >= parts.size();
  }

  const v1::PartitionRequest& request_;
  std::map<std::string, int> nodes_;
  std::vector<bool> fusable_;
  std::vector<std::string> kinds_;
  std::vector<Flow> tensors_;
};

v1::PartitionRequest SmallRequest(uint64_t seed) {
  Random random(seed);
  const int nodes = random.Between(2, 10);
  v1::Graph graph = RandomOperators(nodes, random.Between(2, 9), 3, seed);
  v1::PartitionRequest request = FusionRequest(graph, random.Pick({0, 0, 0, 1, 2, 3, 4}));
  if (random.OneIn(5)) {
    AddFixedPart(request, {graph.nodes(0).name()});
    AddFixedPart(request, {graph.nodes(random.Between(1, nodes - 1)).name()});
  }
  if (seed % 5 != 0) return request;
  for (v1::Node& node : *request.mutable_graph()->mutable_nodes()) {
    if (random.OneIn(2)) node.add_device_kinds(random.OneIn(2) ? "cpu" : "gpu");
  }
  return request;
}

TEST(FusionExhaustiveTest, SmallGraphsAreProvenOptimal) {
  for (int seed = 0; seed < 1500; ++seed) {
    SCOPED_TRACE(seed);
    const v1::PartitionRequest request = SmallRequest(seed);
    const Judge judge(request);
    const v1::PartitionResponse response = MustPartition(request);
    EXPECT_EQ(judge.Check(response), judge.Optimum());
    EXPECT_EQ(response.lower_bound(), response.objective());
  }
}

// The optimum of unconnected graphs is the sum of theirs, which checks the bounds of regions.
TEST(FusionExhaustiveTest, ManySmallGraphsAtOnceHaveAValidBound) {
  double optima = 0;
  double bounds = 0;
  double plans = 0;
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    v1::PartitionRequest whole = FusionRequest({}, seed % 2 == 0 ? 0 : 3);
    double optimum = 0;
    for (int piece = 0; piece < 12; ++piece) {
      v1::Graph graph = RandomOperators(9, 5, 4, 100 * seed + piece);
      optimum += Judge(FusionRequest(graph, whole.fusion().max_nodes())).Optimum();
      const std::string prefix = std::to_string(piece);
      for (v1::Tensor& tensor : *graph.mutable_tensors()) tensor.set_name(prefix + tensor.name());
      for (v1::Node& node : *graph.mutable_nodes()) {
        node.set_name(prefix + node.name());
        for (std::string& name : *node.mutable_inputs()) name.insert(0, prefix);
        for (std::string& name : *node.mutable_outputs()) name.insert(0, prefix);
      }
      whole.mutable_graph()->MergeFrom(graph);
    }
    const v1::PartitionResponse response = MustPartition(whole);
    EXPECT_LE(response.lower_bound(), optimum);
    optima += optimum;
    bounds += response.lower_bound();
    plans += Judge(whole).Check(response);
  }
  EXPECT_LT(plans, 1.002 * optima);
  EXPECT_GT(bounds, 0.98 * optima);
}

TEST(FusionExhaustiveTest, LargerGraphsAreValidAndNoWorseThanTheBaseline) {
  int better = 0;
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int nodes = random.Between(20, 200);
    const int reach = random.Pick({2, 4, 10, 200});
    const v1::PartitionRequest request =
        FusionRequest(RandomOperators(nodes, reach, random.Between(2, 12), seed));
    const double bytes = Judge(request).Check(MustPartition(request));
    const double baseline = KernelClusterBaseline(request).CutBytes();
    EXPECT_LE(bytes, baseline);
    if (bytes < baseline) ++better;
  }
  EXPECT_GT(better, 150);
}

}  // namespace
}  // namespace shardplan
