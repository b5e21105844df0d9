#include "core/model/transformer_graph_writer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/cancellation.h"
#include "core/model/dtype.h"

namespace shardplan {

using Writer = TransformerGraphWriter;

double Writer::Elements(Tensor tensor) {
  double elements = 1;
  for (const int64_t size : tensor->shape()) elements *= static_cast<double>(size);
  return elements;
}

double Writer::Bytes(Tensor tensor) {
  return Elements(tensor) * ParseDtype(tensor->dtype()).value().bits / 8;
}

Writer::Output Writer::Like(Tensor tensor) {
  return {Dims(tensor->shape().begin(), tensor->shape().end()), tensor->dtype()};
}

Writer::Tensor Writer::Input(std::string name, const Output& type) {
  return AddTensor(std::move(name), v1::Tensor::INPUT, type);
}

Writer::Tensor Writer::Weight(std::string_view name, const Output& type, bool trained) {
  return AddTensor(absl::StrCat(module_, ".", name),
                   trained ? v1::Tensor::PARAMETER : v1::Tensor::CONSTANT, type);
}

std::vector<Writer::Tensor> Writer::AddMany(Operator op) {
  UnwindIfCancelled();
  v1::Node& node = *graph_.add_nodes();
  node.set_name(op.name.empty() ? module_ : absl::StrCat(module_, ".", op.name));
  node.set_op(op.op);
  node.set_module(module_);
  node.set_flops(op.flops);
  node.set_causal(op.causal);
  node.set_view(op.view);
  for (const Tensor input : op.inputs) node.add_inputs(input->name());
  if (op.outputs.empty()) op.outputs.push_back(Like(op.inputs.front()));
  std::vector<Tensor> outputs;
  for (const Output& type : op.outputs) {
    outputs.push_back(
        AddTensor(absl::StrCat(node.name(), ":", outputs.size()), v1::Tensor::ACTIVATION, type));
    node.add_outputs(outputs.back()->name());
  }
  if (training_) {
    for (const Tensor saved : op.saved) node.add_saved(saved->name());
    if (op.saves_output) node.add_saved(outputs.front()->name());
    node.set_saved_extra_bytes(static_cast<int64_t>(std::min(op.saved_extra_bytes, kMaxBytes)));
    total_bytes_ += op.saved_extra_bytes;
  }
  return outputs;
}

v1::Graph Writer::Finish(Tensor output) && {
  graph_.set_name("transformer");
  graph_.add_outputs(output->name());
  return std::move(graph_);
}

Writer::Tensor Writer::AddTensor(std::string name, v1::Tensor::Kind kind, const Output& type) {
  v1::Tensor* tensor = graph_.add_tensors();
  tensor->set_name(std::move(name));
  tensor->set_kind(kind);
  tensor->mutable_shape()->Add(type.dims.begin(), type.dims.end());
  tensor->set_dtype(type.dtype);
  total_bytes_ += Bytes(tensor);
  return tensor;
}

}  // namespace shardplan
