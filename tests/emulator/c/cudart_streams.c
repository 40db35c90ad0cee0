// The CUDA runtime's streams, events and graphs. Work is done as it is submitted, so none waits.
#include "cudart.h"

struct CUevent_st {
    char unused;
};

// A graph replays its work on the addresses that were captured, as a real one does.
struct CUgraph_st {
    Work *first;
};

__thread bool thread_captures;

// What a call that has nothing to wait for still does: it reports an earlier fault.
static cudaError_t no_wait(void) { return noted(gpu_enter()); }

cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    TRY(no_wait());
    *stream = calloc(1, sizeof(Stream));
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    return cudaStreamCreate(stream);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
    return cudaStreamCreate(stream);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return no_wait(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t s, cudaEvent_t e, unsigned flags) { return no_wait(); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return gpu_is_capturing(stream) ? noted(cudaErrorStreamCaptureUnsupported) : no_wait();
}

cudaError_t cudaDeviceSynchronize(void) {
    return thread_captures ? noted(cudaErrorStreamCaptureUnsupported) : no_wait();
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
    TRY(no_wait());
    function(data);
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    static struct CUevent_st any_event;
    *event = &any_event;
    return no_wait();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    return cudaEventCreate(event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return no_wait(); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return no_wait(); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return no_wait(); }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
    return no_wait();
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    *milliseconds = 1;
    return no_wait();
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    *status =
        gpu_is_capturing(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    TRY(no_wait());
    *stream = (Stream){.capturing = true, .end = &stream->first};
    thread_captures = true;
    gpu_log("capture", "graph", 0);
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    stream->capturing = thread_captures = false;
    *graph = malloc(sizeof **graph);
    (*graph)->first = stream->first;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *out, cudaGraph_t graph,
                                 unsigned long long flags) {
    *out = (cudaGraphExec_t)graph;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
    for (Work *work = ((cudaGraph_t)graph)->first; work; work = work->next) {
        TRY(noted(gpu_submit(stream, work->run, work->arguments, 0)));
    }
    return cudaSuccess;
}
