// Host memory that the driver has pinned.
#pragma once

#include <map>
#include <mutex>

#include "driver.h"

namespace clgen {

// Python finds the memory and keeps it for reuse. It learns of what has been freed when it is next asked.
class PinnedAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    char* const start = bytes && !is_forked ? reinterpret_cast<char*>(ask_host(Request::pin, bytes)) : nullptr;
    if (!start) return c10::GetAllocator(c10::kCPU)->allocate(bytes);
    std::lock_guard lock(mutex_);
    ends_[start] = start + bytes;
    return {start, start, &free, c10::kCPU};
  }

  void copy_data(void* target, const void* source, size_t bytes) const override { std::memcpy(target, source, bytes); }

  bool holds(const void* pointer) {
    if (is_forked) return false;
    std::lock_guard lock(mutex_);
    const auto after = ends_.upper_bound(static_cast<const char*>(pointer));
    return after != ends_.begin() && pointer < std::prev(after)->second;
  }

  void* take_freed() {
    std::lock_guard lock(mutex_);
    if (freed_.empty()) return nullptr;
    void* const start = freed_.back();
    freed_.pop_back();
    return start;
  }

 private:
  static void free(void* start);

  std::mutex mutex_;
  std::map<const char*, const char*> ends_;  // of the memory in use, by its start
  std::vector<void*> freed_;
};

inline PinnedAllocator& pinned = *new PinnedAllocator;

inline void PinnedAllocator::free(void* start) {
  if (is_forked) return;
  std::lock_guard lock(pinned.mutex_);
  pinned.ends_.erase(static_cast<const char*>(start));
  pinned.freed_.push_back(start);
}

}  // namespace clgen
