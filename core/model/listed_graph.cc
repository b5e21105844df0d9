#include "core/model/listed_graph.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/base/checks.h"
#include "core/base/errors.h"

namespace shardplan {
namespace {

constexpr double kMaxBytes = 0x1p60;
constexpr double kMaxFlops = 1e30;
constexpr double kMaxSeconds = 1e9;
constexpr size_t kMaxModuleBytes = 1024;

using Names = google::protobuf::RepeatedPtrField<std::string>;

// Paths are built only for errors: a graph may have millions of fields.
std::string TensorField(ListedTensor tensor, std::string_view field) {
  return absl::StrCat("graph.tensors[", tensor.value(), "].", field);
}

std::string NodeField(ListedNode node, std::string_view field) {
  return absl::StrCat("graph.nodes[", node.value(), "].", field);
}

absl::StatusOr<double> TensorBytes(const v1::Tensor& proto, ListedTensor id, Dtype dtype) {
  if (std::ranges::any_of(proto.shape(), [](int64_t size) { return size < 0; })) {
    return InvalidField(TensorField(id, "shape"),
                        absl::StrCat("tensor ", Quoted(proto.name()),
                                     " has a negative size; give every dimension a number"));
  }
  if (proto.has_bytes()) {
    const auto bytes = static_cast<double>(proto.bytes());
    if (!InRange(bytes, 0, kMaxBytes)) {
      return OutOfRange(TensorField(id, "bytes"), bytes, 0, kMaxBytes);
    }
    return bytes;
  }
  double bytes = dtype.bits / 8.0;
  for (const int64_t size : proto.shape()) {
    bytes = std::min(bytes, 2 * kMaxBytes) * static_cast<double>(size);
  }
  if (bytes > kMaxBytes) {
    return InvalidField(TensorField(id, "shape"),
                        absl::StrCat("tensor ", Quoted(proto.name()), " has over 2^60 bytes"));
  }
  return std::ceil(bytes);
}

absl::Status CheckProfile(const v1::Profile& profile, ListedNode id, std::string_view kind) {
  const auto check = [&](std::string_view name, double value, double high) {
    if (InRange(value, 0, high)) return absl::OkStatus();
    return OutOfRange(NodeField(id, absl::StrCat("profiles[", Quoted(kind), "].", name)), value, 0,
                      high);
  };
  ABSL_RETURN_IF_ERROR(check("forward_seconds", profile.forward_seconds(), kMaxSeconds));
  ABSL_RETURN_IF_ERROR(check("backward_seconds", profile.backward_seconds(), kMaxSeconds));
  return check("memory_bytes", static_cast<double>(profile.memory_bytes()), kMaxBytes);
}

absl::Status CheckFigures(const v1::Node& node, ListedNode id) {
  if (!InRange(node.flops(), 0, kMaxFlops)) {
    return OutOfRange(NodeField(id, "flops"), node.flops(), 0, kMaxFlops);
  }
  if (const auto extra = static_cast<double>(node.saved_extra_bytes());
      !InRange(extra, 0, kMaxBytes)) {
    return OutOfRange(NodeField(id, "saved_extra_bytes"), extra, 0, kMaxBytes);
  }
  if (node.module().size() > kMaxModuleBytes) {
    return LimitExceeded(NodeField(id, "module"),
                         absl::StrCat("is longer than ", kMaxModuleBytes, " bytes"));
  }
  // A map has no order, so of several faults the first by wording is reported.
  absl::Status first;
  for (const auto& [kind, profile] : node.profiles()) {
    absl::Status status = CheckProfile(profile, id, kind);
    if (!status.ok() && (first.ok() || status.message() < first.message())) {
      first = std::move(status);
    }
  }
  return first;
}

class NameResolver {
 public:
  explicit NameResolver(const v1::Graph& proto) : proto_(proto) {
    tensor_ids_.reserve(proto.tensors_size());
    node_names_.reserve(proto.nodes_size());
    graph_.tensors.Reserve(proto.tensors_size());
    graph_.writers = Table<ListedTensor, ListedNode>(proto.tensors_size());
    last_user_ = last_saver_ = graph_.writers;
  }

