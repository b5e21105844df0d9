#include "client/cli/views/trace.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/options.h"
#include "client/cli/views/timeline.h"

namespace shardplan::cli {
namespace {

constexpr TimelineLimits kTraceLimits = {.lanes = 4096, .slices = 100'000};

// Every name is the program's own, so none needs escaping.
class TraceWriter {
 public:
  // Perfetto keeps id 0 for the kernel, and a thread's id is unique over all processes.
  void BeginLane(int process, std::string_view process_name, std::string_view thread_name) {
    ++thread_;
    if (process != process_) {
      process_ = process;
      Add("M", "process_name", absl::StrCat(R"("args":{"name":")", process_name, R"("})"));
    }
    Add("M", "thread_name", absl::StrCat(R"("args":{"name":")", thread_name, R"("})"));
  }

  // Perfetto needs a thread's slices to nest, after it has turned each start and length into whole
  // nanoseconds. Eighths of a microsecond are exact in both binary and decimal.
  void AddSlice(std::string_view name, double start, double end, std::string_view arguments) {
    const auto microseconds = [](double seconds) { return std::round(seconds * 8e6) / 8; };
    Add("X", name,
        absl::StrFormat(R"("ts":%.3f,"dur":%.3f,"args":{%s})", microseconds(start),
                        microseconds(end) - microseconds(start), arguments));
  }

  std::string Finish() const {
    return absl::StrCat(R"({"displayTimeUnit":"ms","traceEvents":[)", events_, "\n]}\n");
  }

 private:
  void Add(std::string_view phase, std::string_view name, std::string_view fields) {
    absl::StrAppendFormat(&events_, R"(%s{"ph":"%s","name":"%s","pid":%d,"tid":%d,%s})",
                          events_.empty() ? "\n" : ",\n", phase, name, process_, thread_, fields);
  }

  std::string events_;
  int process_ = 0;
  int thread_ = 1 << 20;
};

}  // namespace

absl::StatusOr<std::string> PerfettoTrace(const v1::PartitionRequest& request,
                                          const v1::PartitionResponse& plan) {
  ABSL_ASSIGN_OR_RETURN(const Timeline timeline, MakeTimeline(request, plan, kTraceLimits));
  if (timeline.lanes.empty())
    return BadUsage("--trace needs a schedule, and this plan has no times");
  TraceWriter writer;
  for (const std::string& note : timeline.notes) {
    writer.BeginLane(1, "Notes", "Note");
    writer.AddSlice(note, 0, timeline.seconds, "");
  }
  for (const Lane& lane : timeline.lanes) {
    writer.BeginLane(lane.device + 2, absl::StrCat("Device ", lane.device), "Work");
    for (const Slice& slice : lane.slices) {
      std::string arguments = absl::StrCat(R"("part":)", slice.part);
      if (slice.micro_batch >= 0)
        absl::StrAppend(&arguments, R"(,"micro_batch":)", slice.micro_batch);
      if (const int threads = plan.parts(slice.part).threads(); threads > 0) {
        absl::StrAppend(&arguments, R"(,"threads":)", threads);
      }
      writer.AddSlice(NameOf(slice), slice.start, slice.end, arguments);
      if (slice.transfer_seconds <= 0) continue;
      if (timeline.transfers_come_first) {
        writer.AddSlice("Transfers", slice.start,
                        std::min(slice.end, slice.start + slice.transfer_seconds), "");
      } else {
        writer.AddSlice("Transfers", std::max(slice.start, slice.end - slice.transfer_seconds),
                        slice.end, "");
      }
    }
  }
  return writer.Finish();
}

}  // namespace shardplan::cli
