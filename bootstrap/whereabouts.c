/* Reads lists of host:port, and makes the cards from which ranks learn each other's. */
#include "bootstrap/whereabouts.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "core/units.h"
#include "system/net.h"

#define BLANKS " \t\r\n"

bool ppi_spot_next(const char **list, struct ppi_spot *spot)
{
    const char *at = *list + strspn(*list, BLANKS);
    bool bracketed = *at == '[';
    at += bracketed;
    size_t length = strcspn(at, bracketed ? "[],/" BLANKS : ":[],/" BLANKS);
    if (length == 0 || length >= sizeof spot->host)
        return false;
    *spot = (struct ppi_spot){0};
    memcpy(spot->host, at, length);
    at += length;
    if ((bracketed && *at++ != ']') || *at++ != ':')
        return false;

    unsigned port = 0;
    for (; *at >= '0' && *at <= '9' && port <= UINT16_MAX; at++)
        port = port * 10 + (unsigned)(*at - '0');
    at += strspn(at, BLANKS);
    if (port == 0 || port > UINT16_MAX || (*at != ',' && *at != '\0'))
        return false;
    spot->port = (uint16_t)port;
    spot->literal = ppi_ip_parse(
        strcasecmp(spot->host, "localhost") == 0 ? "127.0.0.1" : spot->host, &spot->ip);
    *list = at + (*at == ',');
    return true;
}

bool ppi_whereabouts_valid(const char *list)
{
    struct ppi_spot spot;
    do
        if (!ppi_spot_next(&list, &spot))
            return false;
    while (*list);
    return true;
}

bool ppi_whereabouts_on_loopback(const char *list)
{
    for (struct ppi_spot spot; ppi_spot_next(&list, &spot);)
        if (!spot.literal || !ppi_ip_is_loopback(spot.ip))
            return false;
    return true;
}

struct ppi_card_text ppi_card_text(const struct ppi_card *card)
{
    struct ppi_card_text out = {0};
    snprintf(out.who, sizeof out.who, "rank %u on %.*s", card->rank, (int)sizeof card->host,
             card->host);
    for (size_t i = 0, at = 0; i < card->address_count && i < PPI_CARD_ADDRESSES; i++) {
        union ppi_endpoint endpoint = ppi_endpoint_make(card->addresses[i], card->port);
        at += (size_t)snprintf(out.whereabouts + at, sizeof out.whereabouts - at, "%s%s",
                               i > 0 ? "," : "", ppi_endpoint_text(&endpoint).text);
    }
    return out;
}

static pp_status list_addresses(struct ppi_ip near, struct ppi_card *card)
{
    struct ppi_interfaces interfaces;
    pp_status status = ppi_interfaces_list(&interfaces);
    if (status != PP_OK)
        return status;
    if (ppi_interfaces_have(&interfaces, near))
        card->addresses[card->address_count++] = near;
    for (size_t i = 0; i < interfaces.count && card->address_count < PPI_CARD_ADDRESSES; i++)
        if (!ppi_ip_equal(interfaces.list[i].ip, near))
            card->addresses[card->address_count++] = interfaces.list[i].ip;
    ppi_interfaces_free(&interfaces);
    return PP_OK;
}

pp_status ppi_card_listen(const struct ppi_settings *settings, int rank, struct ppi_ip near,
                          bool loopback_only, int *listener, struct ppi_card *card)
{
    *card = (struct ppi_card){.rank = (uint32_t)rank};
    gethostname(card->host, sizeof card->host - 1);
    pp_status status = loopback_only ? PP_OK : list_addresses(near, card);
    if (status != PP_OK)
        return status;
    if (card->address_count == 0)
        card->addresses[card->address_count++] = near;
    return ppi_listen(loopback_only ? &near : NULL, settings->port_range, listener, &card->port);
}