  absl::StatusOr<ListedGraph> Resolve(const Cancellation& cancellation) && {
    for (const ListedTensor id : graph_.writers.ids()) {
      if (cancellation.cancelled()) return absl::CancelledError();
      ABSL_RETURN_IF_ERROR(AddTensor(id));
    }
    for (const ListedNode id : IndexRange<ListedNode>(proto_.nodes_size())) {
      if (cancellation.cancelled()) return absl::CancelledError();
      ABSL_RETURN_IF_ERROR(AddNode(id));
    }
    for (const ListedTensor id : graph_.tensors.ids()) {
      if (cancellation.cancelled()) return absl::CancelledError();
      ABSL_RETURN_IF_ERROR(SettleKind(id));
    }
    for (const std::string& name : proto_.outputs()) {
      if (cancellation.cancelled()) return absl::CancelledError();
      const ListedTensor tensor = Find(name);
      if (!tensor.valid()) return Unlisted("graph.outputs", name);
      graph_.tensors[tensor].is_output = true;
    }
    for (const ListedNode node : graph_.inputs.ids()) {
      for (const ListedTensor tensor : graph_.inputs[node]) {
        if (graph_.writers[tensor].valid()) graph_.predecessors.Add(graph_.writers[tensor]);
      }
      graph_.predecessors.Close();
    }
    return std::move(graph_);
  }

 private:
  static absl::Status Unlisted(std::string_view field, std::string_view name) {
    return InvalidField(field, absl::StrCat(Quoted(name), " is not in graph.tensors"));
  }

  ListedTensor Find(std::string_view name) const {
    const auto found = tensor_ids_.find(name);
    return found == tensor_ids_.end() ? ListedTensor() : found->second;
  }

  absl::Status AddTensor(ListedTensor id) {
    const v1::Tensor& proto = proto_.tensors(id.value());
    if (proto.name().empty()) return InvalidField(TensorField(id, "name"), "is required");
    if (!tensor_ids_.emplace(proto.name(), id).second) {
      return InvalidField(TensorField(id, "name"),
                          absl::StrCat(Quoted(proto.name()), " names two tensors"));
    }
    if (proto.dtype() != dtype_name_) {
      const std::optional<Dtype> dtype = ParseDtype(proto.dtype());
      if (!dtype) {
        return InvalidField(TensorField(id, "dtype"),
                            absl::StrCat(Quoted(proto.dtype()),
                                         " is not a known type, such as bf16, f32, f8 or i64"));
      }
      dtype_name_ = proto.dtype();
      dtype_ = *dtype;
    }
    Tensor tensor;
    tensor.name = proto.name();
    tensor.dtype = dtype_;
    ABSL_ASSIGN_OR_RETURN(tensor.bytes, TensorBytes(proto, id, dtype_));
    graph_.tensors.Add(tensor);
    return absl::OkStatus();
  }

