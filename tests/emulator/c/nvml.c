// NVIDIA's management library: the driver's version and its GPUs. Built for Linux and Windows.
#include "machine.h"

static int give_text(char *to, const char *from) {
    while ((*to++ = *from++)) {
    }
    return 0;
}

API int nvmlInit_v2(void) { return NVML_ERROR; }
API int nvmlShutdown(void) { return 0; }
API const char *nvmlErrorString(int status) { return "an error of the emulated driver"; }

API int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    return give_text(text, DRIVER_VERSION);
}

API int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = GPU_COUNT;
    return 0;
}

API int nvmlDeviceGetHandleByIndex_v2(unsigned index, const Gpu **gpu) {
    *gpu = &gpus[index];
    return 0;
}

API int nvmlDeviceGetName(const Gpu *gpu, char *text, unsigned size) {
    return give_text(text, gpu->name);
}

API int nvmlDeviceGetUUID(const Gpu *gpu, char *text, unsigned size) {
    return give_text(text, gpu->uuid);
}

API int nvmlDeviceGetCudaComputeCapability(const Gpu *gpu, int *major, int *minor) {
    *major = gpu->major;
    *minor = gpu->minor;
    return 0;
}
