// The float32 elementwise kernels. A kernel's name gives its operator and its arguments' layout.
#include "cudart_kernels.h"

typedef float (*Operator)(float x, float a, float b);

static float identity(float x, float a, float b) { return x; }
static float add(float x, float a, float b) { return x + a; }
static float subtract(float x, float a, float b) { return x - a; }
static float multiply(float x, float a, float b) { return x * a; }
static float divide(float x, float a, float b) { return x / a; }
static float negate(float x, float a, float b) { return -x; }
static float round_to_even(float x, float a, float b) { return rintf(x); }
static float relu(float x, float a, float b) { return x > 0 ? x : 0; }
static float sigmoid(float x, float a, float b) { return 1 / (1 + expf(-x)); }
static float hyperbolic_tangent(float x, float a, float b) { return tanhf(x); }
static float clip(float x, float low, float high) { return fminf(fmaxf(x, low), high); }
static float hard_sigmoid(float x, float alpha, float beta) { return clip(alpha * x + beta, 0, 1); }

static const struct {
    const char *mangled;
    Operator function;
} OPERATORS[] = {
    {"OP_AddIfff", add},
    {"OP_SubIfff", subtract},
    {"OP_MulIfff", multiply},
    {"OP_DivIfff", divide},
    {"OP_NegIf", negate},
    {"OP_ReluIf", relu},
    {"OP_RoundIf", round_to_even},
    {"OP_SigmoidIf", sigmoid},
    {"OP_TanhIf", hyperbolic_tangent},
    {"OP_HardSigmoidIf", hard_sigmoid},
    {"5_ClipIf", clip},
    {"5_FillIf", identity},
    {"BroadcastBiasKernelIfi", multiply},
};

// One input of an elementwise kernel: a constant, or a tensor that is broadcast to the output.
typedef struct {
    const float *data;
    float constant;
    bool whole;               // It has the output's own shape.
    long strides[MOST_AXES];  // Otherwise, its step along each of the output's axes.
} Input;

typedef struct {
    Operator function;
    Input x, a, b;
    float *out;
    long count;
    int rank;
    long strides[MOST_AXES];
} Elementwise;

static float element(const Elementwise *job, const Input *input, long index) {
    if (!input->data) return input->constant;
    if (input->whole) return input->data[index];
    long offset = 0;
    for (int axis = 0; axis < job->rank; axis++) {
        offset += index / job->strides[axis] * input->strides[axis];
        index %= job->strides[axis];
    }
    return input->data[offset];
}

static void run_elementwise(void *arguments) {
    Elementwise job = *(Elementwise *)arguments;
    job.x.data = gpu_operand(job.x.data);
    job.a.data = gpu_operand(job.a.data);
    job.b.data = gpu_operand(job.b.data);
    float *out = gpu_operand(job.out);
    for (long i = 0; i < job.count; i++) {
        float x = element(&job, &job.x, i);
        out[i] = job.function(x, element(&job, &job.a, i), element(&job, &job.b, i));
    }
}

static Elementwise read_unary(const char *name, void **arguments) {
    Elementwise job = {.x = {ARGUMENT(float *, 0), .whole = true}, .out = ARGUMENT(float *, 1)};
    job.count = ARGUMENT(int, 3);
    if (strstr(name, "OP_HardSigmoid")) {  // Its functor holds alpha and beta.
        job.a.constant = ((float *)arguments[2])[0];
        job.b.constant = ((float *)arguments[2])[1];
    }
    return job;
}

static Elementwise read_clip(const char *name, void **arguments) {
    return (Elementwise){
        .x = {ARGUMENT(float *, 0), .whole = true},
        .out = ARGUMENT(float *, 1),
        .a = {ARGUMENT(float *, 2), .constant = ARGUMENT(float, 4)},
        .b = {ARGUMENT(float *, 3), .constant = ARGUMENT(float, 5)},
        .count = ARGUMENT(int, 6),
    };
}

