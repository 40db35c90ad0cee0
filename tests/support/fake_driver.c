// A machine's GPU drivers, as far as UORT asks them anything. See fake_driver.py.
// It uses no C library, so that the same compiler can make a Linux library and a Windows one.

#ifdef FOR_WINDOWS
#define API __attribute__((ms_abi))
#else
#define API
#endif

typedef struct { char name[64], uuid[48]; int major, minor; } Gpu;
typedef struct { char name[64]; unsigned vendor, megabytes, software; } Card;

// VERSION, CUDA_VERSION, INIT_STATUS, GPUS, ORDINALS, CARDS, FASTEST_CARD and their counts.
#include "machine.h"

static void copy(char *to, const char *from) { while ((*to++ = *from++)) {} }

#ifdef NVML
static const Gpu gpus[] = {GPUS};

API int nvmlInit_v2(void) { return INIT_STATUS; }
API int nvmlShutdown(void) { return 0; }
API const char *nvmlErrorString(int status) { return "an error of the fake driver"; }
API int nvmlSystemGetDriverVersion(char *text, unsigned size) { copy(text, VERSION); return 0; }
API int nvmlDeviceGetCount_v2(unsigned *count) { *count = GPU_COUNT; return 0; }
API int nvmlDeviceGetHandleByIndex_v2(unsigned i, const Gpu **gpu) { *gpu = gpus + i; return 0; }
API int nvmlDeviceGetName(const Gpu *gpu, char *text, unsigned size) {
  copy(text, gpu->name);
  return 0;
}
API int nvmlDeviceGetUUID(const Gpu *gpu, char *text, unsigned size) {
  copy(text, gpu->uuid);
  return 0;
}
API int nvmlDeviceGetCudaComputeCapability(const Gpu *gpu, int *major, int *minor) {
  *major = gpu->major, *minor = gpu->minor;
  return 0;
}
#endif

#ifdef CUDA
static const Gpu gpus[] = {GPUS};
static const int ordinals[] = {ORDINALS};

API int cuInit(unsigned flags) { return 0; }
API int cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return 0; }
API int cuDeviceGetCount(int *count) { *count = ORDINAL_COUNT; return 0; }
API int cuDeviceGet(int *device, int ordinal) { *device = ordinals[ordinal]; return 0; }
API int cuDeviceComputeCapability(int *major, int *minor, int device) {
  *major = gpus[device].major, *minor = gpus[device].minor;
  return 0;
}
#endif

#ifdef DXCORE
API int DXCoreCreateAdapterFactory(void *id, void **out) { *out = 0; return 0; }
#endif

#ifdef DXGI
#define NO_INTERFACE 0x80004002
#define NOT_FOUND 0x887A0002

typedef struct { void **methods; int index; } Object;
typedef struct {
  unsigned short name[128];
  unsigned vendor, device, subsystem, revision;
  unsigned long long memory, system_memory, shared_memory, luid;
  unsigned flags;
} Description;

static const Card cards[] = {CARDS};
static void *factory_methods[32], *adapter_methods[20];
static Object factory, adapters[CARD_COUNT + 1];

API static int keep(Object *self) { return 1; }
API static int refuse(Object *self) { return NO_INTERFACE; }
API static int same(Object *self, void *id, Object **out) { *out = self; return 0; }
API static int none(Object *self, void *id, Object **out) { *out = 0; return NO_INTERFACE; }
API static int by_index(Object *self, unsigned index, Object **out) {
  *out = index < CARD_COUNT ? adapters + index : 0;
  return *out ? 0 : NOT_FOUND;
}
API static int by_preference(Object *self, unsigned index, int kind, void *id, Object **out) {
  return by_index(self, index < CARD_COUNT ? (index + FASTEST_CARD) % CARD_COUNT : index, out);
}
API static int driver_version(Object *self, void *id, unsigned short *version) {
  version[3] = 32, version[2] = 0, version[1] = 15, version[0] = 8088;
  return 0;
}
API static int describe(Object *self, Description *out) {
  const Card *card = cards + self->index;
  for (int i = 0; i < 64; i++) out->name[i] = (unsigned char)card->name[i];
  out->vendor = card->vendor, out->device = card->software ? 0x8C : 1;
  out->memory = (unsigned long long)card->megabytes << 20;
  out->luid = 100 + self->index, out->flags = card->software ? 2 : 0;
  return 0;
}

API int CreateDXGIFactory1(void *id, Object **out) {
  for (int i = 0; i < 32; i++) factory_methods[i] = i == 1 || i == 2 ? (void *)keep : refuse;
  for (int i = 0; i < 20; i++) adapter_methods[i] = i == 1 || i == 2 ? (void *)keep : refuse;
  factory_methods[0] = same, factory_methods[12] = by_index, factory_methods[29] = by_preference;
  adapter_methods[0] = none, adapter_methods[9] = driver_version, adapter_methods[10] = describe;
  for (int i = 0; i < CARD_COUNT; i++) adapters[i].methods = adapter_methods, adapters[i].index = i;
  factory.methods = factory_methods;
  *out = &factory;
  return 0;
}
API int CreateDXGIFactory(void *id, Object **out) { return CreateDXGIFactory1(id, out); }
API int CreateDXGIFactory2(int flags, void *id, Object **out) {
  return CreateDXGIFactory1(id, out);
}
#endif
