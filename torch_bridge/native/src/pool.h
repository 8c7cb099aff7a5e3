// The device's memory, under the policy of clgen/runtime/pool.py.
#pragma once

#include <algorithm>
#include <bit>
#include <map>

#include "queue.h"

namespace clgen {

struct Statistics {
  int64_t allocated, peak_allocated, reserved, peak_reserved, created, released, retries, failures;
};

class Pool {
 public:
  void open() {
    limit_ = setup.memory_limit;
    blocks_.push_back({setup.empty_buffer, nullptr});
  }

  uint64_t allocate(int64_t bytes) {
    if (bytes <= setup.largest_buffer) {
      if (const uint64_t address = take(bytes)) return address;
      shrink_for(size_class(bytes));
      if (has_outgrown(size_class(bytes))) {
        if (const uint64_t address = create(class_above(bytes, setup.larger_classes - 1))) return address;
      }
      for (int attempt = 0; attempt < 3; attempt++) {
        if (attempt == 1) count(&Statistics::retries);
        if (attempt) ask_host(Request::reclaim, /*collects_garbage=*/attempt == 2);
        if (const uint64_t address = create(size_class(bytes))) return address;
      }
    }
    count(&Statistics::failures);
    return ask_host(Request::refuse_memory, bytes);
  }

  void free(uint64_t address) {
    if (is_forked) return;  // the lock's holder may be a thread that the child does not have
    report(address, -1);
    std::lock_guard lock(mutex_);
    FreeList& home = *blocks_[address >> OFFSET_BITS].home;
    books_.allocated -= home.size;
    home.last_used = books_.created;
    home.addresses.push_back(address);
  }

  // Tells torch's profiler of a buffer that has been taken, or with a sign of -1 is about to come back.
  void report(uint64_t address, int64_t sign) {
    if (!c10::memoryProfilingEnabled()) return;
    std::unique_lock lock(mutex_);
    const int64_t change = sign * blocks_[address >> OFFSET_BITS].home->size, reserved = books_.reserved;
    const int64_t allocated = books_.allocated + std::min<int64_t>(change, 0);
    lock.unlock();
    c10::reportMemoryUsageToProfiler(reinterpret_cast<void*>(address), change, allocated, reserved,
                                     {DEVICE, current_index});
  }

  // Gives the record its places. Returns the position of an address that a kernel cannot be given, or -1.
  int64_t resolve(c10::ArrayRef<uint64_t> addresses, Record& record) {
    {
      std::lock_guard lock(mutex_);
      for (const uint64_t address : addresses)
        record.places.push_back({find(address >> OFFSET_BITS), address & OFFSET_MASK});
    }
    for (const Launch& launch : record.plan->launches) {
      for (const auto& [kind, target, index, size] : launch.arguments) {
        if (kind != Argument::offset) continue;
        if (index >= static_cast<int64_t>(addresses.size())) return index;
        if (!record.places[index].buffer || record.places[index].offset & (size - 1)) return index;
      }
    }
    return -1;
  }

  Handle buffer(uint64_t handle) {
    std::lock_guard lock(mutex_);
    return find(handle);
  }

  // Releases cached buffers, from the size that has been idle longest. Launches that name them come first.
  void shrink_cache(int64_t limit) {
    Record released;
    {
      std::lock_guard lock(mutex_);
      if (books_.reserved - books_.allocated <= limit) return;
      std::vector<FreeList*> homes;
      for (auto& [size, home] : free_lists_) homes.push_back(&home);
      std::stable_sort(homes.begin(), homes.end(), [](auto* a, auto* b) { return a->last_used < b->last_used; });
      for (FreeList* home : homes) {
        for (; !home->addresses.empty() && books_.reserved - books_.allocated > limit; home->addresses.pop_back()) {
          const uint64_t handle = home->addresses.back() >> OFFSET_BITS;
          released.places.push_back({std::exchange(blocks_[handle].buffer, nullptr), 0});
          spare_handles_.push_back(handle);
          books_.reserved -= home->size;
          books_.released++;
        }
      }
    }
    queue.push(std::move(released));
  }

  Statistics statistics() {
    std::lock_guard lock(mutex_);
    return books_;
  }

  void reset_peaks() {
    std::lock_guard lock(mutex_);
    earlier_peak_ = std::max(earlier_peak_, books_.peak_allocated);
    books_.peak_allocated = books_.allocated, books_.peak_reserved = books_.reserved;
  }

  void reset_counts() {
    std::lock_guard lock(mutex_);
    books_.created = books_.released = books_.retries = books_.failures = 0;
  }

  void set_limit(int64_t bytes) { limit_ = bytes; }

 private:
  struct FreeList {
    int64_t size = 0, last_used = 0, outgrown = 0;
    std::vector<uint64_t> addresses;
  };

  struct Block {
    Handle buffer;
    FreeList* home;
  };

  static int64_t size_class(int64_t bytes) {
    const int64_t step = bytes <= 8 * setup.granule ? setup.granule : std::bit_floor(static_cast<uint64_t>(bytes)) >> 3;
    return std::min((bytes + step - 1) & -step, setup.largest_buffer);
  }

