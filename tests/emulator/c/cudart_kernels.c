// Finding the kernel behind a name, and the few kernels that are not elementwise on float32.
#include "cudart_kernels.h"

typedef struct {
    float *out;
    const float *x;
    int rows, stride, columns;
} Softmax;

static void run_softmax(void *arguments) {
    const Softmax *job = arguments;
    for (long row = 0; row < job->rows; row++) {
        const float *x = gpu_operand(job->x + row * job->stride);
        float *out = gpu_operand(job->out + row * job->stride);
        float largest = -INFINITY, sum = 0;
        for (int i = 0; i < job->columns; i++) largest = fmaxf(largest, x[i]);
        for (int i = 0; i < job->columns; i++) sum += out[i] = expf(x[i] - largest);
        for (int i = 0; i < job->columns; i++) out[i] /= sum;
    }
}

// Rows of 4-byte elements, by int64 indices. As on a real GPU, one out of range gives zeros.
typedef struct {
    long input_block, rows, output_block, row;
    const long *indices;
    const int *x;
    int *out;
    long count;
} Gather;

static void run_gather(void *arguments) {
    const Gather *job = arguments;
    const long *indices = gpu_operand(job->indices);
    const int *x = gpu_operand(job->x);
    int *out = gpu_operand(job->out);
    for (long i = 0; i < job->count; i++) {
        long index = indices[i % job->output_block / job->row];
        if (index < 0) index += job->rows;
        long start = i / job->output_block * job->input_block + index * job->row;
        out[i] = index >= 0 && index < job->rows ? x[start + i % job->row] : 0;
    }
}

// Two int64 tensors of one shape.
typedef struct {
    const long *a, *b;
    long *out;
    long count;
} Sum;

static void run_sum(void *arguments) {
    const Sum *job = arguments;
    const long *a = gpu_operand(job->a), *b = gpu_operand(job->b);
    long *out = gpu_operand(job->out);
    for (long i = 0; i < job->count; i++) out[i] = a[i] + b[i];
}

int launch_kernel(const char *name, void **arguments, Stream *stream) {
    const char *broken = getenv("FAKECUDA_BROKEN_KERNEL");
    if (broken && strstr(name, broken)) return 0;

    int status = launch_elementwise(name, arguments, stream);
    if (status != NOT_EMULATED) return status;

    if (strstr(name, "_GatherKernelIiE") && ARGUMENT(size_t, 5) == sizeof(long)) {
        Gather job = {ARGUMENT(long, 0),
                      ARGUMENT(long, 1),
                      ARGUMENT(Divisor, 2).divisor,
                      ARGUMENT(Divisor, 3).divisor,
                      ARGUMENT(long *, 4),
                      ARGUMENT(int *, 6),
                      ARGUMENT(int *, 7),
                      ARGUMENT(int, 8)};
        return gpu_submit(stream, run_gather, &job, sizeof job);
    }
    if (strstr(name, "OP_AddIlll") && strstr(name, "WiseSimpleI") &&
        (strstr(name, "Lb1ELb1E") || ARGUMENT(int, 4) == 1)) {
        Sum job = {ARGUMENT(long *, 0), ARGUMENT(long *, 1), ARGUMENT(long *, 2), ARGUMENT(int, 4)};
        return gpu_submit(stream, run_sum, &job, sizeof job);
    }
    // The last template flag would make it LogSoftmax.
    if (strstr(name, "softmax_warp_forwardIfff") && strstr(name, "Lb0EEE")) {
        Softmax job = {ARGUMENT(float *, 0), ARGUMENT(float *, 1), ARGUMENT(int, 2),
                       ARGUMENT(int, 3), ARGUMENT(int, 4)};
        return gpu_submit(stream, run_softmax, &job, sizeof job);
    }
    gpu_log("skipped", name, 0);
    return setting("FAKECUDA_UNKNOWN_KERNEL", 0);
}
