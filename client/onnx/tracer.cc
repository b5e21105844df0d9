#include "client/onnx/tracer.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/onnx/folding.h"
#include "client/onnx/inference.h"
#include "client/onnx/protos.h"
#include "core/base/errors.h"

namespace shardplan::onnx_import {
namespace {

// Enough for some 200,000 nodes beyond those that the file lists.
constexpr int64_t kBaseBudget = int64_t{1} << 27;
constexpr int64_t kBudgetPerListedNode = 8192;
constexpr int64_t kBudgetPerFileByte = 64;
constexpr size_t kNodeWork = 256;
constexpr size_t kItemWork = 48;
constexpr int kMaxDepth = 64;

std::string_view DomainOf(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

int64_t CountNodes(const onnx::GraphProto& graph) {
  int64_t count = 0;
  std::vector<const onnx::GraphProto*> graphs = {&graph};
  while (!graphs.empty()) {
    const auto& nodes = graphs.back()->node();
    graphs.pop_back();
    count += nodes.size();
    for (const onnx::NodeProto& node : nodes) {
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) graphs.push_back(&attribute.g());
      }
    }
  }
  return count;
}

size_t StepsToRead(const onnx::NodeProto& node) {
  size_t work = kNodeWork + node.op_type().size() + node.domain().size() + node.overload().size();
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    // Subgraphs pay as they run, and a large constant is never read.
    const bool unread = attribute.has_g() || (attribute.has_t() && node.op_type() == "Constant");
    work += kItemWork + (unread ? attribute.name().size() + attribute.ref_attr_name().size()
                                : attribute.ByteSizeLong());
  }
  for (const auto& entry : node.metadata_props()) work += 1 + entry.value().size() / 8;
  return work;
}

}  // namespace

Tracer::Tracer(const onnx::ModelProto& model, int64_t file_bytes, Dimensions& dimensions)
    : model_(model), dimensions_(dimensions) {
  int64_t nodes = CountNodes(model.graph());
  for (const onnx::FunctionProto& function : model.functions()) {
    functions_[{DomainOf(function.domain()), function.name(), function.overload()}] = &function;
    nodes += function.node_size();
  }
  budget_ = kBaseBudget + std::min(kBudgetPerListedNode * nodes, kBudgetPerFileByte * file_bytes);
}

absl::StatusOr<Program> Tracer::Trace() {
  const ByName<int> opsets = ReadOpsets(model_.opset_import());
  Scope scope = {.opsets = &opsets};
  ABSL_RETURN_IF_ERROR(DefineInputs(scope));
  ABSL_ASSIGN_OR_RETURN(const Values outputs, RunGraph(model_.graph(), scope));
  for (const Value* output : outputs) {
    for (const Value* tensor : output->items.value_or(Values{output})) {
      Charge(kItemWork + tensor->name.size());
      program_.outputs.push_back(tensor);
    }
    ABSL_RETURN_IF_ERROR(CheckBudget(scope));
  }
  return std::move(program_);
}

absl::Status Tracer::CheckBudget(const Scope& scope) const {
  if (budget_ >= 0 && scope.depth <= kMaxDepth) return absl::OkStatus();
  return LimitExceeded(
      scope.prefix.empty() ? "model" : absl::StrCat("node ", Quoted(scope.prefix)),
      budget_ < 0 ? "loops and functions expand past the limit of about 200,000 nodes"
                  : absl::StrCat("functions and subgraphs nest over ", kMaxDepth, " deep"));
}

Value& Tracer::NewValue(std::string name, Origin origin) {
  Charge(sizeof(Value) + name.size());
  Value& value = program_.values.emplace_back();
  value.id = static_cast<int>(program_.values.size()) - 1;
  value.name = std::move(name);
  value.origin = origin;
  return value;
}

absl::Status Tracer::Define(std::string_view name, const Value* value, Scope& scope) {
  Charge(kItemWork + name.size());
  if (name.empty() || scope.values.emplace(name, value).second) return CheckBudget(scope);
  return BadTensor(name, "is defined twice");
}

