/* How a locality is reached. HPX passes addresses around as its endpoints. */
#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <tuple>

namespace parcelport_hpx
{

/* A locality is either a rank of the job that AGAS runs in, or a process that has connected. */
struct address {
    std::int32_t rank = -1;
    std::uint64_t nonce = 0; /* Tells apart connected localities that listened at one place. */
    std::string contact;     /* A connected locality's pp_address. */

    static address of_rank(int rank)
    {
        return {rank, 0, {}};
    }

    bool is_rank() const
    {
        return rank >= 0;
    }

    /* The members from here on are what hpx::parcelset::locality requires. */

    static constexpr const char *type() noexcept
    {
        return "pp";
    }

    explicit operator bool() const noexcept
    {
        return is_rank() || !contact.empty();
    }

    template <typename Archive> void save(Archive &archive) const
    {
        archive << rank << nonce << contact;
    }

    template <typename Archive> void load(Archive &archive)
    {
        archive >> rank >> nonce >> contact;
    }

    friend bool operator==(const address &a, const address &b)
    {
        return a.rank == b.rank && a.nonce == b.nonce;
    }

    friend bool operator<(const address &a, const address &b)
    {
        return std::tie(a.rank, a.nonce) < std::tie(b.rank, b.nonce);
    }

    friend std::ostream &operator<<(std::ostream &stream, const address &where)
    {
        return where.is_rank() ? stream << "rank " << where.rank : stream << where.contact;
    }
};

} // namespace parcelport_hpx
