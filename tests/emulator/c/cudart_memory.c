// The CUDA runtime's allocations and copies.
#include <string.h>

#include "cudart.h"

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    TRY(noted(gpu_enter()));
    *total = gpu_memory(gpu_current);
    *available = *total - gpu_memory_used(gpu_current);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t size) {
    return noted(thread_captures ? cudaErrorStreamCaptureUnsupported : gpu_allocate(pointer, size));
}

cudaError_t cudaFree(void *pointer) {
    return noted(thread_captures ? cudaErrorStreamCaptureUnsupported : gpu_free(pointer));
}

cudaError_t cudaMallocHost(void **pointer, size_t size) {
    TRY(noted(gpu_enter()));
    return noted(posix_memalign(pointer, 256, size) ? cudaErrorMemoryAllocation : cudaSuccess);
}

cudaError_t cudaHostAlloc(void **pointer, size_t size, unsigned flags) {
    return cudaMallocHost(pointer, size);
}

cudaError_t cudaFreeHost(void *pointer) {
    TRY(noted(gpu_enter()));
    free(pointer);
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *out, const void *pointer) {
    TRY(noted(gpu_enter()));
    out->device = gpu_owner(pointer);
    out->type = out->device < 0 ? cudaMemoryTypeUnregistered : cudaMemoryTypeDevice;
    return cudaSuccess;
}

typedef struct {
    void *to;
    const void *from;
    size_t size;
} Copy;

static void run_copy(void *arguments) {
    const Copy *copy = arguments;
    memmove(gpu_bytes(copy->to), gpu_bytes(copy->from), copy->size);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    Copy copy = {to, from, size};
    return noted(gpu_submit(stream, run_copy, &copy, sizeof copy));
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) {
    TRY(cudaMemcpyAsync(to, from, size, kind, NULL));
    return cudaStreamSynchronize(NULL);
}

typedef struct {
    void *to;
    int value;
    size_t size;
} Fill;

static void run_fill(void *arguments) {
    const Fill *fill = arguments;
    memset(gpu_bytes(fill->to), fill->value, fill->size);
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream) {
    Fill fill = {to, value, size};
    return noted(gpu_submit(stream, run_fill, &fill, sizeof fill));
}

cudaError_t cudaMemset(void *to, int value, size_t size) {
    return cudaMemsetAsync(to, value, size, NULL);
}
