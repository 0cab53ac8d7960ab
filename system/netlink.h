/* Sends one netlink request to the kernel, and parses the answer. */
#pragma once

#include <linux/netlink.h>
#include <stdbool.h>
#include <stddef.h>

/* The answer overwrites the request. Returns the answer's size, which is at most `room`, or 0. */
size_t ppi_netlink_request(int protocol, struct nlmsghdr *message, size_t room);

/* Copies the first `wanted` bytes of the attribute of this type. The answer's attributes begin at
 * offset `start`. Returns false if there is no such attribute, or if it is too short. */
bool ppi_netlink_find(const void *answer, size_t size, size_t start, unsigned short type, void *to,
                      size_t wanted);
