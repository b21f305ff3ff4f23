"""The only code that knows CUDA or OpenCL."""
