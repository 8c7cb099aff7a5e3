"""bitsandbytes' operators, which are its interface for a new device. Its own general kernels expand each weight."""

from types import ModuleType

import torch

from torch_bridge.compat.library import Kernel
from torch_bridge.device import state
from torch_bridge.dispatch import registry
from torch_bridge.integrations.autocasting import lower_precision
from torch_bridge.integrations.bitsandbytes import blockwise, four_bit, int8, optimizers

_KERNELS: dict[str, Kernel] = {
    "gemm_4bit(A, B, shapeB, absmax, blocksize, quant_type, bias, absmax_8bit, absmax_code, absmax_offset)": (
        four_bit.product
    ),
    "gemv_4bit(A, B, shapeB, absmax, code, blocksize)": four_bit.product_by_table,
    "gemv_4bit.out(A, B, shapeB, absmax, code, blocksize, out)": four_bit.product_by_table_into,
    "quantize_4bit(A, blocksize, quant_type, quant_storage)": four_bit.quantize,
    "dequantize_4bit(A, absmax, blocksize, quant_type, shape, dtype)": four_bit.dequantize,
    "dequantize_4bit.out(A, absmax, blocksize, quant_type, shape, dtype, out)": four_bit.dequantize_into,
    "quantize_blockwise(A, code, blocksize)": blockwise.quantize,
    "dequantize_blockwise(A, absmax, code, blocksize, dtype)": blockwise.dequantize,
    "dequantize_blockwise.out(A, absmax, code, blocksize, dtype, out)": blockwise.dequantize_into,
    "int8_linear_matmul(A, B)": int8.product,
    "int8_linear_matmul.out(A, B, out)": int8.product_into,
    "int8_scaled_mm(A, B, row_stats, col_stats, bias, dtype)": int8.scaled_product,
    "int8_mixed_scaled_mm(A, CA, CB, SCA, SCB, outlier_cols, bias)": int8.mixed_product,
    "int8_mm_dequant(A, row_stats, col_stats, dtype, bias)": int8.dequantize_product,
    "int8_vectorwise_quant(A, threshold)": int8.quantize_rows,
    "int8_vectorwise_dequant(A, stats)": int8.dequantize_rows,
    "int8_double_quant(A, threshold)": int8.quantize_both_ways,
    "optimizer_update_32bit(optimizer_name, g, p, state1, state2, unorm_vec, max_unorm, param_norm, beta1, beta2, "
    "beta3, alpha, eps, weight_decay, step, lr, gnorm_scale, skip_zeros)": optimizers.update,
    "optimizer_update_8bit_blockwise(optimizer_name, g, p, state1, state2, beta1, beta2, beta3, alpha, eps, step, "
    "lr, qmap1, qmap2, absmax1, absmax2, weight_decay, gnorm_scale, skip_zeros)": optimizers.update_in_8_bits,
}


def adapt(bitsandbytes: ModuleType) -> None:
    getattr(bitsandbytes, "supported_torch_devices", set[str]()).add(state.DEVICE_TYPE)
    registry.serve_library("bitsandbytes", _KERNELS)
    lower_precision(torch.ops.bitsandbytes.gemm_4bit.default, 0, 6)
    lower_precision(torch.ops.bitsandbytes.gemv_4bit.default, 0)
