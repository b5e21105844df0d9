#include "tests/benchmarks/load/caller.h"

#include <array>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub_callback.h"
#include "grpcpp/security/credentials.h"

namespace shardplan::load {

Caller::Caller(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  channel_ = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

std::function<void()> Caller::Start(const Workload& workload, Done done, double timeout_seconds) {
  struct Call {
    grpc::ClientContext context;
    grpc::ByteBuffer request;
    grpc::ByteBuffer response;
  };
  {
    const std::lock_guard lock(mutex_);
    ++in_flight_;
  }
  // The serial number goes in field 2047, which no message has.
  const std::array slices = {
      grpc::Slice(workload.request.data(), workload.request.size(), grpc::Slice::STATIC_SLICE),
      grpc::Slice(absl::StrFormat("\xFA\x7F\x08%08x", ++serial_))};
  const auto call = std::make_shared<Call>();
  call->request = grpc::ByteBuffer(slices.data(), slices.size());
  call->context.set_deadline(
      std::chrono::system_clock::now() +
      std::chrono::microseconds(static_cast<int64_t>(1e6 * timeout_seconds)));
  const auto start = std::chrono::steady_clock::now();
  grpc::GenericStubCallback(channel_).UnaryCall(
      &call->context, workload.method, {}, &call->request, &call->response,
      [this, call, start, done = std::move(done)](const grpc::Status& status) {
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        const std::lock_guard lock(mutex_);
        done(static_cast<absl::StatusCode>(status.error_code()), time.count());
        --in_flight_;
        answered_.notify_all();
      });
  return [call] { call->context.TryCancel(); };
}

void Caller::WaitForFewerThan(int calls) {
  std::unique_lock lock(mutex_);
  answered_.wait(lock, [&] { return in_flight_ < calls; });
}

}  // namespace shardplan::load
