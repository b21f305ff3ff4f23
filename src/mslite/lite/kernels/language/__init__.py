"""What kernels are written in: typed functions, pointers, structs and SIMD vectors."""
