// Calls into Python that may give up the GIL, made safe for daemon threads.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <thread>

namespace uort {

namespace py = pybind11;

// Makes a call to Python's C API. Before 3.14, a daemon thread that asks for the GIL while the
// interpreter exits is unwound on the spot, which would run our destructors without the GIL.
// Park such a thread until the process ends, as later versions do.
template <class Call>
auto park_at_exit(Call call) {
    struct Guard {
        bool unwinding = true;
        ~Guard() {
            while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
        }
    } guard;
    auto result = call();
    guard.unwinding = false;
    return result;
}

// Runs work that does not throw, and lets other Python threads run meanwhile.
template <class Work>
void without_gil(Work work) {
    PyThreadState* thread = PyEval_SaveThread();
    work();
    park_at_exit([thread] { return PyEval_RestoreThread(thread), true; });
}

// Takes over the new reference that a C API function returned, or throws the error that it set.
template <class Type = py::object>
Type own(PyObject* result) {
    if (!result) throw py::error_already_set();
    return py::reinterpret_steal<Type>(result);
}

template <class Type = py::object, class... Arguments>
Type call(py::handle function, const Arguments&... arguments) {
    return own(park_at_exit([&] {
        return PyObject_CallFunctionObjArgs(function.ptr(), arguments.ptr()..., nullptr);
    }));
}

// The bytes of a writable, contiguous Python buffer, pinned for as long as this lives.
class Buffer {
public:
    explicit Buffer(py::handle owner) {
        if (PyObject_GetBuffer(owner.ptr(), &view_, PyBUF_WRITABLE) != 0) {
            throw py::error_already_set();
        }
    }
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { PyBuffer_Release(&view_); }

    char* data() const { return static_cast<char*>(view_.buf); }
    std::size_t size() const { return static_cast<std::size_t>(view_.len); }
    py::handle owner() const { return view_.obj; }

private:
    Py_buffer view_;
};

}  // namespace uort
