#include "server/unary_handler.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <exception>
#include <new>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/log/log.h"
#include "absl/strings/cord.h"
#include "server/allocator.h"
#include "server/grpc_status.h"

namespace shardplan::server {
namespace {

// No larger request is planned within a slice.
constexpr size_t kMaxQuickRequestBytes = 1 << 20;
// A smaller response fits any connection's first window, so it does not wait for its reader.
constexpr int64_t kMinChargedResponseBytes = 60 << 10;

absl::Status Because(const char* reason, absl::Status status) {
  return WithDetails(std::move(status), {.field = "", .reason = reason, .metadata = {}});
}

absl::Status MemoryBusy() {
  return Because(kMemoryBusy,
                 absl::UnavailableError("other calls hold the server's memory; retry"));
}

// Rounds down to three significant bits.
size_t SizeClass(size_t bytes) {
  const int dropped = std::max(0, static_cast<int>(std::bit_width(bytes)) - 3);
  return bytes >> dropped << dropped;
}

// A cord's hash does not depend on where its pieces end.
uint64_t DigestOf(std::string_view method, const grpc::ByteBuffer& request) {
  std::vector<grpc::Slice> slices;
  absl::Cord bytes;
  if (request.Dump(&slices).ok()) {
    for (const grpc::Slice& slice : slices) {
      bytes.Append(absl::MakeCordFromExternal(
          {reinterpret_cast<const char*>(slice.begin()), slice.size()}, [] {}));
    }
  }
  return std::max<uint64_t>(1, absl::HashOf(method, bytes));
}

grpc::ByteBuffer BufferOf(std::string bytes) {
  auto* owned = new std::string(std::move(bytes));
  const grpc::Slice slice(
      owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); },
      owned);
  return {&slice, 1};
}

}  // namespace

// One call, from its arrival until gRPC is done with it.
class UnaryHandler::Call final : public grpc::ServerUnaryReactor, public Job {
 public:
  Call(UnaryHandler& handler, const grpc::CallbackServerContext& context, grpc::ByteBuffer& request,
       grpc::ByteBuffer& response)
      : handler_(handler),
        backend_(handler.backend_),
        deadline_(context.deadline()),
        request_(request),
        response_(response) {
    record_.method = handler.method_;
    record_.peer = context.peer();
    record_.request_bytes = bytes = request.Length();
    is_long = request.Length() > kMaxQuickRequestBytes;
    digest = is_long ? 1 : DigestOf(handler.method_, request);
    lane = static_cast<int>(absl::HashOf(handler.method_, SizeClass(request.Length())));
  }

  bool Attempt(Cancellation& cancellation) override {
    record_.wait_seconds = Elapsed();
    // Only a small request may be needed again. A large one is freed once decoded.
    grpc::ByteBuffer request = request_;
    if (request.Length() > kMaxQuickRequestBytes) request_.Clear();

    const MemoryBudget::Meter meter(backend_.memory, cancellation);
    plan_ = Plan(request, cancellation);
    peak_bytes_ = std::max(peak_bytes_, meter.peak_bytes());
    if (!meter.overran()) return !cancellation.cancelled();
    plan_ =
        !meter.too_large()
            ? MemoryBusy()
            : Because("MEMORY_LIMIT_EXCEEDED",
                      absl::ResourceExhaustedError(absl::StrCat(
                          "planning this request takes over ", backend_.memory.limit_bytes() >> 20,
                          " MiB, which is this server's limit; give it more memory")));
    return true;
  }

  void End(Fate fate) override {
    const absl::Status status = fate == Fate::kDone      ? Deliver()
                                : fate == Fate::kRefused ? QueueFull()
                                                         : Abandoned();
    request_.Clear();
    record_.code = status.code();
    record_.reason = DetailsOf(status).reason;
    record_.seconds = Elapsed();
    handler_.metrics_.RecordHandled(record_);
    backend_.log.Write(record_);
    const int64_t peak_bytes = peak_bytes_;
    Finish(ToGrpcStatus(status));  // May delete this.
    ReturnFreedMemory(peak_bytes);
  }

  void OnCancel() override { backend_.pool.Cancel(*this); }

  void OnDone() override {
    if (charged_bytes_ > 0) backend_.memory.Return(charged_bytes_);
    delete this;
  }

 private:
  absl::StatusOr<EncodedPlan> Plan(grpc::ByteBuffer& request,
                                   const Cancellation& cancellation) const try {
    return handler_.planner_(request, cancellation);
  } catch (const std::bad_alloc&) {
    return Because("MEMORY_LIMIT_EXCEEDED",
                   absl::ResourceExhaustedError("the server ran out of memory for this request"));
  } catch (const std::exception& error) {
    LOG(ERROR) << "Planning threw an exception: " << error.what();
    return Because("INTERNAL_ERROR",
                   absl::InternalError("planning failed; the server's log has the cause"));
  }

  // A response stays in memory for as long as its caller takes to read it.
  absl::Status Deliver() {
    ABSL_ASSIGN_OR_RETURN(EncodedPlan plan, std::move(plan_));
    const int64_t size = std::ssize(plan.bytes);
    if (size >= kMinChargedResponseBytes) {
      if (!backend_.memory.Take(size)) return MemoryBusy();
      charged_bytes_ = size;
    }
    record_.response_bytes = size;
    record_.gap = plan.gap;
    response_ = BufferOf(std::move(plan.bytes));
    return absl::OkStatus();
  }

  static absl::Status QueueFull() {
    return Because(kQueueFull, absl::UnavailableError("the server's queue is full; retry"));
  }

  absl::Status Abandoned() const {
    return std::chrono::system_clock::now() >= deadline_
               ? absl::DeadlineExceededError("the deadline passed")
               : absl::CancelledError("the call was cancelled");
  }

  double Elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - arrival_).count();
  }

  UnaryHandler& handler_;
  Backend& backend_;
  const std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
  const std::chrono::system_clock::time_point deadline_;
  grpc::ByteBuffer& request_;
  grpc::ByteBuffer& response_;
  absl::StatusOr<EncodedPlan> plan_ = EncodedPlan();
  CallRecord record_;
  int64_t peak_bytes_ = 0;
  int64_t charged_bytes_ = 0;
};

UnaryHandler::UnaryHandler(const std::string& method, WirePlanner planner, Backend& backend)
    : method_(method),
      planner_(std::move(planner)),
      backend_(backend),
      metrics_(*backend.registry, "shardplan.v1.Planner", method) {}

grpc::ServerUnaryReactor* UnaryHandler::Start(grpc::CallbackServerContext* context,
                                              const grpc::ByteBuffer* request,
                                              grpc::ByteBuffer* response) {
  metrics_.RecordStarted();
  // The buffer is this call's alone, and freeing it once decoded saves up to 512 MiB.
  auto* call = new Call(*this, *context, *const_cast<grpc::ByteBuffer*>(request), *response);
  backend_.pool.Submit(*call);
  return call;
}

}  // namespace shardplan::server
