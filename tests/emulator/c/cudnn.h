// What the files of the emulated cuDNN share. Its tensors are float32, with four axes.
#pragma once

#include "gpu.h"

enum { STATUS_NOT_SUPPORTED = 3000, STATUS_INTERNAL_ERROR = 4000, STATUS_EXECUTION_FAILED = 5000 };

typedef struct {
    Stream *stream;
} Handle;

typedef struct {
    long dims[4], strides[4];
    float *data;
} Tensor;

// How a filter or a pool moves over the rows and the columns of an image.
typedef struct {
    long size[2], padding[2], step[2], dilation[2];
} Window;

// cudnn_math.c. The tensors' data is where the host can read it.

void convolve(Tensor x, Tensor filter, Window window, Tensor y);
void add_broadcast(Tensor x, Tensor addend, Tensor y);
void rectify(Tensor x, Tensor y);

typedef enum { POOL_MAX, POOL_MEAN_WITH_PADDING, POOL_MEAN, POOL_MAX_DETERMINISTIC } Pooling;
void pool(Pooling mode, Tensor x, Window window, Tensor y);
