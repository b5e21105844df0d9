#include "core/base/cancellation.h"

#include <cstdint>

#include "core/base/index.h"
#include "gtest/gtest.h"

namespace shardplan {
namespace {

int32_t StepsOfALongPass() {
  using Id = Index<struct PassTag>;
  int32_t steps = 0;
  for (const Id id : IndexRange<Id>(100'000)) steps = id.value() + 1;
  return steps;
}

TEST(CancellationScopeTest, ALongPassUnwindsOnlyInTheScopeOfACancelledCall) {
  Cancellation cancellation;
  {
    const CancellationScope scope(cancellation);
    EXPECT_EQ(StepsOfALongPass(), 100'000);
    cancellation.Cancel();
    {
      const Cancellation other;
      const CancellationScope inner(other);
      EXPECT_EQ(StepsOfALongPass(), 100'000);
    }
    EXPECT_THROW(StepsOfALongPass(), CancellationScope::Unwinding);
  }
  EXPECT_EQ(StepsOfALongPass(), 100'000);
}

}  // namespace
}  // namespace shardplan
