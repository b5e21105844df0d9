#include "client/cli/autotune_summary.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/terminal.h"

namespace shardplan::cli {
namespace {

constexpr size_t kLaunchWidth = 94;

// So that a shell reads it back as the same one word.
std::string ShellWord(std::string_view word) {
  const bool plain = !word.empty() && std::ranges::all_of(word, [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
  });
  return plain ? std::string(word)
               : absl::StrCat("'", absl::StrReplaceAll(Printable(word), {{"'", R"('\'')"}}), "'");
}

}  // namespace

std::string EnumWords(std::string_view enumerator) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(enumerator),
                             {{"one_f_one_b", "1F1B"}, {"_", " "}});
}

std::string ScheduleOf(const v1::Parallelism& layout) {
  if (layout.pipeline() == 1) return "-";
  const std::string name = EnumWords(v1::Schedule_Name(layout.schedule()));
  return layout.virtual_stages() > 1 ? absl::StrCat(name, " x", layout.virtual_stages()) : name;
}

std::string Thousands(double count) {
  std::string text = absl::StrFormat("%.0f", count);
  for (auto place = std::ssize(text) - 3; place > 0; place -= 3) text.insert(place, ",");
  return text;
}

std::vector<std::string> LaunchLines(const v1::Candidate::Launch& launch) {
  std::vector<std::string> options;  // Each with its values.
  for (const std::string& word : launch.arguments()) {
    if (options.empty() || word.starts_with("--")) {
      options.push_back(ShellWord(word));
    } else {
      absl::StrAppend(&options.back(), " ", ShellWord(word));
    }
  }
  std::vector<std::string> lines;
  for (const std::string& option : options) {
    if (!lines.empty() && lines.back().size() + option.size() < kLaunchWidth) {
      absl::StrAppend(&lines.back(), " ", option);
      continue;
    }
    if (!lines.empty()) lines.back() += " \\";
    lines.push_back(option);
  }
  if (!launch.config_json().empty()) lines.push_back(Printable(launch.config_json()));
  return lines;
}

std::string BottleneckOf(const v1::InputPlan& plan) {
  return absl::StrCat(Printable(plan.bottleneck()), "; ",
                      plan.meets_target()
                          ? "meets the target"
                          : "limited by " + EnumWords(v1::InputPlan::Limit_Name(plan.limit())));
}

}  // namespace shardplan::cli
