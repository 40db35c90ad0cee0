// Windows' DXGI: a COM factory that lists the machine's adapters. It creates no device.
#include "machine.h"

enum { E_NOINTERFACE = (int)0x80004002, DXGI_ERROR_NOT_FOUND = (int)0x887A0002 };

// Places in the interfaces' tables of methods.
enum { QUERY_INTERFACE = 0, ADD_REF = 1, RELEASE = 2, METHOD_COUNT = 32 };
enum { ENUM_ADAPTERS1 = 12, ENUM_ADAPTER_BY_GPU_PREFERENCE = 29 };
enum { CHECK_INTERFACE_SUPPORT = 9, GET_DESC1 = 10 };

typedef struct {
    void **methods;
    int index;
} Object;

typedef struct {
    unsigned short name[128];
    unsigned vendor, device, subsystem, revision;
    unsigned long long memory, system_memory, shared_memory, luid;
    unsigned flags;
} Description;

static const Adapter adapters[] = {ADAPTERS};
static void *factory_methods[METHOD_COUNT], *adapter_methods[METHOD_COUNT];
static Object factory, adapter_objects[ADAPTER_COUNT];

API static int count_reference(Object *self) { return 1; }
API static int refuse(Object *self) { return E_NOINTERFACE; }

API static int be_any_interface(Object *self, void *interface, Object **out) {
    *out = self;
    return 0;
}

API static int be_no_other_interface(Object *self, void *interface, Object **out) {
    *out = 0;
    return E_NOINTERFACE;
}

API static int by_index(Object *self, unsigned index, Object **out) {
    *out = index < ADAPTER_COUNT ? &adapter_objects[index] : 0;
    return *out ? 0 : DXGI_ERROR_NOT_FOUND;
}

API static int by_preference(Object *self, unsigned rank, int kind, void *interface, Object **out) {
    unsigned index = rank < ADAPTER_COUNT ? (rank + FASTEST_ADAPTER) % ADAPTER_COUNT : rank;
    return by_index(self, index, out);
}

API static int driver_version(Object *self, void *interface, unsigned long long *version) {
    *version = 32ull << 48 | 15 << 16 | 8088;  // 32.0.15.8088
    return 0;
}

API static int describe(Object *self, Description *out) {
    const Adapter *adapter = &adapters[self->index];
    for (int i = 0; i < sizeof adapter->name; i++) out->name[i] = (unsigned char)adapter->name[i];
    out->vendor = adapter->vendor;
    out->device = adapter->software ? 0x8C : 1;
    out->memory = (unsigned long long)adapter->megabytes << 20;
    out->luid = 100 + self->index;
    out->flags = adapter->software ? 2 : 0;
    return 0;
}

API int CreateDXGIFactory1(void *interface, Object **out) {
    for (int i = 0; i < METHOD_COUNT; i++) {
        void *method = i == ADD_REF || i == RELEASE ? count_reference : refuse;
        factory_methods[i] = adapter_methods[i] = method;
    }
    factory_methods[QUERY_INTERFACE] = be_any_interface;
    factory_methods[ENUM_ADAPTERS1] = by_index;
    factory_methods[ENUM_ADAPTER_BY_GPU_PREFERENCE] = by_preference;
    adapter_methods[QUERY_INTERFACE] = be_no_other_interface;
    adapter_methods[CHECK_INTERFACE_SUPPORT] = driver_version;
    adapter_methods[GET_DESC1] = describe;

    for (int i = 0; i < ADAPTER_COUNT; i++) adapter_objects[i] = (Object){adapter_methods, i};
    factory.methods = factory_methods;
    *out = &factory;
    return 0;
}

API int CreateDXGIFactory(void *interface, Object **out) {
    return CreateDXGIFactory1(interface, out);
}

API int CreateDXGIFactory2(int flags, void *interface, Object **out) {
    return CreateDXGIFactory1(interface, out);
}