absl::StatusOr<const Value*> Tracer::Find(std::string_view name, const Scope& scope) {
  for (const Scope* outer = &scope; outer != nullptr; outer = outer->parent) {
    Charge(kItemWork + name.size());
    const auto found = outer->values.find(name);
    if (found == outer->values.end()) continue;
    if (const auto fault = faults_.find(found->second); fault != faults_.end())
      return fault->second;
    if (found->second != nullptr) Charge(found->second->name.size());
    ABSL_RETURN_IF_ERROR(CheckBudget(scope));
    return found->second;
  }
  return BadTensor(name, "is read before anything defines it");
}

Tracer::ByName<int> Tracer::ReadOpsets(const Repeated<onnx::OperatorSetIdProto>& imports) {
  ByName<int> opsets;
  for (const onnx::OperatorSetIdProto& import : imports) {
    Charge(kItemWork + import.domain().size());
    opsets[DomainOf(import.domain())] =
        static_cast<int>(std::clamp<int64_t>(import.version(), 0, std::numeric_limits<int>::max()));
  }
  return opsets;
}

void Tracer::Declare(const Repeated<onnx::ValueInfoProto>& infos, Scope& scope) {
  for (const onnx::ValueInfoProto& info : infos) {
    Charge(kItemWork + info.name().size());
    if (info.type().has_tensor_type()) scope.declared[info.name()] = &info.type();
  }
}

PartialType Tracer::DeclaredType(std::string_view name, const Scope& scope) {
  const auto found = scope.declared.find(name);
  if (found == scope.declared.end()) return {};
  Charge(found->second->ByteSizeLong());
  return ReadType(*found->second);
}

absl::Status Tracer::DefineInitializers(const onnx::GraphProto& graph, Scope& scope) {
  const auto define = [&](const onnx::TensorProto& tensor, const auto& read) -> absl::Status {
    const Value*& stored = stored_[&tensor];
    if (stored == nullptr) {
      Value& value = NewValue(tensor.name(), Origin::kInitializer);
      ABSL_RETURN_IF_ERROR(read(value));
      stored = &value;
    }
    return Define(tensor.name(), stored, scope);
  };
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    ABSL_RETURN_IF_ERROR(define(tensor, [&](Value& value) { return ReadTensor(tensor, value); }));
  }
  for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer()) {
    ABSL_RETURN_IF_ERROR(
        define(sparse.values(), [&](Value& value) { return ReadSparseTensor(sparse, value); }));
  }
  return absl::OkStatus();
}

absl::Status Tracer::DefineInputs(Scope& scope) {
  ABSL_RETURN_IF_ERROR(DefineInitializers(model_.graph(), scope));
  std::vector<std::pair<std::string_view, PartialType>> inputs;
  for (const onnx::ValueInfoProto& input : model_.graph().input()) {
    if (scope.values.contains(input.name())) continue;  // Old files list initializers here too.
    if (!input.type().has_tensor_type()) {
      return BadTensor(input.name(), "is an input that is no tensor, so its size is unknown");
    }
    inputs.emplace_back(input.name(), ReadType(input.type()));
  }
  ABSL_RETURN_IF_ERROR(dimensions_.CheckInputs(inputs));
  for (const auto& [name, type] : inputs) {
    Value& value = NewValue(std::string(name), Origin::kInput);
    ABSL_RETURN_IF_ERROR(dimensions_.Settle({}, type, value));
    const auto is_static = [](const Dimension& dimension) { return dimension.size.has_value(); };
    if (name != inputs[0].first && std::ranges::all_of(*type.dimensions, is_static)) {
      value.origin = Origin::kStaticInput;
    }
    ABSL_RETURN_IF_ERROR(Define(name, &value, scope));
  }
  return absl::OkStatus();
}

absl::StatusOr<Values> Tracer::RunGraph(const onnx::GraphProto& graph, Scope& scope) {
  Declare(graph.value_info(), scope);
  Declare(graph.output(), scope);
  for (int position = 0; position < graph.node_size(); ++position) {
    ABSL_RETURN_IF_ERROR(Visit(graph.node(position), position, scope));
  }
  Values outputs;
  for (const onnx::ValueInfoProto& output : graph.output()) {
    ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(), Find(output.name(), scope));
    if (outputs.back() == nullptr) return BadTensor(output.name(), "is an output that is left out");
  }
  return outputs;
}

