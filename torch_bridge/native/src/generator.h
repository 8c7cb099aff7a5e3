// The device's random state: a seed, and the number of draws made with it.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include "driver.h"

namespace clgen {

// Its state is that of a CPU generator, which serves operators on the CPU, and then the offset: as on the Python front.
class Generator final : public c10::GeneratorImpl {
 public:
  explicit Generator(c10::DeviceIndex index)
      : GeneratorImpl(c10::Device(DEVICE, index), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  void draw(uint64_t* seed_and_offset) {
    std::lock_guard lock(mutex_);
    seed_and_offset[0] = host_.current_seed(), seed_and_offset[1] = offset_++;
  }

  // torch holds the lock while it calls these.
  void set_current_seed(uint64_t seed) override { host_.set_current_seed(seed), offset_ = 0; }
  uint64_t current_seed() const override { return host_.current_seed(); }
  uint64_t seed() override { return offset_ = 0, host_.seed(); }
  void set_offset(uint64_t offset) override { offset_ = offset; }
  uint64_t get_offset() const override { return offset_; }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const auto host = host_.unsafeGetGeneratorImpl()->get_state();
    const at::TensorBase state = at::detail::empty_cpu({host->numel() + OFFSET_BYTES}, at::kByte);
    std::memcpy(state.mutable_data_ptr(), host->data(), host->numel());
    std::memcpy(state.mutable_data_ptr<uint8_t>() + host->numel(), &offset_, OFFSET_BYTES);
    return state.getIntrusivePtr();
  }

  void set_state(const c10::TensorImpl& given) override {
    TORCH_CHECK_TYPE(given.dtype() == at::kByte, "RNG state must be a torch.ByteTensor");
    const auto host = host_.unsafeGetGeneratorImpl()->get_state();
    TORCH_CHECK(given.dim() == 1 && given.numel() == host->numel() + OFFSET_BYTES,
                "The random state of ocl is a tensor of ", host->numel() + OFFSET_BYTES,
                " bytes, as get_rng_state gives it, but got one of shape ", given.sizes());
    const at::Tensor state = owned(const_cast<c10::TensorImpl*>(&given)).cpu().contiguous();
    std::memcpy(host->mutable_data(), state.const_data_ptr(), host->numel());
    host_.unsafeGetGeneratorImpl()->set_state(*host);
    std::memcpy(&offset_, state.const_data_ptr<uint8_t>() + host->numel(), OFFSET_BYTES);
  }

 private:
  static constexpr int64_t OFFSET_BYTES = sizeof(uint64_t);

  Generator* clone_impl() const override {
    auto* twin = new Generator(device().index());
    twin->host_ = host_.clone(), twin->offset_ = offset_;
    return twin;
  }

  at::Generator host_ = at::detail::createCPUGenerator();
  uint64_t offset_ = 0;
};

inline at::Generator& default_generator = *new at::Generator;

}  // namespace clgen
