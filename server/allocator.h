// All that the server assumes of glibc's allocator. Linking this replaces operator new.
#pragma once

#include <cstdint>

#include "server/resources.h"

namespace shardplan::server {

// Call before any thread starts.
void TuneAllocator(const Resources& resources);

// Call after work that held `peak_bytes` has freed them.
void ReturnFreedMemory(int64_t peak_bytes);

// While it lives, sees what its thread allocates and frees through operator new. One to a thread.
class AllocationWatcher {
 public:
  AllocationWatcher();
  AllocationWatcher(const AllocationWatcher&) = delete;
  AllocationWatcher& operator=(const AllocationWatcher&) = delete;
  virtual ~AllocationWatcher();

  // Neither may allocate. False makes the allocation fail.
  virtual bool Allocating(int64_t bytes) = 0;
  virtual void Freed(int64_t bytes) = 0;
};

}  // namespace shardplan::server
