#include "core/autotune/blocks.h"

#include <algorithm>
#include <span>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/errors.h"
#include "core/cost/memory.h"
#include "core/cost/node_costs.h"
#include "core/cost/node_work.h"
#include "core/model/graph.h"
#include "core/model/transformer.h"

namespace shardplan::autotune {
namespace {

constexpr int kMegatronVocabMultiple = 128;
constexpr int kAlignedVocabMultiple = 8;
constexpr int64_t kStepsPerBlock = 40'000;

// The graph is a chain of modules, so each block's nodes are consecutive.
std::vector<std::vector<NodeId>> SplitIntoBlocks(const Graph& graph) {
  std::vector<std::vector<NodeId>> blocks(1);
  ModuleId layer;
  for (const NodeId node : graph.nodes.ids()) {
    if (std::exchange(layer, graph.nodes[node].layer) != layer) blocks.emplace_back();
    blocks.back().push_back(node);
  }
  return blocks;
}

// Attention proper: from the first product that has no weights to the last.
std::span<const NodeId> AttentionOf(const Graph& graph, std::span<const NodeId> nodes) {
  const auto is_product = [&](NodeId node) {
    return graph.nodes[node].source->flops() > 0 && graph.weights[node].empty();
  };
  const auto first = std::ranges::find_if(nodes, is_product);
  if (first == nodes.end()) return {};
  return {first, std::find_if(nodes.rbegin(), nodes.rend(), is_product).base()};
}

// What recomputing those nodes need not keep.
double InnerSavedBytes(const Graph& graph, std::span<const NodeId> nodes) {
  double bytes = 0;
  std::vector<TensorId> counted;
  for (const NodeId node : nodes) {
    bytes += graph.nodes[node].saved_extra_bytes;
    for (const TensorId id : graph.saved[node]) {
      const Tensor& tensor = graph.tensors[id];
      if (tensor.writer < nodes.front() || tensor.writer >= nodes.back()) continue;
      if (std::ranges::contains(counted, id)) continue;
      counted.push_back(id);
      bytes += tensor.bytes;
    }
  }
  return bytes;
}

// All that does not depend on the processor.
Block Measure(const Graph& graph, std::span<const NodeId> nodes, const Workload& workload,
              const NodeCosts& costs, MemoryReplay& replay) {
  Block block;
  block.is_layer = graph.nodes[nodes.front()].layer.valid();
  std::vector<TensorId> received;
  for (const NodeId node : nodes) {
    const v1::Node& source = *graph.nodes[node].source;
    const bool of_experts = absl::StrContains(source.op(), "grouped");
    block.routed |= of_experts;
    if (RunsKernel(source)) ++block.kernels;
    for (const TensorId weight : graph.weights[node])
      (of_experts ? block.experts : block.dense).Add(graph.tensors[weight], workload);
    for (const TensorId input : graph.inputs[node]) {
      const NodeId writer = graph.tensors[input].writer;
      if (writer.valid() && writer < nodes.front()) received = {input};
    }
  }
  for (const int mode : {0, 2}) {
    const Footprint footprint =
        replay.Run({.nodes = nodes, .received = received, .sent = {}}, costs, mode == 2);
    block.stash_bytes[mode] = footprint.stash;
    block.deferred_bytes[mode] = DeferredBytes(graph, costs, nodes, mode == 2);
    block.working_bytes[mode] = footprint.running - footprint.stash;
  }
  const double dropped = InnerSavedBytes(graph, AttentionOf(graph, nodes));
  block.stash_bytes[1] = block.stash_bytes[0] - dropped;
  block.deferred_bytes[1] = block.deferred_bytes[0];
  block.working_bytes[1] = block.working_bytes[0] + dropped;
  return block;
}

void AddTimes(const Graph& graph, std::span<const NodeId> nodes, const NodeCosts& costs,
              Block& block) {
  for (const NodeId node : nodes) {
    block.forward_seconds += costs[node].forward_seconds;
    block.backward_seconds += costs[node].backward_seconds;
  }
  block.weight_gradient_seconds = DeferrableSeconds(graph, costs, nodes);
  for (const NodeId node : AttentionOf(graph, nodes))
    block.attention_seconds += costs[node].forward_seconds;
}

}  // namespace

BlockPricer::BlockPricer(const Job& job, const Pools& pools) : job_(job), sample_(*job.shape) {
  std::vector<LayerKind>& kinds = sample_.layer_kinds;
  kinds.clear();
  for (const LayerKind kind : job.shape->layer_kinds) {
    if (!std::ranges::contains(kinds, kind)) kinds.push_back(kind);
  }
  for (const LayerKind kind : kinds) {
    std::vector<int>& counts = layers_before_.emplace_back(1, 0);
    for (const LayerKind each : job.shape->layer_kinds)
      counts.push_back(counts.back() + (each == kind ? 1 : 0));
  }
  for (const Pool& pool : pools.all()) {
    if (!std::ranges::contains(types_, pool.type)) types_.push_back(pool.type);
  }
}

const absl::StatusOr<Table<DeviceTypeId, Blocks>>& BlockPricer::Price(const Layout& layout) {
  const auto [entry, added] = priced_.try_emplace({layout.tensor, layout.context, layout.expert,
                                                   *layout.sequence_parallel, layout.micro_batch});
  if (added) {
    entry->second = Expand(layout);
    steps_ += kStepsPerBlock * (std::ssize(layers_before_) + 1) * (3 + std::ssize(types_)) / 3;
  }
  return entry->second;
}

absl::StatusOr<Table<DeviceTypeId, Blocks>> BlockPricer::Expand(const Layout& layout) const {
  Sharding sharding = {.tensor = layout.tensor,
                       .context = layout.context,
                       .expert = layout.expert,
                       .sequence_parallel = layout.tensor > 1 && *layout.sequence_parallel};
  if (layout.tensor > 1) sharding.vocab_multiple = kAlignedVocabMultiple;
  if (job_.trainer == Trainer::kMegatron) sharding.vocab_multiple = kMegatronVocabMultiple;
  const absl::StatusOr<v1::Graph> proto =
      ExpandTransformer(sample_, layout.micro_batch, /*training=*/true, sharding);
  if (!proto.ok()) {
    return LimitExceeded("job.transformer", absl::StrCat("a micro-batch of ", layout.micro_batch,
                                                         " makes over 2^60 bytes of tensors"));
  }
  ABSL_ASSIGN_OR_RETURN(const Graph graph, ReadGraph(*proto));
  Workload workload = job_.workload;
  workload.micro_batches = job_.batch / layout.micro_batch;
  const double accumulated_bytes = workload.AccumulatedBytes();
  // A trainer holds its gradients throughout.
  workload.micro_batches = std::max(2, workload.micro_batches);

  const std::vector<std::vector<NodeId>> nodes = SplitIntoBlocks(graph);
  Blocks measured;
  Table<DeviceTypeId, Blocks> priced(job_.cluster.types.size());
  for (const DeviceTypeId type : types_) {
    ABSL_ASSIGN_OR_RETURN(
        const NodeCosts costs,
        PriceNodes(graph, job_.cluster, type, /*training=*/true, {}, accumulated_bytes));
    for (const NodeId node : graph.nodes.ids()) {
      if (costs[node].supported) continue;
      return InvalidField(job_.cluster.type_fields[type],
                          absl::StrCat("does not run ", Quoted(graph.nodes[node].source->op()),
                                       ", which a transformer needs"));
    }
    if (measured.empty()) {
      MemoryReplay replay(graph, workload);
      for (const std::vector<NodeId>& each : nodes)
        measured.push_back(Measure(graph, each, workload, costs, replay));
    }
    priced[type] = measured;
    for (size_t index = 0; index < nodes.size(); ++index)
      AddTimes(graph, nodes[index], costs, priced[type][index]);
  }
  return priced;
}

ModelFlops::ModelFlops(const Job& job) {
  const TransformerShape& shape = *job.shape;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double tokens = real(shape.sequence_length) * job.batch;
  // A frozen matrix has no gradient of its own.
  const double per_weight = (shape.trainable_parameters > 0 ? 4 : 6) * tokens;
  const double query_width = real(shape.heads * shape.head_size);
  for (const LayerKind kind : shape.layer_kinds) {
    const double mlp_width =
        real(kind.routed ? shape.experts_per_token * shape.ffn_size + shape.shared_expert_size
                         : shape.dense_ffn_size);
    layers += per_weight * real(shape.hidden_size) *
              (2 * query_width + 2 * real(shape.kv_heads * shape.head_size) +
               (shape.gated_mlp ? 3 : 2) * mlp_width);
    attention += 6 * tokens * real(shape.sequence_length) * query_width;
  }
  head = per_weight * real(shape.hidden_size * shape.vocab_size);
}

double ModelFlops::LeastSeconds(const TransformerShape& shape, const Processor& processor) const {
  const Precision usual = shape.dtype == "f32" ? Precision::kFp32 : Precision::kHalf;
  const OperatorClass scores =
      shape.flash_attention ? OperatorClass::kAttention : OperatorClass::kMatmul;
  return OperatorSeconds(
             {.flops = layers, .precision = shape.fp8_matmuls ? Precision::kFp8 : usual},
             processor) +
         OperatorSeconds({.operator_class = scores, .flops = attention, .precision = usual},
                         processor) +
         OperatorSeconds({.flops = head, .precision = usual}, processor);
}

}  // namespace shardplan::autotune
