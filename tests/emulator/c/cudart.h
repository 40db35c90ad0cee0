// What the files of the emulated CUDA runtime share. NVIDIA's own header checks their signatures.
#pragma once

#include <cuda_runtime_api.h>

#include "gpu.h"

// Keeps an error for this thread's next `cudaGetLastError`, and returns it.
cudaError_t noted(int error);

// Whether this thread is capturing a graph, during which it may not allocate or wait.
extern __thread bool thread_captures;

// Runs the kernel with this mangled name. One that is not emulated does nothing.
int launch_kernel(const char *name, void **arguments, Stream *stream);
