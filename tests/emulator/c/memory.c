// GPU memory that the host cannot read.
//
// A device pointer lies in a range with no access, so host code that follows one dies of SIGSEGV,
// as it does with a discrete GPU. The bytes are at the same offset in a second range.
#include <sys/mman.h>

#include "gpu.h"

static const size_t SPAN = 1ul << 38;  // The addresses of one GPU. None is used twice.
static const size_t PAGE = 4096;       // One page before each allocation holds its size.

static char *unreadable, *backing;
static size_t handed_out[MOST_GPUS];

void gpu_reserve_addresses(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    unreadable = mmap(NULL, MOST_GPUS * SPAN, PROT_NONE, flags, -1, 0);
    backing = mmap(NULL, MOST_GPUS * SPAN, PROT_NONE, flags, -1, 0);
}

int gpu_owner(const void *pointer) {
    size_t offset = (const char *)pointer - unreadable;
    return offset < MOST_GPUS * SPAN ? offset / SPAN : -1;
}

void *gpu_bytes(const void *pointer) {
    if (gpu_owner(pointer) < 0) return (void *)pointer;
    return backing + ((const char *)pointer - unreadable);
}

int gpu_allocate(void **pointer, size_t size) {
    TRY(gpu_enter());
    if (gpu_memory_used(gpu_current) + size > gpu_memory(gpu_current)) {
        gpu_log("refused", "bytes", size);
        return OUT_OF_MEMORY;
    }
    size_t length = PAGE + (size + PAGE - 1) / PAGE * PAGE;
    size_t offset = __sync_fetch_and_add(&handed_out[gpu_current], length);
    char *start = unreadable + gpu_current * SPAN + offset;
    size_t *header = gpu_bytes(start);
    mprotect(header, length, PROT_READ | PROT_WRITE);
    *header = size;
    *pointer = start + PAGE;
    __sync_fetch_and_add(&gpu_account->bytes[gpu_on_bus(gpu_current)], size);
    return 0;
}

int gpu_free(void *pointer) {
    if (!pointer) return gpu_enter();  // The usual way to make a context.
    TRY(gpu_init());
    int device = gpu_owner(pointer);
    if (device < 0) return INVALID_VALUE;
    size_t *header = gpu_bytes((char *)pointer - PAGE);
    size_t size = *header;
    __sync_fetch_and_sub(&gpu_account->bytes[gpu_on_bus(device)], size);
    return madvise(header, PAGE + size, MADV_DONTNEED);
}
