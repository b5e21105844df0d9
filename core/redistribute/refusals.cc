#include "core/redistribute/refusals.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/errors.h"

namespace shardplan::redistribute {
namespace {

std::string Whole(double bytes) { return absl::StrFormat("%.0f", bytes + 0.25); }

}  // namespace

absl::Status Subject::DataLost(const Loss& loss) const {
  const std::string spans = absl::StrJoin(loss.region, ", ", [](std::string* out, Span span) {
    absl::StrAppend(out, span.start, ":", span.stop);
  });
  const std::string region = absl::StrCat("[", spans, "]");
  return NoPlan(
      "DATA_LOST",
      absl::StrCat(
          "no surviving device holds ", loss.of_term ? "every term of " : "", "region ", region,
          " of tensor ", Quoted(name),
          loss.other_regions > 0 ? absl::StrCat(", nor ", loss.other_regions, " more") : "",
          "; give a fallback checkpoint"),
      {{"tensor", std::string(name)}, {"region", region}});
}

absl::Status Subject::TileOverLimit(double tile_bytes, double limit_bytes) const {
  return NoPlan(
      "OUT_OF_MEMORY",
      absl::StrCat("the target tile of tensor ", Quoted(name), " takes ", Whole(tile_bytes),
                   " bytes, and memory_limit_bytes is ", Whole(limit_bytes)),
      {{"tensor", std::string(name)}, {"needed_bytes", Whole(tile_bytes)}});
}

absl::Status Subject::NotByCollectives(std::string_view obstacle) const {
  return InvalidField("method", absl::StrCat("COLLECTIVES cannot move tensor ", Quoted(name),
                                             ", because ", obstacle, "; leave the method unset"));
}

absl::Status Subject::NoPlanFound(double limit_bytes, double enough_bytes) const {
  return BudgetExhausted(absl::StrCat(
      "the search found no plan for tensor ", Quoted(name), " within a memory limit of ",
      Whole(limit_bytes), " bytes; there is one if memory_limit_bytes is ", Whole(enough_bytes)));
}

absl::Status Subject::TermsInPieces() const {
  return BudgetExhausted(absl::StrCat(
      "a term of tensor ", Quoted(name),
      " survives only in other shards that share its units, where no collective can add it; "
      "restore the lost tile first, in a call whose target layout is the source's"));
}

absl::Status Subject::TooManyPieces() const {
  return LimitExceeded(absl::StrCat("tensors[", index, "]"),
                       absl::StrCat("the tiles of tensor ", Quoted(name), " fall into more than ",
                                    kMaxPieces, " pieces; use fewer segments, or reshape apart"));
}

absl::Status Subject::TooMuchWork() const {
  return LimitExceeded(
      absl::StrCat("tensors[", index, "]"),
      absl::StrCat("tensor ", Quoted(name), " brings the request past the limit of ", kMaxWork,
                   " tiles and transfers; send fewer tensors in a call, or use nearer layouts"));
}

absl::Status TooManyTransfers() {
  return LimitExceeded("for_devices",
                       absl::StrCat("the response would list more than ", kMaxListedTransfers,
                                    " transfers; name fewer devices in for_devices, such as each "
                                    "rank only itself"));
}

absl::Status TooManyDevices() {
  return LimitExceeded("tensors",
                       absl::StrCat("the response's meshes and permutes would list more than ",
                                    kMaxListedDevices, " devices; send fewer tensors in a call"));
}

}  // namespace shardplan::redistribute
