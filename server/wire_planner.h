#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/cancellation.h"
#include "core/base/errors.h"
#include "google/protobuf/arena.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "server/gap.h"

namespace shardplan::server {

struct EncodedPlan {
  std::string bytes;
  std::optional<double> gap;
};

// A planning function from an encoded request, which it consumes, to an encoded response.
using WirePlanner =
    std::function<absl::StatusOr<EncodedPlan>(grpc::ByteBuffer&, const Cancellation&)>;

// Ends early once the call is cancelled. Its pieces are short, as a message may take a hundred
// times its encoding's memory.
class CancellableReader final : public grpc::ProtoBufferReader {
 public:
  CancellableReader(grpc::ByteBuffer& bytes, const Cancellation& cancellation)
      : ProtoBufferReader(&bytes), cancellation_(cancellation) {}

  bool Next(const void** data, int* size) override {
    constexpr int kMaxPieceBytes = 32 << 10;
    if (cancellation_.cancelled() || !ProtoBufferReader::Next(data, size)) return false;
    withheld_ = std::max(0, *size - kMaxPieceBytes);
    *size -= withheld_;
    BackUp(0);
    return true;
  }

  void BackUp(int count) override { ProtoBufferReader::BackUp(count + withheld_); }

 private:
  const Cancellation& cancellation_;
  int withheld_ = 0;
};

// Wraps a function of core/planner.h. Decoding a large graph takes a second and may run out of
// memory, so it belongs here with the planning, not on one of gRPC's threads. The function
// may also return a reference to a response on the request's arena.
template <typename Request, typename Plan>
WirePlanner OnTheWire(Plan plan, size_t max_response_bytes) {
  return [plan = std::move(plan), max_response_bytes](
             grpc::ByteBuffer& bytes,
             const Cancellation& cancellation) -> absl::StatusOr<EncodedPlan> {
    google::protobuf::ArenaOptions blocks;
    blocks.start_block_size = 8 << 10;
    blocks.max_block_size = 1 << 20;
    google::protobuf::Arena arena(blocks);
    Request& request = *google::protobuf::Arena::Create<Request>(&arena);
    if (CancellableReader reader(bytes, cancellation); !request.ParseFromZeroCopyStream(&reader)) {
      return WithDetails(
          absl::InvalidArgumentError(absl::StrCat("the request is not an encoded ",
                                                  request.GetTypeName(), " with UTF-8 text")),
          {.field = "", .reason = "MALFORMED_REQUEST", .metadata = {}});
    }
    bytes.Clear();
    if (cancellation.cancelled()) return absl::CancelledError();

    ABSL_ASSIGN_OR_RETURN(auto planned, plan(request, cancellation));
    const std::unwrap_reference_t<decltype(planned)>& response = planned;
    if (cancellation.cancelled()) return absl::CancelledError();
    const size_t size = response.ByteSizeLong();
    if (size > max_response_bytes) {
      return WithDetails(
          absl::ResourceExhaustedError(
              absl::StrCat("the response has ", size, " bytes; the limit is ", max_response_bytes)),
          {.field = "", .reason = "RESPONSE_TOO_LARGE", .metadata = {}});
    }
    EncodedPlan encoded = {.bytes = std::string(size, '\0'), .gap = GapOf(response)};
    std::ignore =
        response.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(encoded.bytes.data()));
    return encoded;
  };
}

}  // namespace shardplan::server
