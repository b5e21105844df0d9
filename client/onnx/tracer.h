// Runs a model on shapes instead of data, and records what it does. Functions are inlined, loops
// are unrolled, and what depends only on constants and shapes is worked out and left out.
// control_flow.cc has the members for subgraphs and sequences.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "client/onnx/dimensions.h"
#include "client/onnx/program.h"
#include "onnx/onnx_pb.h"

namespace shardplan::onnx_import {

class Tracer {
 public:
  // The program points into the model and into the tracer.
  Tracer(const onnx::ModelProto& model, int64_t file_bytes, Dimensions& dimensions);

  absl::StatusOr<Program> Trace();

 private:
  template <typename T>
  using ByName = absl::flat_hash_map<std::string_view, T>;
  template <typename T>
  using Repeated = google::protobuf::RepeatedPtrField<T>;

  // A graph or a function body, while it runs.
  struct Scope {
    const Scope* parent = nullptr;  // Whose values it sees.
    ByName<const Value*> values = {};
    ByName<const onnx::TypeProto*> declared = {};
    const ByName<int>* opsets = nullptr;
    const ByName<const onnx::AttributeProto*>* attributes = nullptr;  // Of the call that it is in.
    std::string prefix = {};                                          // Of its names.
    std::string module = {};
    std::string colocation = {};
    int depth = 0;
  };

  // Work is counted in about the bytes that it takes. `Visit` refuses once the budget is spent.
  void Charge(size_t work) { budget_ -= static_cast<int64_t>(work); }
  absl::Status CheckBudget(const Scope& scope) const;

  Value& NewValue(std::string name, Origin origin);
  absl::Status Define(std::string_view name, const Value* value, Scope& scope);
  absl::StatusOr<const Value*> Find(std::string_view name, const Scope& scope);
  ByName<int> ReadOpsets(const Repeated<onnx::OperatorSetIdProto>& imports);
  void Declare(const Repeated<onnx::ValueInfoProto>& infos, Scope& scope);
  PartialType DeclaredType(std::string_view name, const Scope& scope);
  absl::Status DefineInitializers(const onnx::GraphProto& graph, Scope& scope);
  absl::Status DefineInputs(Scope& scope);

  // Each of these returns one value for each output: null for one that is left out.
  absl::StatusOr<Values> RunGraph(const onnx::GraphProto& graph, Scope& scope);
  absl::Status Visit(const onnx::NodeProto& node, int position, Scope& scope);
  const onnx::NodeProto* BindAttributes(const onnx::NodeProto& node, const Scope& scope);
  absl::StatusOr<Values> Run(Step step, const Scope& scope);
  absl::StatusOr<Values> RunFunction(const Step& step, const onnx::FunctionProto& function,
                                     const Scope& scope);
  absl::StatusOr<Values> RunConstant(const Step& step, const Scope& scope);
  absl::StatusOr<Values> RunOperator(Step step, int opset, const Scope& scope);
  bool FoldOutputs(const Step& step);

  absl::StatusOr<Values> RunSubgraph(const Step& step, std::string_view attribute,
                                     std::string_view label, const Values& inputs,
                                     const Scope& scope);
  absl::StatusOr<Values> RunIf(Step step, const Scope& scope);
  absl::StatusOr<Values> RunLoop(Step step, const Scope& scope);
  absl::StatusOr<Values> RunScan(Step step, const Scope& scope);
  absl::StatusOr<Values> RunSequenceOperator(const Step& step, const Scope& scope);
  absl::StatusOr<Values> SplitToSequence(const Step& step, const Scope& scope);
  // Views of `whole` along an axis: of these lengths, or all of one length.
  absl::StatusOr<Values> AddSplit(const Step& node, const Value& whole, int64_t axis,
                                  const Shape& lengths, bool keeps_axis, const Scope& scope);
  // The node's output `index`: the pieces joined along an axis, or stacked along a new one.
  absl::StatusOr<const Value*> AddJoin(const Step& node, int index, const Values& pieces,
                                       int64_t axis, bool stacks, const Scope& scope);
  absl::Status AddStep(const Step& step, const Scope& scope);
  const Value* NewScalar(const std::string& name, int type_code, int64_t number);
  absl::StatusOr<Values> NewSequence(const Step& step, Values items);

  const onnx::ModelProto& model_;
  Dimensions& dimensions_;
  int64_t budget_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>,
           const onnx::FunctionProto*>
      functions_;
  // By the message that holds it: a weight in a loop's body is one tensor.
  absl::flat_hash_map<const void*, const Value*> stored_;
  // Outputs that could not be inferred, which matters only once something reads them.
  absl::flat_hash_map<const Value*, absl::Status> faults_;
  std::deque<onnx::NodeProto> bound_nodes_;
  Program program_;
};

}  // namespace shardplan::onnx_import
