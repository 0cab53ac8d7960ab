/* What sending needs of the stack of an HPX thread. */
#pragma once

#include <hpx/config.hpp>
#include <hpx/modules/coroutines.hpp>
#include <hpx/modules/threading_base.hpp>

#include <cstdint>

namespace parcelport_hpx
{

/* Whether this thread may call the library. A thread of the system's always may. */
inline bool has_stack_for_library()
{
    constexpr std::size_t LIBRARY_STACK = 32 << 10;
    return !hpx::threads::get_self_ptr() ||
           hpx::this_thread::has_sufficient_stack_space(LIBRARY_STACK);
}

/*
 * HPX puts a watermark at the end of the first page of each stack. When a task ends with the mark
 * overwritten, HPX gives the other pages back to the kernel. HPX's own frames all but fill that
 * page by the time that they call a parcelport. So each task that replies to an action would pay
 * for a page fault and a TLB flush, which take longer than a round trip on shm.
 *
 * This writes the mark again after a send, so that a small stack keeps its pages for the next task.
 * It writes only below all live frames, so it is harmless to an HPX that has no such mark.
 */
inline void keep_stack_pages()
{
#if defined(HPX_HAVE_THREAD_STACK_MMAP) && defined(__x86_64__)
    constexpr std::uintptr_t PAGE = 4096, OWN_FRAME = 256, LARGEST_STACK = 128 << 10;
    if (!hpx::threads::get_self_ptr())
        return;
    const auto size = std::uintptr_t(hpx::threads::get_self_stacksize());
    const auto left = std::uintptr_t(hpx::this_thread::get_available_stack_space());
    std::uintptr_t stack_pointer;
    __asm__ volatile("mov %%rsp, %0" : "=r"(stack_pointer));
    if (size > LARGEST_STACK || size - left >= PAGE || stack_pointer % PAGE < OWN_FRAME)
        return;
    *reinterpret_cast<volatile std::uint64_t *>(stack_pointer / PAGE * PAGE) = 0xDEADBEEFDEADBEEF;
#endif
}

} // namespace parcelport_hpx
