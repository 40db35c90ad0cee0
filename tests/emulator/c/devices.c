// Starting CUDA in a process: which GPUs it sees, their contexts, and errors that last.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "gpu.h"
#include "machine.h"

static const long CONTEXT_BYTES = 300 << 20;  // An assumed figure.

__thread int gpu_current;

static int started_by;  // A pid, which tells a forked child that CUDA is not its own.
static int visible[MOST_GPUS], visible_count;
static int sticky_error;

void gpu_log(const char *event, const char *text, long number) {
    const char *path = getenv("FAKECUDA_LOG");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file) return;
    fprintf(file, "%d %s %s %ld\n", getpid(), event, text, number);
    fclose(file);
}

// The place on the bus of the GPU with this number, before any is hidden.
static int numbered(int number) {
    static const int fastest_first[] = {ORDINALS};
    const char *order = getenv("CUDA_DEVICE_ORDER");
    if (number < 0 || number >= GPU_COUNT) return -1;
    return order && !strcmp(order, "PCI_BUS_ID") ? number : fastest_first[number];
}

// The same for an entry of CUDA_VISIBLE_DEVICES, which is a number or the start of a UUID.
static int named(const char *entry) {
    int number;
    if (sscanf(entry, "%d", &number) == 1) return numbered(number);
    for (int i = 0; i < GPU_COUNT; i++) {
        if (!strncmp(gpus[i].uuid, entry, strlen(entry))) return i;
    }
    return -1;
}

static void start(void) {
    char *entries = strdup(getenv("CUDA_VISIBLE_DEVICES") ?: "0,1,2,3"), *rest;
    char *entry = strtok_r(entries, ",", &rest);
    while (entry && named(entry) >= 0 && visible_count < MOST_GPUS) {
        visible[visible_count++] = named(entry);
        entry = strtok_r(NULL, ",", &rest);
    }
    free(entries);
    gpu_reserve_addresses();
    gpu_open_ledger();
    started_by = getpid();
    gpu_log("init", "gpus", visible_count);
}

int gpu_init(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (!gpu_started()) return NOT_INITIALIZED;
    return visible_count ? 0 : NO_DEVICE;
}

bool gpu_started(void) { return started_by == getpid(); }
int gpu_count(void) { return visible_count; }
int gpu_on_bus(int device) { return visible[device]; }

int gpu_capability(int device) {
    const Gpu *gpu = &gpus[visible[device]];
    return gpu->major * 10 + gpu->minor;
}

long gpu_memory(int device) {
    return setting("FAKECUDA_MEMORY_MB", gpus[visible[device]].megabytes) << 20;
}

static int create_context(void) {
    long used = gpu_memory_used(gpu_current);
    if (used && setting("FAKECUDA_EXCLUSIVE", 0)) return DEVICE_UNAVAILABLE;
    if (used + CONTEXT_BYTES > gpu_memory(gpu_current)) return OUT_OF_MEMORY;
    gpu_account->context[visible[gpu_current]] = CONTEXT_BYTES;
    gpu_log("context", "gpu", visible[gpu_current]);
    return 0;
}

int gpu_enter(void) {
    TRY(gpu_init());
    TRY(sticky_error);
    TRY(setting("FAKECUDA_ERROR", 0));
    return gpu_account->context[visible[gpu_current]] ? 0 : create_context();
}

// As on a real GPU, the call that faults succeeds, and every later one fails.
void gpu_fault(const char *cause) {
    sticky_error = ILLEGAL_ADDRESS;
    gpu_log("fault", cause, sticky_error);
}

// For tests: whether this process has a context on the GPU at this place on the bus.
long fakecuda_context(int gpu) { return gpu_started() && gpu_account->context[gpu]; }
