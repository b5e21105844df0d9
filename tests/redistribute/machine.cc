#include "tests/redistribute/machine.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <tuple>

#include "core/model/dtype.h"
#include "gtest/gtest.h"
#include "tests/redistribute/tiles.h"

namespace shardplan {
namespace {

using Buffer = std::map<int64_t, uint64_t>;  // By element.

// Values that no wrong sum of other values comes to.
uint64_t ValueOf(int64_t element, int term) {
  uint64_t value = (element * 1021 + term + 2) * 0x9e3779b97f4a7c15ULL;
  value ^= value >> 31U;
  return value * value;
}

double BytesOf(const std::string& dtype) { return ParseDtype(dtype)->bits / 8.0; }

Elements KeysOf(const Buffer& buffer) {
  Elements keys;
  for (const auto& [element, value] : buffer) keys.push_back(element);
  return keys;
}

double LargestOf(const std::map<int, Elements>& tiles) {
  size_t largest = 0;
  for (const auto& [device, tile] : tiles) largest = std::max(largest, tile.size());
  return static_cast<double>(largest);
}

class Machine {
 public:
  Machine(const v1::RedistributeRequest& request, const v1::Move& move)
      : request_(request), move_(move), shape_(move.shape()) {
    std::map<int, int> term_of;
    for (const std::vector<int>& group : GroupsOf(request.source_mesh(), move.source().partial())) {
      terms_ = 0;
      for (const int device : group) term_of[device] = terms_++;
    }
    const std::map<int, Elements> tiles = TilesOf(shape_, request.source_mesh(), move.source());
    peak_bytes_ = LargestOf(tiles) * BytesOf(move.dtype());
    std::set<std::pair<int64_t, int>> surviving;
    for (const auto& [device, tile] : tiles) {
      if (std::ranges::contains(request.lost_devices(), device) ||
          std::ranges::contains(request.inventory().unavailable_devices(), device)) {
        continue;
      }
      for (const int64_t element : tile) {
        buffers_[device][element] = ValueOf(element, term_of[device]);
        surviving.emplace(element, term_of[device]);
      }
    }
    loses_data_ = std::ssize(surviving) <
                  std::accumulate(shape_.begin(), shape_.end(), int64_t{terms_}, std::multiplies());
    for (const v1::Host& host : request.inventory().hosts()) host_size_ = host.devices(0).count();
  }

  bool loses_data() const { return loses_data_; }

  // With `rolled_back`, the right values are those of the checkpoint's older step.
  void Run(const v1::TensorPlan& plan, bool rolled_back) {
    rolled_back_ = rolled_back;
    const v1::Mesh& mesh =
        request_.has_target_mesh() ? request_.target_mesh() : request_.source_mesh();
    const std::map<int, Elements> goal = TilesOf(
        move_.target_shape().empty() ? move_.shape() : move_.target_shape(), mesh, move_.target());
    const std::string& dtype = move_.target_dtype().empty() ? move_.dtype() : move_.target_dtype();
    peak_bytes_ = std::max(peak_bytes_, LargestOf(goal) * BytesOf(dtype));
    limit_bytes_ = request_.has_memory_limit_bytes() ? request_.memory_limit_bytes() : peak_bytes_;

    bool exchanging = false;
    for (const v1::Step& step : plan.steps()) {
      SCOPED_TRACE(v1::Step::Kind_Name(step.kind()));
      ASSERT_TRUE(!exchanging || step.kind() == v1::Step::EXCHANGE);
      exchanging = step.kind() == v1::Step::EXCHANGE;
      RunStep(step, plan.mesh());
      if (testing::Test::HasFailure()) return;
    }
    EXPECT_FALSE(exchanging && request_.method() == v1::RedistributeRequest::COLLECTIVES);
    ExpectTarget(goal, mesh, plan.zero_axes(), exchanging);
    EXPECT_NEAR(plan.cost().received_bytes(), received_bytes_, 1);
    EXPECT_NEAR(plan.cost().peak_bytes(), peak_bytes_, 1);
    EXPECT_LE(plan.cost().floor_bytes(), plan.cost().received_bytes());
    if (!plan.has_mesh()) {
      EXPECT_NEAR(plan.cost().cross_host_bytes(), crossing_bytes_, 1);
    }
  }

