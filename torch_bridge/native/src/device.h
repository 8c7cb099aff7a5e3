// What torch asks of any device: a guard, events, hooks, and the operators that only make or read a tensor.
#pragma once

#include <ATen/Context.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

#include "generator.h"
#include "pinned.h"
#include "pool.h"

namespace clgen {

// A process has one device and one queue, so there is nothing to switch.
struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return DEVICE; }
  c10::Device exchangeDevice(c10::Device) const override { return current_device(); }
  c10::Device getDevice() const override { return current_device(); }
  void setDevice(c10::Device) const override {}
  void uncheckedSetDevice(c10::Device) const noexcept override {}
  // Autograd starts a thread for each, after which a forked child can run no backward pass, even on the CPU.
  c10::DeviceIndex deviceCount() const noexcept override { return is_open ? current_index + 1 : 0; }

  c10::Stream getStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, device.has_index() ? device : current_device());
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream getNewStream(c10::Device device, int) const override { return getStream(device); }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }
  bool queryStream(const c10::Stream&) const override { return ask_host(Request::is_idle); }
  void synchronizeStream(const c10::Stream&) const override { ask_host(Request::wait); }
  void synchronizeDevice(c10::DeviceIndex) const override { ask_host(Request::wait); }

  void record(void** event, const c10::Stream&, c10::DeviceIndex index, c10::EventFlag flag) const override {
    const auto marker = reinterpret_cast<Handle>(ask_host(Request::mark, flag == c10::EventFlag::BACKEND_DEFAULT));
    setup.retain_event(marker);
    destroyEvent(std::exchange(*event, marker), index);
  }

  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    if (event && !is_forked) setup.release_event(event);
  }

  void block(void*, const c10::Stream&) const override {}

  bool queryEvent(void* event) const override {
    constexpr uint32_t EXECUTION_STATUS = 0x11D3;
    Status status = 0;
    if (is_forked) ask_host(Request::wait);
    if (event) check(setup.event_info(event, EXECUTION_STATUS, sizeof status, &status, nullptr));
    check(std::min(status, 0));
    return status == 0;
  }

  void synchronizeEvent(void* event) const override {
    if (!queryEvent(event)) check(setup.wait_for_events(1, &event));
  }

  double elapsedTime(void* first, void* second, c10::DeviceIndex) const override {
    constexpr uint32_t COMMAND_END = 0x1283;
    int64_t ends[2];
    for (int at = 0; at < 2; at++) check(setup.event_time(at ? second : first, COMMAND_END, 8, &ends[at], nullptr));
    return 1e-6 * static_cast<double>(ask_host(Request::tick, ends[1] - ends[0]));
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  at::Device getDeviceFromPtr(void*) const override { return current_device(); }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex) const override { return default_generator; }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override { return at::make_generator<Generator>(index); }
  bool isPinnedPtr(const void* pointer) const override { return pinned.holds(pointer); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned; }

  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
    c10::DataPtr memory = bytes ? allocate(bytes) : unowned(setup.released_address);
    if (const size_t kept = std::min(bytes, storage.nbytes()))
      storage.allocator()->copy_data(memory.get(), storage.data(), kept);
    storage.set_data_ptr_noswap(std::move(memory));
    storage.set_nbytes(bytes);
  }
};

inline constexpr c10::DispatchKeySet DEVICE_KEYS(c10::DispatchKey::PrivateUse1);

inline at::Tensor new_tensor(c10::IntArrayRef shape, c10::IntArrayRef strides, at::ScalarType dtype) {
  return at::detail::empty_strided_generic(shape, strides, c10::GetAllocator(DEVICE), DEVICE_KEYS, dtype);
}

template <class... Arguments>
c10::IValue call_python_kernel(const char* name, const char* overload, const Arguments&... arguments) {
  torch::jit::Stack stack{c10::IValue(arguments)...};
  c10::Dispatcher::singleton().findSchemaOrThrow(name, overload).redispatchBoxed(PYTHON_KERNEL, &stack);
  return std::move(stack.back());
}

template <class T>
using Maybe = std::optional<T>;

