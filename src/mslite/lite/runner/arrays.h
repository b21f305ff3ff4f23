/* NumPy's files. Each function returns NULL, or the reason for failing. */
#pragma once
#include "mslite.h"

size_t element_bytes(int32_t dtype);
size_t element_count(const msl_tensor *tensor);

/* The caller frees the tensor's data. */
const char *read_npy(const char *path, msl_tensor *tensor);
const char *write_npz(const char *path, const msl_interpreter *interpreter,
                      const msl_tensor *outputs, size_t count);