 private:
  uint64_t Saved(int64_t element) const {
    return request_.fallback().same_step() ? Live(element) : ValueOf(element, -1);
  }
  uint64_t Live(int64_t element) const {
    uint64_t sum = 0;
    for (int term = 0; term < terms_; ++term) sum += ValueOf(element, term);
    return sum;
  }

  void RunStep(const v1::Step& step, const v1::Mesh& mesh) {
    element_bytes_ = BytesOf(move_.target_dtype().empty() ? move_.dtype() : step.dtype());
    received_.clear();
    if (step.kind() == v1::Step::RESHAPE) shape_ = step.shape();
    if (step.kind() == v1::Step::EXCHANGE) {
      Exchange(step);
    } else if (step.has_result()) {
      const std::map<int, Elements> tiles = TilesOf(shape_, mesh, step.result());
      Collective(step, mesh, tiles);
      if (step.kind() != v1::Step::RESHAPE) {
        EXPECT_LE(LargestOf(tiles) * element_bytes_, limit_bytes_);
        peak_bytes_ = std::max(peak_bytes_, LargestOf(tiles) * element_bytes_);
      }
    } else {
      EXPECT_EQ(step.kind(), v1::Step::RESHAPE);
    }
    double most = 0;
    for (const auto& [device, elements] : received_) most = std::max(most, elements);
    received_bytes_ += most * element_bytes_;
  }

  void Collective(const v1::Step& step, const v1::Mesh& mesh,
                  const std::map<int, Elements>& tiles) {
    std::map<int, Buffer> next;  // A device outside the mesh has no more part in the plan.
    if (step.kind() == v1::Step::PERMUTE) {
      ASSERT_EQ(std::set(step.sources().begin(), step.sources().end()).size(), tiles.size());
      auto source = step.sources().begin();
      for (const MeshPoint& point : PointsOf(mesh)) {
        next[point.device] = buffers_[*source];
        if (*source++ != point.device) received_[point.device] = next[point.device].size();
      }
    } else if (step.kind() == v1::Step::RESHAPE) {
      for (const auto& [device, tile] : tiles) next[device] = buffers_[device];
    } else {
      const bool local = step.kind() == v1::Step::SLICE;
      for (const std::vector<int>& group : GroupsOf(mesh, local ? AxisNames() : step.axes())) {
        RunGroup(step.kind(), group, tiles, next);
      }
    }
    for (const auto& [device, tile] : tiles) ASSERT_EQ(KeysOf(next[device]), tile) << device;
    buffers_ = std::move(next);
  }

  void RunGroup(v1::Step::Kind kind, const std::vector<int>& group,
                const std::map<int, Elements>& tiles, std::map<int, Buffer>& next) {
    const bool adds = kind == v1::Step::REDUCE_SCATTER || kind == v1::Step::ALL_REDUCE;
    if (adds) {
      ASSERT_EQ(element_bytes_, BytesOf(move_.dtype())) << "terms are cast before they are added";
    }
    Buffer pool;
    for (const int device : group) {
      ASSERT_TRUE(!adds || KeysOf(buffers_[device]) == KeysOf(buffers_[group[0]]));
      for (const auto& [element, value] : buffers_[device]) {
        ASSERT_TRUE(adds || !pool.contains(element)) << "the inputs overlap";
        pool[element] += value;
      }
    }
    const auto members = static_cast<double>(group.size());
    size_t handed_out = 0;
    for (const int device : group) {
      double lacking = 0;
      for (const int64_t element : tiles.at(device)) {
        ASSERT_TRUE(pool.contains(element)) << "the group lacks element " << element;
        next[device][element] = pool[element];
        lacking += buffers_[device].contains(element) ? 0 : 1;
      }
      const double ring = static_cast<double>(buffers_[device].size()) * (members - 1) / members;
      const auto kept = static_cast<double>(next[device].size());
      received_[device] = kind == v1::Step::ALL_REDUCE       ? 2 * ring
                          : kind == v1::Step::REDUCE_SCATTER ? kept * (members - 1)
                          : kind == v1::Step::ALL_TO_ALL     ? std::max(ring, lacking)
                                                             : lacking;
      handed_out += next[device].size();
    }
    if (kind == v1::Step::SLICE) return;
    const bool to_all = kind == v1::Step::ALL_GATHER || kind == v1::Step::ALL_REDUCE;
    ASSERT_EQ(handed_out, pool.size() * (to_all ? group.size() : 1));
  }

