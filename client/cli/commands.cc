#include "client/cli/commands.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <future>
#include <iostream>
#include <type_traits>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/autotune_report.h"
#include "client/cli/connection.h"
#include "client/cli/devices.h"
#include "client/cli/files.h"
#include "client/cli/json.h"
#include "client/cli/partition_report.h"
#include "client/cli/redistribute_report.h"
#include "client/cli/requests.h"
#include "client/cli/terminal.h"
#include "client/cli/views/autotune_page.h"
#include "client/cli/views/partition_page.h"
#include "client/cli/views/trace.h"
#include "client/planner_client.h"
#include "core/base/errors.h"
#include "core/planner.h"
#include "google/protobuf/arena.h"

namespace shardplan::cli {
namespace {

using client::PlannerClient;

template <typename Request, typename Response>
using LocalPlanner = absl::StatusOr<Response> (*)(const Request&, const Cancellation&);

template <typename Request, typename Response>
using RemotePlanner = absl::StatusOr<Response> (PlannerClient::*)(const Request&,
                                                                  absl::Duration) const;

template <typename Request, typename Response>
absl::StatusOr<Response> PlanHere(LocalPlanner<Request, Response> plan, const Request& request,
                                  absl::Duration timeout) {
  Cancellation cancellation;
  auto response = std::async(std::launch::async, [&] { return plan(request, cancellation); });
  if (response.wait_until(absl::ToChronoTime(absl::Now() + timeout)) == std::future_status::ready) {
    return response.get();
  }
  cancellation.Cancel();
  return absl::DeadlineExceededError("planning was cancelled");
}

// Before any work, so that no input is overwritten.
absl::Status CheckFiles(const Invocation& invocation) {
  std::vector<std::string> paths = invocation.files;
  if (const auto inventory = invocation.request_options.find("inventory");
      inventory != invocation.request_options.end()) {
    paths.push_back(inventory->second);
  }
  if (std::ranges::count(paths, "-") > 1) return BadUsage("only one file can be standard input");
  for (const char* name : {"tls-ca", "tls-cert", "tls-key"}) {
    if (invocation.server_options.contains(name))
      paths.push_back(invocation.server_options.at(name));
  }
  for (const auto& output : {invocation.report_path, invocation.trace_path}) {
    if (!output) continue;
    if (invocation.print_request)
      return BadUsage("--print-request makes no plan to report or trace");
    for (const std::string& path : paths) {
      std::error_code missing;
      if (path == *output || std::filesystem::equivalent(path, *output, missing)) {
        return BadUsage(absl::StrCat("--report or --trace would overwrite ", Quoted(path)));
      }
    }
    paths.push_back(*output);
  }
  return absl::OkStatus();
}

std::string TitleOf(const Invocation& invocation) {
  const std::string& path = invocation.files[0];
  return path == "-" ? "standard input" : std::filesystem::path(path).filename().string();
}

// Each writes the files that are asked for, and returns the table.
absl::StatusOr<std::string> Present(const Invocation& invocation,
                                    const v1::PartitionRequest& request,
                                    const v1::PartitionResponse& plan) {
  if (invocation.trace_path) {
    ABSL_ASSIGN_OR_RETURN(const std::string trace, PerfettoTrace(request, plan));
    ABSL_RETURN_IF_ERROR(WriteFile(*invocation.trace_path, trace));
  }
  if (invocation.report_path) {
    ABSL_ASSIGN_OR_RETURN(const std::string page,
                          PartitionPage(TitleOf(invocation), request, plan));
    ABSL_RETURN_IF_ERROR(WriteFile(*invocation.report_path, page));
  }
  return PartitionReport(request, plan);
}

absl::StatusOr<std::string> Present(const Invocation& invocation,
                                    const v1::AutoTuneRequest& request,
                                    const v1::AutoTuneResponse& response) {
  if (invocation.report_path) {
    ABSL_RETURN_IF_ERROR(
        WriteFile(*invocation.report_path, AutoTunePage(TitleOf(invocation), request, response)));
  }
  return AutoTuneReport(request, response);
}

absl::StatusOr<std::string> Present(const Invocation& /*invocation*/,
                                    const v1::RedistributeRequest& /*request*/,
                                    const v1::RedistributeResponse& response) {
  return RedistributeReport(response);
}

// Reads a request, plans it here or on the server, and words the response.
template <typename Request, typename Response>
absl::StatusOr<std::string> Run(const Invocation& invocation, LocalPlanner<Request, Response> local,
                                RemotePlanner<Request, Response> remote) {
  constexpr bool kRedistributes = std::is_same_v<Request, v1::RedistributeRequest>;
  if (kRedistributes && !invocation.request_options.empty()) {
    if (!invocation.files.empty()) {
      return BadUsage(absl::StrCat("--", invocation.request_options.begin()->first,
                                   " is only for redistribute without a request file"));
    }
  } else if (invocation.files.size() != 1) {
    return BadUsage(absl::StrCat(invocation.command, " takes one request file",
                                 kRedistributes ? "" : " or model", ", or - for standard input"));
  }
  ABSL_RETURN_IF_ERROR(CheckFiles(invocation));
  ABSL_ASSIGN_OR_RETURN(const std::optional<PlannerClient> server, Connect(invocation));
  google::protobuf::Arena arena;
  Request& request = *google::protobuf::Arena::Create<Request>(&arena);
  std::vector<std::string> assumptions;
  ABSL_RETURN_IF_ERROR(ReadRequest(invocation, request, assumptions));
  if (invocation.print_request) {
    for (const std::string& note : assumptions)
      std::cerr << "shardplan: " << Printable(note) << '\n';
    return ToJson(request, Zeros::kLeftOut);
  }
  ABSL_ASSIGN_OR_RETURN(Response response,
                        server ? std::invoke(remote, *server, request, invocation.timeout)
                               : PlanHere(local, request, invocation.timeout));
  auto& stated = *response.mutable_provenance()->mutable_assumptions();
  assumptions.append_range(stated);
  stated.Assign(assumptions.begin(), assumptions.end());
  ABSL_ASSIGN_OR_RETURN(std::string table, Present(invocation, request, response));
  if (invocation.json) return ToJson(response);
  return table;
}

constexpr std::string_view kModelUsage = R"(FILE [OPTION...]

FILE is a request as JSON, an ONNX model, a Hugging Face config.json, or a Graph as JSON. It may be
gzipped, and - is standard input. Options override what a request says.)";

constexpr std::array kCommands = {
    Command{"autotune", "Find the fastest parallelism that fits, and size the input pipeline.",
            kModelUsage,
            "  shardplan autotune config.json --devices 256xh100 --sequence-length 8192 \\\n"
            "    --global-batch-size 512 --trainer megatron\n",
            [](const Invocation& invocation) {
              return Run(invocation, &AutoTune, &PlannerClient::AutoTune);
            }},
    Command{"partition", "Split a model into parts and place them on devices.", kModelUsage,
            "  shardplan partition model.onnx --dim batch=8 --devices 4xl40s --report plan.html\n"
            "  shardplan partition config.json --sequence-length 4096 --devices 16xh100,8xh200\n"
            "  shardplan partition model.onnx --goal fit --inference --devices 8xl4\n",
            [](const Invocation& invocation) {
              return Run(invocation, &Partition, &PlannerClient::Partition);
            }},
    Command{
        "redistribute", "Move a tensor or a checkpoint from one layout to another.",
        "[FILE] [OPTION...]\n\nFILE is a request as JSON; - is standard input.",
        "  shardplan redistribute --shape 8192,1024 --mesh dp=4,tp=8 --from dp+tp,_ --to _,tp\n",
        [](const Invocation& invocation) {
          return Run(invocation, &Redistribute, &PlannerClient::Redistribute);
        }},
    Command{"devices", "List the kinds of device that need no figures.", "[OPTION...]",
            "  shardplan devices\n",
            [](const Invocation& invocation) -> absl::StatusOr<std::string> {
              if (!invocation.files.empty()) return BadUsage("devices takes no file");
              return invocation.json ? CatalogJson() : CatalogTable();
            }},
};

}  // namespace

std::span<const Command> Commands() { return kCommands; }

}  // namespace shardplan::cli
