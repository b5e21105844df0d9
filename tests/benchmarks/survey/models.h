// Transformers and clusters for the survey, in protobuf's text format.
#pragma once

#include <string>

#include "tests/autotune/requests.h"

namespace shardplan {

inline constexpr char kGemma2B[] = R"(layers: 18 hidden_size: 2048 ffn_size: 16384 heads: 8
  kv_heads: 1 head_size: 256 vocab_size: 256000 tied_embeddings: true sequence_length: 2048)";
inline constexpr char kQwen32B[] = R"(layers: 64 hidden_size: 5120 ffn_size: 27648 heads: 40
  kv_heads: 8 vocab_size: 152064 sequence_length: 4096)";
inline constexpr char kMixtral141B[] = R"(layers: 56 hidden_size: 6144 ffn_size: 16384 heads: 48
  kv_heads: 8 vocab_size: 32768 experts: 8 experts_per_token: 2 sequence_length: 4096)";
inline constexpr char kGpt175B[] = R"(layers: 96 hidden_size: 12288 ffn_size: 49152 heads: 96
  gated_mlp: false vocab_size: 50304 sequence_length: 2048)";
inline constexpr char kQwen235B[] = R"(layers: 94 hidden_size: 4096 ffn_size: 1536 heads: 64
  kv_heads: 4 head_size: 128 vocab_size: 151936 experts: 128 experts_per_token: 8
  sequence_length: 4096)";
inline constexpr char kLlama405B[] = R"(layers: 126 hidden_size: 16384 ffn_size: 53248 heads: 128
  kv_heads: 8 vocab_size: 128256 sequence_length: 8192)";

inline std::string FourKinds(int hosts_of_each) {
  std::string hosts;
  for (const char* kind : {"h100-sxm", "a100-sxm-80gb", "h200-sxm", "l40s"}) {
    hosts += Hosts(hosts_of_each, kind);
  }
  return hosts;
}

}  // namespace shardplan