absl::Status Tracer::Visit(const onnx::NodeProto& node, int position, Scope& scope) {
  Step step;
  step.node = BindAttributes(node, scope);
  step.op = node.op_type();
  step.domain = DomainOf(node.domain());
  step.name =
      scope.prefix + (node.name().empty() ? absl::StrCat(step.op, "_", position) : node.name());
  step.module = StatedModule(node);
  if (step.module.empty()) step.module = scope.module;
  step.colocation = scope.colocation;
  Charge(StepsToRead(*step.node) + step.name.size() + step.module.size() + step.colocation.size() +
         kItemWork * (node.input_size() + node.output_size()));
  ABSL_RETURN_IF_ERROR(CheckBudget(scope));
  for (const std::string& name : node.input()) {
    step.inputs.push_back(nullptr);
    if (name.empty()) continue;
    ABSL_ASSIGN_OR_RETURN(step.inputs.back(), Find(name, scope));
  }
  ABSL_ASSIGN_OR_RETURN(const Values outputs, Run(step, scope));
  if (std::ssize(outputs) < node.output_size()) {
    return BadNode(
        step, absl::StrCat("lists ", node.output_size(), " outputs, but has ", outputs.size()));
  }
  for (int index = 0; index < node.output_size(); ++index) {
    ABSL_RETURN_IF_ERROR(Define(node.output(index), outputs[index], scope));
  }
  return absl::OkStatus();
}

// In a function's body, a node may refer to the call's attributes.
const onnx::NodeProto* Tracer::BindAttributes(const onnx::NodeProto& node, const Scope& scope) {
  const auto refers = [](const auto& attribute) { return !attribute.ref_attr_name().empty(); };
  if (std::ranges::none_of(node.attribute(), refers)) return &node;
  onnx::NodeProto& bound = bound_nodes_.emplace_back(node);
  Charge(node.SpaceUsedLong());
  bound.clear_attribute();
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::AttributeProto* source = &attribute;
    if (refers(attribute)) {
      if (scope.attributes == nullptr || budget_ < 0) continue;
      const auto found = scope.attributes->find(attribute.ref_attr_name());
      if (found == scope.attributes->end()) continue;
      source = found->second;
      Charge(source->SpaceUsedLong());
    }
    (*bound.add_attribute() = *source).set_name(attribute.name());
  }
  return &bound;
}

absl::StatusOr<Values> Tracer::Run(Step step, const Scope& scope) {
  if (const auto function = functions_.find({step.domain, step.op, step.node->overload()});
      function != functions_.end()) {
    return RunFunction(step, *function->second, scope);
  }
  const auto imported = scope.opsets->find(step.domain);
  const int opset = imported != scope.opsets->end() ? imported->second : 0;
  if (opset == 0 && step.domain.empty()) return BadNode(step, "the model imports no ONNX opset");
  ABSL_ASSIGN_OR_RETURN(step.is_defined, CheckNode(step, opset));
  if (step.is_defined && step.domain.empty()) {
    if (step.op == "Constant") return RunConstant(step, scope);
    if (step.op == "If") return RunIf(step, scope);
    if (step.op == "Loop") return RunLoop(step, scope);
    if (step.op == "Scan") return RunScan(step, scope);
    if (step.op == "SplitToSequence") return SplitToSequence(step, scope);
    if (step.op.starts_with("Sequence") || step.op == "ConcatFromSequence") {
      return RunSequenceOperator(step, scope);
    }
    if (step.op == "Identity" && step.inputs[0]->items) return step.inputs;
  }
  return RunOperator(std::move(step), opset, scope);
}

