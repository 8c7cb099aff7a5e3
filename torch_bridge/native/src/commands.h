// A command list as torch_bridge.native.encoding describes it, and its replay.
#pragma once

#include "device.h"
#include "signature.h"

namespace clgen {

struct Layout {
  at::ScalarType dtype;
  std::vector<int64_t> shape, strides;
};

struct Buffer {
  int64_t bytes;  // negative for one that is a tensor
  Layout layout;
};

// Where a scalar comes from. Python has packed those that are fixed for the numbers which the list serves.
struct Source {
  enum Kind : int64_t { fixed, draw, as_integer, as_float, as_double } kind;
  int64_t index;  // among the draws' seeds and offsets, or among the numbers
  Value value;
};

struct Command {
  std::shared_ptr<const Plan> plan;
  std::vector<int64_t> places, sources, allocates, frees;  // a place is a slot and an offset
};

struct Result {
  enum Kind : int64_t { none, undefined, whole, view, host_scalar, integer, real, truth, list, tensor_list } kind;
  int64_t value = 0, offset = 0, marks = 0;  // the value is a slot, a source or a constant's bits
  Layout layout{};
  std::vector<Result> items{};
};

struct CommandList {
  std::vector<Buffer> buffers;
  std::vector<Command> commands;
  std::vector<Result> results;
  std::vector<int64_t> bumps;
  std::vector<int64_t> draws;  // the number that is each one's generator, or -1
  std::vector<Source> sources;
};

inline Layout read_layout(Reader& reader) { return {at::ScalarType(reader.word()), reader.words(), reader.words()}; }

inline Result read_result(Reader& reader) {
  Result result{Result::Kind(reader.word())};
  if (result.kind >= Result::list) {
    result.items = reader.list([&] { return read_result(reader); });
    return result;
  }
  result.value = reader.word();
  if (result.kind == Result::view)
    result.offset = reader.word(), result.marks = reader.word(), result.layout = read_layout(reader);
  return result;
}

// `own_numbers` has, for each number of Python's, its position among those of the signature.
inline CommandList read_list(Reader& reader, const std::vector<int64_t>& own_numbers) {
  CommandList list;
  list.buffers = reader.list([&] {
    const int64_t bytes = reader.word();
    return Buffer{bytes, bytes < 0 ? read_layout(reader) : Layout{}};
  });
  list.commands = reader.list(
      [&] { return Command{read_plan(reader), reader.words(), reader.words(), reader.words(), reader.words()}; });
  list.results = reader.list([&] { return read_result(reader); });
  list.bumps = reader.words();
  list.draws = reader.words();
  for (int64_t& generator : list.draws) generator = generator < 0 ? -1 : own_numbers[generator];
  list.sources = reader.list([&] {
    Source source{Source::Kind(reader.word()), reader.word(), {}};
    reader.text().copy(source.value.data(), source.value.size());
    if (source.kind >= Source::as_integer) source.index = own_numbers[source.index];
    return source;
  });
  return list;
}

class Replay {
 public:
  Replay(const CommandList& list, const Signature& call)
      : list_(list), numbers_(call.numbers), addresses_(call.addresses) {
    for (c10::TensorImpl* tensor : call.tensors) slots_.push_back({owned(tensor), {}});
    slots_.resize(slots_.size() + list.buffers.size());
    addresses_.resize(slots_.size());
  }

  // Appends the results.
  void run(torch::jit::Stack& stack) {
    for (const int64_t number : list_.draws) {
      auto* generator = number < 0 ? default_generator.unsafeGetGeneratorImpl()
                                   : reinterpret_cast<c10::GeneratorImpl*>(numbers_[number].bits[0]);
      drawn_.resize(drawn_.size() + 2);
      static_cast<Generator*>(generator)->draw(drawn_.end() - 2);
    }
    for (const int64_t slot : list_.bumps) {
      if (!slots_[slot].tensor.is_inference()) slots_[slot].tensor.unsafeGetTensorImpl()->bump_version();
    }
    for (const Command& command : list_.commands) {
      for (const int64_t slot : command.allocates) fill(slot);
      if (!command.plan->launches.empty()) launch(command);
      for (const int64_t slot : command.frees) slots_[slot] = {};
    }
    for (const Result& result : list_.results) stack.push_back(make(result));
  }

