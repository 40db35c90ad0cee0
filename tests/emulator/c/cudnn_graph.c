// cuDNN's graph API, for a 2-D convolution that may be followed by an addition and a ReLU.
//
// Everything in that API is a descriptor, which is a set of numbered attributes. The numbers
// here are those of NVIDIA's cudnn_graph.h.
#include <string.h>

#include "cudnn.h"

enum { KIND_ENGINE = 2, KIND_CONVOLUTION = 10, KIND_POINTWISE = 13, KIND_VARIANT_PACK = 16 };
enum { TYPE_HANDLE = 0, TYPE_BOOLEAN = 2, TYPE_INT64 = 3, TYPE_DOUBLE = 5, TYPE_POINTER = 6 };
enum { TYPE_DESCRIPTOR = 15, TYPE_CHAR = 24 };
enum { DATA_FLOAT = 0, POINTWISE_ADD = 0, POINTWISE_RELU = 100 };

enum {
    POINTWISE_MODE = 0,
    CONVOLUTION_DILATIONS = 102,
    CONVOLUTION_STRIDES = 103,
    CONVOLUTION_PADDINGS = 105,
    HEURISTIC_GRAPH = 201,
    HEURISTIC_RESULTS = 202,
    CONFIGURATION_ENGINE = 300,
    PLAN_CONFIGURATION = 401,
    FORWARD_CONVOLUTION = 702,
    FORWARD_FILTER = 703,
    FORWARD_X = 704,
    FORWARD_Y = 705,
    POINTWISE_DESCRIPTOR = 750,
    POINTWISE_X = 751,
    POINTWISE_B = 752,
    POINTWISE_Y = 753,
    GRAPH_OPERATIONS = 801,
    GRAPH_ENGINE_COUNT = 802,
    TENSOR_TYPE = 901,
    TENSOR_DIMENSIONS = 902,
    TENSOR_STRIDES = 903,
    TENSOR_ID = 906,
    PACK_IDS = 1000,
    PACK_POINTERS = 1001,
    ENGINE_GRAPH = 1300,
};

enum { MOST_VALUES = 12, MOST_ATTRIBUTES = 16 };

typedef struct {
    int name, count;
    long values[MOST_VALUES];
} Attribute;

typedef struct {
    int kind, count;
    Attribute attributes[MOST_ATTRIBUTES];
} Descriptor;

// Descriptors

// The attribute with this name, which is added, empty, if it was never set.
static Attribute *attribute(Descriptor *descriptor, int name) {
    for (int i = 0; i < descriptor->count; i++) {
        if (descriptor->attributes[i].name == name) return &descriptor->attributes[i];
    }
    descriptor->attributes[descriptor->count] = (Attribute){name};
    return &descriptor->attributes[descriptor->count++];
}

static long *values(Descriptor *descriptor, int name) {
    return attribute(descriptor, name)->values;
}
static Descriptor *child(Descriptor *parent, int name) {
    return (Descriptor *)*values(parent, name);
}

static void set_child(Descriptor *parent, int name, Descriptor *value) {
    *attribute(parent, name) = (Attribute){name, 1, {(long)value}};
}

static size_t width(int type) {
    switch (type) {
        case TYPE_BOOLEAN:
        case TYPE_CHAR:
            return 1;
        case TYPE_HANDLE:
        case TYPE_INT64:
        case TYPE_DOUBLE:
        case TYPE_POINTER:
        case TYPE_DESCRIPTOR:
            return 8;
        default:
            return 4;
    }
}

int cudnnBackendCreateDescriptor(int kind, Descriptor **descriptor) {
    *descriptor = calloc(1, sizeof(Descriptor));
    (*descriptor)->kind = kind;
    return 0;
}

// A pack is made for each call. The others are kept, since a plan may still point to them.
int cudnnBackendDestroyDescriptor(Descriptor *descriptor) {
    if (descriptor->kind == KIND_VARIANT_PACK) free(descriptor);
    return 0;
}

int cudnnBackendFinalize(Descriptor *descriptor) { return 0; }

int cudnnBackendSetAttribute(Descriptor *descriptor, int name, int type, long count, void *given) {
    if (count > MOST_VALUES) return STATUS_NOT_SUPPORTED;
    attribute(descriptor, name)->count = count;
    memcpy(values(descriptor, name), given, count * width(type));
    return 0;
}

// The heuristic proposes one engine for any graph.
static void propose_engine(Descriptor *heuristic, Descriptor *configuration) {
    Descriptor *engine;
    cudnnBackendCreateDescriptor(KIND_ENGINE, &engine);
    set_child(engine, ENGINE_GRAPH, child(heuristic, HEURISTIC_GRAPH));
    set_child(configuration, CONFIGURATION_ENGINE, engine);
}

