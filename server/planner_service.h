#pragma once

#include <functional>

#include "core/planner.h"
#include "server/backend.h"
#include "server/unary_handler.h"
#include "server/wire_planner.h"
#include "shardplan/v1/planner.grpc.pb.h"

namespace shardplan::server {

// shardplan.v1.Planner: each method is the function of that name in core/planner.h.
class PlannerService final
    : public v1::Planner::WithRawCallbackMethod_Partition<
          v1::Planner::WithRawCallbackMethod_Redistribute<
              v1::Planner::WithRawCallbackMethod_AutoTune<v1::Planner::Service>>> {
 public:
  explicit PlannerService(Backend& backend)
      : partition_(Handler("Partition", &shardplan::Partition, backend)),
        redistribute_(Handler("Redistribute", &RedistributeOnArena, backend)),
        auto_tune_(Handler("AutoTune", &shardplan::AutoTune, backend)) {}

  grpc::ServerUnaryReactor* Partition(grpc::CallbackServerContext* context,
                                      const grpc::ByteBuffer* request,
                                      grpc::ByteBuffer* response) override {
    return partition_.Start(context, request, response);
  }

  grpc::ServerUnaryReactor* Redistribute(grpc::CallbackServerContext* context,
                                         const grpc::ByteBuffer* request,
                                         grpc::ByteBuffer* response) override {
    return redistribute_.Start(context, request, response);
  }

  grpc::ServerUnaryReactor* AutoTune(grpc::CallbackServerContext* context,
                                     const grpc::ByteBuffer* request,
                                     grpc::ByteBuffer* response) override {
    return auto_tune_.Start(context, request, response);
  }

 private:
  // Freeing a long list of transfers one by one would hold the core after a cancellation.
  static absl::StatusOr<std::reference_wrapper<v1::RedistributeResponse>> RedistributeOnArena(
      const v1::RedistributeRequest& request, const Cancellation& cancellation) {
    auto& response = *google::protobuf::Arena::Create<v1::RedistributeResponse>(request.GetArena());
    ABSL_RETURN_IF_ERROR(RedistributeInto(request, cancellation, response));
    return std::ref(response);
  }

  template <typename Request, typename Result>
  static UnaryHandler Handler(const char* method,
                              Result (*plan)(const Request&, const Cancellation&),
                              Backend& backend) {
    return {method, OnTheWire<Request>(plan, backend.limits.message_bytes), backend};
  }

  UnaryHandler partition_;
  UnaryHandler redistribute_;
  UnaryHandler auto_tune_;
};

}  // namespace shardplan::server
