// An OpenCL layer that presents Intel's OpenCL runtime for processors as a Tiger Lake GPU.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdlib.h>
#include <string.h>

static struct _cl_icd_dispatch own_calls;
static const struct _cl_icd_dispatch *next;

// Answers a query, in a function that has OpenCL's usual `out` and `size`.
#define ANSWER(type, value)              \
    do {                                 \
        if (out) *(type *)out = (value); \
        if (size) *size = sizeof(type);  \
        return CL_SUCCESS;               \
    } while (0)

static cl_int get_device_ids(cl_platform_id platform, cl_device_type type, cl_uint room,
                             cl_device_id *devices, cl_uint *count) {
    if (type & CL_DEVICE_TYPE_GPU) type = CL_DEVICE_TYPE_ALL;
    return next->clGetDeviceIDs(platform, type, room, devices, count);
}

// OpenVINO's fast kernels use subgroups, and give wrong answers on a processor.
static void hide_subgroups(char *extensions) {
    for (char *at = extensions; (at = strstr(at, "subgroup"));) *at = 'x';
}

static cl_int get_device_info(cl_device_id device, cl_device_info what, size_t room, void *out,
                              size_t *size) {
    if (what == CL_DEVICE_TYPE) ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    if (what == CL_DEVICE_ID_INTEL) ANSWER(cl_uint, 0x9a49);
    if (what == CL_DEVICE_MAX_WORK_GROUP_SIZE) ANSWER(size_t, 256);
    // Without a version, oneDNN would look for one in a GPU's binary.
    if (what == CL_DEVICE_IP_VERSION_INTEL) ANSWER(cl_uint, 12u << 22);

    cl_int status = next->clGetDeviceInfo(device, what, room, out, size);
    if (!status && out && what == CL_DEVICE_EXTENSIONS && !getenv("GPU_MISCOMPUTES")) {
        hide_subgroups(out);
    }
    return status;
}

// OpenVINO asks a kernel for its program after it has released that program.
static cl_int create_kernels(cl_program program, cl_uint room, cl_kernel *kernels, cl_uint *count) {
    if (kernels) next->clRetainProgram(program);
    return next->clCreateKernelsInProgram(program, room, kernels, count);
}

cl_int clGetLayerInfo(cl_layer_info what, size_t room, void *out, size_t *size) {
    if (what != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    ANSWER(cl_layer_api_version, CL_LAYER_API_VERSION_100);
}

cl_int clInitLayer(cl_uint room, const struct _cl_icd_dispatch *target, cl_uint *count,
                   const struct _cl_icd_dispatch **calls) {
    next = target;
    own_calls.clGetDeviceIDs = get_device_ids;
    own_calls.clGetDeviceInfo = get_device_info;
    own_calls.clCreateKernelsInProgram = create_kernels;
    *calls = &own_calls;
    *count = sizeof own_calls / sizeof(void *);
    return CL_SUCCESS;
}
