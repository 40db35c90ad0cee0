// Values to bytes.
#pragma once

#include <string_view>
#include <vector>

#include "format.hpp"

namespace uort {

// Writes what fits in the memory and counts all of it, so one pass also measures a value.
class Writer {
public:
    Writer(const Rules& rules, py::handle memory) : rules_(rules), memory_(memory) {}

    Count write(py::handle value) {
        put_value(value, 0);
        return size_;
    }

private:
    void put_value(py::handle value, int depth) {
        if (depth > kMaxDepth) {
            fail(rules_.not_serializable, "a value is nested more than " +
                                              std::to_string(kMaxDepth) +
                                              " deep, or contains itself");
        }
        PyObject* object = value.ptr();
        if (PyUnicode_CheckExact(object)) {
            put_text('s', value);
        } else if (py::type::handle_of(value).is(rules_.ndarray)) {
            put_array('a', py::reinterpret_borrow<py::array>(value), depth);
        } else if (value.is_none()) {
            put('N');
        } else if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) {
            put_sequence(PyList_CheckExact(object) ? 'l' : 't', value, depth);
        } else if (PyDict_CheckExact(object)) {
            put_dict(value, depth);
        } else if (PyBool_Check(object)) {
            put(object == Py_True ? 'T' : 'F');
        } else if (PyLong_CheckExact(object)) {
            put_int(value);
        } else if (PyFloat_CheckExact(object)) {
            put('f');
            put(PyFloat_AS_DOUBLE(object));
        } else if (PyBytes_CheckExact(object)) {
            put_counted('b', py::reinterpret_borrow<py::bytes>(value));
        } else if (py::isinstance(value, rules_.generic) && !PyUnicode_Check(object) &&
                   !PyBytes_Check(object)) {
            put_array('g', call<py::array>(rules_.asarray, value), depth);
        } else {
            put_value(call(rules_.plain, value), depth);
        }
    }

    // Containers are copied first, because another thread can change them during a long copy.
    void put_sequence(char tag, py::handle sequence, int depth) {
        const auto items = own<py::tuple>(PySequence_Tuple(sequence.ptr()));
        put(tag);
        put(Count{items.size()});
        for (py::handle item : items) put_value(item, depth + 1);
    }

    void put_dict(py::handle dict, int depth) {
        const auto items = own<py::dict>(PyDict_Copy(dict.ptr()));
        put('d');
        put(Count{items.size()});
        for (auto [key, item] : items) {
            if (PyUnicode_CheckExact(key.ptr()) || PyLong_CheckExact(key.ptr())) {
                put_value(key, depth + 1);
            } else {
                put_value(call(rules_.plain_key, key), depth + 1);
            }
            put_value(item, depth + 1);
        }
    }

    void put_int(py::handle value) {
        int overflow = 0;
        const std::int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
        if (overflow) return put_text('I', own(PyNumber_ToBase(value.ptr(), 16)));
        put('i');
        put(number);
    }

    void put_text(char tag, py::handle text) {
        PyObject* utf8 = PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogatepass");
        put_counted(tag, own<py::bytes>(utf8));
    }

    void put_array(char tag, const py::array& array, int depth) {
        const auto name = call<py::bytes>(rules_.dtype_name, array.dtype());
        const std::vector<py::ssize_t> shape(array.shape(), array.shape() + array.ndim());
        put_counted(tag, name);
        put(Count{shape.size()});
        for (py::ssize_t length : shape) put(static_cast<Count>(length));
        if (std::string_view(name).empty()) {
            for (py::handle item : call(rules_.flat_items, array)) put_value(item, depth + 1);
            return;
        }
        const auto dtype = call<py::dtype>(rules_.named_dtype, name);
        const auto size = static_cast<Count>(array.nbytes());
        reserve(padding(size_));
        char* to = reserve(size);
        if (!to) return;
        const char order = array.dtype().byteorder();
        if ((array.flags() & py::array::c_style) && (order == '=' || order == '|')) {
            return copy_bytes(to, array.data(), size);
        }
        // numpy gathers the items and swaps their bytes, straight into the shared memory.
        const py::array view(dtype, shape, to, memory_.owner());
        if (park_at_exit([&] { return PyObject_SetItem(view.ptr(), Py_Ellipsis, array.ptr()); })) {
            throw py::error_already_set();
        }
    }

    void put_counted(char tag, const py::bytes& bytes) {
        const std::string_view data = bytes;
        put(tag);
        put(Count{data.size()});
        if (char* to = reserve(data.size())) copy_bytes(to, data.data(), data.size());
    }

    template <class Number>
    void put(Number number) {
        if (char* to = reserve(sizeof number)) std::memcpy(to, &number, sizeof number);
    }

    // Where the next bytes go, or null if they do not fit.
    char* reserve(Count size) {
        const Count start = size_;
        // A broadcast array can claim any size. Stop at one that no memory has, short of wrapping.
        size_ = size > UINT64_MAX - start ? UINT64_MAX : start + size;
        return size_ <= memory_.size() ? memory_.data() + start : nullptr;
    }

    const Rules& rules_;
    const Buffer memory_;
    Count size_ = 0;
};

}  // namespace uort
