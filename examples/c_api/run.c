/* Runs a model on the OpenVINO plugin of a bundle (see docs/deployment.md), with no Python.
 *
 *     cc -I HEADERS run.c -o run -ldl        (on Windows, add -municode)
 *     ./run RUNTIME PLUGIN model.onnx        (absolute paths)
 *
 * HEADERS holds onnxruntime_c_api.h. The model takes `x`, of shape 1x8x16x16, and gives `y`.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#define main wmain
#define OPEN(path) LoadLibraryExW(path, NULL, LOAD_WITH_ALTERED_SEARCH_PATH)
#define FIND GetProcAddress
#else
#include <dlfcn.h>
#define OPEN(path) dlopen(path, RTLD_NOW)
#define FIND dlsym
#endif
#include <onnxruntime_c_api.h>

static const OrtApi *ort;

static void fail(const char *reason) { fprintf(stderr, "%s\n", reason), exit(1); }
static void check(OrtStatus *status) { if (status) fail(ort->GetErrorMessage(status)); }

int main(int argc, ORTCHAR_T **argv) {
    void *runtime = argc == 4 ? OPEN(argv[1]) : NULL;
    if (!runtime) fail("usage: run RUNTIME PLUGIN MODEL, with absolute paths");
    const OrtApiBase *(*base)(void) = (void *)FIND(runtime, "OrtGetApiBase");
    if (!(ort = base()->GetApi(ORT_API_VERSION))) fail("the header is newer than the runtime");

    OrtEnv *env;
    const OrtEpDevice *const *devices;
    size_t count, i = 0;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "run", &env));
    check(ort->RegisterExecutionProviderLibrary(env, "OpenVINOExecutionProvider", argv[2]));
    check(ort->GetEpDevices(env, &devices, &count));
    while (i < count && strcmp(ort->EpDevice_EpName(devices[i]), "OpenVINOExecutionProvider")) i++;
    if (i == count) fail("the plugin found no device");

    OrtSessionOptions *options;
    OrtSession *session;
    check(ort->CreateSessionOptions(&options));
    check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
    /* Left alone, OpenVINO computes in bfloat16 on processors that have it. */
    const char *key = "load_config", *value = "{\"CPU\": {\"INFERENCE_PRECISION_HINT\": \"f32\"}}";
    check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, &key, &value, 1));
    check(ort->CreateSession(env, argv[3], options, &session));

    static float ones[8 * 16 * 16];
    for (size_t n = 0; n < sizeof ones / sizeof *ones; n++) ones[n] = 1;
    const int64_t shape[] = {1, 8, 16, 16};
    const char *input = "x", *output = "y";
    OrtMemoryInfo *memory;
    OrtValue *x, *y = NULL;
    float *result;
    check(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    check(ort->CreateTensorWithDataAsOrtValue(
        memory, ones, sizeof ones, shape, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    check(ort->Run(session, NULL, &input, (const OrtValue *const *)&x, 1, &output, 1, &y));
    check(ort->GetTensorMutableData(y, (void **)&result));
    printf("%s %f\n", ort->EpDevice_EpName(devices[i]), result[0]);

    ort->ReleaseValue(x), ort->ReleaseValue(y), ort->ReleaseMemoryInfo(memory);
    ort->ReleaseSession(session), ort->ReleaseSessionOptions(options), ort->ReleaseEnv(env);
    return 0;
}