absl::StatusOr<Values> Tracer::RunFunction(const Step& step, const onnx::FunctionProto& function,
                                           const Scope& scope) {
  const ByName<int> opsets = ReadOpsets(function.opset_import());
  ByName<const onnx::AttributeProto*> attributes;
  for (const auto* listed : {&function.attribute_proto(), &step.node->attribute()}) {
    for (const onnx::AttributeProto& attribute : *listed) {
      Charge(kItemWork + attribute.name().size());
      attributes[attribute.name()] = &attribute;
    }
  }
  Scope body = {.opsets = &opsets,
                .attributes = &attributes,
                .prefix = step.name + "/",
                .module = step.module,
                .colocation = step.colocation,
                .depth = scope.depth + 1};
  Declare(function.value_info(), body);
  for (int index = 0; index < function.input_size(); ++index) {
    ABSL_RETURN_IF_ERROR(Define(function.input(index), step.input(index), body));
  }
  for (int position = 0; position < function.node_size(); ++position) {
    ABSL_RETURN_IF_ERROR(Visit(function.node(position), position, body));
  }
  Values outputs;
  for (const std::string& name : function.output()) {
    ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(), Find(name, body));
  }
  return outputs;
}

absl::StatusOr<Values> Tracer::RunConstant(const Step& step, const Scope& scope) {
  if (step.node->attribute_size() != 1) return BadNode(step, "must have one value");
  const Value*& stored = stored_[&step.node->attribute(0)];
  if (stored == nullptr) {
    Value& value = NewValue(scope.prefix + step.node->output(0), Origin::kLiteral);
    ABSL_RETURN_IF_ERROR(ReadLiteral(step.node->attribute(0), value));
    stored = &value;
    ++program_.folded_nodes;
  }
  return Values{stored};
}

absl::StatusOr<Values> Tracer::RunOperator(Step step, int opset, const Scope& scope) {
  if (std::ranges::any_of(step.inputs, [](const Value* input) { return input && input->items; })) {
    return BadNode(step, "reads a sequence, which is not supported here");
  }
  std::vector<PartialType> inferred(step.node->output_size());
  if (step.is_defined) {
    ABSL_ASSIGN_OR_RETURN(inferred, InferTypes(step, opset));
  }
  Values outputs(inferred.size());
  for (int index = 0; index < step.node->output_size(); ++index) {
    const std::string& name = step.node->output(index);
    if (name.empty()) continue;
    Value& value = NewValue(scope.prefix + name, Origin::kComputed);
    outputs[index] = &value;
    const absl::Status status =
        dimensions_.Settle(inferred[index], DeclaredType(name, scope), value);
    ABSL_RETURN_IF_ERROR(CheckBudget(scope));
    if (status.ok()) {
      step.outputs.push_back(&value);
      continue;
    }
    absl::Status fault = WithDetails(
        {status.code(), absl::StrCat(status.message(), "; it is written by ", Describe(step),
                                     step.is_defined ? "" : ", which ONNX does not define")},
        DetailsOf(status));
    if (step.outputs.empty()) return fault;
    Charge(kNodeWork + fault.message().size());
    faults_[&value] = fault;
  }
  if (step.outputs.empty()) return outputs;
  if (step.is_defined && step.domain.empty() && step.outputs == outputs && FoldOutputs(step)) {
    ++program_.folded_nodes;
  } else {
    program_.steps.push_back(std::move(step));
  }
  return outputs;
}

// Tracks the outputs' contents. True if they are constants, so that the step need not run.
bool Tracer::FoldOutputs(const Step& step) {
  bool known = true;
  for (size_t index = 0; index < step.outputs.size(); ++index) {
    auto& numbers = program_.values[step.outputs[index]->id].numbers;
    if (budget_ >= 0) numbers = Fold(step, index);
    known &= numbers.has_value();
    if (numbers) Charge(sizeof(Number) * numbers->size() * (step.inputs.size() + index));
  }
  const auto is_constant = [](const Value* input) { return !input || input->is_constant(); };
  const bool measures = step.op == "Shape" || step.op == "Size";
  // Files without weights make them this way, from shapes that they store.
  const bool fills = step.op == "ConstantOfShape" && step.inputs[0]->is_constant() &&
                     step.inputs[0]->origin != Origin::kFolded;
  if (!fills && !(known && (measures || std::ranges::all_of(step.inputs, is_constant)))) {
    return false;
  }
  for (const Value* output : step.outputs) program_.values[output->id].origin = Origin::kFolded;
  return true;
}

}  // namespace shardplan::onnx_import
