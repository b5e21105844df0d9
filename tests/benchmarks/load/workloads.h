// The encoded requests of the load benchmark.
#pragma once

#include <string>
#include <vector>

namespace shardplan::load {

struct Workload {
  std::string name;
  std::string method;  // Its whole path.
  std::string request;
};

// A health check, which the server answers without planning.
Workload Empty();
// One for each method.
std::vector<Workload> Small();
// About a tenth of a second each: a large request, and two small ones.
std::vector<Workload> Heavy();
// Plans of a few milliseconds, and refusals.
std::vector<Workload> Assorted();
// Large work for each search. Its graphs have so many nodes.
std::vector<Workload> Huge(int nodes);

}  // namespace shardplan::load
