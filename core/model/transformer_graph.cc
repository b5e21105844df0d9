// The layer template, for one device of any sharding. Without fused kernels it saves what eager
// Hugging Face models save; where they run a long chain of elementwise operators, it has a shorter
// one that moves nearly as many bytes.
#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/errors.h"
#include "core/model/transformer.h"
#include "core/model/transformer_graph_writer.h"
#include "core/model/transformer_operators.h"

namespace shardplan {
namespace {

constexpr double kIndexBytes = 8;

int64_t Share(int64_t size, int64_t devices) { return (size + devices - 1) / devices; }

// The sizes that one device sees. The router still scores every expert.
TransformerShape LocalShape(TransformerShape shape, const Sharding& sharding) {
  for (int64_t* size :
       {&shape.heads, &shape.kv_heads, &shape.dense_ffn_size, &shape.shared_expert_size,
        &shape.vocab_size, &shape.trainable_parameters}) {
    *size = Share(*size, sharding.tensor);
  }
  if (sharding.expert == 1) shape.ffn_size = Share(shape.ffn_size, sharding.tensor);
  shape.vocab_size = Share(shape.vocab_size, sharding.vocab_multiple) * sharding.vocab_multiple;
  return shape;
}

class Expander : TransformerOperators {
 public:
  Expander(const TransformerShape& local_shape, const Sharding& sharding, int64_t batch,
           bool training, Writer& graph)
      : TransformerOperators(local_shape, training, graph),
        sharding_(sharding),
        batch_(batch),
        length_(Share(local_shape.sequence_length, sharding.context)) {}

  Tensor Model() {
    graph_.EnterModule("model.embed_tokens");
    const Output table_type = {{shape_.vocab_size, shape_.hidden_size}, dtype_};
    Tensor table = Weight("weight", table_type);
    Tensor x = Scatter("", Embed(table));
    int index = 0;
    for (const LayerKind kind : shape_.layer_kinds) {
      graph_.EnterModule(absl::StrCat("model.layers.", index++));
      if (shape_.trainable_parameters > 0) {
        // Shares that add up exactly.
        const int64_t parameters = Share(shape_.trainable_parameters - index + 1, shape_.layers);
        x = Adapters(x, parameters);
      }
      x = Layer(x, kind);
    }
    graph_.EnterModule("model.norm");
    x = Norm("", x);
    graph_.EnterModule("lm_head");
    x = Gather("", x);
    if (!shape_.tied_embeddings) table = Weight("weight", table_type);
    x = graph_.Add({.name = "",
                    .op = "aten.linear",
                    .inputs = {x, table},
                    .outputs = {WithWidth(x, shape_.vocab_size)},
                    .flops = MatmulFlops(x, shape_.vocab_size),
                    .saved = {x, table}});
    if (shape_.capped_logits) x = SoftCap("softcap", x);
    return training_ ? Loss(x) : x;
  }

 private:
  struct Qkv {
    Tensor query;
    Tensor key;
    Tensor value;
  };

  Tensor Embed(Tensor table) {
    const Tensor ids = graph_.Input("input_ids", {{batch_, length_}, "i64"});
    Tensor x = graph_.Add({.name = "",
                           .op = "aten.embedding",
                           .inputs = {table, ids},
                           .outputs = {{{batch_, length_, shape_.hidden_size}, dtype_}},
                           .saved = {ids}});
    if (shape_.scaled_embeddings) x = Elementwise("scale", "aten.mul", {x});
    if (shape_.learned_positions > 0) {
      const Tensor weight =
          Weight("positions.weight", {{shape_.learned_positions, shape_.hidden_size}, dtype_});
      const Tensor position_ids = graph_.Input("position_ids", {{1, length_}, "i64"});
      const Tensor positions = graph_.Add({.name = "positions",
                                           .op = "aten.embedding",
                                           .inputs = {weight, position_ids},
                                           .outputs = {{{1, length_, shape_.hidden_size}, dtype_}},
                                           .saved = {position_ids}});
      x = Elementwise("add_positions", "aten.add", {x, positions});
    }
    return shape_.embedding_dropout ? Dropout("dropout", x) : x;
  }

  Tensor Layer(Tensor x, LayerKind kind) {
    x = AddResidual("self_attn", x, Attention(Norm("input_layernorm", x), kind));
    const Tensor normed =
        Norm(shape_.output_norms ? "pre_feedforward_layernorm" : "post_attention_layernorm", x);
    return AddResidual("mlp", x,
                       kind.routed ? Mixture(normed) : Mlp("mlp", normed, shape_.dense_ffn_size));
  }

