/* A queue from the library's callbacks to HPX's threads. */
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

namespace parcelport_hpx
{

/* `Item` is a pointer, plain or smart. The lock is the system's and not HPX's, because a callback
 * must not suspend. */
template <typename Item> class queue
{
  public:
    bool is_empty() const
    {
        return !has_items.load(std::memory_order_relaxed);
    }

    void push(Item item)
    {
        push(&item, 1);
    }

    /* Moves the items out of the array. */
    void push(Item *first, int count)
    {
        const std::lock_guard guard(lock);
        items.insert(items.end(), std::make_move_iterator(first),
                     std::make_move_iterator(first + count));
        has_items.store(!items.empty(), std::memory_order_relaxed);
    }

    /* Returns null if the queue is empty. */
    Item pop()
    {
        if (is_empty())
            return nullptr;
        const std::lock_guard guard(lock);
        if (items.empty())
            return nullptr;
        Item item = std::move(items.front());
        items.pop_front();
        has_items.store(!items.empty(), std::memory_order_relaxed);
        return item;
    }

  private:
    std::mutex lock;
    std::deque<Item> items;
    std::atomic<bool> has_items{false}; /* Only a hint. The lock orders access to the items. */
};

} // namespace parcelport_hpx
