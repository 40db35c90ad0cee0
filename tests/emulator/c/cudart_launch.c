// The calls that NVIDIA's compiler writes into a library, to register its kernels and launch them.
#include "cudart.h"

enum { SLOTS = 1 << 17 };

// A hash table from each kernel's stub on the host to its mangled name.
static struct {
    const void *stub;
    const char *name;
} kernels[SLOTS];

static __thread cudaStream_t configured_stream;

static size_t slot_of(const void *stub) {
    size_t slot = (size_t)stub / 16 % SLOTS;
    while (kernels[slot].stub && kernels[slot].stub != stub) slot = (slot + 1) % SLOTS;
    return slot;
}

void *__cudaRegisterFatBinary(void *binary) { return binary; }
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterVar() {}

void __cudaRegisterFunction(void *binary, const void *stub, const char *name) {
    size_t slot = slot_of(stub);
    kernels[slot].stub = stub;
    kernels[slot].name = name;
}

cudaError_t __cudaGetKernel(const void **kernel, const void *stub) {
    *kernel = stub;
    return cudaSuccess;
}

cudaError_t __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    configured_stream = stream;
    return cudaSuccess;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared,
                                       cudaStream_t *stream) {
    *stream = configured_stream;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments,
                             size_t shared, cudaStream_t stream) {
    TRY(noted(gpu_enter()));
    return noted(launch_kernel(kernels[slot_of(stub)].name ?: "unregistered", arguments, stream));
}

cudaError_t __cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments,
                               size_t shared, cudaStream_t stream) {
    return cudaLaunchKernel(stub, grid, block, arguments, shared, stream);
}