  Tensor AddResidual(std::string_view block, Tensor residual, Tensor x) {
    if (shape_.output_norms) x = Norm(Child(block, "output_norm"), x);
    if (shape_.residual_dropout) x = Dropout(Child(block, "output_dropout"), x);
    return Elementwise(Child(block, "residual"), "aten.add", {residual, x});
  }

  Tensor Loss(Tensor logits) {
    const Tensor labels = graph_.Input("labels", {{batch_, length_}, "i64"});
    logits = Cast("upcast", logits, kF32);
    return graph_.Add({.name = "loss",
                       .op = "aten.cross_entropy_loss",
                       .inputs = {logits, labels},
                       .outputs = {{{}, kF32}},
                       .saved = {labels},
                       .saved_extra_bytes = Writer::Bytes(logits)});  // The log-probabilities.
  }

  // Under sequence parallelism, the tokens of all tensor ranks. It is a view, since only this
  // device's own are kept. The collectives themselves are priced with the layout.
  Tensor Gather(std::string_view block, Tensor x) {
    return Regroup(Child(block, "all_gather"), x, length_);
  }
  Tensor Scatter(std::string_view block, Tensor x) {
    return Regroup(Child(block, "reduce_scatter"), x, Share(length_, sharding_.tensor));
  }
  Tensor Regroup(std::string name, Tensor x, int64_t length) {
    if (!sharding_.sequence_parallel) return x;
    return graph_.Add({.name = std::move(name),
                       .op = "aten.alias",
                       .inputs = {x},
                       .outputs = {{{batch_, length, shape_.hidden_size}, dtype_}},
                       .view = true});
  }

  Qkv Project(Tensor x) {
    const auto project = [&](std::string_view name, int64_t heads, std::vector<Output> outputs) {
      return Linear(Child("self_attn", name), x, heads * shape_.head_size, shape_.qkv_bias,
                    std::move(outputs));
    };
    const Output query = Heads(shape_.heads);
    const Output key = Heads(shape_.kv_heads);
    if (shape_.fused_kernels) {
      const auto all = project("qkv_proj", shape_.heads + 2 * shape_.kv_heads, {query, key, key});
      return {all[0], all[1], all[2]};
    }
    return {project("q_proj", shape_.heads, {query})[0],
            project("k_proj", shape_.kv_heads, {key})[0],
            project("v_proj", shape_.kv_heads, {key})[0]};
  }

  Tensor Attention(Tensor x, LayerKind kind) {
    if (shape_.fused_kernels) kind.windowed = false;  // Such kernels need no mask for a window.
    Qkv qkv = Project(Gather("self_attn", x));
    if (shape_.qk_norms) {
      qkv.query = Norm("self_attn.q_norm", qkv.query);
      qkv.key = Norm("self_attn.k_norm", qkv.key);
    }
    if (shape_.learned_positions == 0) Rotate(qkv);
    // Only the plain causal kernel lets query heads share a key.
    if (kind.windowed || !shape_.flash_attention) RepeatKeysAndValues(qkv);
    const Tensor mixed = shape_.flash_attention ? FusedAttention(qkv, kind) : UnfusedAttention(qkv);
    return Scatter("self_attn", Linear("self_attn.o_proj", mixed, shape_.hidden_size,
                                       shape_.attention_output_bias));
  }

  // The sine and cosine tables are left out: they are small, and would tie all layers together.
  void Rotate(Qkv& qkv) {
    const auto step = [&](std::string_view name, std::string_view op, std::vector<Tensor> inputs) {
      return graph_.AddMany({.name = Child("self_attn.rotary", name),
                             .op = op,
                             .inputs = std::move(inputs),
                             .outputs = {Writer::Like(qkv.query), Writer::Like(qkv.key)}});
    };
    std::vector<Tensor> terms = {qkv.query, qkv.key};
    if (!shape_.fused_kernels) {
      const auto sine = step("sine", "aten.mul", step("swap_halves", "aten.cat", terms));
      terms.append_range(sine);
    }
    const auto rotated = step("add_cosine", "aten.add", terms);
    qkv.query = rotated[0];
    qkv.key = rotated[1];
  }

