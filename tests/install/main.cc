// Plans an ONNX model from standard input, here and on the server that the argument names.
#include <iostream>
#include <iterator>
#include <string>

#include "client/onnx/importer.h"
#include "client/planner_client.h"
#include "core/base/errors.h"
#include "core/planner.h"

int main(int /*argc*/, char** argv) {
  const std::string bytes(std::istreambuf_iterator<char>(std::cin), {});
  shardplan::v1::PartitionRequest request;
  *request.mutable_graph() = shardplan::client::ImportOnnx(bytes).value().graph;
  const shardplan::client::PlannerClient planner(argv[1]);
  std::cout << shardplan::DetailsOf(planner.Partition(request, absl::Seconds(60)).status()).field;

  request.mutable_inventory()->add_hosts()->add_devices()->set_kind("l4");
  for (const auto& plan :
       {shardplan::Partition(request), planner.Partition(request, absl::Seconds(60))}) {
    std::cout << ' ' << plan.value().parts(0).nodes(0);
  }
}
