#include "server/gauges.h"

#include <dirent.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ctime>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "core/base/version.h"
#include "prometheus/metric_family.h"

namespace shardplan::server {
namespace {

using Families = std::vector<prometheus::MetricFamily>;

// The series of one name must be added in a row. A name that ends in "_total" is a counter's.
void Add(Families& families, const std::string& name, const char* help, double value,
         std::vector<prometheus::ClientMetric::Label> labels = {}) {
  if (families.empty() || families.back().name != name) {
    using prometheus::MetricType;
    families.push_back(
        {name, help, name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge, {}});
  }
  prometheus::ClientMetric& series = families.back().metric.emplace_back();
  series.label = std::move(labels);
  series.counter.value = series.gauge.value = value;
}

int CountEntries(const char* path) {
  DIR* folder = opendir(path);
  if (folder == nullptr) return 0;
  int count = 0;
  while (const dirent* entry = readdir(folder)) count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

void AddProcess(Families& families, std::time_t start) {
  double mapped_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  Add(families, "process_cpu_seconds_total", "CPU time, user and system.",
      static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  Add(families, "process_resident_memory_bytes", "Resident memory.",
      resident_pages * getpagesize());
  Add(families, "process_virtual_memory_bytes", "Mapped memory.", mapped_pages * getpagesize());
  const struct mallinfo2 heap = mallinfo2();
  Add(families, "shardplan_heap_bytes", "Memory in use, without what the allocator keeps.",
      heap.uordblks + heap.hblkhd);
  Add(families, "process_threads", "Threads.", CountEntries("/proc/self/task"));
  Add(families, "process_open_fds", "Open file descriptors.", CountEntries("/proc/self/fd"));
  Add(families, "process_max_fds", "The limit on file descriptors.", files.rlim_cur);
  Add(families, "process_start_time_seconds", "When the server started, in Unix time.", start);
}

void AddBackend(Families& families, const Backend& backend) {
  const PlanningPool::Counts counts = backend.pool.counts();
  const PlanningPool::Options& pool = backend.limits.pool;
  const auto add_by_queue = [&](const char* name, const char* help, double quick, double lengthy) {
    Add(families, name, help, quick, {{"queue", "quick"}});
    Add(families, name, help, lengthy, {{"queue", "long"}});
  };
  add_by_queue("shardplan_queue_depth", "Calls that wait.", counts.quick_waiting.jobs,
               counts.long_waiting.jobs);
  add_by_queue("shardplan_queue_capacity", "The most calls that may wait.", pool.quick_queue.jobs,
               pool.long_queue.jobs);
  add_by_queue("shardplan_queue_bytes", "The size of the requests that wait.",
               counts.quick_waiting.bytes, counts.long_waiting.bytes);
  Add(families, "shardplan_running_calls", "Calls that are being planned.", counts.running);
  Add(families, "shardplan_cores", "The cores that the server plans on.", pool.cores);
  Add(families, "shardplan_restarts_total", "Calls stopped to make way for quick ones.",
      counts.restarts);
  Add(families, "shardplan_planning_memory_bytes", "Memory for planning and unsent responses.",
      backend.memory.used_bytes());
  Add(families, "shardplan_planning_memory_limit_bytes", "The limit on that memory.",
      backend.memory.limit_bytes());
  Add(families, "shardplan_dropped_log_lines_total", "Lines that standard error had no room for.",
      backend.log.dropped_lines());
}

class Gauges final : public prometheus::Collectable {
 public:
  explicit Gauges(const Backend& backend) : backend_(backend) {}

  Families Collect() const override {
    Families families;
    Add(families, "shardplan_build_info", "Always 1; the label is the release.", 1,
        {{"version", std::string(Version())}});
    AddBackend(families, backend_);
    AddProcess(families, start_);
    return families;
  }

 private:
  const Backend& backend_;
  const std::time_t start_ = std::time(nullptr);
};

}  // namespace

std::shared_ptr<prometheus::Collectable> MakeGauges(const Backend& backend) {
  return std::make_shared<Gauges>(backend);
}

}  // namespace shardplan::server
