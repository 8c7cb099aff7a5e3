// What the front is given: OpenCL's functions, the open device, and a way to ask Python.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace clgen {

constexpr auto DEVICE = c10::DeviceType::PrivateUse1;
// The key under which Python's kernel of an operator waits, when the front has taken its place.
constexpr c10::DispatchKeySet PYTHON_KERNEL(c10::DispatchKey::PrivateUse3);

// An address is (handle << OFFSET_BITS) + byte offset.
constexpr int OFFSET_BITS = 40;
constexpr uint64_t OFFSET_MASK = (uint64_t{1} << OFFSET_BITS) - 1;

using Handle = void*;  // any object of OpenCL
using Status = int32_t;

// Shared with clgen.runtime.queue.Flags.
struct Flags {
  std::atomic<bool> holds, is_watched, can_fault, has_new_work;
};
static_assert(sizeof(Flags) == 4);

// Every field is eight bytes, in the order of torch_bridge.native.runtime.
struct Setup {
  Status (*set_argument)(Handle, uint32_t, size_t, const void*);
  Status (*enqueue_kernel)(Handle, Handle, uint32_t, const size_t*, const size_t*, const size_t*, uint32_t, Handle*,
                           Handle*);
  Status (*enqueue_read)(Handle, Handle, uint32_t, size_t, size_t, void*, uint32_t, Handle*, Handle*);
  Status (*enqueue_fill)(Handle, Handle, const void*, size_t, size_t, size_t, uint32_t, Handle*, Handle*);
  Status (*flush)(Handle);
  Handle (*create_buffer)(Handle, uint64_t, size_t, void*, Status*);
  Status (*release_buffer)(Handle);
  Status (*wait_for_events)(uint32_t, const Handle*);
  Status (*event_info)(Handle, uint32_t, size_t, void*, size_t*);
  Status (*event_time)(Handle, uint32_t, size_t, void*, size_t*);
  Status (*retain_event)(Handle);
  Status (*release_event)(Handle);
  Handle context, queue, fault_word, empty_buffer;
  Flags* flags;
  int64_t has_thread, has_float64, largest_buffer, memory_limit, shared_room, handles, released_address;
  int64_t granule, larger_classes, cache_per_peak, cache_floor, smallest_growing, largest_growing, launches_ahead,
      most_held;
};

inline Setup setup;
inline std::atomic<bool> is_open, is_forked;
inline std::atomic<c10::DeviceIndex> current_index;
// Not zero while this thread collects a graph's launches: the next handle of a tensor that gets no memory.
inline thread_local uint64_t next_phantom;

// Whether nobody needs Python to see this thread's calls.
inline bool runs_unseen() { return is_open && !setup.flags->is_watched && !setup.flags->holds && !next_phantom; }

// In the order of torch_bridge.native.host.REQUESTS.
enum class Request { open, settle, wait, is_idle, mark, copy, reclaim, refuse_memory, refuse_address, fail, pin, tick };

// Python's exceptions pass through. No lock may be held, since the call waits for the interpreter.
inline int64_t ask_host(Request request, int64_t first = 0, int64_t second = 0, int64_t third = 0) {
  static const auto host = c10::Dispatcher::singleton().findSchemaOrThrow("clgen_native::host", "");
  torch::jit::Stack stack{static_cast<int64_t>(request), first, second, third};
  host.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  return stack.back().toInt();
}

inline void check(Status status) {
  if (status) ask_host(Request::fail, status);
}

inline at::Tensor owned(c10::TensorImpl* impl) {
  return at::Tensor(c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(impl));
}

// Reads what torch_bridge.native.encoding has written: words, and counted lists and texts.
struct Reader {
  const char* at;

  int64_t word() {
    int64_t value;
    std::memcpy(&value, at, sizeof value);
    at += sizeof value;
    return value;
  }

  std::string_view text() {
    const size_t size = word();
    at += size;
    return {at - size, size};
  }

  template <class Read>
  auto list(Read read) {
    std::vector<decltype(read())> items;
    const int64_t count = word();
    items.reserve(count);
    for (int64_t item = 0; item < count; item++) items.push_back(read());
    return items;
  }

  std::vector<int64_t> words() {
    return list([this] { return word(); });
  }
};

}  // namespace clgen