  void RepeatKeysAndValues(Qkv& qkv) {
    if (shape_.kv_heads == shape_.heads) return;
    const auto repeated = graph_.AddMany({.name = "self_attn.repeat_kv",
                                          .op = "aten.reshape",
                                          .inputs = {qkv.key, qkv.value},
                                          .outputs = {Heads(shape_.heads), Heads(shape_.heads)}});
    qkv.key = repeated[0];
    qkv.value = repeated[1];
  }

  Tensor FusedAttention(const Qkv& qkv, LayerKind kind) {
    const double log_sum_exp_bytes = Rows(qkv.query) * kF32Bytes;
    const double element_bytes = Writer::Bytes(qkv.query) / Writer::Elements(qkv.query);
    const double mask_bytes = static_cast<double>(batch_) *
                              static_cast<double>(length_ * shape_.sequence_length) *
                              (kind.windowed ? element_bytes : 0);
    return graph_.Add({.name = "self_attn.attention",
                       .op = "aten.scaled_dot_product_attention",
                       .inputs = {qkv.query, qkv.key, qkv.value},
                       .outputs = {MergedHeads()},
                       .flops = 2 * MatmulFlops(qkv.query, shape_.sequence_length),
                       .causal = !kind.windowed,
                       .saved = {qkv.query, qkv.key, qkv.value},
                       .saves_output = true,
                       .saved_extra_bytes = log_sum_exp_bytes + mask_bytes});
  }

  Tensor UnfusedAttention(const Qkv& qkv) {
    const double flops = MatmulFlops(qkv.query, shape_.sequence_length);
    Tensor scores =
        graph_.Add({.name = "self_attn.scores",
                    .op = "aten.matmul",
                    .inputs = {qkv.query, qkv.key},
                    .outputs = {{{batch_, shape_.heads, length_, shape_.sequence_length}, dtype_}},
                    .flops = flops,
                    .saved = {qkv.query, qkv.key}});
    const bool eager = !shape_.fused_kernels;
    if (eager) scores = Elementwise("self_attn.scale", "aten.mul", {scores});
    if (shape_.capped_scores) scores = SoftCap("self_attn.softcap", scores);
    if (eager) scores = Elementwise("self_attn.mask", "aten.add", {scores});
    scores =
        graph_.Add({.name = "self_attn.softmax",
                    .op = "aten.softmax",
                    .inputs = {scores},
                    .outputs = {WithDtype(scores, eager && shape_.fp32_softmax ? kF32 : dtype_)},
                    .saves_output = true});
    scores = Cast("self_attn.downcast", scores, dtype_);
    if (shape_.attention_dropout) scores = Dropout("self_attn.dropout", scores);
    return graph_.Add({.name = "self_attn.mix",
                       .op = "aten.matmul",
                       .inputs = {scores, qkv.value},
                       .outputs = {MergedHeads()},
                       .flops = flops,
                       .saved = {scores, qkv.value}});
  }

  Tensor Mlp(std::string_view name, Tensor x, int64_t inner_size) {
    x = Gather(name, x);
    Tensor gate = nullptr;
    Tensor up = nullptr;
    if (shape_.gated_mlp && shape_.fused_kernels) {
      const auto both = Linear(Child(name, "gate_up_proj"), x, 2 * inner_size, shape_.mlp_bias,
                               std::vector(2, WithWidth(x, inner_size)));
      gate = both[0];
      up = both[1];
    } else {
      if (shape_.gated_mlp) gate = Linear(Child(name, "gate_proj"), x, inner_size, shape_.mlp_bias);
      up = Linear(Child(name, "up_proj"), x, inner_size, shape_.mlp_bias);
    }
    return Scatter(name, Linear(Child(name, "down_proj"), Activate(name, gate, up),
                                shape_.hidden_size, shape_.mlp_bias));
  }

  Tensor Mixture(Tensor x) {
    const Tensor input = shape_.router_noise && training_
                             ? graph_.Add({.name = "mlp.noise",
                                           .op = "aten.mul",
                                           .inputs = {x},
                                           .saved_extra_bytes = Writer::Bytes(x)})
                             : x;
    // Whole experts take this device's own tokens; split ones take those of all tensor ranks.
    const Tensor routed = sharding_.expert > 1
                              ? RoutedExperts(input)
                              : Scatter("mlp", RoutedExperts(Gather("mlp", input)));
    if (shape_.shared_expert_size == 0) return routed;
    const Tensor shared = Mlp("mlp.shared_expert", x, shape_.shared_expert_size);
    const Tensor share = Linear("mlp.shared_expert_gate", x, 1, /*bias=*/false);
    return Elementwise("mlp.add_shared", "aten.add",
                       {routed, Multiply("mlp.weigh_shared", shared, share)});
  }