  static int64_t class_above(int64_t bytes, int64_t steps) {
    return steps ? class_above(size_class(bytes) + 1, steps - 1) : size_class(bytes);
  }

  bool has_outgrown(int64_t size) {
    std::lock_guard lock(mutex_);
    const auto below = free_lists_.find(size - (std::bit_floor(static_cast<uint64_t>(size - 1)) >> 3));
    if (size < setup.smallest_growing || size > setup.largest_growing || below == free_lists_.end()) return false;
    if (below->second.outgrown >= std::ssize(below->second.addresses)) return false;
    below->second.outgrown++;
    return true;
  }

  Handle find(uint64_t handle) const { return handle < blocks_.size() ? blocks_[handle].buffer : nullptr; }

  void count(int64_t Statistics::* events) {
    std::lock_guard lock(mutex_);
    books_.*events += 1;
  }

  void note_use(int64_t size) {
    books_.allocated += size;
    books_.peak_allocated = std::max(books_.peak_allocated, books_.allocated);
  }

  uint64_t take(int64_t bytes) {
    const int64_t largest = class_above(bytes, setup.larger_classes);
    std::lock_guard lock(mutex_);
    for (auto at = free_lists_.lower_bound(bytes); at != free_lists_.end() && at->first <= largest; ++at) {
      if (auto& addresses = at->second.addresses; !addresses.empty()) {
        const uint64_t address = addresses.back();
        addresses.pop_back();
        note_use(at->first);
        return address;
      }
    }
    return 0;
  }

  void shrink_for(int64_t size) {
    int64_t room;
    {
      std::lock_guard lock(mutex_);
      room = setup.cache_per_peak * std::max({earlier_peak_, books_.peak_allocated, books_.allocated + size});
      if (setup.shared_room) room = std::min(room, setup.shared_room) - books_.allocated - size;
    }
    shrink_cache(std::max(room, setup.cache_floor));
  }

  uint64_t create(int64_t size) {
    constexpr uint64_t READ_WRITE = 1;
    constexpr Status ALLOCATION_FAILURE = -4, OUT_OF_HOST_MEMORY = -6;  // and OUT_OF_RESOURCES between them
    std::unique_lock lock(mutex_);
    // Past the device's memory, some drivers page to the host or let the system kill the process.
    if (books_.reserved + size > limit_) return 0;
    Status status = 0;
    const Handle buffer = setup.create_buffer(setup.context, READ_WRITE, size, nullptr, &status);
    // Drivers allocate at first use. Using it now makes exhaustion show here, where it can be handled.
    const uint32_t zero = 0;
    const auto use = [&] {
      return setup.enqueue_fill(setup.queue, buffer, &zero, sizeof zero, 0, sizeof zero, 0, nullptr, nullptr);
    };
    if (!status) status = queue.alone(use);
    if (status) {
      lock.unlock();
      if (buffer) setup.release_buffer(buffer);
      if (status < OUT_OF_HOST_MEMORY || status > ALLOCATION_FAILURE) check(status);
      return 0;
    }
    if (spare_handles_.empty()) spare_handles_.push_back(blocks_.size()), blocks_.emplace_back();
    const uint64_t handle = spare_handles_.back();
    spare_handles_.pop_back();
    FreeList& home = free_lists_[size];
    home.size = size;
    blocks_[handle] = {buffer, &home};
    books_.created++;
    books_.reserved += size;
    books_.peak_reserved = std::max(books_.peak_reserved, books_.reserved);
    note_use(size);
    return handle << OFFSET_BITS;
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;  // by handle
  std::vector<uint64_t> spare_handles_;
  std::map<int64_t, FreeList> free_lists_;  // by size
  Statistics books_{};
  int64_t earlier_peak_ = 0;  // so that resetting the statistics does not shrink the cache
  std::atomic<int64_t> limit_ = 0;
};

inline Pool& pool = *new Pool;

inline c10::Device current_device() { return {DEVICE, current_index}; }

inline c10::DataPtr unowned(uint64_t address) { return {reinterpret_cast<void*>(address), current_device()}; }

inline c10::DataPtr allocate(size_t bytes) {
  if (!is_open) ask_host(Request::open, current_index);
  if (!bytes) return unowned(0);
  if (next_phantom) return unowned(next_phantom++ << OFFSET_BITS);
  void* const address = reinterpret_cast<void*>(pool.allocate(static_cast<int64_t>(bytes)));
  pool.report(reinterpret_cast<uint64_t>(address), 1);
  return {address, address, [](void* freed) { pool.free(reinterpret_cast<uint64_t>(freed)); }, current_device()};
}

struct DeviceAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override { return clgen::allocate(bytes); }

  void copy_data(void* target, const void* source, size_t bytes) const override {
    ask_host(Request::copy, reinterpret_cast<int64_t>(target), reinterpret_cast<int64_t>(source), bytes);
  }
};

}  // namespace clgen
