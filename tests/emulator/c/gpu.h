// The emulated GPU, which lives in libcuda.so.1 and which the other libraries are written on.
//
// Any thread may call these. Those that return an int give 0 or one of CUDA's error codes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

// The codes that the GPU gives. CUDA's driver and its runtime number them alike.
enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    DEVICE_UNAVAILABLE = 46,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    ILLEGAL_ADDRESS = 700,
};

enum { MOST_GPUS = 4 };

// Returns from the calling function if the call gives an error.
#define TRY(call)                \
    do {                         \
        int error = (call);      \
        if (error) return error; \
    } while (0)

// A number from the environment. It is read at each use, so that a program can change it.
static inline long setting(const char *name, long usual) {
    const char *text = getenv(name);
    return text ? atol(text) : usual;
}

// devices.c

extern __thread int gpu_current;  // The `device_id` that this thread has set.
int gpu_init(void);
bool gpu_started(void);
int gpu_count(void);
int gpu_on_bus(int device);      // The place of a `device_id` in PCI bus order.
int gpu_capability(int device);  // Times ten.
long gpu_memory(int device);
int gpu_enter(void);  // Begins any call that needs a context.
void gpu_fault(const char *cause);
void gpu_log(const char *event, const char *text, long number);

// ledger.c

typedef struct {
    int pid;
    long bytes[MOST_GPUS], context[MOST_GPUS];  // In PCI bus order.
} Account;

extern Account *gpu_account;  // This process's.
void gpu_open_ledger(void);
long gpu_memory_used(int device);  // By every process.

// memory.c

void gpu_reserve_addresses(void);
int gpu_allocate(void **pointer, size_t size);
int gpu_free(void *pointer);
int gpu_owner(const void *pointer);    // Its `device_id`, or -1 for the host's memory.
void *gpu_bytes(const void *pointer);  // Where a copy finds the bytes behind any pointer.

// work.c

typedef struct Work {
    void (*run)(void *arguments);
    struct Work *next;
    char arguments[];
} Work;

// A stream runs work at once, unless it is being captured. Then it lists the work, for a graph.
typedef struct CUstream_st {
    bool capturing;
    Work *first, **end;
} Stream;

bool gpu_is_capturing(const Stream *stream);
int gpu_submit(Stream *stream, void (*run)(void *), void *arguments, size_t size);

// For work as it runs: the bytes behind a pointer. Memory that is not this GPU's is a fault.
void *gpu_operand(const void *pointer);
