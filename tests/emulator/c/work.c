// Running copies and kernels on a stream, and making one of them fault.
#include <setjmp.h>
#include <string.h>
#include <unistd.h>

#include "gpu.h"

static long launches, fault_at;
static __thread jmp_buf abandon_work;

void *gpu_operand(const void *pointer) {
    if (pointer && gpu_owner(pointer) != gpu_current) {
        gpu_fault("foreign-pointer");
        longjmp(abandon_work, 1);
    }
    return gpu_bytes(pointer);
}

// The addresses 0 to 2 stand for CUDA's default streams.
bool gpu_is_capturing(const Stream *stream) { return (size_t)stream > 2 && stream->capturing; }

static void record(Stream *stream, void (*run)(void *), void *arguments, size_t size) {
    Work *work = calloc(1, sizeof(Work) + size);
    work->run = run;
    memcpy(work->arguments, arguments, size);
    *stream->end = work;
    stream->end = &work->next;
}

int gpu_submit(Stream *stream, void (*run)(void *), void *arguments, size_t size) {
    TRY(gpu_enter());
    if (gpu_is_capturing(stream)) {
        record(stream, run, arguments, size);
        return 0;
    }
    long number = __sync_add_and_fetch(&launches, 1);
    if (number == setting("FAKECUDA_FAULT_AT", fault_at)) {
        gpu_fault("injected");
        return 0;
    }
    long delay = setting("FAKECUDA_DELAY_MS", 0);
    if (delay) usleep(1000 * delay);
    if (!setjmp(abandon_work)) run(arguments);
    return 0;
}

// For tests: how many copies and kernels this process has run, and which later one is to fault.
long fakecuda_launches(void) { return launches; }
void fakecuda_fault_in(long count) { fault_at = launches + count; }