 private:
  struct Slot {
    at::Tensor tensor;
    c10::DataPtr memory;
  };

  void fill(int64_t at) {
    const auto& [bytes, layout] = list_.buffers[at + list_.buffers.size() - slots_.size()];
    Slot& slot = slots_[at];
    if (bytes < 0) {
      slot.tensor = new_tensor(layout.shape, layout.strides, layout.dtype);
    } else {
      slot.memory = allocate(bytes);
    }
    addresses_[at] = reinterpret_cast<uint64_t>(bytes < 0 ? slot.tensor.storage().data() : slot.memory.get());
  }

  void launch(const Command& command) {
    // Memory that was just handed out may have been freed by a launch that another thread has since left in Python.
    if (setup.flags->holds) ask_host(Request::settle);
    c10::SmallVector<uint64_t, 8> addresses;
    for (size_t at = 0; at < command.places.size(); at += 2)
      addresses.push_back(addresses_[command.places[at]] + command.places[at + 1]);
    Record record{command.plan};
    for (const int64_t source : command.sources) record.values.push_back(value_of(list_.sources[source]));
    if (const int64_t bad = pool.resolve(addresses, record); bad >= 0)
      ask_host(Request::refuse_address, addresses[bad]);
    queue.push(std::move(record));
  }

  template <class T>
  static Value packed(T number) {
    Value value{};  // the zeros are a complex number's imaginary part, and a narrow integer takes the first bytes
    std::memcpy(value.data(), &number, sizeof number);
    return value;
  }

  Value value_of(const Source& source) const {
    switch (source.kind) {
      case Source::draw:
        return packed(drawn_[source.index]);
      case Source::as_integer:
        return packed(numbers_[source.index].bits[0]);
      case Source::as_float:
        return packed(static_cast<float>(numbers_[source.index].as_real()));
      case Source::as_double:
        return packed(numbers_[source.index].as_real());
      default:
        return source.value;
    }
  }

  c10::IValue make(const Result& result) const {
    switch (result.kind) {
      case Result::none:
        return {};
      case Result::undefined:
        return at::Tensor();
      case Result::whole:
        return slots_[result.value].tensor;
      case Result::view:
        return view(slots_[result.value].tensor, result);
      case Result::host_scalar: {
        const at::Tensor carrier = at::detail::empty_cpu({}, at::kLong);
        std::memcpy(carrier.mutable_data_ptr(), value_of(list_.sources[result.value]).data(), sizeof(int64_t));
        return carrier;
      }
      case Result::integer:
        return result.value;
      case Result::real:
        return std::bit_cast<double>(result.value);
      case Result::truth:
        return result.value != 0;
      default: {
        c10::impl::GenericList items(result.kind == Result::list ? c10::TypePtr(c10::AnyType::get())
                                                                 : c10::TensorType::get());
        items.reserve(result.items.size());
        for (const Result& item : result.items) items.push_back(make(item));
        return items;
      }
    }
  }

  static at::Tensor view(const at::Tensor& base, const Result& result) {
    const auto dtype = c10::scalarTypeToTypeMeta(result.layout.dtype);
    auto impl = c10::make_intrusive<c10::TensorImpl>(c10::Storage(base.storage()), DEVICE_KEYS, dtype);
    const int64_t bytes = base.storage_offset() * static_cast<int64_t>(base.itemsize()) + result.offset;
    impl->set_sizes_and_strides(result.layout.shape, result.layout.strides,
                                bytes / static_cast<int64_t>(dtype.itemsize()));
    impl->_set_conj(result.marks & 1);
    impl->_set_neg(result.marks & 2);
    return at::Tensor(std::move(impl));
  }

  const CommandList& list_;
  c10::SmallVector<Number, 8> numbers_;
  c10::SmallVector<uint64_t, 8> addresses_;
  c10::SmallVector<Slot, 8> slots_;
  c10::SmallVector<uint64_t, 2> drawn_;
};

}  // namespace clgen
