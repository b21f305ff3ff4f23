"""The GPU back end: one set of kernels and one planner, over a CUDA and an OpenCL driver."""
