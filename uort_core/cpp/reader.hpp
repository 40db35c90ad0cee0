// Bytes to values.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "format.hpp"

namespace uort {

// Trusts nothing that it reads: a provider that corrupts its heap can write to this memory too.
class Reader {
public:
    Reader(const Rules& rules, py::handle memory, Count size, bool borrow)
        : rules_(rules), memory_(memory), size_(size), borrow_(borrow) {}

    py::object read() {
        if (size_ > memory_.size()) corrupt("the message is longer than its memory");
        try {
            py::object value = take_value(0);
            if (at_ != size_) corrupt("the message goes on after its value");
            return value;
        } catch (const py::error_already_set& error) {
            if (!error.matches(PyExc_ValueError)) throw;
            corrupt(py::str(error.value()));  // Bad text, digits or dimensions.
        }
    }

private:
    py::object take_value(int depth) {
        if (depth > kMaxDepth) corrupt("the message is nested too deeply");
        switch (take<char>()) {
            case 'N': return py::none();
            case 'T': return py::bool_(true);
            case 'F': return py::bool_(false);
            case 'i': return py::int_(take<std::int64_t>());
            case 'I': return call(py::type::handle_of(py::int_()), take_bytes(), py::int_(16));
            case 'f': return py::float_(take<double>());
            case 's': return take_text();
            case 'b': return take_bytes();
            case 'l': return take_items(take<Count>(), depth);
            case 't': return py::tuple(take_items(take<Count>(), depth));
            case 'd': return take_dict(depth);
            case 'a': return take_array(depth);
            case 'g': return take_array(depth)[py::tuple()];
            default: corrupt("a value has an unknown tag");
        }
    }

    py::list take_items(Count count, int depth) {
        py::list items;
        while (count--) items.append(take_value(depth + 1));
        return items;
    }

    py::dict take_dict(int depth) {
        py::dict items;
        for (auto count = take<Count>(); count > 0; --count) {
            const py::object key = take_value(depth + 1);
            if (!PyUnicode_CheckExact(key.ptr()) && !PyLong_CheckExact(key.ptr())) {
                corrupt("a dict key is neither a str nor an int");
            }
            items[key] = take_value(depth + 1);
        }
        return items;
    }

    py::object take_text() {
        const auto size = take<Count>();
        const char* text = advance(size);
        return own(PyUnicode_DecodeUTF8(text, static_cast<py::ssize_t>(size), "surrogatepass"));
    }

    py::bytes take_bytes() {
        const auto size = take<Count>();
        const char* from = advance(size);
        auto bytes =
            own<py::bytes>(PyBytes_FromStringAndSize(nullptr, static_cast<py::ssize_t>(size)));
        copy_bytes(PyBytes_AS_STRING(bytes.ptr()), from, size);
        return bytes;
    }

    py::object take_array(int depth) {
        const py::bytes name = take_bytes();
        const auto rank = take<Count>();
        if (rank > kMaxRank) corrupt("an array has too many dimensions");
        std::vector<py::ssize_t> shape(static_cast<std::size_t>(rank));
        for (py::ssize_t& length : shape) {
            length = static_cast<py::ssize_t>(times(take<Count>(), 1));
        }

        if (std::string_view(name).empty()) {
            py::list lengths;
            for (py::ssize_t length : shape) lengths.append(length);
            return call(rules_.object_array, take_items(volume(shape, 1), depth), lengths);
        }
        const auto dtype = call<py::dtype>(rules_.named_dtype, name);
        const Count size = volume(shape, static_cast<Count>(dtype.itemsize()));
        advance(padding(at_));
        const char* from = advance(size);
        if (borrow_) return py::array(dtype, std::move(shape), from, memory_.owner());
        py::array array(dtype, std::move(shape));
        copy_bytes(array.mutable_data(), from, size);
        return std::move(array);
    }

    // Even an empty array's other dimensions must multiply without overflow, to give its strides.
    Count volume(const std::vector<py::ssize_t>& shape, Count item_size) const {
        Count product = item_size;
        bool empty = false;
        for (py::ssize_t length : shape) {
            empty |= length == 0;
            if (length != 0) product = times(product, static_cast<Count>(length));
        }
        return empty ? 0 : product;
    }

    Count times(Count number, Count factor) const {
        if (number > PY_SSIZE_T_MAX / factor) corrupt("an array is too large");
        return number * factor;
    }

    template <class Number>
    Number take() {
        Number number;
        std::memcpy(&number, advance(sizeof number), sizeof number);
        return number;
    }

    const char* advance(Count size) {
        if (size > size_ - at_) corrupt("the message ends inside a value");
        return memory_.data() + std::exchange(at_, at_ + size);
    }

    [[noreturn]] void corrupt(const std::string& reason) const {
        fail(rules_.corrupt_message, reason);
    }

    const Rules& rules_;
    const Buffer memory_;
    const Count size_;
    const bool borrow_;
    Count at_ = 0;
};

}  // namespace uort