  // No token is dropped, so the experts' work does not depend on where tokens go.
  Tensor RoutedExperts(Tensor x) {
    const int64_t visits = shape_.experts_per_token;
    const int64_t length = x->shape(1);
    const int64_t experts = shape_.experts / sharding_.expert;
    const Tensor logits = Linear("mlp.gate", x, shape_.experts, /*bias=*/false);
    // Beside the probabilities: the choices, their sorted order and its inverse, and the weights.
    const double routing_bytes =
        Rows(x) * static_cast<double>(visits) * (4 * kIndexBytes + kF32Bytes);
    const Tensor weights =
        graph_.Add({.name = "mlp.route",
                    .op = "aten.topk",
                    .inputs = {logits},
                    .outputs = {{{batch_, length, visits, 1}, kF32}},
                    .saved_extra_bytes = Writer::Elements(logits) * kF32Bytes + routing_bytes});
    Tensor rows = graph_.Add({.name = "mlp.experts.dispatch",
                              .op = "aten.index",
                              .inputs = {x, weights},
                              .outputs = {{{batch_, length, visits, shape_.hidden_size}, dtype_}}});
    const int matrices = shape_.gated_mlp ? 2 : 1;
    rows = GroupedLinear(shape_.gated_mlp ? "mlp.experts.gate_up_proj" : "mlp.experts.up_proj",
                         rows, experts, matrices * shape_.ffn_size);
    const auto halves =
        graph_.AddMany({.name = "mlp.experts.mask",
                        .op = shape_.fused_kernels ? "aten.chunk" : "aten.masked_fill",
                        .inputs = {rows},
                        .outputs = std::vector(matrices, WithWidth(rows, shape_.ffn_size)),
                        .view = shape_.fused_kernels});
    rows = Activate("mlp.experts", shape_.gated_mlp ? halves.front() : nullptr, halves.back());
    rows = GroupedLinear("mlp.experts.down_proj", rows, experts, shape_.hidden_size);
    if (shape_.fused_kernels) {
      return graph_.Add({.name = "mlp.experts.combine",
                         .op = "aten.sum",
                         .inputs = {rows, weights},
                         .outputs = {Writer::Like(x)},
                         .saved = {rows, weights}});
    }
    rows = graph_.Add({.name = "mlp.experts.weigh",
                       .op = "aten.mul",
                       .inputs = {rows, weights},
                       .outputs = {WithDtype(rows, kF32)},
                       .saved = {rows, weights}});
    return graph_.Add({.name = "mlp.experts.combine",
                       .op = "aten.sum",
                       .inputs = {rows},
                       .outputs = {Writer::Like(x)}});
  }

  Output Heads(int64_t heads) const { return {{batch_, length_, heads, shape_.head_size}, dtype_}; }
  Output MergedHeads() const {
    return {{batch_, length_, shape_.heads * shape_.head_size}, dtype_};
  }

  const Sharding& sharding_;
  const int64_t batch_;
  const int64_t length_;  // Of the sequence's part on this device.
};

}  // namespace

absl::StatusOr<v1::Graph> ExpandTransformer(const TransformerShape& shape, int micro_batch_size,
                                            bool training, const Sharding& sharding) {
  using Writer = TransformerGraphWriter;
  const std::string_view batch_field = MicroBatchSizeField(training);
  if (micro_batch_size < 1) {
    return InvalidField(batch_field, absl::StrCat("must be positive, not ", micro_batch_size));
  }
  Writer graph(training);
  const Writer::Tensor output =
      Expander(LocalShape(shape, sharding), sharding, micro_batch_size, training, graph).Model();
  if (graph.total_bytes() > Writer::kMaxBytes) {
    return LimitExceeded(micro_batch_size > 1 ? batch_field : "transformer.sequence_length",
                         absl::StrCat("a micro-batch of ", micro_batch_size, " x ",
                                      shape.sequence_length, " tokens makes ", graph.total_bytes(),
                                      " bytes of tensors; the limit is 2^60"));
  }
  return std::move(graph).Finish(output);
}

}  // namespace shardplan
