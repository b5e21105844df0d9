#include "server/probe.h"

#include <chrono>
#include <string>

#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/security/credentials.h"

namespace shardplan::server {

absl::Status Probe(const Address& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::GenericStub stub(
      grpc::CreateCustomChannel(ToString(address), grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(5));
  grpc::CompletionQueue events;
  grpc::Slice message;
  grpc::ByteBuffer response;
  grpc::Status status;
  const auto call = stub.PrepareUnaryCall(&context, "/grpc.health.v1.Health/Check",
                                          grpc::ByteBuffer(&message, 1), &events);
  call->StartCall();
  call->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool ok = false;
  events.Next(&tag, &ok);
  if (!status.ok()) return absl::UnavailableError(status.error_message());
  // A HealthCheckResponse's one field, set to SERVING.
  const bool serving = response.DumpToSingleSlice(&message).ok() &&
                       std::string(message.begin(), message.end()) == "\x08\x01";
  return serving ? absl::OkStatus() : absl::UnavailableError("the server is not serving");
}

}  // namespace shardplan::server
