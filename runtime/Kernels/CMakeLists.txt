find_package(hwy REQUIRED GLOBAL)

sn_add_library(SNKernels
  SOURCES Body.cpp Box.cpp Chain.cpp SmallIntegers.cpp StripRoutines.cpp
          ContractKernel.cpp ContractPlan.cpp CopyKernel.cpp CopyRoutines.cpp DecodeRoutines.cpp
          HostKernel.cpp IndirectKernel.cpp IndirectRoutines.cpp LaneRoutines.cpp LoopNest.cpp
          MapKernel.cpp Operand.cpp PiecewiseKernel.cpp ProductRoutines.cpp ReduceKernel.cpp
          VectorProgram.cpp WindowKernel.cpp WindowRoutines.cpp WorkerPool.cpp
          PackedWeight.cpp ProductBlocks.cpp StreamingProduct.cpp StreamingRoutines.cpp
          TiledProduct.cpp WinogradProduct.cpp WinogradRoutines.cpp
  PUBLIC SNProgram
  PRIVATE hwy::hwy)

# Each instruction rounds by itself, as in PyTorch. Without errno, square roots vectorise. Not every
# target can vectorise every loop that asks for it.
target_compile_options(SNKernels PRIVATE -ffp-contract=off -fno-math-errno -Wno-psabi
                                         -Wno-pass-failed)

# Register tiles need vectors of a fixed size. Before AVX2, the portable target serves.
target_compile_definitions(SNKernels PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
