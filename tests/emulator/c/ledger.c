// What each process holds on each GPU. Processes with one FAKECUDA_LEDGER file share the GPUs.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu.h"

enum { MOST_PROCESSES = 256 };

static Account *ledger;
Account *gpu_account;

static bool is_alive(const Account *account) { return account->pid && !kill(account->pid, 0); }

void gpu_open_ledger(void) {
    const char *path = getenv("FAKECUDA_LEDGER");
    int file = path ? open(path, O_RDWR | O_CREAT, 0600) : memfd_create("ledger", 0);
    size_t size = MOST_PROCESSES * sizeof(Account);
    if (ftruncate(file, size) || lockf(file, F_LOCK, 0)) abort();

    ledger = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    gpu_account = ledger;
    while (is_alive(gpu_account)) gpu_account++;
    *gpu_account = (Account){.pid = getpid()};
    close(file);  // That releases the lock.
}

long gpu_memory_used(int device) {
    int gpu = gpu_on_bus(device);
    long used = 0;
    for (const Account *account = ledger; account < ledger + MOST_PROCESSES; account++) {
        if (is_alive(account)) used += account->bytes[gpu] + account->context[gpu];
    }
    return used;
}

// For tests: what this process has allocated on the GPU at this place on the bus.
long fakecuda_bytes(int gpu) { return gpu_started() ? gpu_account->bytes[gpu] : 0; }
