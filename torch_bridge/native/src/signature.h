// A call's arguments, sorted into what decides its plan and what that runs on.
#pragma once

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>

#include <algorithm>
#include <array>
#include <bit>

#include "generator.h"

namespace clgen {

constexpr uint64_t ALIGNMENT = 16;

struct Number {
  enum Kind : int64_t { integer, real, other, generator } kind;
  int64_t argument, item;  // where it stood
  int64_t bits[2];

  double as_real() const { return kind == real ? std::bit_cast<double>(bits[0]) : static_cast<double>(bits[0]); }
};

class Signature {
 public:
  c10::SmallVector<int64_t, 96> words;  // the key: all but the numbers' values
  c10::SmallVector<Number, 8> numbers;
  c10::SmallVector<c10::TensorImpl*, 8> tensors;  // on the device, and borrowed from the call
  c10::SmallVector<uint64_t, 8> addresses;
  bool is_complete = true;  // false if an argument is of a kind that only Python knows

  Signature(const void* owner, c10::ArrayRef<c10::IValue> arguments) {
    // All the global state that planners read.
    const at::Context& context = at::globalContext();
    const auto precision = [&](at::Float32Op op) {
      return static_cast<int64_t>(context.float32Precision(at::Float32Backend::CUDA, op));
    };
    words.append({reinterpret_cast<int64_t>(owner), static_cast<int64_t>(c10::get_default_dtype_as_scalartype()),
                  context.deterministicAlgorithms(), precision(at::Float32Op::MATMUL), precision(at::Float32Op::CONV)});
    words.push_back(context.userEnabledFlashSDP() || context.userEnabledMemEfficientSDP() ||
                    context.userEnabledCuDNNSDP() || context.userEnabledOverrideableSDP());
    for (const c10::IValue& value : arguments) {
      item_ = 0;
      add(value);
      argument_++;
    }
  }

  // What else an operator that takes autograd's place must know. Python plans it only if there is nothing to record.
  void add_autograd_state() {
    words.push_back(static_cast<int64_t>(c10::impl::tls_local_dispatch_key_set().included_.raw_repr()));
    for (c10::TensorImpl* impl : tensors) {
      const at::Tensor tensor = owned(impl);
      is_complete &= !(tensor.requires_grad() && c10::GradMode::is_enabled()) && !tensor._fw_grad(0).defined();
    }
  }

  std::string_view key() const { return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)}; }

  // For each tensor that shares a buffer with an earlier one: both positions, and the distance between them.
  std::vector<int64_t> aliases() const {
    c10::SmallVector<std::pair<uint64_t, int64_t>, 8> order;
    for (const uint64_t address : addresses) order.emplace_back(address >> OFFSET_BITS, order.size());
    std::sort(order.begin(), order.end());
    std::vector<std::array<int64_t, 3>> pairs;
    for (size_t at = 1; at < order.size(); at++) {
      const int64_t earlier = order[at - 1].second, later = order[at].second;
      if (order[at].first != order[at - 1].first) continue;
      pairs.push_back({earlier, later, static_cast<int64_t>(addresses[later] - addresses[earlier])});
    }
    std::sort(pairs.begin(), pairs.end());
    std::vector<int64_t> flat;
    for (const auto& pair : pairs) flat.insert(flat.end(), pair.begin(), pair.end());
    return flat;
  }

 private:
  enum Tag : int64_t { none, tensor, host_number, number, truth, complex, list, text, device };

  void add(const c10::IValue& value) {
    if (value.isTensor()) {
      add(value.toTensor());
    } else if (value.isNone()) {
      words.push_back(none);
    } else if (value.isInt() || value.isDouble() || value.isBool() || value.isComplexDouble()) {
      add(value.toScalar());
    } else if (value.isList()) {
      const auto items = value.toListRef();
      words.append({list, static_cast<int64_t>(items.size())});
      const bool are_sizes = value.isIntList();
      for (const c10::IValue& each : items) are_sizes ? words.push_back(each.toInt()) : add(each), item_++;
    } else if (value.isString()) {
      const std::string& letters = value.toStringRef();
      words.append({text, static_cast<int64_t>(letters.size())});
      words.append(letters.begin(), letters.end());
    } else if (value.isDevice()) {
      words.append({device, static_cast<int64_t>(value.toDevice().type()), value.toDevice().index()});
    } else if (value.isGenerator() && value.toGenerator().device().type() == DEVICE) {
      add(Number::generator, reinterpret_cast<int64_t>(value.toGenerator().unsafeGetGeneratorImpl()));
    } else {
      is_complete = false;
    }
  }

  void add(const at::Tensor& value) {
    if (!value.defined()) return words.push_back(none);
    const c10::TensorImpl& impl = *value.unsafeGetTensorImpl();
    // Whether autograd has seen a tensor changes no plan.
    constexpr auto IGNORED = c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset;
    const c10::DispatchKeySet keys = impl.key_set() - IGNORED;
    const auto dtype = static_cast<int64_t>(value.scalar_type());
    constexpr c10::DispatchKeySet DENSE(c10::DispatchKey::Dense);
    if (!impl.has_storage() || (keys - DENSE).highestFunctionalityKey() != c10::DispatchKey::Undefined) {
      is_complete = false;
    } else if (impl.device_type() == DEVICE) {
      const auto address = reinterpret_cast<uint64_t>(impl.data());
      words.append({tensor, dtype, static_cast<int64_t>(address % ALIGNMENT), impl.dim()});
      words.append(impl.sizes().begin(), impl.sizes().end());
      words.append(impl.strides().begin(), impl.strides().end());
      tensors.push_back(value.unsafeGetTensorImpl());
      addresses.push_back(address);
    } else if (impl.is_cpu() && !impl.dim()) {
      words.append({host_number, dtype, impl.is_wrapped_number()});
      add_host_number(impl);
    } else {
      is_complete = false;
    }
  }

  template <class T>
  static T stored(const c10::TensorImpl& impl) {
    return *static_cast<const T*>(impl.data());
  }

  void add_host_number(const c10::TensorImpl& impl) {
    if (impl.dtype() == at::kLong) return add(stored<int64_t>(impl));
    if (impl.dtype() == at::kDouble) return add(stored<double>(impl));
    if (impl.dtype() == at::kFloat) return add(stored<float>(impl));
    add(Number::other, 0);
    std::memcpy(numbers.back().bits, impl.data(), impl.itemsize());
  }

  void add(int64_t value) { add(Number::integer, value); }
  void add(double value) { add(Number::real, std::bit_cast<int64_t>(value)); }

  void add(const at::Scalar& value) {
    if (value.isFloatingPoint()) return add(value.toDouble());
    if (value.isIntegral(/*includeBool=*/false)) return add(value.toLong());
    const auto parts = value.toComplexDouble();
    words.push_back(value.isBoolean() ? truth : complex);
    add(Number::other, std::bit_cast<int64_t>(parts.real()), std::bit_cast<int64_t>(parts.imag()));
  }

  void add(Number::Kind kind, int64_t first, int64_t second = 0) {
    words.append({number, kind});
    numbers.push_back({kind, argument_, item_, {first, second}});
  }

  int64_t argument_ = 0, item_ = 0;
};

}  // namespace clgen
