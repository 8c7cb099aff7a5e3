// Launches on their way to the driver. On a GPU a thread takes them there, so that the driver's time overlaps Python's.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "driver.h"

namespace clgen {

// One for each source. It remembers its arguments, since a driver takes time for each that is set.
struct Kernel {
  Handle handle;
  std::string name;
  std::vector<std::string> arguments;
  uint64_t releases;  // of buffers, when those were set: a new buffer may have an old one's handle

  Status set(uint32_t parameter, const void* bytes, size_t size) {
    if (parameter >= arguments.size()) arguments.resize(parameter + 1);
    const std::string_view value(static_cast<const char*>(bytes), size);
    if (arguments[parameter] == value) return 0;
    const Status status = setup.set_argument(handle, parameter, size, bytes);
    arguments[parameter] = status ? std::string_view() : value;
    return status;
  }
};

struct Argument {
  enum Kind : int64_t { constant, buffer, scalar, fault, offset } kind;
  int64_t target;       // a parameter, or where a value starts in the launch's struct
  int64_t index, size;  // a constant's start, a pointer's place or a scalar's value; and its bytes or item size
};

struct Launch {
  Kernel* kernel;
  std::vector<int64_t> groups;
  size_t group_size;
  int64_t milliseconds;
  size_t struct_bytes;  // of the first parameter, if that holds all the values
  std::vector<Argument> arguments;
};

struct Plan {
  std::string operation, constants;
  std::vector<Launch> launches;
  bool can_fault = false;
};

inline std::shared_ptr<const Plan> read_plan(Reader& reader) {
  auto plan = std::make_shared<Plan>();
  plan->operation = reader.text();
  plan->constants = reader.text();
  plan->launches = reader.list([&] {
    Launch launch{reinterpret_cast<Kernel*>(reader.word()), reader.words(),
                  static_cast<size_t>(reader.word()),       reader.word(),
                  static_cast<size_t>(reader.word()),       {}};
    launch.arguments = reader.list(
        [&] { return Argument{Argument::Kind(reader.word()), reader.word(), reader.word(), reader.word()}; });
    for (const Argument& argument : launch.arguments) plan->can_fault |= argument.kind == Argument::fault;
    return launch;
  });
  return plan;
}

using Value = std::array<char, 16>;  // a scalar as a kernel takes it

struct Place {
  Handle buffer;
  uint64_t offset;
};

// A plan with its arguments. Without a plan, it gives its places' buffers back to the driver.
struct Record {
  std::shared_ptr<const Plan> plan;
  c10::SmallVector<Place, 8> places{};
  c10::SmallVector<Value, 4> values{};
};

struct Failure {
  Status code = 0;
  std::string kernel, operation;
};

// Serves in order of arrival, so that a thread that locks again at once cannot keep another out.
class TicketLock {
 public:
  void lock() {
    for (const uint32_t ticket = next_++; serving_ != ticket;) std::this_thread::yield();
  }

  void unlock() { serving_++; }

 private:
  std::atomic<uint32_t> next_ = 0, serving_ = 0;
};

class Queue {
 public:
  void open() {
    is_threaded_ = setup.has_thread != 0;
    if (is_threaded_) thread_ = std::thread([this] { work(); });
  }

  // Drivers crash when they are unloaded under a running thread. Later launches are enqueued by their callers.
  void close() {
    {
      std::lock_guard lock(mutex_);
      is_threaded_ = false;
    }
    has_work_.notify_one();
    if (thread_.joinable()) thread_.join();
    feed();
  }

  void push(Record&& record) {
    const bool can_fault = record.plan && record.plan->can_fault;
    bool wakes;
    {
      std::lock_guard lock(mutex_);
      waiting_.push_back(std::move(record));
      pushed_++;
      wakes = std::exchange(is_asleep_, false);
    }
    if (can_fault) setup.flags->can_fault = true;
    setup.flags->has_new_work.store(true, std::memory_order_relaxed);
    if (wakes) has_work_.notify_one();
    if (!is_threaded_ || static_cast<int64_t>(pushed_ - fed_) > setup.most_held) feed();
  }

  // Returns once the driver has all that was pushed. The thread then leaves it to the caller until the next push.
  void drain() {
    const uint64_t wanted = pushed_;
    if (!spin_until([&] { return fed_ >= wanted; })) feed();
    if (is_threaded_) flush();
  }

  // Gives what `call` gives. When two threads meet in one of its queues, NVIDIA's driver polls that from a third
  // for 60 ms, and meanwhile every launch takes up to half as long again.
  template <class Call>
  Status alone(Call call) {
    std::lock_guard turn(driver_);
    return call();
  }

  bool has_failed() const { return has_failed_; }

  Failure take_failure() {
    std::lock_guard lock(mutex_);
    has_failed_ = false;
    return std::exchange(failure_, {});
  }

 private:
  // Waking a thread costs more than several launches, and those of a model's step come closer together than this.
  static constexpr std::chrono::microseconds SPIN{300};
  // Some drivers start nothing until they are flushed, but each flush and event costs NVIDIA's several launches.
  static constexpr std::chrono::microseconds FLUSH_INTERVAL{1000};
  static constexpr int64_t LAUNCHES_PER_CHECKPOINT = 128;
  static constexpr int64_t MILLISECONDS_PER_FLUSH = 32;  // a watchdog times all that is submitted together

