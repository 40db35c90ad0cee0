// CUDA's driver API, as far as UORT and the CUDA provider call it.
#include "gpu.h"
#include "machine.h"

enum { NOT_SUPPORTED = 801 };

int cuInit(unsigned flags) { return gpu_init(); }

int cuDriverGetVersion(int *version) {
    *version = CUDA_VERSION;
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = gpu_count();
    return gpu_started() ? 0 : NOT_INITIALIZED;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return ordinal >= 0 && ordinal < gpu_count() ? 0 : INVALID_DEVICE;
}

int cuDeviceComputeCapability(int *major, int *minor, int device) {
    *major = gpu_capability(device) / 10;
    *minor = gpu_capability(device) % 10;
    return 0;
}

int cuDeviceTotalMem_v2(size_t *total, int device) {
    *total = gpu_memory(device);
    return 0;
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    TRY(gpu_enter());
    *total = gpu_memory(gpu_current);
    *available = *total - gpu_memory_used(gpu_current);
    return 0;
}

int cuGetErrorName(int error, const char **name) {
    *name = "CUDA_ERROR_UNKNOWN";
    return 0;
}

int cuGetErrorString(int error, const char **text) {
    *text = "an error of the emulated driver";
    return 0;
}

// The provider links to these, and calls them only for operators that are not emulated.
int cuCtxGetCurrent() { return NOT_SUPPORTED; }
int cuCtxSetCurrent() { return NOT_SUPPORTED; }
int cuCtxPushCurrent_v2() { return NOT_SUPPORTED; }
int cuCtxPopCurrent_v2() { return NOT_SUPPORTED; }
int cuDevicePrimaryCtxRetain() { return NOT_SUPPORTED; }
int cuDevicePrimaryCtxRelease_v2() { return NOT_SUPPORTED; }
int cuTensorMapEncodeTiled() { return NOT_SUPPORTED; }
