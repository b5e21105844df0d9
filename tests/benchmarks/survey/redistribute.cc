// Single tensors, and whole checkpoints of Llama models, between meshes.
#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/benchmarks/registry.h"
#include "tests/benchmarks/survey/interfaces.h"
#include "tests/testing/moves.h"

namespace shardplan {
namespace {

struct Llama {
  int layers;
  int64_t hidden;
  int64_t feed_forward;
  std::vector<std::string> copies;  // The dtype of each copy of a weight.
};

struct Weight {
  std::string name;
  std::vector<int64_t> shape;
  int split;  // The dimension that tensor parallelism splits, or -1.
  std::vector<int64_t> segments;
  int layer;
};

std::vector<Weight> WeightsOf(const Llama& model) {
  const int64_t h = model.hidden;
  const int64_t f = model.feed_forward;
  std::vector<Weight> weights = {{"embed", {128256, h}, 0, {}, 0},
                                 {"head", {128256, h}, 0, {}, model.layers - 1}};
  for (int layer = 0; layer < model.layers; ++layer) {
    for (Weight weight : std::vector<Weight>{{"qkv", {h + 2048, h}, 0, {h, 1024, 1024}, layer},
                                             {"out", {h, h}, 1, {}, layer},
                                             {"gate_up", {2 * f, h}, 0, {f, f}, layer},
                                             {"down", {h, f}, 1, {}, layer},
                                             {"norm1", {h}, -1, {}, layer},
                                             {"norm2", {h}, -1, {}, layer}}) {
      weight.name = absl::StrCat(layer, ".", weight.name);
      weights.push_back(weight);
    }
  }
  return weights;
}

// Stages hold layers, "tp" splits a weight its own way, and "fsdp" splits the rows that are left.
v1::Layout LayoutOn(const v1::Mesh& mesh, const Weight& weight, int layers) {
  v1::Layout layout = LayoutOf(Splits(weight.shape.size()));
  for (const v1::Mesh::Axis& axis : mesh.axes()) {
    if (axis.name() == "pp") {
      v1::Layout::Coordinate& stage = *layout.add_at();
      stage.set_axis("pp");
      stage.set_index(weight.layer * axis.size() / layers);
    } else if (axis.name() == "tp" && weight.split >= 0) {
      v1::Layout::Dim& dim = *layout.mutable_dims(weight.split);
      dim.add_axes("tp");
      dim.mutable_segments()->Assign(weight.segments.begin(), weight.segments.end());
    }
  }
  if (std::ranges::contains(mesh.axes(), "fsdp", &v1::Mesh::Axis::name)) {
    layout.mutable_dims(0)->add_axes("fsdp");
  }
  return layout;
}

v1::RedistributeRequest MoveModel(const Llama& model, const v1::Mesh& from, const v1::Mesh& to) {
  v1::RedistributeRequest request;
  *request.mutable_source_mesh() = from;
  *request.mutable_target_mesh() = to;
  *request.mutable_inventory() = HostsOfEight(16384);
  for (const Weight& weight : WeightsOf(model)) {
    for (size_t copy = 0; copy < model.copies.size(); ++copy) {
      v1::Move& move = *request.add_tensors();
      move.set_name(absl::StrCat(weight.name, ".", copy));
      move.mutable_shape()->Assign(weight.shape.begin(), weight.shape.end());
      move.set_dtype(model.copies[copy]);
      *move.mutable_source() = LayoutOn(from, weight, model.layers);
      *move.mutable_target() = LayoutOn(to, weight, model.layers);
    }
  }
  return request;
}

v1::RedistributeRequest Move70B(const v1::Mesh& from, const v1::Mesh& to) {
  return MoveModel({80, 8192, 28672, {"bf16"}}, from, to);
}

// Weights, master weights and Adam's two moments, after 128 hosts have failed. One rank asks.
v1::RedistributeRequest Shrink405B(const AxisSizes& from, const AxisSizes& to) {
  v1::RedistributeRequest request =
      MoveModel({126, 16384, 53248, {"bf16", "f32", "f32", "f32"}}, MeshOf(from), MeshOf(to));
  for (int device = 0; device < 16384; ++device) {
    if (device / 64 % 16 == 5) {
      request.add_lost_devices(device);
    } else {
      request.mutable_target_mesh()->add_devices(device);
    }
  }
  request.mutable_fallback()->mutable_read()->set_bytes_per_second(2e9);
  request.mutable_fallback()->set_same_step(true);
  request.add_for_devices(4100);
  return request;
}

const AfterFlags kRedistributeSurvey([] {
  Survey("tensor/on_32",
         [] { return MoveOne({8192, 4096}, {{"a", 4}, {"b", 8}}, {"ab", ""}, {"", "b"}); });
  Survey("tensor/uneven_on_105", [] {
    return MoveOne({50257, 1000, 13}, {{"a", 3}, {"b", 5}, {"c", 7}}, {"a", "bc", ""},
                   {"cb", "", "a"});
  });
  Survey("tensor/5_axes_on_900", [] {
    return MoveOne({1800, 3600, 900, 60}, {{"a", 2}, {"b", 3}, {"c", 5}, {"d", 6}, {"e", 5}},
                   {"ab", "c", "de", ""}, {"e", "db", "a", "c"});
  });
  Survey("checkpoint/70B_odd_meshes", [] {
    return Move70B(MeshOf({{"pp", 5}, {"fsdp", 7}, {"tp", 4}}),
                   MeshOf({{"pp", 3}, {"fsdp", 23}, {"tp", 2}}));
  });
  Survey("checkpoint/70B_train_to_serve",
         [] { return Move70B(MeshOf({{"fsdp", 128}}), MeshOf({{"dp", 2}, {"tp", 8}}, 128)); });
  Survey("checkpoint/70B_new_degrees", [] {
    return Move70B(MeshOf({{"pp", 4}, {"dp", 4}, {"tp", 8}}),
                   MeshOf({{"pp", 2}, {"dp", 16}, {"tp", 4}}));
  });
  Survey("checkpoint/70B_1024_to_8",
         [] { return Move70B(MeshOf({{"fsdp", 1024}}), MeshOf({{"tp", 8}}, 1024)); });
  Survey("checkpoint/405B_one_rank_fsdp_tp",
         [] { return Shrink405B({{"fsdp", 2048}, {"tp", 8}}, {{"fsdp", 1920}, {"tp", 8}}); });
  Survey("checkpoint/405B_one_rank_pp_fsdp_tp", [] {
    return Shrink405B({{"pp", 16}, {"fsdp", 128}, {"tp", 8}},
                      {{"pp", 16}, {"fsdp", 120}, {"tp", 8}});
  });
});

}  // namespace
}  // namespace shardplan
