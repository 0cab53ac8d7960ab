/* One question to the kernel, through netlink. */
#ifndef PPI_NETLINK_H
#define PPI_NETLINK_H

#include <linux/netlink.h>
#include <stdbool.h>
#include <stddef.h>

/* The answer replaces the message. Returns its size, which is at most `room`, or 0. */
size_t ppi_netlink_ask(int protocol, struct nlmsghdr *message, size_t room);

/* Copies the first `wanted` bytes of an attribute, of those that begin at `start` in an answer.
 * False if there is none of that type, or it is too short. */
bool ppi_netlink_find(const void *answer, size_t size, size_t start, unsigned short type, void *to,
                      size_t wanted);

#endif
