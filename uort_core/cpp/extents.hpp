// Whether a call's inputs lie within their extents: `within_by_numpy` of uort._guards.extents.
#pragma once

#include <pybind11/numpy.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include "python.hpp"

namespace uort {

// Read from the array's own fields, which is several times quicker than the buffer protocol.
struct View {
    const void* data;
    const py::ssize_t* shape;
    py::ssize_t ndim, size;
    char type;  // NumPy's letter, or zero unless the values are aligned, in a row and in our order.

    explicit View(const py::array& array)
        : data(array.data()), shape(array.shape()), ndim(array.ndim()), size(array.size()) {
        constexpr int plain = py::array::c_style | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
        const py::dtype dtype = array.dtype();
        const bool ordered = dtype.byteorder() == '=' || dtype.byteorder() == '|';
        type = ordered && (array.flags() & plain) == plain ? dtype.char_() : '\0';
    }
};

struct Extent {
    double low, high;
    bool nan, masked_row, empty;
    PyObject* shape;  // A tuple, or None for any.

    explicit Extent(PyObject* fields)
        : low(PyFloat_AsDouble(PyTuple_GET_ITEM(fields, 1))),
          high(PyFloat_AsDouble(PyTuple_GET_ITEM(fields, 2))),
          nan(PyTuple_GET_ITEM(fields, 3) == Py_True),
          masked_row(PyTuple_GET_ITEM(fields, 4) == Py_True),
          empty(PyTuple_GET_ITEM(fields, 5) == Py_True),
          shape(PyTuple_GET_ITEM(fields, 6)) {}

    bool admits_shape(const View& view) const {
        if (!PyTuple_Check(shape)) return true;
        bool same = PyTuple_GET_SIZE(shape) == view.ndim;
        for (py::ssize_t axis = 0; same && axis < view.ndim; ++axis) {
            same = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, axis)) == view.shape[axis];
        }
        return same;
    }

    bool admits_all() const { return low == -HUGE_VAL && high == HUGE_VAL && nan && masked_row; }
};

// The least T that is no less than `low`, which must not lie above an integer type.
template <class T>
T from(double low) {
    using Type = std::numeric_limits<T>;
    if constexpr (Type::is_integer) {
        return static_cast<T>(std::ceil(std::max(low, static_cast<double>(Type::min()))));
    } else {
        if (std::isinf(low)) return static_cast<T>(low);
        T close = static_cast<T>(std::clamp<double>(low, Type::lowest(), Type::max()));
        return close < low ? std::nextafter(close, Type::infinity()) : close;
    }
}

// Whether a whole row is minus infinity, along the last axis that is longer than 1.
template <class T>
bool has_masked_row(const View& view) {
    Py_ssize_t row = 1;
    for (auto axis = view.ndim - 1; axis >= 0 && row == 1; --axis) row = view.shape[axis];
    const auto masked = [](T value) { return value == -std::numeric_limits<T>::infinity(); };
    const T* start = static_cast<const T*>(view.data);
    for (const T* end = start + view.size; start < end; start += row) {
        if (std::all_of(start, start + row, masked)) return true;
    }
    return false;
}

template <class T>
bool scan(const View& view, const Extent& extent) {
    using Type = std::numeric_limits<T>;
    T high;
    if constexpr (Type::is_integer) {
        const double past = 2 * static_cast<double>(Type::max() / 2 + 1);
        if (std::ceil(extent.low) >= past || extent.high < Type::min()) return false;
        high = extent.high >= past ? Type::max() : static_cast<T>(std::floor(extent.high));
    } else {
        if (std::isinf(extent.low) && !extent.masked_row && has_masked_row<T>(view)) return false;
        high = -from<T>(-extent.high);
    }
    const T low = from<T>(extent.low);

    // With no early exit, compilers turn these loops into vector code.
    const T* values = static_cast<const T*>(view.data);
    const Py_ssize_t count = view.size;
    int inside = -1;
    if (extent.nan) {
        for (Py_ssize_t i = 0; i < count; ++i) inside &= -!(values[i] < low) & -!(values[i] > high);
    } else {
        for (Py_ssize_t i = 0; i < count; ++i) inside &= -(values[i] >= low) & -(values[i] <= high);
    }
    return inside != 0;
}

using Scan = bool (*)(const View&, const Extent&);

// None for an array that is left to NumPy, such as a strided one or one of float16.
inline Scan scan_for(char type) {
    switch (type) {
        case 'f': return scan<float>;
        case 'd': return scan<double>;
        case 'b': return scan<signed char>;
        case 'h': return scan<short>;
        case 'i': return scan<int>;
        case 'l': return scan<long>;
        case 'q': return scan<long long>;
        case '?':
        case 'B': return scan<unsigned char>;
        case 'H': return scan<unsigned short>;
        case 'I': return scan<unsigned>;
        case 'L': return scan<unsigned long>;
        case 'Q': return scan<unsigned long long>;
        default: return nullptr;
    }
}

// Nothing for an array that is left to NumPy.
inline std::optional<bool> lies_within(const py::array& array, const Extent& extent) {
    constexpr py::ssize_t worth_releasing_the_gil = 1 << 18;
    const View view(array);
    if (!extent.admits_shape(view)) return false;
    if (view.size == 0) return extent.empty;
    if (extent.admits_all()) return true;
    const Scan check = scan_for(view.type);
    if (!check) return std::nullopt;
    if (view.size < worth_releasing_the_gil) return check(view, extent);
    bool answer = false;
    without_gil([&] { answer = check(view, extent); });
    return answer;
}

// Hands each array that it cannot read to `otherwise`, which takes the other two arguments.
inline bool within(py::handle otherwise, py::handle feed, const py::tuple& box) {
    // An exception takes microseconds, so a list, or an input that is missing, is only "no".
    if (!PyDict_Check(feed.ptr())) return false;
    for (py::handle fields : box) {
        if (!PyTuple_Check(fields.ptr()) || PyTuple_GET_SIZE(fields.ptr()) != 7) {
            throw py::type_error("a box is a tuple of extents");
        }
        const Extent extent(fields.ptr());
        if (PyErr_Occurred()) throw py::error_already_set();
        PyObject* array = PyDict_GetItem(feed.ptr(), PyTuple_GET_ITEM(fields.ptr(), 0));
        if (!array || !py::isinstance<py::array>(array)) return false;
        std::optional<bool> answer = lies_within(py::reinterpret_borrow<py::array>(array), extent);
        if (!answer) answer = call(otherwise, feed, py::make_tuple(fields)).ptr() == Py_True;
        if (!*answer) return false;
    }
    return true;
}

}  // namespace uort