// Two tensors of one shape, or one of them a scalar. Two template flags say which.
static Elementwise read_simple(const char *name, void **arguments) {
    return (Elementwise){
        .x = {ARGUMENT(float *, 0), .whole = !strstr(name, "Lb0ELb1E")},
        .a = {ARGUMENT(float *, 1), .whole = !strstr(name, "Lb1ELb0E")},
        .out = ARGUMENT(float *, 2),
        .count = ARGUMENT(int, 4),
    };
}

// A tensor and one value for each of its channels, in a batch of one.
static Elementwise read_per_channel(const char *name, void **arguments) {
    return (Elementwise){
        .x = {ARGUMENT(float *, 0), .whole = true},
        .a = {ARGUMENT(float *, 1), .strides = {1}},
        .rank = 1,
        .strides = {ARGUMENT(Divisor, 2).divisor},
        .out = ARGUMENT(float *, 3),
        .count = ARGUMENT(int, 5),
    };
}

static Elementwise read_per_channel_batch(const char *name, void **arguments) {
    long plane = ARGUMENT(Divisor, 2).divisor, channels = ARGUMENT(Divisor, 3).divisor;
    return (Elementwise){
        .x = {ARGUMENT(float *, 0), .whole = true},
        .a = {ARGUMENT(float *, 1), .strides = {0, 1}},
        .rank = 2,
        .strides = {channels * plane, plane},
        .out = ARGUMENT(float *, 4),
        .count = ARGUMENT(int, 6),
    };
}

// Any broadcast. Two template flags say which inputs have strides.
static Elementwise read_broadcast(const char *name, void **arguments) {
    Elementwise job = {
        .rank = ARGUMENT(int, 0),
        .x = {ARGUMENT(float *, 2), .whole = strstr(name, "Lb0ELb1E")},
        .a = {ARGUMENT(float *, 4), .whole = strstr(name, "Lb1ELb0E")},
        .out = ARGUMENT(float *, 6),
        .count = ARGUMENT(int, 8),
    };
    for (int axis = 0; axis < job.rank; axis++) {
        job.x.strides[axis] = ARGUMENT(Strides, 1).values[axis];
        job.a.strides[axis] = ARGUMENT(Strides, 3).values[axis];
        job.strides[axis] = ARGUMENT(Divisors, 5).values[axis].divisor;
    }
    return job;
}

// Gemm's bias, scaled and spread over the rows and the columns of its output.
static Elementwise read_bias(const char *name, void **arguments) {
    return (Elementwise){
        .x = {ARGUMENT(float *, 0), .strides = {ARGUMENT(int, 4), ARGUMENT(int, 5)}},
        .a = {.constant = ARGUMENT(float, 6)},
        .rank = 2,
        .strides = {ARGUMENT(Divisor, 3).divisor, 1},
        .out = ARGUMENT(float *, 1),
        .count = ARGUMENT(int, 2),
    };
}

static Elementwise read_fill(const char *name, void **arguments) {
    return (Elementwise){
        .x = {.constant = ARGUMENT(float, 1)},
        .out = ARGUMENT(float *, 0),
        .count = ARGUMENT(int, 2),
    };
}

static const struct {
    const char *mangled;
    Elementwise (*read)(const char *name, void **arguments);
} LAYOUTS[] = {
    {"_UnaryElementWiseI", read_unary},
    {"5_ClipI", read_clip},
    {"5_FillI", read_fill},
    {"_BinaryElementWiseSimpleI", read_simple},
    {"RhsPerChannelBatch1I", read_per_channel},
    {"RhsPerChannelBatchNI", read_per_channel_batch},
    {"_BinaryElementWiseI", read_broadcast},
    {"BroadcastBiasKernelI", read_bias},
};

int launch_elementwise(const char *name, void **arguments, Stream *stream) {
    for (size_t i = 0; i < sizeof OPERATORS / sizeof *OPERATORS; i++) {
        for (size_t j = 0; j < sizeof LAYOUTS / sizeof *LAYOUTS; j++) {
            if (!strstr(name, OPERATORS[i].mangled) || !strstr(name, LAYOUTS[j].mangled)) continue;
            Elementwise job = LAYOUTS[j].read(name, arguments);
            job.function = OPERATORS[i].function;
            return gpu_submit(stream, run_elementwise, &job, sizeof job);
        }
    }
    return NOT_EMULATED;
}
