// Windows' DXCore, of which UORT asks only whether it is there.
#include "machine.h"

API int DXCoreCreateAdapterFactory(void *interface, void **factory) {
    *factory = 0;
    return 0;
}
