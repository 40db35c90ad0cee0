// The CUDA runtime's errors and devices.
#include "cudart.h"

typedef struct {
    cudaError_t code;
    const char *name, *text;
} Wording;

#define WORDING(code, text) {code, #code, text}

// The provider's messages quote these, so they are worded as NVIDIA's library words them.
static const Wording WORDINGS[] = {
    WORDING(cudaErrorUnknown, "unknown error"),
    WORDING(cudaSuccess, "no error"),
    WORDING(cudaErrorInvalidValue, "invalid argument"),
    WORDING(cudaErrorMemoryAllocation, "out of memory"),
    WORDING(cudaErrorInitializationError, "initialization error"),
    WORDING(cudaErrorDevicesUnavailable, "CUDA-capable device(s) is/are busy or unavailable"),
    WORDING(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    WORDING(cudaErrorInvalidDevice, "invalid device ordinal"),
    WORDING(cudaErrorNoKernelImageForDevice,
            "no kernel image is available for execution on the device"),
    WORDING(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
    WORDING(cudaErrorNotSupported, "operation not supported"),
    WORDING(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
};

static __thread cudaError_t last_error;

static const Wording *wording(cudaError_t code) {
    for (size_t i = 0; i < sizeof WORDINGS / sizeof *WORDINGS; i++) {
        if (WORDINGS[i].code == code) return &WORDINGS[i];
    }
    return &WORDINGS[0];
}

const char *cudaGetErrorName(cudaError_t code) { return wording(code)->name; }
const char *cudaGetErrorString(cudaError_t code) { return wording(code)->text; }
cudaError_t cudaPeekAtLastError(void) { return last_error; }

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

cudaError_t noted(int error) {
    if (error) last_error = error;
    return error;
}

cudaError_t cudaRuntimeGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) { return cudaRuntimeGetVersion(version); }

static cudaError_t check_device(int device) {
    TRY(noted(gpu_init()));
    return noted(device >= 0 && device < gpu_count() ? cudaSuccess : cudaErrorInvalidDevice);
}

cudaError_t cudaGetDeviceCount(int *count) {
    cudaError_t error = noted(gpu_init());
    *count = error ? 0 : gpu_count();
    return error;
}

cudaError_t cudaGetDevice(int *device) {
    *device = gpu_current;
    return noted(gpu_init());
}

// From CUDA 12 on, this makes a context.
cudaError_t cudaSetDevice(int device) {
    TRY(check_device(device));
    gpu_current = device;
    return noted(gpu_enter());
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    TRY(check_device(device));
    *properties = (struct cudaDeviceProp){
        .name = "NVIDIA Emulated",
        .major = gpu_capability(device) / 10,
        .minor = gpu_capability(device) % 10,
        .pciBusID = gpu_on_bus(device) + 1,
        .totalGlobalMem = gpu_memory(device),
        .warpSize = 32,
        .multiProcessorCount = 28,
        .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiProcessor = 1536,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {2147483647, 65535, 65535},
        .sharedMemPerBlock = 49152,
        .sharedMemPerBlockOptin = 101376,
        .sharedMemPerMultiprocessor = 102400,
    };
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    TRY(check_device(device));
    *value = 32;  // The size of a warp, and a harmless value for any count.
    if (attribute == cudaDevAttrComputeCapabilityMajor) *value = gpu_capability(device) / 10;
    if (attribute == cudaDevAttrComputeCapabilityMinor) *value = gpu_capability(device) % 10;
    return cudaSuccess;
}
