"""The CPU that kernels are compiled for."""

import llvmlite.binding as llvm

TRIPLE, CPU = llvm.get_process_triple(), llvm.get_host_cpu_name()
FEATURES = llvm.get_host_cpu_features().flatten()
PROCESSOR = TRIPLE, CPU, FEATURES, llvm.llvm_version_info
"""All that machine code depends on, besides its source."""

HAS_AVX512 = "+avx512f" in FEATURES.split(",")
"""Then there are 32 registers of 16 numbers. Otherwise kernels assume 16 registers of 8."""
