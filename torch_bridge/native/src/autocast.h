// The casting rules of torch_bridge/dispatch/autocast.py, which says which operator has which.
#pragma once

#include <ATen/core/Tensor.h>

#include <unordered_map>

#include "driver.h"

// Declared here because its header brings in all of ATen, which doubles the time of the build.
namespace at::autocast {
TORCH_API at::ScalarType get_autocast_dtype(at::DeviceType device_type);
TORCH_API bool is_autocast_cache_enabled();
}  // namespace at::autocast

namespace clgen {

enum class CastRule : int64_t { low, widest, float32, float32_result };

struct Cast {
  at::Tensor weight;  // keeps its address taken
  std::tuple<at::ScalarType, int64_t, bool> conditions;
  at::Tensor result;
};
inline thread_local std::unordered_map<const c10::TensorImpl*, Cast> casts;

class CastingKernel final : public c10::OperatorKernel {
 public:
  CastingKernel(CastRule rule, int64_t dtype_position) : rule_(rule), dtype_position_(dtype_position) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) const {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
    const auto first = stack->end() - op.schema().arguments().size();
    if (rule_ == CastRule::float32_result) {
      if (first[dtype_position_].isNone() && is_castable(*first)) first[dtype_position_] = at::kFloat;
    } else {
      at::ScalarType dtype = rule_ == CastRule::float32 ? at::kFloat : at::autocast::get_autocast_dtype(DEVICE);
      for (auto value = first; rule_ == CastRule::widest && value != stack->end(); ++value) {
        if (is_castable(*value)) dtype = c10::promoteTypes(dtype, value->toTensor().scalar_type());
      }
      for (auto value = first; value != stack->end(); ++value) cast(*value, dtype);
    }
    op.callBoxed(stack);
  }

 private:
  static bool is_castable(const c10::IValue& value) {
    if (!value.isTensor() || !value.toTensor().defined()) return false;
    const at::Tensor& tensor = value.toTensor();
    return tensor.is_floating_point() && tensor.scalar_type() != at::kDouble && !tensor.is_cpu();
  }

  static void cast(c10::IValue& value, at::ScalarType dtype) {
    if (value.isTensorList() || value.isOptionalTensorList()) {
      c10::impl::GenericList items(value.toList().elementType());
      for (c10::IValue item : value.toListRef()) cast(item, dtype), items.push_back(std::move(item));
      value = std::move(items);
    } else if (is_castable(value) && value.toTensor().scalar_type() != dtype) {
      value = cast(value.toTensor(), dtype);
    }
  }

  static at::Tensor cast(const at::Tensor& tensor, at::ScalarType dtype) {
    const bool is_weight = tensor.scalar_type() == at::kFloat && tensor.requires_grad() && tensor.is_leaf();
    if (!is_weight || !at::autocast::is_autocast_cache_enabled() || tensor.is_view() || tensor.is_inference()) {
      return tensor.to(dtype);
    }
    // A cast from before an optimizer's step would be stale, and one made under no_grad would lose the gradient.
    const std::tuple<at::ScalarType, int64_t, bool> conditions(dtype, tensor._version(), c10::GradMode::is_enabled());
    const auto found = casts.find(tensor.unsafeGetTensorImpl());
    if (found != casts.end() && found->second.conditions == conditions) return found->second.result;
    at::Tensor result = tensor.to(dtype);
    casts[tensor.unsafeGetTensorImpl()] = {tensor, conditions, result};
    return result;
  }

  CastRule rule_;
  int64_t dtype_position_;
};

}  // namespace clgen
