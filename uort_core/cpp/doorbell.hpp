// A doorbell in shared memory, which spares a quick exchange the trip through the kernel.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "python.hpp"

#if defined(_MSC_VER)
#include <intrin.h>
#endif

namespace uort {

// Each end has one word, which the other end stores its notices in. A waiter watches its word
// for a moment. If nothing comes, it marks the word and sleeps on the link, and the notice is sent
// there instead. The link is also how either end learns that the other has gone.
//
// The methods mean the same as the link's. The two ends take turns, one thread at a time.
class Doorbell {
public:
    explicit Doorbell(py::handle link)
        : page_(link.attr("page")),
          link_ring_(link.attr("ring")),
          link_wait_(link.attr("wait")),
          link_take_(link.attr("take")) {
        if (page_.size() < 2 * kSpacing || reinterpret_cast<std::uintptr_t>(page_.data()) % 8) {
            throw py::value_error("the link's page is too small, or not aligned");
        }
        const bool in_child = link.attr("in_child").cast<bool>();
        mine_ = reinterpret_cast<Word*>(page_.data() + (in_child ? kSpacing : 0));
        theirs_ = reinterpret_cast<Word*>(page_.data() + (in_child ? 0 : kSpacing));
    }

    void ring(std::uint64_t notice) {
        if (theirs_->exchange(notice + kNotices) == kAsleep) call(link_ring_, py::int_(notice));
    }

    bool wait(py::handle timeout) {
        if (!asleep_) {
            watch();
            std::uint64_t expected = kEmpty;
            if (!mine_->compare_exchange_strong(expected, kAsleep)) return true;
            asleep_ = true;
        }
        return call(link_wait_, timeout).cast<bool>();
    }

    std::uint64_t take() {
        if (!asleep_) return mine_->exchange(kEmpty) - kNotices;
        const auto notice = call(link_take_).cast<std::uint64_t>();
        mine_->store(kEmpty);
        asleep_ = false;
        return notice;
    }

private:
    using Word = std::atomic<std::uint64_t>;
    static_assert(Word::is_always_lock_free, "a lock would not be shared between processes");

    static constexpr std::uint64_t kEmpty = 0, kAsleep = 1, kNotices = 2;
    static constexpr std::size_t kSpacing = 128;  // Keeps the words on separate cache lines.
    // Long enough to outlast the other end's waking up, so that both can stop sleeping.
    static constexpr std::chrono::microseconds kWatch{100};
    static constexpr int kLongestRest = 63;

    // Watching is wasted on a slow model, a slow caller or a single processor. So each time that
    // it fails, twice as many of the following waits go straight to sleep.
    void watch() {
        if (resting_ > 0) {
            --resting_;
            return;
        }
        without_gil([this] {
            const auto deadline = std::chrono::steady_clock::now() + kWatch;
            while (silent() && std::chrono::steady_clock::now() < deadline) relax();
        });
        const bool failed = silent();
        resting_ = failed ? next_rest_ : 0;
        next_rest_ = failed ? std::min(2 * next_rest_ + 1, kLongestRest) : 0;
    }

    bool silent() const { return mine_->load(std::memory_order_relaxed) == kEmpty; }

    // Not a yield, which on a busy machine gives away a whole time slice.
    static void relax() {
#if defined(__x86_64__) || defined(__i386__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        asm volatile("yield");
#elif defined(_M_ARM64)
        __yield();
#elif defined(_M_X64) || defined(_M_IX86)
        _mm_pause();
#endif
    }

    const Buffer page_;
    const py::object link_ring_, link_wait_, link_take_;
    Word* mine_;
    Word* theirs_;
    bool asleep_ = false;
    int resting_ = 0, next_rest_ = 0;
};

}  // namespace uort
