/* Compares a name with this host's. The resolver is asked only where the text cannot decide, so
 * that a slow or wrong name server does not delay or misplace a job's other hosts. */
#include "tools/pprun/job/local_host.h"

#include <netdb.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "system/interfaces.h"

bool is_loopback_name(const char *name)
{
    return strcasecmp(name, "localhost") == 0 || strcmp(name, "127.0.0.1") == 0 ||
           strcmp(name, "::1") == 0;
}

static bool resolves_to_this_host(const char *name)
{
    struct addrinfo *addresses;
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses) != 0)
        return false;
    struct ppi_interfaces interfaces;
    struct ppi_error ignored;
    const bool has_interfaces = ppi_interfaces_list(&interfaces, &ignored) == PP_OK;
    bool found = false;
    for (const struct addrinfo *entry = addresses; entry && !found; entry = entry->ai_next) {
        union ppi_endpoint endpoint;
        memcpy(&endpoint, entry->ai_addr, entry->ai_addrlen);
        const struct ppi_ip ip = ppi_endpoint_ip(&endpoint);
        found = ppi_ip_is_loopback(ip) || (has_interfaces && ppi_interfaces_have(&interfaces, ip));
    }
    ppi_interfaces_free(&interfaces);
    freeaddrinfo(addresses);
    return found;
}

bool is_local_host_name(const char *name)
{
    struct utsname system;
    uname(&system);
    if (strcasecmp(name, system.nodename) == 0)
        return true;
    const size_t label = strcspn(system.nodename, ".");
    if (strncasecmp(name, system.nodename, label) != 0 || strchr(name, '@'))
        return false;
    /* On the host n1.east, "n1" is this host. On the host n1, only the resolver knows whether
     * "n1.east" or "n1.west" is this host. */
    return name[label] == '\0' || (name[label] == '.' && resolves_to_this_host(name));
}
