// The arithmetic behind cuDNN's calls, written for clarity and not for speed.
#include <math.h>

#include "cudnn.h"

#define EACH_CELL(tensor)                             \
    for (long n = 0; n < tensor.dims[0]; n++)         \
        for (long c = 0; c < tensor.dims[1]; c++)     \
            for (long h = 0; h < tensor.dims[2]; h++) \
                for (long w = 0; w < tensor.dims[3]; w++)

static inline float *at(const Tensor *tensor, long n, long c, long h, long w) {
    const long *strides = tensor->strides;
    return tensor->data + n * strides[0] + c * strides[1] + h * strides[2] + w * strides[3];
}

// The input's row (axis 0) or column (axis 1) under a tap of the window, or -1 in the padding.
static inline long under(const Window *window, const Tensor *x, int axis, long output, long tap) {
    long place = output * window->step[axis] + tap * window->dilation[axis] - window->padding[axis];
    return place >= 0 && place < x->dims[2 + axis] ? place : -1;
}

void convolve(Tensor x, Tensor filter, Window window, Tensor y) {
    long inputs_per_group = filter.dims[1];
    long outputs_per_group = y.dims[1] / (x.dims[1] / inputs_per_group);
    EACH_CELL(y) {
        long first_input = c / outputs_per_group * inputs_per_group;
        float sum = 0;
        for (long i = 0; i < window.size[0]; i++) {
            for (long j = 0; j < window.size[1]; j++) {
                long row = under(&window, &x, 0, h, i), column = under(&window, &x, 1, w, j);
                if (row < 0 || column < 0) continue;
                for (long k = 0; k < inputs_per_group; k++) {
                    sum += *at(&x, n, first_input + k, row, column) * *at(&filter, c, k, i, j);
                }
            }
        }
        *at(&y, n, c, h, w) = sum;
    }
}

void pool(Pooling mode, Tensor x, Window window, Tensor y) {
    EACH_CELL(y) {
        float largest = -INFINITY, sum = 0;
        long count = 0;
        for (long i = 0; i < window.size[0]; i++) {
            for (long j = 0; j < window.size[1]; j++) {
                long row = under(&window, &x, 0, h, i), column = under(&window, &x, 1, w, j);
                if (row < 0 || column < 0) continue;
                largest = fmaxf(largest, *at(&x, n, c, row, column));
                sum += *at(&x, n, c, row, column);
                count++;
            }
        }
        if (mode == POOL_MEAN_WITH_PADDING) count = window.size[0] * window.size[1];
        bool takes_largest = mode == POOL_MAX || mode == POOL_MAX_DETERMINISTIC;
        *at(&y, n, c, h, w) = takes_largest ? largest : sum / count;
    }
}

void add_broadcast(Tensor x, Tensor addend, Tensor y) {
    for (int axis = 0; axis < 4; axis++) {
        if (addend.dims[axis] == 1) addend.strides[axis] = 0;
    }
    EACH_CELL(y) { *at(&y, n, c, h, w) = *at(&x, n, c, h, w) + *at(&addend, n, c, h, w); }
}

void rectify(Tensor x, Tensor y) {
    EACH_CELL(y) { *at(&y, n, c, h, w) = fmaxf(*at(&x, n, c, h, w), 0); }
}