int cudnnBackendGetAttribute(Descriptor *descriptor, int name, int type, long room, long *count,
                             void *out) {
    if (name == HEURISTIC_RESULTS) {
        if (room) propose_engine(descriptor, *(Descriptor **)out);
        *count = 1;
        return 0;
    }
    Attribute *found = attribute(descriptor, name);
    if (name == GRAPH_ENGINE_COUNT) found->values[0] = 1;
    if (count) *count = found->count;

    long given = room < found->count ? room : found->count;
    if (type == TYPE_DESCRIPTOR) {
        for (long i = 0; i < given; i++) *((Descriptor **)out)[i] = *(Descriptor *)found->values[i];
    } else if (room) {  // A single value that was never set, such as a workspace's size, is 0.
        memcpy(out, found->values, width(type) * (room == 1 ? 1 : given));
    }
    return 0;
}

// Execution

// A graph, with the memory behind each of its tensors' ids.
typedef struct {
    Descriptor *graph;
    long count, ids[MOST_VALUES];
    float *data[MOST_VALUES];
} Execution;

// One of an operation's tensors. One that the caller did not bind gets scratch memory.
static Tensor tensor(Execution *run, Descriptor *operation, int name) {
    Descriptor *descriptor = child(operation, name);
    Tensor found;
    memcpy(found.dims, values(descriptor, TENSOR_DIMENSIONS), sizeof found.dims);
    memcpy(found.strides, values(descriptor, TENSOR_STRIDES), sizeof found.strides);

    long id = *values(descriptor, TENSOR_ID), index = 0;
    while (index < run->count && run->ids[index] != id) index++;
    if (index == run->count) {
        long cells = found.dims[0] * found.dims[1] * found.dims[2] * found.dims[3];
        run->ids[index] = id;
        run->data[index] = malloc(cells * sizeof(float));
        run->count++;
    }
    found.data = run->data[index];
    return found;
}

static void run_convolution(Execution *run, Descriptor *operation) {
    Descriptor *convolution = child(operation, FORWARD_CONVOLUTION);
    Tensor filter = tensor(run, operation, FORWARD_FILTER);
    Window window;
    for (int axis = 0; axis < 2; axis++) {
        window.size[axis] = filter.dims[2 + axis];
        window.padding[axis] = values(convolution, CONVOLUTION_PADDINGS)[axis];
        window.step[axis] = values(convolution, CONVOLUTION_STRIDES)[axis];
        window.dilation[axis] = values(convolution, CONVOLUTION_DILATIONS)[axis];
    }
    convolve(tensor(run, operation, FORWARD_X), filter, window, tensor(run, operation, FORWARD_Y));
}

static int pointwise_mode(Descriptor *operation) {
    return *values(child(operation, POINTWISE_DESCRIPTOR), POINTWISE_MODE);
}

static void run_pointwise(Execution *run, Descriptor *operation) {
    Tensor x = tensor(run, operation, POINTWISE_X), y = tensor(run, operation, POINTWISE_Y);
    if (pointwise_mode(operation) == POINTWISE_ADD) {
        add_broadcast(x, tensor(run, operation, POINTWISE_B), y);
    } else {
        rectify(x, y);
    }
}

static void run_graph(void *arguments) {
    Execution run = *(Execution *)arguments;
    long bound = run.count;
    for (long i = 0; i < bound; i++) run.data[i] = gpu_operand(run.data[i]);
    const Attribute *operations = attribute(run.graph, GRAPH_OPERATIONS);
    for (int i = 0; i < operations->count; i++) {
        Descriptor *operation = (Descriptor *)operations->values[i];
        (operation->kind == KIND_CONVOLUTION ? run_convolution : run_pointwise)(&run, operation);
    }
    for (long i = bound; i < run.count; i++) free(run.data[i]);
}

static bool is_emulated(Descriptor *operation) {
    if (operation->kind == KIND_POINTWISE) {
        int mode = pointwise_mode(operation);
        return mode == POINTWISE_ADD || mode == POINTWISE_RELU;
    }
    if (operation->kind != KIND_CONVOLUTION) return false;
    Descriptor *x = child(operation, FORWARD_X);
    return *values(x, TENSOR_TYPE) == DATA_FLOAT && attribute(x, TENSOR_DIMENSIONS)->count == 4;
}

int cudnnBackendExecute(Handle *handle, Descriptor *plan, Descriptor *pack) {
    Descriptor *engine = child(child(plan, PLAN_CONFIGURATION), CONFIGURATION_ENGINE);
    Execution run = {child(engine, ENGINE_GRAPH), attribute(pack, PACK_IDS)->count};
    memcpy(run.ids, values(pack, PACK_IDS), sizeof run.ids);
    memcpy(run.data, values(pack, PACK_POINTERS), sizeof run.data);

    const Attribute *operations = attribute(run.graph, GRAPH_OPERATIONS);
    for (int i = 0; i < operations->count; i++) {
        if (!is_emulated((Descriptor *)operations->values[i])) return STATUS_NOT_SUPPORTED;
    }
    return gpu_submit(handle->stream, run_graph, &run, sizeof run) ? STATUS_EXECUTION_FAILED : 0;
}