  void Exchange(const v1::Step& step) {
    std::map<int, Buffer> before = buffers_;
    for (const v1::Transfer& transfer : step.transfers()) {
      const int host = transfer.receiver() / host_size_;
      const bool crosses = transfer.has_sender() && transfer.sender() / host_size_ != host;
      ASSERT_TRUE(transfer.has_sender() || request_.has_fallback());
      for (const int64_t element : ElementsOf(shape_, transfer)) {
        ASSERT_TRUE(!transfer.has_sender() || before[transfer.sender()].contains(element));
        const uint64_t value =
            transfer.has_sender() ? before[transfer.sender()][element] : Saved(element);
        buffers_[transfer.receiver()][element] = value;
        ++received_[transfer.receiver()];
        if (crosses) crossing_bytes_ += element_bytes_;
        if (crosses || !transfer.has_sender()) {
          ASSERT_TRUE(imports_.emplace(host, element, value).second) << "twice into host " << host;
        }
      }
    }
  }

  void ExpectTarget(const std::map<int, Elements>& goal, const v1::Mesh& mesh,
                    const AxisNames& zero_axes, bool may_hold_more) {
    std::set<int> zeroed;
    for (const std::vector<int>& group : GroupsOf(mesh, zero_axes)) {
      zeroed.insert(group.begin() + 1, group.end());
    }
    for (const std::vector<int>& group : GroupsOf(mesh, move_.target().partial())) {
      if (!goal.contains(group[0])) continue;
      Buffer sums;
      for (const int device : group) {
        if (zeroed.contains(device)) continue;
        ASSERT_TRUE(may_hold_more || KeysOf(buffers_[device]) == goal.at(device)) << device;
        for (const int64_t element : goal.at(device)) {
          ASSERT_TRUE(buffers_[device].contains(element)) << device << " lacks " << element;
          sums[element] += buffers_[device][element];
        }
      }
      for (const int64_t element : goal.at(group[0])) {
        ASSERT_EQ(sums[element], rolled_back_ ? Saved(element) : Live(element))
            << "element " << element << " on device " << group[0];
      }
    }
  }

  const v1::RedistributeRequest& request_;
  const v1::Move& move_;
  int terms_ = 1;
  int host_size_ = 1 << 30;
  bool loses_data_ = false;
  bool rolled_back_ = false;
  double limit_bytes_ = 0;

  Lengths shape_;
  std::map<int, Buffer> buffers_;
  double element_bytes_ = 0;
  std::map<int, double> received_;  // Elements, in this step.
  std::set<std::tuple<int, int64_t, uint64_t>> imports_;
  double received_bytes_ = 0;
  double crossing_bytes_ = 0;
  double peak_bytes_ = 0;
};

}  // namespace

bool LosesData(const v1::RedistributeRequest& request, const v1::Move& move) {
  return Machine(request, move).loses_data();
}

void ExpectPlansWork(const v1::RedistributeRequest& request,
                     const v1::RedistributeResponse& response) {
  const bool rolled_back = request.has_fallback() && !request.fallback().same_step() &&
                           std::ranges::any_of(request.tensors(), [&](const v1::Move& move) {
                             return LosesData(request, move);
                           });
  for (const v1::Move& move : request.tensors()) {
    SCOPED_TRACE(move.name());
    int plans = 0;
    for (const v1::TensorPlan& plan : response.plans()) {
      if (std::ranges::count(plan.tensors(), move.name()) == 0) continue;
      ++plans;
      Machine(request, move).Run(plan, rolled_back);
    }
    EXPECT_EQ(plans, 1);
  }
  EXPECT_LE(response.cost().floor_bytes(), response.cost().received_bytes());
}

}  // namespace shardplan
