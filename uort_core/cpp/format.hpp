// What the writer and the reader share. uort/_worker/codec.py describes the format.
#pragma once

#include <pybind11/numpy.h>

#include <cstdint>
#include <cstring>
#include <string>

#include "python.hpp"

namespace uort {

using Count = std::uint64_t;

constexpr int kMaxDepth = 32;
constexpr Count kMaxRank = 64;
constexpr Count kAlignment = 64;

constexpr Count padding(Count offset) { return (kAlignment - offset % kAlignment) % kAlignment; }

// A copy is long enough to be worth giving up the GIL for from about a megabyte.
inline void copy_bytes(void* to, const void* from, Count size) {
    const auto copy = [=] { std::memcpy(to, from, static_cast<std::size_t>(size)); };
    if (size >= 1 << 20) {
        without_gil(copy);
    } else if (size > 0) {
        copy();
    }
}

// The rules on what may cross are written once, in Python, for both codecs.
struct Rules {
    py::module_ numpy = py::module_::import("numpy");
    py::object ndarray = numpy.attr("ndarray");
    py::object generic = numpy.attr("generic");
    py::object asarray = numpy.attr("asarray");

    py::module_ values = py::module_::import("uort._worker.values");
    py::object plain = values.attr("plain");
    py::object plain_key = values.attr("plain_key");
    py::object dtype_name = values.attr("dtype_name");
    py::object named_dtype = values.attr("named_dtype");
    py::object flat_items = values.attr("flat_items");
    py::object object_array = values.attr("object_array");

    py::module_ errors = py::module_::import("uort._worker.errors");
    py::object not_serializable = errors.attr("NotSerializable");
    py::object corrupt_message = errors.attr("CorruptMessage");
};

[[noreturn]] inline void fail(py::handle kind, const std::string& reason) {
    py::set_error(kind, call(kind, py::str(reason)));
    throw py::error_already_set();
}

}  // namespace uort
