/* Queries rdma-core about the RDMA ports that sysfs has shown. */
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "system/descriptors.h"
#include "system/loader.h"
#include "system/rdma.h"

struct verbs {
    __typeof__(ibv_get_device_list) *get_device_list;
    __typeof__(ibv_free_device_list) *free_device_list;
    __typeof__(ibv_open_device) *open_device;
    __typeof__(ibv_close_device) *close_device;
    __typeof__(ibv_query_device) *query_device;
    int (*query_port)(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attributes);
};

static bool has_odp(struct ibv_context *context)
{
    /* ibv_query_device_ex is inline, and would need the library at link time. */
    const struct verbs_context *extended = verbs_get_ctx(context);
    struct ibv_device_attr_ex attributes = {0};
    if (!extended ||
        extended->sz < sizeof *extended - offsetof(struct verbs_context, query_device_ex) ||
        !extended->query_device_ex ||
        extended->query_device_ex(context, NULL, &attributes, sizeof attributes) != 0)
        return false;
    const uint64_t general = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT;
    const uint32_t operations = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ;
    return (attributes.odp_caps.general_caps & general) == general &&
           (attributes.odp_caps.per_transport_caps.rc_odp_caps & operations) == operations;
}

/* Returns how many ports the NIC's firmware can aggregate, or 0 if unknown. Only mlx5 reports
 * it. */
static unsigned aggregated_ports(struct ibv_context *context)
{
    bool (*is_supported)(struct ibv_device *);
    int (*query_device)(struct ibv_context *, struct mlx5dv_context *);
    const struct ppi_symbol symbols[] = {
        {"mlx5dv_is_supported", &is_supported}, {"mlx5dv_query_device", &query_device}, {0}};
    struct mlx5dv_context answer = {.comp_mask = MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS};
    if (ppi_load_library("libmlx5.so.1", symbols) || !is_supported(context->device) ||
        query_device(context, &answer) != 0)
        return 0;
    return answer.comp_mask & MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS ? answer.num_lag_ports : 0;
}

/* A NIC reports the same count whether or not its ports are bonded, so the count does not prove
 * that there is a bond. It only limits a bond that sysfs shows. In a container sysfs shows no bond,
 * and the only sign of one is the kernel's name for the device. */
static void query_bond(struct ibv_context *context, struct ppi_device *port)
{
    bool is_hidden = !*port->bond.mode && strstr(port->domain, "_bond_");
    unsigned ports = is_hidden || port->spread > 1 ? aggregated_ports(context) : 0;
    if (ports > 0 && (is_hidden || ports < port->spread)) {
        port->speed = port->speed / port->spread * ports;
        port->spread = ports;
    }
}

static void query_port(const struct verbs *verbs, struct ibv_device **list, struct ppi_device *port)
{
    while (list && *list && strcmp((*list)->name, port->domain) != 0)
        list++;
    if (!list || !*list) {
        ppi_leave_out(port, "rdma-core does not list it: it needs /dev/infiniband, and its driver "
                            "from ibverbs-providers");
        return;
    }
    struct ibv_context *context = verbs->open_device(*list);
    if (!context) {
        ppi_leave_out(port, "rdma-core cannot open it: %s", ppi_errno_text(errno).text);
        return;
    }
    struct ibv_port_attr attributes = {0};
    if (verbs->query_port(context, (uint8_t)port->port, &attributes) == 0)
        port->state = ppi_rdma_port_state(attributes.state);
    struct ibv_device_attr limits;
    if (verbs->query_device(context, &limits) == 0)
        port->most_completions = (unsigned)limits.max_cqe;
    port->has_odp = has_odp(context);
    query_bond(context, port);
    verbs->close_device(context);
}

void ppi_rdma_core_query(struct ppi_devices *devices)
{
    struct ppi_device *port = devices->list, *end = port + devices->count;
    while (port < end && port->kind != PPI_RDMA_PORT)
        port++;
    if (port == end)
        return;

    struct verbs verbs;
    const struct ppi_symbol symbols[] = {
        {"ibv_get_device_list", &verbs.get_device_list},
        {"ibv_free_device_list", &verbs.free_device_list},
        {"ibv_open_device", &verbs.open_device},
        {"ibv_close_device", &verbs.close_device},
        {"ibv_query_device", &verbs.query_device},
        {"ibv_query_port", &verbs.query_port},
        {0},
    };
    const char *failure = ppi_load_library("libibverbs.so.1", symbols);
    struct ibv_device **list = failure ? NULL : verbs.get_device_list(NULL);
    for (; port < end; port++)
        if (port->kind == PPI_RDMA_PORT && failure)
            ppi_leave_out(port, "it needs rdma-core: %s", failure);
        else if (port->kind == PPI_RDMA_PORT)
            query_port(&verbs, list, port);
    if (list)
        verbs.free_device_list(list);
}
