// ONNX Runtime's own kernels are known by their mangled names, and computed on the host.
//
// To add one, find its name in the "skipped" lines of FAKECUDA_LOG. `c++filt` shows its arguments.
#pragma once

#include <math.h>
#include <string.h>

#include "cudart.h"

enum { MOST_AXES = 8 };

// These have the layout of ONNX Runtime's DivMod<int> and TArray.
typedef struct {
    unsigned divisor, multiplier, shift;
} Divisor;

typedef struct {
    int count;
    long values[MOST_AXES];
} Strides;

typedef struct {
    int count;
    Divisor values[MOST_AXES];
} Divisors;

// A launch's argument. A count may be 64 bits wide, and then this reads its lower half.
#define ARGUMENT(type, index) (*(type *)arguments[index])

enum { NOT_EMULATED = -1 };

// Submits a float32 elementwise kernel, or returns NOT_EMULATED.
int launch_elementwise(const char *name, void **arguments, Stream *stream);
