// The `transformer` input: `ResolveTransformer` validates it once into a shape, from which the
// others work. docs/transformers.md describes the families, the defaults and the graph.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/model/transformer_shape.h"
#include "shardplan/v1/model.pb.h"

namespace shardplan {

// Takes each value from its field, else from `hf_config`, else from a default, which it appends to
// `assumptions` in words. Errors name a path under `field`, such as "transformer.heads":
// RESOURCE_EXHAUSTED past a limit of transformer_shape.h, otherwise INVALID_ARGUMENT.
absl::StatusOr<TransformerShape> ResolveTransformer(const v1::Transformer& transformer,
                                                    std::string_view field,
                                                    std::vector<std::string>& assumptions);

// Of a resolved shape. Tied embeddings count once, and adapters do not count.
int64_t ParameterCount(const TransformerShape& shape);

// One device's share of the forward pass of a resolved shape, in execution order. Its output is the
// loss in training; otherwise it is the logits, and no node saves anything. Refuses a
// `micro_batch_size` under 1, or one with which the tensors would total over 2^60 bytes.
absl::StatusOr<v1::Graph> ExpandTransformer(const TransformerShape& shape, int micro_batch_size,
                                            bool training, const Sharding& sharding = {});

// In a PartitionRequest.
constexpr std::string_view MicroBatchSizeField(bool training) {
  return training ? "training.micro_batch_size" : "inference.micro_batch_size";
}

}  // namespace shardplan
