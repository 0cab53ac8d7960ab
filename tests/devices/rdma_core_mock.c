/* Stands in for libibverbs and libmlx5, so that a made-up sysfs tree has devices that open. It
 * answers from the tree: see sysfs.py for the files that only it reads. */
#include <errno.h>
#include <glob.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef ibv_query_port

enum { MOST_DEVICES = 16 };

static int number_in(const struct ibv_device *device, const char *file)
{
    char path[2 * IBV_SYSFS_PATH_MAX], text[16] = "0";
    snprintf(path, sizeof path, "%s/%s", device->ibdev_path, file);
    FILE *stream = fopen(path, "r");
    if (stream) {
        if (!fgets(text, sizeof text, stream))
            abort();
        fclose(stream);
    }
    return (int)strtol(text, NULL, 10);
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    static struct ibv_device devices[MOST_DEVICES], *list[MOST_DEVICES + 1];
    glob_t found = {0};
    glob("/sys/class/infiniband/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && i < MOST_DEVICES; i++) {
        snprintf(devices[i].ibdev_path, sizeof devices[i].ibdev_path, "%s", found.gl_pathv[i]);
        snprintf(devices[i].name, sizeof devices[i].name, "%s", basename(found.gl_pathv[i]));
        list[i] = &devices[i];
    }
    if (num_devices)
        *num_devices = (int)found.gl_pathc;
    globfree(&found);
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    (void)list;
}

static int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                        struct ibv_device_attr_ex *attributes, size_t size)
{
    (void)input;
    memset(attributes, 0, size);
    attributes->odp_caps.general_caps = (uint64_t)number_in(context->device, "mock/odp");
    attributes->odp_caps.per_transport_caps.rc_odp_caps =
        IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ;
    return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    static struct verbs_context opened;
    opened = (struct verbs_context){
        .query_device_ex = query_device,
        .sz = sizeof opened,
        .context = {.device = device, .abi_compat = __VERBS_ABI_IS_EXTENDED},
    };
    errno = number_in(device, "mock/open_error");
    return errno ? NULL : &opened.context;
}

int ibv_close_device(struct ibv_context *context)
{
    (void)context;
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    (void)context;
    *device_attr = (struct ibv_device_attr){.max_cqe = (1 << 22) - 1};
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    char file[32];
    snprintf(file, sizeof file, "ports/%u/state", port_num);
    ((struct ibv_port_attr *)port_attr)->state =
        (enum ibv_port_state)number_in(context->device, file);
    return 0;
}

bool mlx5dv_is_supported(struct ibv_device *device)
{
    return number_in(device, "mock/lag_ports") > 0;
}

int mlx5dv_query_device(struct ibv_context *ctx_in, struct mlx5dv_context *attrs_out)
{
    attrs_out->comp_mask &= MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS;
    attrs_out->num_lag_ports = (uint8_t)number_in(ctx_in->device, "mock/lag_ports");
    return 0;
}
