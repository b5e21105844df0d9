#include "core/model/module_tree.h"

#include <algorithm>
#include <cstddef>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace shardplan {
namespace {

std::string_view LastStep(std::string_view path) { return path.substr(path.rfind('.') + 1); }

// `pieces` is a pattern for one step, split at each `*`.
bool StepMatches(std::string_view step, const std::vector<std::string_view>& pieces) {
  if (pieces.size() == 1) return step == pieces[0];
  if (!absl::ConsumePrefix(&step, pieces.front()) || !absl::ConsumeSuffix(&step, pieces.back())) {
    return false;
  }
  for (size_t index = 1; index + 1 < pieces.size(); ++index) {
    const size_t found = step.find(pieces[index]);
    if (found == std::string_view::npos) return false;
    step.remove_prefix(found + pieces[index].size());
  }
  return true;
}

}  // namespace

ModuleId ModuleTree::Add(std::string_view path) {
  std::vector<std::string_view> missing;
  ModuleId module = kRoot;
  while (!path.empty()) {
    if (const auto found = by_path_.find(path); found != by_path_.end()) {
      module = found->second;
      break;
    }
    missing.push_back(path);
    const size_t dot = path.rfind('.');
    path = path.substr(0, dot == std::string_view::npos ? 0 : dot);
  }
  for (const std::string_view child : std::views::reverse(missing)) {
    const std::string_view step = LastStep(child);
    const bool numbered = !step.empty() && std::ranges::all_of(step, absl::ascii_isdigit);
    const ModuleId own_layer =
        !layer(module).valid() && numbered ? ModuleId(size()) : layer(module);
    module = modules_.Add({.path = child, .parent = module, .layer = own_layer});
    by_path_.emplace(child, module);
  }
  return module;
}

std::vector<ModuleId> ModuleTree::Match(std::string_view pattern) const {
  // A path names its own module even if it holds a `*`, so that a response's can be sent back.
  if (const auto found = by_path_.find(pattern); found != by_path_.end()) return {found->second};
  if (!pattern.contains('*')) return {};
  std::vector<std::vector<std::string_view>> steps;
  for (const std::string_view step : absl::StrSplit(pattern, '.')) {
    steps.push_back(absl::StrSplit(step, '*'));
  }
  // The number of steps matched so far; -1 below a mismatch.
  Table<ModuleId, int> matched(size(), -1);
  matched[kRoot] = 0;
  std::vector<ModuleId> matches;
  for (const ModuleId module : ids()) {
    if (module == kRoot) continue;
    const int above = matched[parent(module)];
    if (above < 0 || above == std::ssize(steps)) continue;
    if (!StepMatches(LastStep(path(module)), steps[above])) continue;
    matched[module] = above + 1;
    if (matched[module] == std::ssize(steps)) matches.push_back(module);
  }
  return matches;
}

}  // namespace shardplan
