// cuBLAS: handles, and the product of float32 matrices.
#include "gpu.h"

enum { STATUS_NOT_INITIALIZED = 1, STATUS_ALLOC_FAILED = 3, STATUS_EXECUTION_FAILED = 13 };

static const size_t WORKSPACE_BYTES = 8 << 20;  // An assumed figure.

typedef struct {
    Stream *stream;
    void *workspace;
    int math_mode;
} Handle;

const char *cublasGetStatusName(int status) {
    switch (status) {
        case STATUS_NOT_INITIALIZED:
            return "CUBLAS_STATUS_NOT_INITIALIZED";
        case STATUS_ALLOC_FAILED:
            return "CUBLAS_STATUS_ALLOC_FAILED";
        case STATUS_EXECUTION_FAILED:
            return "CUBLAS_STATUS_EXECUTION_FAILED";
        default:
            return "CUBLAS_STATUS_NOT_SUPPORTED";
    }
}

const char *cublasGetStatusString(int status) {
    switch (status) {
        case STATUS_NOT_INITIALIZED:
            return "the library was not initialized";
        case STATUS_ALLOC_FAILED:
            return "the resource allocation failed";
        case STATUS_EXECUTION_FAILED:
            return "the function failed to launch on the GPU";
        default:
            return "the requested functionality is not supported";
    }
}

int cublasCreate_v2(Handle **handle) {
    *handle = calloc(1, sizeof(Handle));
    int error = gpu_allocate(&(*handle)->workspace, WORKSPACE_BYTES);
    if (error == OUT_OF_MEMORY) return STATUS_ALLOC_FAILED;
    return error ? STATUS_NOT_INITIALIZED : 0;
}

int cublasDestroy_v2(Handle *handle) {
    gpu_free(handle->workspace);
    free(handle);
    return 0;
}

int cublasSetStream_v2(Handle *handle, Stream *stream) {
    handle->stream = stream;
    return 0;
}

int cublasSetMathMode(Handle *handle, int mode) {
    handle->math_mode = mode;
    return 0;
}

int cublasGetMathMode(Handle *handle, int *mode) {
    *mode = handle->math_mode;
    return 0;
}

// A matrix, with the distances between its rows and between its columns.
typedef struct {
    float *data;
    long row, column;
} Matrix;

// c = alpha a b + beta c, where a is m by k and b is k by n.
typedef struct {
    long m, n, k;
    float alpha, beta;
    Matrix a, b, c;
} Product;

static Matrix column_major(float *data, long leading, bool transposed) {
    return transposed ? (Matrix){data, leading, 1} : (Matrix){data, 1, leading};
}

static void run_product(void *arguments) {
    const Product job = *(Product *)arguments;
    const float *a = gpu_operand(job.a.data), *b = gpu_operand(job.b.data);
    float *c = gpu_operand(job.c.data);
    for (long j = 0; j < job.n; j++) {
        float *column = c + j * job.c.column;
        for (long i = 0; i < job.m; i++) column[i] = job.beta ? job.beta * column[i] : 0;
        for (long l = 0; l < job.k; l++) {
            float factor = job.alpha * b[l * job.b.row + j * job.b.column];
            for (long i = 0; i < job.m; i++)
                column[i] += factor * a[i * job.a.row + l * job.a.column];
        }
    }
}

int cublasSgemm_v2(Handle *handle, int transpose_a, int transpose_b, int m, int n, int k,
                   const float *alpha, float *a, int lda, float *b, int ldb, const float *beta,
                   float *c, int ldc) {
    Product job = {m, n, k, *alpha, *beta};
    job.a = column_major(a, lda, transpose_a);
    job.b = column_major(b, ldb, transpose_b);
    job.c = column_major(c, ldc, false);
    return gpu_submit(handle->stream, run_product, &job, sizeof job) ? STATUS_EXECUTION_FAILED : 0;
}

int cublasSgemmStridedBatched(Handle *handle, int transpose_a, int transpose_b, int m, int n, int k,
                              const float *alpha, float *a, int lda, long stride_a, float *b,
                              int ldb, long stride_b, const float *beta, float *c, int ldc,
                              long stride_c, int count) {
    for (int i = 0; i < count; i++) {
        TRY(cublasSgemm_v2(handle, transpose_a, transpose_b, m, n, k, alpha, a + i * stride_a, lda,
                           b + i * stride_b, ldb, beta, c + i * stride_c, ldc));
    }
    return 0;
}
