# The plain loop runs many millions of iterations, so unlike the tests it is optimised.
sn_add_library(SNKernelsReference SOURCES RandomProblem.cpp Reference.cpp PUBLIC SNKernels)

sn_add_unit_test(KernelsTest SOURCES HostKernelTest.cpp LINK SNKernelsReference hwy::hwy)
