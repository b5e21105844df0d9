#include "server/allocator.h"

#include <malloc.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace shardplan::server {
namespace {

constexpr int kMebibyte = 1 << 20;
constexpr int kKeptBytes = 64 * kMebibyte;  // By each arena, between calls.
constexpr int kArenasPerCore = 4;

thread_local AllocationWatcher* watcher = nullptr;

}  // namespace

void TuneAllocator(const Resources& resources) {
  // By default glibc maps and unmaps a search's arrays afresh for each call, which takes a quarter
  // of the time of a mid-sized one.
  mallopt(M_MMAP_THRESHOLD, kKeptBytes / 2);
  mallopt(M_TOP_PAD, kKeptBytes / 4);
  mallopt(M_TRIM_THRESHOLD, kKeptBytes);
  // What the arenas keep must be a small share of the whole, and not grow with gRPC's threads.
  mallopt(M_ARENA_MAX, std::clamp<int64_t>(resources.memory_bytes / kKeptBytes / 8, 1,
                                           kArenasPerCore * resources.cores));
}

// Freed memory stays with its thread's arena, so each thread's peak would add up.
void ReturnFreedMemory(int64_t peak_bytes) {
  if (peak_bytes > kKeptBytes) malloc_trim(0);
}

AllocationWatcher::AllocationWatcher() { watcher = this; }

AllocationWatcher::~AllocationWatcher() { watcher = nullptr; }

}  // namespace shardplan::server

// The standard library's forms for arrays call these.
void* operator new(size_t bytes, const std::nothrow_t& /*unused*/) noexcept {
  using shardplan::server::watcher;
  void* block = std::malloc(bytes);
  if (watcher == nullptr || watcher->Allocating(malloc_usable_size(block))) return block;
  std::free(block);
  return nullptr;
}

void* operator new(size_t bytes) {
  void* block = operator new(bytes, std::nothrow);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void operator delete(void* block) noexcept {
  using shardplan::server::watcher;
  if (watcher != nullptr) watcher->Freed(malloc_usable_size(block));
  std::free(block);
}

void operator delete(void* block, size_t /*bytes*/) noexcept { operator delete(block); }
