// The native front: the cache, the pool and the queue of the launch path, and torch's hooks for a device.
// It replays what Python has planned, and knows no operator, kernel or tile. Whatever is unusual goes to Python.
//
// One translation unit, because most of the build's time goes into torch's headers. This file holds what Python calls
// through ctypes, where nothing may throw; torch_bridge/native/library.py has the other side.
#include "autocast.h"
#include "cache.h"
#include "device.h"

#ifdef _WIN32
#define CLGEN_EXPORT extern "C" __declspec(dllexport)
#else
#define CLGEN_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace clgen {

// Registrations last as long as these do.
template <c10::DispatchKey key>
torch::Library& aten_library() {
  static auto* library = new torch::Library(torch::Library::IMPL, "aten", key, __FILE__, __LINE__);
  return *library;
}

template <class Kernel, class... Arguments>
torch::CppFunction boxed(Arguments... arguments) {
  return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Kernel>(arguments...));
}

TORCH_LIBRARY(clgen_native, library) {
  constexpr auto here = c10::DispatchKey::CPU;  // Python calls these past the dispatcher, so that no mode sees them
  library.def("host(int request, int first, int second, int third) -> int");
  library.def("dtype_code(ScalarType dtype) -> int");
  library.def("empty(int[] size, int[] stride, ScalarType dtype) -> Tensor");
  library.def("learn_and_replay(str description) -> Any");
  library.def("find_graph(Tensor?[] tensors, Tensor[] words, str rest) -> bool");
  library.def("replay_graph() -> Any");
  library.impl("dtype_code", torch::dispatch(here, [](at::ScalarType dtype) { return static_cast<int64_t>(dtype); }));
  library.impl("empty", torch::dispatch(here, &new_tensor));
  library.impl("learn_and_replay",
               torch::dispatch(here, torch::CppFunction::makeFromBoxedFunction<&learn_and_replay>()));
  library.impl("find_graph", torch::dispatch(here, torch::CppFunction::makeFromBoxedFunction<&find_graph>()));
  library.impl("replay_graph", torch::dispatch(here, torch::CppFunction::makeFromBoxedFunction<&replay_graph>()));
}

CLGEN_EXPORT void clgen_register_device() {
  c10::SetAllocator(DEVICE, new DeviceAllocator);
  c10::impl::DeviceGuardImplRegistrar(DEVICE, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  register_primitives(aten_library<c10::DispatchKey::PrivateUse1>());
}

// A name without a namespace is aten's.
CLGEN_EXPORT void clgen_serve(const char* name, bool above_autograd) {
  const char* end = std::strstr(name, "::");
  const auto key = above_autograd ? c10::DispatchKey::AutogradPrivateUse1 : c10::DispatchKey::PrivateUse1;
  auto* library =
      new torch::Library(torch::Library::IMPL, end ? std::string(name, end) : "aten", key, __FILE__, __LINE__);
  library->impl(name, boxed<CachedKernel>(above_autograd));
}

CLGEN_EXPORT void clgen_autocast(const char* name, int64_t rule, int64_t dtype_position) {
  aten_library<c10::DispatchKey::AutocastPrivateUse1>().impl(name,
                                                             boxed<CastingKernel>(CastRule(rule), dtype_position));
}

CLGEN_EXPORT void clgen_clear_casts() { casts.clear(); }

CLGEN_EXPORT void clgen_select(int64_t index) { current_index = static_cast<c10::DeviceIndex>(index); }

CLGEN_EXPORT void clgen_open(const Setup* given) {
  if (is_open) return;
  setup = *given;
  pool.open();
  queue.open();
  is_open = true;
}

CLGEN_EXPORT void clgen_close() { queue.close(); }

CLGEN_EXPORT void clgen_disable_after_fork() { is_forked = true, is_open = false; }

CLGEN_EXPORT void clgen_collect(bool is_on) { next_phantom = is_on ? setup.handles : 0; }

CLGEN_EXPORT Kernel* clgen_kernel(Handle handle, const char* name) { return new Kernel{handle, name, {}, 0}; }

// Gives the position of an address that cannot be used, or -1.
CLGEN_EXPORT int64_t clgen_launch(const char* plan, const uint64_t* addresses, int64_t address_count,
                                  const char* values, int64_t value_count) {
  Reader reader{plan};
  Record record{read_plan(reader)};
  record.values.resize(value_count);
  std::memcpy(record.values.data(), values, value_count * sizeof(Value));
  const int64_t bad = pool.resolve({addresses, static_cast<size_t>(address_count)}, record);
  if (bad < 0) queue.push(std::move(record));
  return bad;
}

// Gives the code of a launch that has failed since the last call, or 0.
CLGEN_EXPORT int64_t clgen_drain(const char** kernel, const char** operation) {
  thread_local Failure failure;
  queue.drain();
  failure = queue.take_failure();
  *kernel = failure.kernel.c_str(), *operation = failure.operation.c_str();
  return failure.code;
}

CLGEN_EXPORT void clgen_learn_graph(const char* description) {
  if (missed_graph) cache.learn(*missed_graph, description);
}

CLGEN_EXPORT void clgen_forget() { cache.forget(); }

CLGEN_EXPORT void clgen_draw(c10::GeneratorImpl* generator, uint64_t* seed_and_offset) {
  static_cast<Generator*>(generator)->draw(seed_and_offset);
}

CLGEN_EXPORT void clgen_set_default_generator(c10::GeneratorImpl* generator) {
  default_generator = at::Generator(c10::intrusive_ptr<c10::GeneratorImpl>::reclaim_copy(generator));
}

CLGEN_EXPORT Handle clgen_buffer(uint64_t handle) { return pool.buffer(handle); }

CLGEN_EXPORT void clgen_statistics(Statistics* out) { *out = pool.statistics(); }

CLGEN_EXPORT void clgen_reset_peaks() { pool.reset_peaks(); }

CLGEN_EXPORT void clgen_reset_counts() { pool.reset_counts(); }

CLGEN_EXPORT void clgen_set_limit(int64_t bytes) { pool.set_limit(bytes); }

CLGEN_EXPORT void clgen_shrink_cache(int64_t limit) { pool.shrink_cache(limit); }

CLGEN_EXPORT void* clgen_take_unpinned() { return pinned.take_freed(); }

}  // namespace clgen
