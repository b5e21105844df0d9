#include "core/base/cancellation.h"

#include <utility>

namespace shardplan {
namespace {

thread_local const Cancellation* cancellation_in_scope = nullptr;

}  // namespace

CancellationScope::CancellationScope(const Cancellation& cancellation)
    : outer_(std::exchange(cancellation_in_scope, &cancellation)) {}

CancellationScope::~CancellationScope() { cancellation_in_scope = outer_; }

void UnwindIfCancelled() {
  if (cancellation_in_scope != nullptr && cancellation_in_scope->cancelled()) {
    throw CancellationScope::Unwinding();
  }
}

}  // namespace shardplan
