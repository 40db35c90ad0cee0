// The machine that a driver is built for. drivers.py writes its values into this_machine.h.
//
// The files that are also built as Windows libraries use no C library, so that Linux's own
// compiler can build them.
#pragma once

#ifdef FOR_WINDOWS
#define API __attribute__((ms_abi))
#else
#define API
#endif

// One of NVIDIA's GPUs.
typedef struct {
    char name[64], uuid[48];
    int major, minor;
    unsigned megabytes;
} Gpu;

// A graphics adapter of any maker, as Windows lists it.
typedef struct {
    char name[64];
    unsigned vendor, megabytes, software;
} Adapter;

#include "this_machine.h"

static const Gpu gpus[] = {GPUS};  // In PCI bus order.