// Python opens the device, refuses what it cannot hold, and fills new memory where torch asks for that.
inline bool is_plain_request(c10::IntArrayRef shape, at::ScalarType dtype, Maybe<at::Device> device, Maybe<bool> pins) {
  const bool is_here = !device || !device->has_index() || device->index() == current_index;
  const bool is_held = setup.has_float64 || (dtype != at::kDouble && dtype != at::kComplexDouble);
  return is_open && is_here && is_held && !pins.value_or(false) && !at::globalContext().deterministicAlgorithms() &&
         std::all_of(shape.begin(), shape.end(), [](int64_t size) { return size >= 0; });
}

inline at::Tensor empty(c10::IntArrayRef shape, Maybe<at::ScalarType> dtype, Maybe<at::Layout> layout,
                        Maybe<at::Device> device, Maybe<bool> pins, Maybe<at::MemoryFormat> format) {
  if (!is_plain_request(shape, c10::dtype_or_default(dtype), device, pins)) {
    return call_python_kernel("aten::empty", "memory_format", shape, dtype, layout, device, pins, format).toTensor();
  }
  return at::detail::empty_generic(shape, c10::GetAllocator(DEVICE), DEVICE_KEYS, c10::dtype_or_default(dtype), format);
}

inline at::Tensor empty_strided(c10::IntArrayRef shape, c10::IntArrayRef strides, Maybe<at::ScalarType> dtype,
                                Maybe<at::Layout> layout, Maybe<at::Device> device, Maybe<bool> pins) {
  const bool go_forward = std::all_of(strides.begin(), strides.end(), [](int64_t stride) { return stride >= 0; });
  if (!go_forward || !is_plain_request(shape, c10::dtype_or_default(dtype), device, pins)) {
    return call_python_kernel("aten::empty_strided", "", shape, strides, dtype, layout, device, pins).toTensor();
  }
  return new_tensor(shape, strides, c10::dtype_or_default(dtype));
}

// Whether the value was read with nothing to report. If not, Python reads it again, and reports.
inline bool read_quietly(const at::Tensor& tensor, void* value) {
  if (!runs_unseen() || !tensor.numel() || tensor.is_conj() || tensor.is_neg()) return false;
  const auto address = reinterpret_cast<uint64_t>(tensor.const_data_ptr());
  const Handle buffer = address > OFFSET_MASK ? pool.buffer(address >> OFFSET_BITS) : nullptr;
  if (!buffer) return false;
  const bool can_fault = setup.flags->can_fault.exchange(false);
  setup.flags->has_new_work = false;
  queue.drain();
  thread_local uint32_t fault;  // not on the stack, because a read that fails may leave the other in flight
  Status status =
      can_fault ? setup.enqueue_read(setup.queue, setup.fault_word, 0, 0, sizeof fault, &fault, 0, nullptr, nullptr)
                : 0;
  if (!status)
    status = setup.enqueue_read(setup.queue, buffer, 1, address & OFFSET_MASK, tensor.itemsize(), value, 0, nullptr,
                                nullptr);
  if (!status && !(can_fault && fault) && !queue.has_failed()) return true;
  if (can_fault) setup.flags->can_fault = true;
  return false;
}

inline at::Scalar item(const at::Tensor& tensor) {
  const at::Tensor host = at::detail::empty_cpu({}, tensor.scalar_type());
  if (read_quietly(tensor, host.mutable_data_ptr())) return host.item();
  return call_python_kernel("aten::_local_scalar_dense", "", tensor).toScalar();
}

// torch composes all other views from these, which touch no memory.
inline void register_primitives(torch::Library& library) {
  library.impl("empty.memory_format", &empty);
  library.impl("empty_strided", &empty_strided);
  library.impl("_local_scalar_dense", &item);
  library.impl("as_strided", &at::native::as_strided_tensorimpl);
  library.impl("view", &at::native::view);
  library.impl("_reshape_alias", &at::native::_reshape_alias);
  library.impl("unfold", &at::native::unfold);
  library.impl("view_as_real", &at::native::view_as_real);
  library.impl("view_as_complex", &at::native::view_as_complex);
  library.impl("is_set_to", &at::native::is_set_to);
}

}  // namespace clgen