  absl::Status AddNode(ListedNode id) {
    const v1::Node& node = proto_.nodes(id.value());
    if (node.name().empty()) return InvalidField(NodeField(id, "name"), "is required");
    if (!node_names_.insert(node.name()).second) {
      return InvalidField(NodeField(id, "name"),
                          absl::StrCat(Quoted(node.name()), " names two nodes"));
    }
    ABSL_RETURN_IF_ERROR(CheckFigures(node, id));
    ABSL_RETURN_IF_ERROR(AddDistinct(node.inputs(), id, "inputs", last_user_, graph_.inputs));
    for (const std::string& name : node.outputs()) {
      const ListedTensor tensor = Find(name);
      if (!tensor.valid()) return Unlisted(NodeField(id, "outputs"), name);
      if (const ListedNode other = graph_.writers[tensor]; other.valid()) {
        return InvalidField(NodeField(id, "outputs"),
                            absl::StrCat(Quoted(name), " is already written by node ",
                                         Quoted(proto_.nodes(other.value()).name())));
      }
      graph_.writers[tensor] = last_user_[tensor] = id;
      graph_.outputs.Add(tensor);
    }
    graph_.outputs.Close();
    ABSL_RETURN_IF_ERROR(AddDistinct(node.saved(), id, "saved", last_saver_, graph_.saved));
    for (const ListedTensor tensor : graph_.saved[id]) {
      if (last_user_[tensor] == id) continue;
      return InvalidField(
          NodeField(id, "saved"),
          absl::StrCat(Quoted(graph_.tensors[tensor].name),
                       " is neither an input nor an output of node ", Quoted(node.name())));
    }
    return absl::OkStatus();
  }

  absl::Status AddDistinct(const Names& names, ListedNode id, std::string_view field,
                           Table<ListedTensor, ListedNode>& last_listed_by,
                           Lists<ListedNode, ListedTensor>& lists) const {
    for (const std::string& name : names) {
      const ListedTensor tensor = Find(name);
      if (!tensor.valid()) return Unlisted(NodeField(id, field), name);
      if (std::exchange(last_listed_by[tensor], id) != id) lists.Add(tensor);
    }
    lists.Close();
    return absl::OkStatus();
  }

  absl::Status SettleKind(ListedTensor id) {
    const v1::Tensor::Kind stated = proto_.tensors(id.value()).kind();
    const ListedNode writer = graph_.writers[id];
    Tensor& tensor = graph_.tensors[id];
    const auto refuse = [&](std::string_view cause) {
      return InvalidField(TensorField(id, "kind"),
                          absl::StrCat("tensor ", Quoted(tensor.name), " ", cause));
    };
    switch (stated) {
      case v1::Tensor::KIND_UNSPECIFIED:
        tensor.kind = writer.valid() ? TensorKind::kActivation : TensorKind::kInput;
        return absl::OkStatus();
      case v1::Tensor::ACTIVATION:
        return writer.valid() ? absl::OkStatus() : refuse("is an ACTIVATION that no node writes");
      case v1::Tensor::INPUT:
        tensor.kind = TensorKind::kInput;
        break;
      case v1::Tensor::PARAMETER:
        tensor.kind = TensorKind::kParameter;
        break;
      case v1::Tensor::CONSTANT:
        tensor.kind = TensorKind::kConstant;
        break;
      default:
        return refuse("has an unknown kind");
    }
    if (!writer.valid()) return absl::OkStatus();
    return refuse(absl::StrCat("is ", v1::Tensor::Kind_Name(stated), ", but node ",
                               Quoted(proto_.nodes(writer.value()).name()), " writes it"));
  }

  const v1::Graph& proto_;
  ListedGraph graph_;
  absl::flat_hash_map<std::string_view, ListedTensor> tensor_ids_;
  absl::flat_hash_set<std::string_view> node_names_;
  Table<ListedTensor, ListedNode> last_user_;
  Table<ListedTensor, ListedNode> last_saver_;
  // The last one parsed; neighbours mostly share it.
  std::string_view dtype_name_;
  Dtype dtype_;
};

}  // namespace

absl::StatusOr<ListedGraph> ResolveNames(const v1::Graph& proto, const Cancellation& cancellation) {
  if (proto.nodes().empty()) return InvalidField("graph.nodes", "is empty");
  if (proto.nodes_size() > kMaxNodes) {
    return LimitExceeded("graph.nodes", absl::StrCat("has over ", kMaxNodes, " nodes"));
  }
  if (proto.tensors_size() > kMaxTensors) {
    return LimitExceeded("graph.tensors", absl::StrCat("has over ", kMaxTensors, " tensors"));
  }
  return NameResolver(proto).Resolve(cancellation);
}

}  // namespace shardplan
