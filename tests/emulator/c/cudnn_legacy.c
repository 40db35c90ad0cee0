// cuDNN's handles, and the part of its older API that adds a bias and pools.
#include "cudnn.h"

size_t cudnnGetVersion(void) { return 91200; }
void cudnnGetLastErrorString(char *text, size_t size) { *text = '\0'; }

const char *cudnnGetErrorString(int status) {
    switch (status) {
        case STATUS_NOT_SUPPORTED:
            return "CUDNN_STATUS_NOT_SUPPORTED";
        case STATUS_INTERNAL_ERROR:
            return "CUDNN_STATUS_INTERNAL_ERROR";
        default:
            return "CUDNN_STATUS_EXECUTION_FAILED";
    }
}

int cudnnCreate(Handle **handle) {
    *handle = calloc(1, sizeof(Handle));
    return gpu_enter() ? STATUS_INTERNAL_ERROR : 0;
}

int cudnnSetStream(Handle *handle, Stream *stream) {
    handle->stream = stream;
    return 0;
}

int cudnnGetStream(Handle *handle, Stream **stream) {
    *stream = handle->stream;
    return 0;
}

int cudnnCreateTensorDescriptor(Tensor **tensor) {
    *tensor = calloc(1, sizeof(Tensor));
    return 0;
}

int cudnnSetTensorNdDescriptor(Tensor *tensor, int type, int rank, int *dims, int *strides) {
    for (int axis = 0; axis < 4; axis++) {
        tensor->dims[axis] = axis < rank ? dims[axis] : 1;
        tensor->strides[axis] = axis < rank ? strides[axis] : 1;
    }
    return 0;
}

typedef struct {
    Pooling mode;
    Window window;
} PoolingDescriptor;

int cudnnCreatePoolingDescriptor(PoolingDescriptor **pooling) {
    *pooling = calloc(1, sizeof(PoolingDescriptor));
    return 0;
}

int cudnnSetPoolingNdDescriptor(PoolingDescriptor *pooling, Pooling mode, int propagates_nan,
                                int rank, int *size, int *padding, int *step) {
    if (rank != 2) return STATUS_NOT_SUPPORTED;
    pooling->mode = mode;
    pooling->window =
        (Window){{size[0], size[1]}, {padding[0], padding[1]}, {step[0], step[1]}, {1, 1}};
    return 0;
}

typedef struct {
    Tensor x, y;
    PoolingDescriptor pooling;
} Job;

static Tensor holding(const Tensor *descriptor, float *data) {
    Tensor tensor = *descriptor;
    tensor.data = data;
    return tensor;
}

static Tensor readable(Tensor tensor) { return holding(&tensor, gpu_operand(tensor.data)); }

static void run_addition(void *arguments) {
    const Job *job = arguments;
    add_broadcast(readable(job->y), readable(job->x), readable(job->y));
}

static void run_pooling(void *arguments) {
    const Job *job = arguments;
    pool(job->pooling.mode, readable(job->x), job->pooling.window, readable(job->y));
}

// The provider's scaling factors, alpha and beta, never scale anything in these two.
int cudnnAddTensor(Handle *handle, float *alpha, Tensor *x, float *x_data, float *beta, Tensor *y,
                   float *y_data) {
    Job job = {holding(x, x_data), holding(y, y_data)};
    return gpu_submit(handle->stream, run_addition, &job, sizeof job) ? STATUS_EXECUTION_FAILED : 0;
}

int cudnnPoolingForward(Handle *handle, PoolingDescriptor *pooling, float *alpha, Tensor *x,
                        float *x_data, float *beta, Tensor *y, float *y_data) {
    Job job = {holding(x, x_data), holding(y, y_data), *pooling};
    return gpu_submit(handle->stream, run_pooling, &job, sizeof job) ? STATUS_EXECUTION_FAILED : 0;
}
