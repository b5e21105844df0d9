// A table of published training runs, as jobs to score.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/autotune/job.h"
#include "core/autotune/pools.h"

namespace shardplan::autotune {

struct PublishedRun {
  std::string id;
  std::string source;
  std::string sweep;  // Runs of one model and batch on one cluster. Empty if it is in none.
  std::string model;  // Runs that have the same share their blocks.
  Job job;
  std::optional<Arrangement> arrangement;  // Where the source says which kind ran which stage.
  std::optional<double> step_seconds;      // Null if it ran out of memory.
};

// Leaves out rows that are flagged or incomplete, or whose device or number format has no figures.
// With `name_trainers`, a job names its trainer where AutoTune knows it, as a user of it would.
std::vector<PublishedRun> ReadPublishedRuns(const std::string& path, bool name_trainers);

}  // namespace shardplan::autotune
