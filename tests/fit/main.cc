// Scores the cost model on published runs. With rounds, it first fits the overheads to them, and
// with `--devices` the kernel traits too, by a seeded random descent from the built-in values or
// those given. A fit without a source starts from the middle of each range instead, since the
// built-in values have seen every source.
#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "core/autotune/evaluator.h"
#include "tests/fit/published_runs.h"
#include "tests/testing/random.h"

namespace shardplan::autotune {
namespace {

struct Constants {
  KernelTraits a100 = FindInCatalog("a100-sxm-80gb")->kernels;
  KernelTraits h100 = FindInCatalog("h100-sxm")->kernels;
  Overheads overheads = Overheads::Fitted();
};

struct Knob {
  std::string_view name;
  double* value;
  double low;  // What is physically plausible.
  double high;
};

constexpr int kDeviceKnobs = 10;  // They come first.

std::vector<Knob> KnobsOf(Constants& all) {
  Overheads& overheads = all.overheads;
  return {{"a100_matmul_efficiency", &all.a100.matmul_efficiency, 0.6, 0.92},
          {"a100_attention_efficiency", &all.a100.attention_efficiency, 0.2, 0.7},
          {"a100_idle_outputs", &all.a100.idle_outputs, 0, 3.5e6},
          {"a100_unhidden_share", &all.a100.unhidden_share, 0, 1},
          {"a100_memory_efficiency", &all.a100.memory_efficiency, 0.55, 0.92},
          {"h100_matmul_efficiency", &all.h100.matmul_efficiency, 0.6, 0.8},
          {"h100_attention_efficiency", &all.h100.attention_efficiency, 0.35, 0.65},
          {"h100_idle_outputs", &all.h100.idle_outputs, 0, 3.5e6},
          {"h100_unhidden_share", &all.h100.unhidden_share, 0, 1},
          {"h100_memory_efficiency", &all.h100.memory_efficiency, 0.55, 0.92},
          {"kernel_dispatch_seconds", &overheads.kernel_dispatch_seconds, 10e-6, 150e-6},
          {"collective_dispatch_seconds", &overheads.collective_dispatch_seconds, 10e-6, 800e-6},
          {"collective_start_seconds", &overheads.collective_start_seconds, 0, 400e-6},
          {"pipeline_dispatch_slowdown", &overheads.pipeline_dispatch_slowdown, 1, 3},
          {"ring_hop_seconds", &overheads.ring_hop_seconds, 0, 100e-6},
          {"network_efficiency", &overheads.network_efficiency, 0.4, 1},
          {"weight_slowdown", &overheads.weight_slowdown, 1, 16},
          {"hidden_tensor_share", &overheads.hidden_tensor_share, 0, 1},
          {"hidden_prefetch_share", &overheads.hidden_prefetch_share, 0, 1},
          {"hidden_step_share", &overheads.hidden_step_share, 0, 1}};
}

double Mean(const std::vector<double>& values) {
  return values.empty()
             ? 0
             : std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// Spearman's, with ties averaged.
double RankCorrelation(const std::vector<double>& a, const std::vector<double>& b) {
  const auto centred_rank = [](const std::vector<double>& values, double value) {
    double rank = 0;
    for (const double other : values) rank += (other < value ? 1 : 0) - (other > value ? 1 : 0);
    return rank;
  };
  double both = 0;
  double first = 0;
  double second = 0;
  for (size_t index = 0; index < a.size(); ++index) {
    const double x = centred_rank(a, a[index]);
    const double y = centred_rank(b, b[index]);
    both += x * y;
    first += x * x;
    second += y * y;
  }
  return first * second > 0 ? both / std::sqrt(first * second) : 0;
}

// The regret of a pick that is drawn from the near ties, so that a fit gains nothing by a hair.
double BlurredRegret(const std::vector<double>& real, const std::vector<double>& predicted) {
  constexpr double kBlur = 0.025;
  const double least = std::ranges::min(predicted);
  double weights = 0;
  double seconds = 0;
  for (size_t index = 0; index < real.size(); ++index) {
    const double weight = std::exp((1 - predicted[index] / least) / kBlur);
    weights += weight;
    seconds += weight * real[index];
  }
  return seconds / weights / std::ranges::min(real) - 1;
}

struct Accuracy {
  std::vector<double> errors;        // Of each timed run.
  std::vector<double> correlations;  // Of each sweep of four or more.
  std::vector<double> regrets;
  std::vector<double> blurred_regrets;
};

class Fit {
 public:
  explicit Fit(std::vector<PublishedRun> runs) : runs_(std::move(runs)), estimates_(runs_.size()) {
    for (const PublishedRun& run : runs_) {
      pools_.push_back(*Pools::Of(run.job.cluster));
      Layout& layout = layouts_.emplace_back(run.job.fixed);
      if (layout.layers.empty())
        layout.layers =
            EvenLayers(static_cast<int>(run.job.shape->layers), static_cast<int>(layout.parts()));
      arrangements_.push_back(run.arrangement.value_or(
          pools_.back().Arrange(layout.pipeline, static_cast<int>(layout.stage_devices()))[0]));
    }
  }

  void Predict(const Constants& constants, bool timed_only) {
    for (size_t index = 0; index < runs_.size(); ++index) {
      PublishedRun& run = runs_[index];
      if (timed_only && !run.step_seconds) continue;
      // A named trainer keeps the built-in overheads, as adjusted for it.
      if (run.job.trainer == Trainer::kAny) run.job.overheads = constants.overheads;
      Processor& processor = run.job.cluster.types[DeviceTypeId(0)].processor;
      if (processor.flops.peak && processor.kind != "h200-sxm") {
        processor.kernels = processor.kind.starts_with("a100") ? constants.a100 : constants.h100;
      }
      auto& [traits, pricer] = pricers_[run.model];
      if (!pricer || traits != processor.kernels)
        pricer = std::make_unique<BlockPricer>(run.job, pools_[index]);
      traits = processor.kernels;
      const Layout& layout = layouts_[index];
      estimates_[index] = Evaluator(run.job, layout, arrangements_[index], *pricer->Price(layout),
                                    pricer->layers_before())
                              .Score(layout.PipeliningOf(run.job.batch), layout.layers);
    }
  }

  // By source, and with `by_feature` also by what the run uses.
  std::map<std::string, Accuracy> Measure(bool by_feature) const {
    std::map<std::string, Accuracy> sources;
    std::map<std::pair<std::string, std::string>,
             std::pair<std::vector<double>, std::vector<double>>>
        sweeps;
    for (size_t index = 0; index < runs_.size(); ++index) {
      const PublishedRun& run = runs_[index];
      if (!run.step_seconds) continue;
      const double error = std::abs(estimates_[index].step_seconds / *run.step_seconds - 1);
      sources[run.source].errors.push_back(error);
      if (by_feature && run.job.shape->experts > 0) sources["(experts)"].errors.push_back(error);
      if (by_feature && run.job.fixed.context > 1)
        sources["(context parallel)"].errors.push_back(error);
      if (by_feature && run.job.shape->fp8_matmuls) sources["(fp8)"].errors.push_back(error);
      if (by_feature && run.arrangement) sources["(mixed kinds)"].errors.push_back(error);
      if (run.sweep.empty()) continue;
      auto& [real, predicted] = sweeps[{run.source, run.sweep}];
      real.push_back(*run.step_seconds / run.job.batch);
      predicted.push_back(estimates_[index].step_seconds / run.job.batch);
    }
    for (const auto& [key, sweep] : sweeps) {
      const auto& [real, predicted] = sweep;
      if (real.size() < 4) continue;
      sources[key.first].correlations.push_back(RankCorrelation(real, predicted));
      sources[key.first].blurred_regrets.push_back(BlurredRegret(real, predicted));
      sources[key.first].regrets.push_back(
          real[std::ranges::min_element(predicted) - predicted.begin()] / std::ranges::min(real) -
          1);
    }
    return sources;
  }

  void PrintMemory() const {
    struct Counts {
      int good = 0;
      int refused = 0;
      int failed = 0;
      int admitted = 0;
    };
    std::map<std::string, Counts> sources;
    for (size_t index = 0; index < runs_.size(); ++index) {
      Counts& counts = sources[runs_[index].source];
      const bool ran = runs_[index].step_seconds.has_value();
      ++(ran ? counts.good : counts.failed);
      if (ran != estimates_[index].fits) ++(ran ? counts.refused : counts.admitted);
    }
    absl::PrintF("\n%-20s %5s %15s %13s %11s\n", "source", "ran", "said not to fit",
                 "out of memory", "said to fit");
    for (const auto& [source, each] : sources) {
      absl::PrintF("%-20s %5d %15d %13d %11d\n", source, each.good, each.refused, each.failed,
                   each.admitted);
    }
  }

  // Seconds, peak bytes and whether they fit; then the capacity, and the peak by kind less margins.
  void PrintRows() const {
    for (size_t index = 0; index < runs_.size(); ++index) {
      const Estimate& estimate = estimates_[index];
      const StageCost& fullest = estimate.fullest;
      absl::PrintF("row %s %g %g %d %g %g %g %g %g %g\n", runs_[index].id, estimate.step_seconds,
                   fullest.peak(), estimate.fits, estimate.capacity, fullest.parameters,
                   fullest.gradients, fullest.state,
                   fullest.activations() - fullest.activation_margin(), fullest.buffers);
    }
  }

 private:
  std::vector<PublishedRun> runs_;
  std::vector<Estimate> estimates_;
  std::vector<Pools> pools_;
  std::vector<Layout> layouts_;
  std::vector<Arrangement> arrangements_;
  std::map<std::string, std::pair<KernelTraits, std::unique_ptr<BlockPricer>>> pricers_;
};

// A source counts by how carefully its times were taken. Those not listed are never fitted.
double Loss(const std::map<std::string, Accuracy>& sources, std::string_view without) {
  const std::map<std::string, double> weights = {
      {"selene-2022", 3}, {"bigscience", 2},   {"llm-foundry", 2},      {"megatron-2021", 2},
      {"nanotron", 0.1},  {"torchtitan", 0.1}, {"megatron-bridge", 0.1}};
  double loss = 0;
  for (const auto& [source, weight] : weights) {
    const auto found = sources.find(source);
    if (source == without || found == sources.end()) continue;
    const Accuracy& accuracy = found->second;
    loss += weight * Mean(accuracy.errors);
    if (accuracy.correlations.size() < 2) continue;
    constexpr double kGoodCorrelation = 0.87;
    loss += (1 - Mean(accuracy.correlations)) / 2 + Mean(accuracy.regrets) +
            Mean(accuracy.blurred_regrets) +
            4 * std::max(0.0, kGoodCorrelation - Median(accuracy.correlations));
  }
  return loss;
}

void Descend(Fit& fit, Constants& constants, int rounds, bool devices, std::string_view without) {
  const auto loss = [&] {
    fit.Predict(constants, /*timed_only=*/true);
    return Loss(fit.Measure(/*by_feature=*/false), without);
  };
  const std::vector<Knob> knobs = KnobsOf(constants);
  for (const Knob& knob : std::span(knobs).subspan(devices ? 0 : kDeviceKnobs)) {
    if (!without.empty()) *knob.value = (knob.low + knob.high) / 2;
  }
  double best = loss();
  Random random(1);
  // Constants trade off against one another, so a few move at once.
  for (int round = 0; round < rounds; ++round) {
    const Constants before = constants;
    const double reach = random.Pick({0.3, 0.1, 0.03});
    // A change to a device prices every block again, so most rounds leave them alone.
    const int first = devices && random.OneIn(4) ? 0 : kDeviceKnobs;
    for (int moves = random.Between(1, 4); moves > 0; --moves) {
      const Knob& knob = knobs[random.Between(first, static_cast<int>(knobs.size()) - 1)];
      const double change = reach * (knob.high - knob.low) * random.Between(-100, 100) / 100;
      *knob.value = std::clamp(*knob.value + change, knob.low, knob.high);
    }
    const double now = loss();
    if (now > best) constants = before;
    best = std::min(best, now);
  }
  for (const Knob& knob : knobs) absl::PrintF("%s=%.3g\n", knob.name, *knob.value);
}

// False unless the word is NAME=VALUE.
bool SetKnob(std::string_view word, Constants& constants) {
  for (const Knob& knob : KnobsOf(constants)) {
    if (!word.starts_with(std::string(knob.name) + "=")) continue;
    *knob.value = std::stod(std::string(word.substr(knob.name.size() + 1)));
    return true;
  }
  return false;
}

int Main(const std::vector<std::string_view>& words) {
  int rounds = 0;
  bool rows = false;
  bool devices = false;
  bool name_trainers = false;
  std::optional<double> margin;
  std::string_view without;
  std::string path;
  Constants constants;
  for (std::string_view word : words) {
    if (absl::ConsumePrefix(&word, "--rounds=")) {
      rounds = std::stoi(std::string(word));
    } else if (absl::ConsumePrefix(&word, "--without=")) {
      without = word;
    } else if (absl::ConsumePrefix(&word, "--margin=")) {
      margin = std::stod(std::string(word));
    } else if (word == "--devices") {
      devices = true;
    } else if (word == "--name-trainers") {
      name_trainers = true;
    } else if (word == "--rows") {
      rows = true;
    } else if (!SetKnob(word, constants)) {
      path = word;
    }
  }
  std::vector<PublishedRun> runs = ReadPublishedRuns(path, name_trainers);
  if (runs.empty()) {
    absl::FPrintF(stderr,
                  "Usage: shardplan-fit RUNS.csv [--rounds=N] [--devices] [--without=SOURCE] "
                  "[--name-trainers] [--margin=M] [--rows] [NAME=VALUE...]\n");
    return 2;
  }
  for (PublishedRun& run : runs) run.job.memory_margin = margin.value_or(run.job.memory_margin);
  Fit fit(std::move(runs));
  if (rounds > 0) Descend(fit, constants, rounds, devices, without);
  fit.Predict(constants, /*timed_only=*/false);
  absl::PrintF("%-20s %5s %11s %13s %7s %17s %8s\n", "source", "runs", "mean error", "median error",
               "sweeps", "rank correlation", "regret");
  for (const auto& [source, each] : fit.Measure(/*by_feature=*/true)) {
    absl::PrintF("%-20s %5d %10.1f%% %12.1f%% %7d %17.3f %7.1f%%\n", source, each.errors.size(),
                 100 * Mean(each.errors), 100 * Median(each.errors), each.correlations.size(),
                 Median(each.correlations), 100 * Mean(each.regrets));
  }
  fit.PrintMemory();
  if (rows) fit.PrintRows();
  return 0;
}

}  // namespace
}  // namespace shardplan::autotune

int main(int argc, char** argv) { return shardplan::autotune::Main({argv + 1, argv + argc}); }
