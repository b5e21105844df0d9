#include "client/onnx/modules.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace shardplan::onnx_import {
namespace {

constexpr size_t kMaxPathBytes = 1024;  // The API's limit.

std::string_view Parent(std::string_view path) {
  const size_t dot = path.rfind('.');
  return path.substr(0, dot == std::string_view::npos ? 0 : dot);
}

bool IsWithin(std::string_view path, std::string_view ancestor) {
  return path.starts_with(ancestor) &&
         (path.size() == ancestor.size() || path[ancestor.size()] == '.');
}

std::string_view CommonAncestor(std::string_view one, std::string_view other) {
  while (!one.empty() && !IsWithin(other, one)) one = Parent(one);
  return one;
}

// The path up to its first number; empty if it has none.
std::string_view LayerOf(std::string_view path) {
  for (const std::string_view step : absl::StrSplit(path, '.', absl::SkipEmpty())) {
    if (std::ranges::all_of(step, absl::ascii_isdigit)) return {path.begin(), step.end()};
  }
  return {};
}

// Each node's module by its own weights, where they tell.
std::vector<std::string_view> ModulesOfWeights(const v1::Graph& graph) {
  absl::flat_hash_map<std::string_view, int> readers;
  for (const v1::Tensor& tensor : graph.tensors()) {
    if (tensor.kind() == v1::Tensor::PARAMETER) readers[tensor.name()] = 0;
  }
  for (const v1::Node& node : graph.nodes()) {
    for (const std::string& input : node.inputs()) {
      if (const auto found = readers.find(input); found != readers.end()) ++found->second;
    }
  }
  std::vector<std::string_view> modules(graph.nodes_size());
  for (int index = graph.nodes_size() - 1; index >= 0; --index) {
    const v1::Node& node = graph.nodes(index);
    bool has_weight = false;
    for (const std::string& input : node.inputs()) {
      const auto found = readers.find(input);
      if (found == readers.end() || found->second > 1 || input.size() > kMaxPathBytes) continue;
      has_weight = true;
      if (modules[index].empty()) modules[index] = Parent(input);
    }
    // A linear layer's matrix loses its name when it is transposed. Its bias keeps one.
    if (has_weight && modules[index].empty() && index + 1 < graph.nodes_size() &&
        graph.nodes(index + 1).op() == "Add") {
      modules[index] = modules[index + 1];
    }
  }
  return modules;
}

}  // namespace

std::string ModuleInScopes(std::string_view scopes) {
  // Every other piece is a scope.
  const std::vector<std::string_view> pieces = absl::StrSplit(scopes, '\'');
  const std::string_view scope = pieces.size() < 5 ? "" : pieces[pieces.size() - 4];
  const bool is_placeholder = scope.starts_with("_empty_nn_module_stack");
  return is_placeholder || scope.size() > kMaxPathBytes ? "" : std::string(scope);
}

std::string ModuleInName(std::string_view name) {
  if (name.size() > kMaxPathBytes) return "";
  std::vector<std::string_view> steps = absl::StrSplit(name, '/', absl::SkipEmpty());
  std::string path;
  for (size_t index = 0; index + 1 < steps.size(); ++index) {
    // The child of a Sequential repeats its parent's name.
    const bool repeated = index + 2 < steps.size() && steps[index + 1] != steps[index] &&
                          IsWithin(steps[index + 1], steps[index]);
    if (!repeated) absl::StrAppend(&path, path.empty() ? "" : ".", steps[index]);
  }
  return path;
}

bool CompleteModules(v1::Graph& graph) {
  std::vector<std::string_view> modules;
  for (const v1::Node& node : graph.nodes()) modules.push_back(node.module());
  const bool by_weights = std::ranges::all_of(modules, &std::string_view::empty);
  if (by_weights) modules = ModulesOfWeights(graph);
  std::string_view previous;
  int unnamed = 0;  // The first node since `previous`.
  for (int index = 0; index < graph.nodes_size(); ++index) {
    if (modules[index].empty()) continue;
    std::string_view between = CommonAncestor(previous, modules[index]);
    // What follows a layer's last weight, such as its residual sum, is still the layer's.
    if (by_weights && LayerOf(previous).size() > between.size()) between = LayerOf(previous);
    for (; unnamed < index; ++unnamed) graph.mutable_nodes(unnamed)->set_module(between);
    previous = modules[index];
    if (by_weights) graph.mutable_nodes(index)->set_module(previous);
    ++unnamed;
  }
  return by_weights && !previous.empty();
}

}  // namespace shardplan::onnx_import
