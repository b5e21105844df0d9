#include "core/redistribute/response.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "core/base/fingerprint.h"
#include "core/base/provenance.h"
#include "core/redistribute/digest.h"

namespace shardplan::redistribute {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

// Rounds up, though not for rounding error; stops at 2^62.
int64_t WholeBytes(double bytes) {
  const auto whole = static_cast<int64_t>(std::min(bytes, 0x1p62));
  return whole + (bytes - static_cast<double>(whole) > 1e-3 ? 1 : 0);
}

void DescribeCost(const Cost& cost, v1::Cost& out) {
  out.set_received_bytes(WholeBytes(cost.received_bytes));
  // Bounds and plans add the same fractions in another order.
  out.set_floor_bytes(WholeBytes(cost.floor_bytes * (1 - 1e-15)));
  out.set_backward_received_bytes(WholeBytes(cost.backward_received_bytes));
  out.set_copied_bytes(WholeBytes(cost.copied_bytes));
  out.set_peak_bytes(WholeBytes(cost.peak_bytes));
  out.set_cross_host_bytes(WholeBytes(cost.cross_host_bytes));
  out.set_seconds(cost.seconds);
}

// Writes one plan, and digests all of it but its names. Stops short if cancelled.
class PlanWriter {
 public:
  PlanWriter(const Problem& problem, const v1::Move& tensor, const Move& move,
             const Cancellation& cancellation, v1::TensorPlan& out)
      : problem_(problem), tensor_(tensor), move_(move), cancellation_(cancellation), out_(out) {}

  int64_t Write(const MovePlan& plan) && {
    const CollectivePlan& collectives = plan.collectives;
    if (!collectives.steps.empty()) WriteMesh(collectives.start.mesh);
    bool adding = collectives.start.layout.pending != 0;
    bool shuffled = collectives.starts_shuffled;
    for (const Step& step : collectives.steps) {
      shuffled &= step.kind != StepKind::kPermute;
      v1::Step& out = AddStep(static_cast<v1::Step::Kind>(step.kind), adding);
      WriteAxes(ListOf(step.axes), *out.mutable_axes());
      if (!shuffled) WriteLayout(step.result, *out.mutable_result());
      if (step.kind == StepKind::kReshape) WriteShape(step.shape, out);
      WriteDevices(step.sources, *out.mutable_sources());
      adding = step.result.pending != 0;
    }
    if (plan.exchange) WriteExchange(*plan.exchange);
    for (const int axis : ListOf(plan.zero_axes)) {
      out_.add_zero_axes(problem_.axis_names[problem_.target_mesh.axes[axis].origin]);
    }
    digest_.Add(plan.zero_axes);
    DescribeCost(plan.cost, *out_.mutable_cost());
    return digest_.value();
  }

 private:
  int32_t DeviceOf(Rank rank) const { return problem_.network.members[rank].device; }

  void WriteMesh(const Mesh& mesh) {
    v1::Mesh& out = *out_.mutable_mesh();
    for (auto axis = mesh.axes.begin(); axis != mesh.axes.end(); ++axis) {
      std::string name = problem_.axis_names[axis->origin];
      if (std::ranges::count(mesh.axes, axis->origin, &Axis::origin) > 1) {
        absl::StrAppend(&name, ".",
                        std::ranges::count(mesh.axes.begin(), axis, axis->origin, &Axis::origin));
        while (std::ranges::contains(problem_.axis_names, name)) name += '_';
      }
      v1::Mesh::Axis& added = *out.add_axes();
      added.set_name(std::move(name));
      added.set_size(axis->size);
      digest_.Add(axis->size);
    }
    WriteDevices(mesh.ranks, *out.mutable_devices());
    int position = 0;
    if (std::ranges::all_of(out.devices(), [&](int device) { return device == position++; })) {
      out.clear_devices();
    }
  }

  void WriteDevices(const std::vector<Rank>& ranks, google::protobuf::RepeatedField<int32_t>& out) {
    out.Reserve(static_cast<int>(ranks.size()));
    for (const Rank rank : ranks) {
      out.AddAlreadyReserved(DeviceOf(rank));
      digest_.Add(DeviceOf(rank));
    }
  }