  template <class Condition>
  static bool spin_until(Condition is_met) {
    if (is_met()) return true;
    for (const auto end = std::chrono::steady_clock::now() + SPIN; std::chrono::steady_clock::now() < end;) {
      if (is_met()) return true;
      std::this_thread::yield();
    }
    return false;
  }

  void work() {
    while (is_threaded_) {
      if (spin_until([this] { return fed_ != pushed_; })) {
        feed();
        continue;
      }
      flush();
      std::unique_lock lock(mutex_);
      is_asleep_ = waiting_.empty();
      has_work_.wait(lock, [this] { return !is_asleep_ || !is_threaded_; });
    }
  }

  Status flush() {
    return alone([this] {
      const Status status = is_flushed_ ? 0 : setup.flush(setup.queue);
      is_flushed_ = !status;
      return status;
    });
  }

  void feed() {
    std::lock_guard feeding(feeding_);
    {
      std::lock_guard lock(mutex_);
      taken_.swap(waiting_);
    }
    for (const Record& record : taken_) {
      record.plan ? enqueue(record) : release(record);
      fed_++;
    }
    taken_.clear();
  }

  void release(const Record& record) {
    for (const Place& place : record.places) setup.release_buffer(place.buffer);
    releases_++;
  }

  void enqueue(const Record& record) {
    for (const Launch& launch : record.plan->launches) {
      Status status = bind(launch, record);
      if (!status) status = start(launch);
      if (status) {
        std::lock_guard lock(mutex_);
        if (!has_failed_.exchange(true)) failure_ = {status, launch.kernel->name, record.plan->operation};
        return;
      }
    }
  }

  Status bind(const Launch& launch, const Record& record) {
    Kernel& kernel = *launch.kernel;
    if (std::exchange(kernel.releases, releases_) != releases_) kernel.arguments.clear();
    fields_.assign(launch.struct_bytes, 0);
    const auto set_value = [&](int64_t target, const void* bytes, size_t size) -> Status {
      if (fields_.empty()) return kernel.set(target, bytes, size);
      std::memcpy(&fields_[target], bytes, size);
      return 0;
    };
    for (const auto& [kind, target, index, size] : launch.arguments) {
      Status status = 0;
      if (kind == Argument::buffer || kind == Argument::fault) {
        const Handle* buffer = kind == Argument::fault ? &setup.fault_word : &record.places[index].buffer;
        status = kernel.set(target, buffer, sizeof(Handle));
      } else if (kind == Argument::offset) {
        const uint64_t elements = record.places[index].offset / size;
        status = set_value(target, &elements, sizeof elements);
      } else {
        const char* bytes = kind == Argument::scalar ? record.values[index].data() : &record.plan->constants[index];
        status = set_value(target, bytes, size);
      }
      if (status) return status;
    }
    return fields_.empty() ? 0 : kernel.set(0, fields_.data(), fields_.size());
  }

  // Submits the launches often enough to keep the device busy, and now and then waits if that is far behind.
  Status start(const Launch& launch) {
    size_t global[3], local[3] = {launch.group_size, 1, 1};
    const auto axes = static_cast<uint32_t>(launch.groups.size());
    for (uint32_t axis = 0; axis < axes; axis++) global[axis] = launch.groups[axis] * local[axis];
    const bool is_checkpoint = ++started_ % LAUNCHES_PER_CHECKPOINT == 0;
    Handle event = nullptr;
    Status status = alone([&] {
      is_flushed_ = false;
      return setup.enqueue_kernel(setup.queue, launch.kernel->handle, axes, nullptr, global, local, 0, nullptr,
                                  is_checkpoint ? &event : nullptr);
    });
    if (status) return status;
    if (is_checkpoint) checkpoints_.push_back(event);
    const bool is_due = is_checkpoint || (unflushed_milliseconds_ += launch.milliseconds) >= MILLISECONDS_PER_FLUSH;
    if (const auto now = std::chrono::steady_clock::now(); is_due || now - last_flush_ > FLUSH_INTERVAL) {
      last_flush_ = now, unflushed_milliseconds_ = 0;
      status = flush();
    }
    if (static_cast<int64_t>(checkpoints_.size()) * LAUNCHES_PER_CHECKPOINT > setup.launches_ahead) {
      setup.wait_for_events(1, &checkpoints_.front());  // a kernel's crash shows at the program's own next wait
      setup.release_event(checkpoints_.front());
      checkpoints_.pop_front();
    }
    return status;
  }

  std::mutex mutex_;
  std::vector<Record> waiting_;
  Failure failure_;
  bool is_asleep_ = false;
  std::condition_variable has_work_;
  std::atomic<bool> is_threaded_ = false, has_failed_ = false;
  std::atomic<uint64_t> pushed_ = 0, fed_ = 0;
  std::thread thread_;

  TicketLock driver_;
  bool is_flushed_ = true;

  std::mutex feeding_;  // its holder launches, and owns the kernels and the rest
  std::vector<Record> taken_;
  std::string fields_;
  std::deque<Handle> checkpoints_;
  std::chrono::steady_clock::time_point last_flush_;
  uint64_t releases_ = 0, started_ = 0;
  int64_t unflushed_milliseconds_ = 0;
};

// This and the other singletons are never destroyed: tensors may outlive the library's static objects.
inline Queue& queue = *new Queue;

}  // namespace clgen
