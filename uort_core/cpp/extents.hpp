// Whether a call's inputs lie within their extents: `within_by_numpy` of uort._verify.extents.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "python.hpp"

namespace uort {

struct Extent {
    double low, high;
    bool nan, masked_row, empty;

    explicit Extent(PyObject* fields)
        : low(PyFloat_AsDouble(PyTuple_GET_ITEM(fields, 1))),
          high(PyFloat_AsDouble(PyTuple_GET_ITEM(fields, 2))),
          nan(PyTuple_GET_ITEM(fields, 3) == Py_True),
          masked_row(PyTuple_GET_ITEM(fields, 4) == Py_True),
          empty(PyTuple_GET_ITEM(fields, 5) == Py_True) {}
};

// The least T that is no less than `low`, which must not lie above the type.
template <class T>
T from(double low) {
    using Type = std::numeric_limits<T>;
    if constexpr (Type::is_integer) {
        return low <= static_cast<double>(Type::min()) ? Type::min() : static_cast<T>(std::ceil(low));
    } else {
        if (std::isinf(low)) return static_cast<T>(low);
        T near = static_cast<T>(std::clamp<double>(low, Type::lowest(), Type::max()));
        return near < low ? std::nextafter(near, Type::infinity()) : near;
    }
}

template <class T>
bool scan(const Py_buffer& view, const Extent& extent) {
    using Type = std::numeric_limits<T>;
    const T* values = static_cast<const T*>(view.buf);
    const Py_ssize_t count = view.len / view.itemsize;
    T low, high;
    if constexpr (Type::is_integer) {
        const double least = static_cast<double>(Type::min()), past = std::ldexp(1.0, Type::digits);
        if (!(std::ceil(extent.low) < past && extent.high >= least)) return false;
        high = extent.high >= past ? Type::max() : static_cast<T>(std::floor(extent.high));
    } else {
        high = -from<T>(-extent.high);
    }
    low = from<T>(extent.low);

    int outside = 0;  // With no early exit, compilers turn these loops into vector code.
    if (extent.nan) {
        for (Py_ssize_t at = 0; at < count; ++at) outside |= (values[at] < low) | (values[at] > high);
    } else {
        for (Py_ssize_t at = 0; at < count; ++at) outside |= !(values[at] >= low) | !(values[at] <= high);
    }
    if constexpr (!Type::is_integer) {
        if (outside || extent.masked_row || low != -Type::infinity()) return !outside;
        Py_ssize_t row = 1;
        for (int axis = view.ndim - 1; axis >= 0 && row == 1; --axis) row = view.shape[axis];
        for (const T* start = values; start < values + count; start += row) {
            if (std::all_of(start, start + row, [low](T value) { return value == low; })) return false;
        }
    }
    return !outside;
}

// 1 or 0; -1 for an array that is left to NumPy, such as a strided one or one of float16.
inline int lies_within(PyObject* array, const Extent& extent) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES | PyBUF_FORMAT) != 0) {
        PyErr_Clear();
        return -1;
    }
    bool (*check)(const Py_buffer&, const Extent&) = nullptr;
    const char code = view.format && view.format[0] && !view.format[1] ? view.format[0] : 'x';
    const Py_ssize_t size = view.itemsize;
    if (code == 'f') {
        check = scan<float>;
    } else if (code == 'd') {
        check = scan<double>;
    } else if (std::strchr("bhilq", code)) {
        check = size == 8 ? scan<std::int64_t> : size == 4 ? scan<std::int32_t> : size == 2 ? scan<std::int16_t> : scan<std::int8_t>;
    } else if (std::strchr("?BHILQ", code)) {
        check = size == 8 ? scan<std::uint64_t> : size == 4 ? scan<std::uint32_t> : size == 2 ? scan<std::uint16_t> : scan<std::uint8_t>;
    }

    constexpr double infinity = std::numeric_limits<double>::infinity();
    constexpr Py_ssize_t worth_sharing = 1 << 20;
    int answer = -1;
    if (view.len == 0) {
        answer = extent.empty;
    } else if (extent.low == -infinity && extent.high == infinity && extent.nan && extent.masked_row) {
        answer = 1;
    } else if (check && PyBuffer_IsContiguous(&view, 'C') &&
               reinterpret_cast<std::uintptr_t>(view.buf) % static_cast<std::uintptr_t>(size) == 0) {
        if (view.len < worth_sharing) {
            answer = check(view, extent);
        } else {
            without_gil([&] { answer = check(view, extent); });
        }
    }
    PyBuffer_Release(&view);
    return answer;
}

// Hands each input that it cannot read to `otherwise`, which takes the same arguments.
inline bool within(py::handle otherwise, py::handle feed, py::handle box) {
    if (!PyTuple_Check(box.ptr())) throw py::type_error("a box is a tuple of extents");
    for (Py_ssize_t place = 0; place < PyTuple_GET_SIZE(box.ptr()); ++place) {
        PyObject* fields = PyTuple_GET_ITEM(box.ptr(), place);
        if (!PyTuple_Check(fields) || PyTuple_GET_SIZE(fields) != 6) throw py::type_error("not an extent");
        const Extent extent(fields);
        if (PyErr_Occurred()) throw py::error_already_set();
        // A C++ exception takes microseconds, so a missing input or a list is only "no".
        PyObject* found = PyDict_Check(feed.ptr()) ? PyDict_GetItem(feed.ptr(), PyTuple_GET_ITEM(fields, 0)) : nullptr;
        if (!found || !PyObject_CheckBuffer(found)) return false;
        const auto array = py::reinterpret_borrow<py::object>(found);
        const int answer = lies_within(array.ptr(), extent);
        if (answer == 0) return false;
        if (answer < 0 && !call(otherwise, feed, py::make_tuple(py::handle(fields))).is(py::bool_(true))) {
            return false;
        }
    }
    return true;
}

}  // namespace uort