  void WriteAxes(const AxisList& axes, Names& out) {
    for (const int axis : axes) {
      out.Add()->assign(out_.mesh().axes(axis).name());
      digest_.Add(axis);
    }
    digest_.Add(-1);
  }

  void WriteLayout(const Layout& layout, v1::Layout& out) {
    auto end = layout.dims.end();
    while (end != layout.dims.begin() && end[-1].axes.empty()) --end;
    for (const Dim& dim : std::span(layout.dims.begin(), end)) {
      v1::Layout::Dim& added = *out.add_dims();
      WriteAxes(dim.axes, *added.mutable_axes());
      for (const int64_t segment : dim.style.segments) {
        added.add_segments(segment);
        digest_.Add(segment);
      }
      added.set_unit(dim.style.unit);
      digest_.Add(dim.style.unit);
    }
    WriteAxes(ListOf(SetOf(layout.terms) | layout.pending), *out.mutable_partial());
  }

  void WriteShape(const Shape& shape, v1::Step& out) {
    for (const int64_t length : shape) {
      out.add_shape(length);
      digest_.Add(length);
    }
  }

  v1::Step& AddStep(v1::Step::Kind kind, bool adding) {
    v1::Step& step = *out_.add_steps();
    step.set_kind(kind);
    digest_.Add(kind);
    if (!tensor_.target_dtype().empty()) {
      const bool cast = move_.widths.Moved(adding) < move_.widths.source_bytes;
      step.set_dtype(cast ? tensor_.target_dtype() : tensor_.dtype());
      digest_.Add(cast ? 1 : 0);
    }
    return step;
  }

  void WriteExchange(const Exchange& exchange) {
    if (exchange.shape != move_.source.shape) {
      WriteShape(exchange.shape, AddStep(v1::Step::RESHAPE, false));
    }
    digest_.Add(exchange.digest.value());
    const int dims = static_cast<int>(exchange.shape.size());
    for (const Round& round : exchange.rounds) {
      auto& transfers = *AddStep(v1::Step::EXCHANGE, false).mutable_transfers();
      transfers.Reserve(static_cast<int>(round.transfers.size()));
      auto span = round.boxes.begin();
      for (const auto [sender, receiver] : round.transfers) {
        if (cancellation_.cancelled()) return;
        v1::Transfer& out = *transfers.Add();
        if (sender.valid()) out.set_sender(DeviceOf(sender));
        out.set_receiver(DeviceOf(receiver));
        out.mutable_offsets()->Reserve(dims);
        out.mutable_sizes()->Reserve(dims);
        for (int dim = 0; dim < dims; ++dim, ++span) {
          out.add_offsets(span->start);
          out.add_sizes(span->length());
        }
      }
    }
  }

  const Problem& problem_;
  const v1::Move& tensor_;
  const Move& move_;
  const Cancellation& cancellation_;
  v1::TensorPlan& out_;
  Digest digest_;
};

}  // namespace

absl::Status DescribeSolution(const v1::RedistributeRequest& request, const Problem& problem,
                              const Solution& solution, const std::vector<std::string>& assumptions,
                              const Cancellation& cancellation,
                              v1::RedistributeResponse& response) {
  Fingerprint fingerprint;
  for (size_t i = 0; i < problem.moves.size(); ++i) {
    const Move& move = problem.moves[i];
    v1::TensorPlan& plan = *response.add_plans();
    for (const int tensor : move.tensors) {
      plan.add_tensors(request.tensors(tensor).name());
      fingerprint.Add(request.tensors(tensor).name());
    }
    fingerprint.Add(PlanWriter(problem, request.tensors(move.tensors[0]), move, cancellation, plan)
                        .Write(solution.plans[i]));
    if (cancellation.cancelled()) return absl::CancelledError();
  }
  DescribeCost(solution.cost, *response.mutable_cost());
  DescribeProvenance(fingerprint, assumptions, *response.mutable_provenance());
  return absl::OkStatus();
}

}  // namespace shardplan::redistribute
