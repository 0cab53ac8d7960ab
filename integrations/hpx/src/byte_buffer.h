/* The container into which HPX serializes a parcel. */
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>

namespace parcelport_hpx
{

/* HPX resizes its container for each value that it writes. Unlike std::vector, this container does
 * not zero the new bytes, and it holds a small parcel without an allocation. */
class byte_buffer
{
  public:
    byte_buffer() = default;
    byte_buffer(const byte_buffer &) = delete;
    byte_buffer &operator=(const byte_buffer &) = delete;

    char *begin() const
    {
        return bytes;
    }

    char *end() const
    {
        return bytes + used;
    }

    char &operator[](std::size_t index) const
    {
        return bytes[index];
    }

    std::size_t size() const
    {
        return used;
    }

    void resize(std::size_t size)
    {
        if (size > room)
            grow(std::max(size + sizeof small, 2 * room));
        used = size;
    }

    void append(const void *data, std::size_t size)
    {
        resize(used + size);
        std::memcpy(end() - size, data, size);
    }

  private:
    void grow(std::size_t new_room)
    {
        std::unique_ptr<char[]> larger(new char[new_room]);
        bytes = static_cast<char *>(std::memcpy(larger.get(), bytes, used));
        large = std::move(larger);
        room = new_room;
    }

    char small[384];
    std::unique_ptr<char[]> large;
    char *bytes = small;
    std::size_t used = 0, room = sizeof small;
};

} // namespace parcelport_hpx
