#include "tests/benchmarks/replication_files.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <set>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/benchmarks/json_fields.h"
#include "tests/testing/graphs.h"

namespace shardplan {
namespace {

using google::protobuf::Value;
using Words = std::vector<std::string>;

// "a=1, b=[2; 3]" gives 1 and 5.
std::map<std::string, double> ReadFigures(const std::string& text) {
  std::map<std::string, double> figures;
  for (const std::string_view entry : absl::StrSplit(text, ", ")) {
    const Words words = absl::StrSplit(entry, absl::ByAnyChar("=[]; "), absl::SkipEmpty());
    for (size_t index = 1; index < words.size(); ++index)
      figures[words[0]] += std::stod(words[index]);
  }
  return figures;
}

v1::Node& AddLayer(v1::Graph& graph, const std::string& name, const Words& after, double forward,
                   double backward, double output_bytes, double weight_bytes) {
  v1::Node& node = AddProfiled(graph, name, forward, after, static_cast<int64_t>(output_bytes));
  node.mutable_profiles()->at("gpu").set_backward_seconds(backward);
  if (weight_bytes > 0) AddWeight(graph, node, name + ".w", static_cast<int64_t>(weight_bytes));
  return node;
}

}  // namespace

PipeDreamFile ReadPipeDreamFile(const std::string& path) {
  std::ifstream stream(path);
  CHECK(stream) << "cannot read " << path;
  std::map<std::string, Words> nodes;
  std::map<std::string, Words> predecessors;
  std::set<std::string> read;
  for (std::string line; std::getline(stream, line);) {
    const bool is_edge = line.starts_with('\t');
    const Words words = absl::StrSplit(line.substr(is_edge ? 1 : 0), " -- ");
    if (is_edge) {
      read.insert(words[0]);
      predecessors[words[1]].push_back(words[0]);
    } else if (words.size() >= 3 && !words[1].starts_with("Input")) {
      nodes[words[0]] = words;
    }
  }
  PipeDreamFile file;
  for (const auto& [name, words] : nodes) {
    if (words[1].starts_with("__getitem__") && !read.contains(name)) continue;
    Words& after = predecessors[name];
    std::erase_if(after, [&](const std::string& other) { return !nodes.contains(other); });
    std::map<std::string, double> figures = ReadFigures(words[2]);
    AddLayer(file.graph, name, after, figures["forward_compute_time"] / 1e3,
             figures["backward_compute_time"] / 1e3, figures["activation_size"],
             figures["parameter_size"])
        .add_saved(name + ".out");
    if (words.size() > 3) file.stages[name] = static_cast<int>(ReadFigures(words[3])["stage_id"]);
  }
  for (v1::Tensor& tensor : *file.graph.mutable_tensors()) tensor.set_dtype("f32");
  return file;
}

v1::Graph FromPiperFile(const google::protobuf::Struct& workload) {
  const auto name_of = [](const Value& id) { return absl::StrCat("n", id.number_value()); };
  std::map<std::string, Words> predecessors;
  std::map<std::string, double> output_bytes;
  for (const Value& edge : workload.fields().at("edges").list_value().values()) {
    const std::string source = name_of(At(edge, "sourceId"));
    predecessors[name_of(At(edge, "destId"))].push_back(source);
    output_bytes[source] = At(edge, "communicationCost").number_value();
  }
  v1::Graph graph;
  for (const Value& layer : workload.fields().at("nodes").list_value().values()) {
    const auto& configurations = At(At(layer, "TMPCs"), "1").list_value().values();
    const Value& plain = configurations[0];
    const double seconds = At(plain, "timePerSample").number_value();
    // Recomputing adds the forward pass.
    const double forward = At(*configurations.rbegin(), "timePerSample").number_value() - seconds;
    const std::string name = name_of(At(layer, "id"));
    v1::Node& node =
        AddLayer(graph, name, predecessors[name], forward, std::max(0.0, seconds - forward),
                 output_bytes[name], At(plain, "parameterSize").number_value());
    node.set_saved_extra_bytes(static_cast<int64_t>(At(plain, "memoryUsageA").number_value()));
    if (At(layer, "name").string_value().ends_with("TransformerLayer")) {
      node.set_module(absl::StrCat("layers.", graph.nodes_size()));
    }
  }
  return graph;
}

}  // namespace shardplan
