// The handler and the pool behind a real gRPC server, with a planner that does as it is told.
#include "server/unary_handler.h"

#include <fcntl.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "gtest/gtest.h"
#include "shardplan/v1/planner.grpc.pb.h"
#include "tests/processes/waiting.h"
#include "tests/testing/text_proto.h"

namespace shardplan::server {
namespace {

constexpr int kMebibyte = 1 << 20;
constexpr int kMaxResponseBytes = kMebibyte;

// One long call runs and one waits, and planning has 256 MiB.
Limits SmallLimits() {
  ServerOptions options;
  options.resources = {.cores = 1, .memory_bytes = 512 * kMebibyte};
  options.max_queued = 1;
  return Limits(options);
}

// A request that tells the fake planner what to do.
std::string Order(std::string_view order, int padding_bytes = 0) {
  v1::PartitionRequest request;
  request.mutable_graph()->set_name(order);
  request.add_keep_whole(std::string(padding_bytes, 'x'));
  return request.SerializeAsString();
}

// Its size shows it to be long.
std::string LongOrder(std::string_view order) { return Order(order, 2 * kMebibyte); }

// One call in flight, from encoded bytes.
class PendingCall {
 public:
  PendingCall(
      const std::shared_ptr<grpc::Channel>& channel, const std::string& bytes,
      std::chrono::system_clock::time_point deadline = std::chrono::system_clock::time_point::max())
      : stub_(channel) {
    const grpc::Slice slice(bytes);
    request_ = grpc::ByteBuffer(&slice, 1);
    context_.set_deadline(deadline);
    auto code = std::make_shared<std::promise<grpc::StatusCode>>();
    code_ = code->get_future();
    stub_.UnaryCall(&context_, "/shardplan.v1.Planner/Partition", {}, &request_, &response_,
                    [code](const grpc::Status& status) { code->set_value(status.error_code()); });
  }

  void Cancel() { context_.TryCancel(); }
  grpc::StatusCode Wait() { return code_.get(); }

 private:
  grpc::GenericStub stub_;
  grpc::ClientContext context_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  std::future<grpc::StatusCode> code_;
};

class FakeService final
    : public v1::Planner::WithRawCallbackMethod_Partition<v1::Planner::Service> {
 public:
  grpc::ServerUnaryReactor* Partition(grpc::CallbackServerContext* context,
                                      const grpc::ByteBuffer* request,
                                      grpc::ByteBuffer* response) override {
    return handler_.Start(context, request, response);
  }

  int plans_begun() const { return plans_begun_; }
  int waiting() const { return backend_.pool.counts().long_waiting.jobs; }
  int64_t planning_bytes() const { return backend_.memory.used_bytes(); }

  // The sum of a counter's series, or of those with one status code.
  double Count(std::string_view name, std::string_view code = "") const {
    double count = 0;
    for (const prometheus::MetricFamily& family : backend_.registry->Collect()) {
      if (family.name != name) continue;
      for (const prometheus::ClientMetric& series : family.metric) {
        bool matches = code.empty();
        for (const auto& label : series.label) matches |= label.value == code;
        if (matches) count += series.counter.value;
      }
    }
    return count;
  }

 private:
  absl::StatusOr<v1::PartitionResponse> Plan(const v1::PartitionRequest& request,
                                             const Cancellation& cancellation) {
    ++plans_begun_;
    const std::string& order = request.graph().name();
    if (order == "run out of memory") throw std::bad_alloc();
    if (order == "throw") throw std::logic_error("a planner's bug");
    std::vector<char> memory;
    if (order.starts_with("take 150 MiB")) memory.reserve(150 * kMebibyte);
    if (order == "take 300 MiB") memory.reserve(300 * kMebibyte);
    last_memory_ = memory.data();
    if (order.ends_with("block")) {
      WaitUntil([&] { return cancellation.cancelled(); });
      return absl::CancelledError();
    }
    v1::PartitionResponse response;
    if (order == "answer at length") response.set_dot(std::string(kMaxResponseBytes / 2, 'x'));
    if (order == "answer too much") response.set_dot(std::string(kMaxResponseBytes, 'x'));
    return response;
  }

  std::atomic<int> plans_begun_ = 0;
  std::atomic<char*> last_memory_;  // Keeps the compiler from leaving out an allocation.
  Backend backend_{SmallLimits(), open("/dev/null", O_WRONLY | O_CLOEXEC)};
  UnaryHandler handler_{
      "Partition",
      OnTheWire<v1::PartitionRequest>(std::bind_front(&FakeService::Plan, this), kMaxResponseBytes),
      backend_};
};

class UnaryHandlerTest : public testing::Test {
 protected:
  UnaryHandlerTest() {
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    channel_ = grpc::CreateCustomChannel("127.0.0.1:" + std::to_string(port),
                                         grpc::InsecureChannelCredentials(), arguments);
  }

