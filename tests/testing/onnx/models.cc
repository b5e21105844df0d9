#include "tests/testing/onnx/models.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "onnx/defs/parser.h"
#include "onnx/defs/schema.h"
#include "tests/testing/random.h"

namespace shardplan {
namespace {

using onnx::AttributeProto;
using onnx::OpSchema;
using onnx::TensorProto;

const std::vector<OpSchema>& Schemas() {
  static const absl::NoDestructor<std::vector<OpSchema>> kSchemas([] {
    std::vector<OpSchema> schemas = onnx::OpSchemaRegistry::get_all_schemas_with_history();
    std::ranges::sort(schemas, {}, [](const OpSchema& schema) {
      return std::tuple(schema.Name(), schema.domain(), schema.SinceVersion());
    });
    return schemas;
  }());
  return *kSchemas;
}

class NodeMaker {
 public:
  explicit NodeMaker(uint64_t seed) : random_(seed), usual_rank_(Below(6)), calm_(2 << Below(5)) {}

  std::string Make(const OpSchema& schema) {
    onnx::ModelProto model;
    model.add_opset_import()->set_domain(schema.domain());
    model.mutable_opset_import(0)->set_version(schema.SinceVersion());
    onnx::GraphProto& graph = *model.mutable_graph();
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type(schema.Name());
    node.set_domain(schema.domain());
    for (int i = 0, count = Between(schema.min_input(), schema.max_input()); i < count; ++i) {
      const auto& formal = schema.inputs()[std::min<size_t>(i, schema.inputs().size() - 1)];
      const bool left_out = Odd() && Below(2) == 0;
      node.add_input(left_out ? "" : absl::StrCat("in", i));
      if (!left_out) AddInput(node.input(i), formal, graph);
    }
    for (int i = 0, count = Between(schema.min_output(), schema.max_output()); i < count; ++i) {
      node.add_output(Odd() && Below(4) == 0 ? "" : absl::StrCat("out", i));
    }
    std::vector<const OpSchema::Attribute*> attributes;
    for (const auto& [name, attribute] : schema.attributes()) attributes.push_back(&attribute);
    std::ranges::sort(attributes, {}, &OpSchema::Attribute::name);
    for (const OpSchema::Attribute* attribute : attributes) {
      if (attribute->required || Below(3) == 0) Fill(*attribute, *node.add_attribute());
    }
    return model.SerializeAsString();
  }

 private:
  int Below(int count) { return random_.Between(0, count - 1); }
  int Between(int low, int high) { return low + Below(std::min(high - low, 8) + 1); }
  bool Odd() { return Below(calm_) == 0; }

  int64_t Number() {
    using Limits = std::numeric_limits<int64_t>;
    constexpr auto kOdd = std::to_array<int64_t>({0, 0, 0, -1, -1, -2, -5, 5, 7, 1 << 30, 1LL << 32,
                                                  1LL << 40, Limits::min(), Limits::max()});
    return Odd() ? kOdd[Below(kOdd.size())] : 1 + Below(3);
  }

  int Length() {
    const std::array likely = {usual_rank_, usual_rank_ - 2, 2 * usual_rank_, 2 * usual_rank_ - 4,
                               1};
    return Odd() ? Below(5) : std::max(0, likely[Below(likely.size())]);
  }

  void AddInput(const std::string& name, const OpSchema::FormalParameter& formal,
                onnx::GraphProto& graph) {
    const auto allows = [&](const char* type) {
      return std::ranges::any_of(formal.GetTypes(),
                                 [&](const auto* each) { return *each == type; });
    };
    int type = TensorProto::FLOAT;
    if (!allows("tensor(float)")) {
      if (allows("tensor(bool)")) type = TensorProto::BOOL;
      if (allows("tensor(uint8)")) type = TensorProto::UINT8;
      if (allows("tensor(int32)")) type = TensorProto::INT32;
      if (allows("tensor(int64)")) type = TensorProto::INT64;
    }
    if (Odd() && Below(4) == 0) type = Below(2) == 0 ? TensorProto::INT64 : TensorProto::FLOAT;
    TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(type);
    if (Below(4) < (type == TensorProto::FLOAT ? 1 : 3)) {
      const bool scalar = Below(3) == 0;
      if (!scalar) tensor.add_dims(Length());
      for (int i = 0; i < (scalar ? 1 : tensor.dims(0)); ++i) {
        if (type == TensorProto::INT64) tensor.add_int64_data(Number());
        if (type == TensorProto::FLOAT) tensor.add_float_data(static_cast<float>(Number()));
        if (type == TensorProto::INT32) tensor.add_int32_data(static_cast<int32_t>(Number()));
      }
      return;
    }
    for (int rank = Below(3) == 0 ? Below(6) : usual_rank_; rank > 0; --rank) {
      const int64_t size = Odd() ? Number() : 2;
      tensor.add_dims(size < 0 ? 0 : size);
    }
  }

  void Fill(const OpSchema::Attribute& formal, AttributeProto& attribute) {
    constexpr std::array kWords = {"SAME_UPPER", "VALID",      "NOTSET",    "bidirectional",
                                   "none",       "not_larger", "ij,jk->ik", "...i,ii",
                                   "ij->k",      "i...,->..."};
    attribute = formal.default_value;
    attribute.set_name(formal.name);
    attribute.set_type(formal.type);
    if (formal.type == AttributeProto::INT) attribute.set_i(Number());
    if (formal.type == AttributeProto::FLOAT) attribute.set_f(static_cast<float>(Number()));
    if (formal.type == AttributeProto::STRING) attribute.set_s(kWords[Below(kWords.size())]);
    if (formal.type == AttributeProto::TENSOR) attribute.mutable_t()->set_data_type(Below(9));
    if (formal.type == AttributeProto::GRAPH) attribute.mutable_g();
    for (int count = Length(); count > 0; --count) {
      if (formal.type == AttributeProto::INTS) attribute.add_ints(Below(4) == 0 ? 0 : Number());
      if (formal.type == AttributeProto::FLOATS) attribute.add_floats(static_cast<float>(Number()));
    }
  }

  Random random_;
  const int usual_rank_;
  const int calm_;  // One choice in so many is an odd one.
};

}  // namespace

std::string OnnxFromText(const std::string& text) {
  const std::string whole = text.starts_with("<")
                                ? text
                                : R"(<ir_version: 10, opset_import: ["": 23, "custom": 1]>)" + text;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, whole.c_str());
  CHECK(status.IsOK()) << status.ErrorMessage();
  return model.SerializeAsString();
}

int OnnxSchemaCount() { return static_cast<int>(Schemas().size()); }

std::string RandomOnnxNode(int schema, uint64_t seed) {
  return NodeMaker(seed).Make(Schemas()[schema]);
}

}  // namespace shardplan
