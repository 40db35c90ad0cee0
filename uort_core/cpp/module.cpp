// uort._worker._native: the tensor channel's codec and doorbell, and the guards' scan of inputs. It
// uses only standard C++, and leaves everything that depends on the system to uort._host.ipc.

#include "doorbell.hpp"
#include "extents.hpp"
#include "reader.hpp"
#include "writer.hpp"

PYBIND11_MODULE(_native, module) {
    using namespace uort;
    static const Rules& rules = *new Rules;  // Never freed: Python has gone by the time of exit().

    module.def("encode", [](py::handle value, py::handle memory) {
        return Writer(rules, memory).write(value);
    });
    module.def("decode", [](py::handle memory, Count size, bool borrow) {
        return Reader(rules, memory, size, borrow).read();
    });
    module.def("within", &within);
    py::class_<Doorbell>(module, "Doorbell", py::module_local())
        .def(py::init<py::handle>())
        .def("ring", &Doorbell::ring)
        .def("wait", &Doorbell::wait)
        .def("take", &Doorbell::take);
}
