#include "client/onnx/importer.h"

#include <limits>
#include <optional>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/onnx/graph_writer.h"
#include "client/onnx/tracer.h"
#include "core/base/errors.h"
#include "core/model/dtype.h"
#include "google/protobuf/arena.h"

namespace shardplan::client {

absl::StatusOr<OnnxModel> ImportOnnx(std::string_view bytes, const OnnxOptions& options) {
  const std::optional<Dtype> dtype = ParseDtype(options.float_dtype);
  if (!dtype || !dtype->floating) {
    return InvalidField("float_dtype", absl::StrCat(Quoted(options.float_dtype),
                                                    " is not a floating-point type, such as bf16"));
  }
  if (bytes.size() > std::numeric_limits<int>::max()) {
    return LimitExceeded("model", "is over 2 GiB; export it with external weights");
  }
  google::protobuf::Arena arena;
  auto& model = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  if (!model.ParseFromString(bytes) || !model.has_graph()) {
    return InvalidField("model", "is not in the ONNX format, or is cut short");
  }
  onnx_import::Dimensions dimensions(options.dimensions);
  onnx_import::Tracer tracer(model, std::ssize(bytes), dimensions);
  ABSL_ASSIGN_OR_RETURN(const onnx_import::Program program, tracer.Trace());
  ABSL_RETURN_IF_ERROR(dimensions.CheckAllUsed());
  if (program.steps.empty()) return InvalidField("model", "computes nothing but constants");
  return onnx_import::WriteGraph(program, model.graph().name(),
                                 {.dtype = options.float_dtype, .bits = dtype->bits});
}

}  // namespace shardplan::client