  grpc::StatusCode Call(const std::string& bytes) { return PendingCall(channel_, bytes).Wait(); }
  double Started() const { return service_.Count("grpc_server_started_total"); }
  double Handled(std::string_view code = "") const {
    return service_.Count("grpc_server_handled_total", code);
  }

  FakeService service_;
  std::unique_ptr<grpc::Server> server_;
  std::shared_ptr<grpc::Channel> channel_;
};

TEST_F(UnaryHandlerTest, CancellingACallStopsItsPlanningAndFreesTheThread) {
  PendingCall running(channel_, Order("block"));
  WaitUntil([&] { return service_.plans_begun() == 1; });
  running.Cancel();
  EXPECT_EQ(running.Wait(), grpc::CANCELLED);
  // The client reports a cancellation at once, before the server has heard of it.
  WaitUntil([&] { return Handled() == 1; });
  EXPECT_EQ(Handled("Canceled"), 1);
  EXPECT_EQ(Call(Order("plan")), grpc::OK);
}

TEST_F(UnaryHandlerTest, ADeadlineStopsPlanningAndFreesTheThread) {
  // On a slow machine a call may expire before it is planned: allow longer until one does not.
  for (std::chrono::milliseconds timeout(50); service_.plans_begun() == 0; timeout *= 2) {
    PendingCall call(channel_, Order("block"), std::chrono::system_clock::now() + timeout);
    ASSERT_EQ(call.Wait(), grpc::DEADLINE_EXCEEDED);
  }
  EXPECT_EQ(Call(Order("plan")), grpc::OK);
}

TEST_F(UnaryHandlerTest, ACancelledCallLeavesTheQueueWithoutWaitingOrRunning) {
  PendingCall running(channel_, LongOrder("block"));
  WaitUntil([&] { return service_.plans_begun() == 1; });
  PendingCall queued(channel_, LongOrder("plan"));
  WaitUntil([&] { return Started() == 2; });

  queued.Cancel();
  EXPECT_EQ(queued.Wait(), grpc::CANCELLED);
  WaitUntil([&] { return Handled() == 1; });  // While the only core is still taken.

  running.Cancel();
  EXPECT_EQ(running.Wait(), grpc::CANCELLED);
  EXPECT_EQ(Call(Order("plan")), grpc::OK);
  EXPECT_EQ(service_.plans_begun(), 2);
}

TEST_F(UnaryHandlerTest, AForcedShutdownStopsRunningAndQueuedCalls) {
  PendingCall running(channel_, LongOrder("block"));
  WaitUntil([&] { return service_.plans_begun() == 1; });
  PendingCall queued(channel_, LongOrder("block"));
  WaitUntil([&] { return Started() == 2; });
  server_->Shutdown(std::chrono::system_clock::now());
  EXPECT_EQ(running.Wait(), grpc::UNAVAILABLE);
  EXPECT_EQ(queued.Wait(), grpc::UNAVAILABLE);
  EXPECT_EQ(Handled(), 2);
}

TEST_F(UnaryHandlerTest, AFullQueueRefusesLongCallsAndLetsSmallOnesBy) {
  PendingCall running(channel_, LongOrder("block"));
  WaitUntil([&] { return service_.plans_begun() == 1; });
  PendingCall queued(channel_, LongOrder("plan"));
  WaitUntil([&] { return service_.waiting() == 1; });

  EXPECT_EQ(Call(LongOrder("plan")), grpc::UNAVAILABLE);
  EXPECT_EQ(service_.Count("shardplan_refused_total", kQueueFull), 1);
  EXPECT_EQ(Call(Order("plan")), grpc::OK);

  running.Cancel();
  EXPECT_EQ(running.Wait(), grpc::CANCELLED);
  EXPECT_EQ(queued.Wait(), grpc::OK);
}

TEST_F(UnaryHandlerTest, MemoryThatOthersHoldIsWorthARetryAndMoreThanThereIsIsNot) {
  EXPECT_EQ(Call(Order("take 300 MiB")), grpc::RESOURCE_EXHAUSTED);
  PendingCall holder(channel_, Order("take 150 MiB and block"));
  WaitUntil([&] { return service_.planning_bytes() >= 150 * kMebibyte; });
  EXPECT_EQ(Call(Order("take 150 MiB")), grpc::UNAVAILABLE);
  EXPECT_EQ(service_.Count("shardplan_refused_total", kMemoryBusy), 1);
  EXPECT_EQ(Call(Order("plan")), grpc::OK);

  holder.Cancel();
  EXPECT_EQ(holder.Wait(), grpc::CANCELLED);
  WaitUntil([&] { return service_.planning_bytes() == 0; });
  EXPECT_EQ(Call(Order("take 150 MiB")), grpc::OK);
}

TEST_F(UnaryHandlerTest, ARequestThatSwellsWhenDecodedIsStopped) {
  std::string graph;
  for (int node = 0; node < 4'000'000; ++node) graph.append("\x1A\x00", 2);
  v1::PartitionRequest request;
  request.GetReflection()->MutableUnknownFields(&request)->AddLengthDelimited(1, graph);
  EXPECT_EQ(Call(request.SerializeAsString()), grpc::RESOURCE_EXHAUSTED);
  EXPECT_EQ(service_.plans_begun(), 0);
}

TEST_F(UnaryHandlerTest, ResponsesHaveALimitAndReturnTheirMemory) {
  EXPECT_EQ(Call(Order("answer too much")), grpc::RESOURCE_EXHAUSTED);
  EXPECT_EQ(Call(Order("answer at length")), grpc::OK);
  WaitUntil([&] { return service_.planning_bytes() == 0; });
}

TEST(GapTest, IsAShareOfTheObjectiveAndZeroForAFreePlan) {
  EXPECT_EQ(Gap(8, 6), 0.25);
  EXPECT_EQ(Gap(8, 0), 1);
  EXPECT_EQ(Gap(0, 0), 0);
}

TEST(GapTest, AFitOnDevicesThatMayBeTooManyIsNotCountedAsOptimal) {
  auto plan = FromText<v1::PartitionResponse>(R"pb(
    parts { devices: 0 devices: 2 }
    parts { devices: 1 devices: 3 }
    parts { devices: 0 devices: 2 }
    objective: 8
    lower_bound: 8
    devices_lower_bound: 1
  )pb");
  EXPECT_EQ(GapOf(plan), 0.5);
  plan.set_devices_lower_bound(2);
  EXPECT_EQ(GapOf(plan), 0);
  plan.set_lower_bound(6);
  EXPECT_EQ(GapOf(plan), 0.25);
}

TEST_F(UnaryHandlerTest, AnExceptionFailsOnlyItsOwnCall) {
  EXPECT_EQ(Call(Order("run out of memory")), grpc::RESOURCE_EXHAUSTED);
  EXPECT_EQ(Call(Order("throw")), grpc::INTERNAL);
  EXPECT_EQ(Call(Order("plan")), grpc::OK);
  EXPECT_EQ(Handled("ResourceExhausted"), 1);
  EXPECT_EQ(Handled("Internal"), 1);
}

TEST_F(UnaryHandlerTest, UndecodableBytesAreInvalidAndNoBytesAreAnEmptyRequest) {
  EXPECT_EQ(Call("\xFF\xFF\xFF"), grpc::INVALID_ARGUMENT);
  EXPECT_EQ(service_.plans_begun(), 0);
  EXPECT_EQ(Call(""), grpc::OK);
}

}  // namespace
}  // namespace shardplan::server
