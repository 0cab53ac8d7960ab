/* The stand-in's entry points: lists its providers, and opens the real objects behind them. */
#include "objects.h"

#include <dlfcn.h>
#include <sys/resource.h>

#define BELOW "tcp;ofi_rxm"

static const struct profile profiles[] = {
    {"strict-efa", FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY, 9000, 32, 8,
     false},
    {"strict-cxi", FI_MR_ENDPOINT | FI_MR_ALLOCATED, (1 << 20) - 1, 0, 4, true},
};

static struct {
    __typeof__(fi_getinfo) *fi_getinfo;
    __typeof__(fi_dupinfo) *fi_dupinfo;
    __typeof__(fi_freeinfo) *fi_freeinfo;
    __typeof__(fi_fabric) *fi_fabric;
    __typeof__(fi_strerror) *fi_strerror;
    __typeof__(fi_version) *fi_version;
} real;

__attribute__((constructor)) static void load_real(void)
{
    void *library = dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library);
#define FIND(name) memcpy(&real.name, &(void *){dlsym(library, #name)}, sizeof real.name)
    FIND(fi_getinfo);
    FIND(fi_dupinfo);
    FIND(fi_freeinfo);
    FIND(fi_fabric);
    FIND(fi_strerror);
    FIND(fi_version);
}

EXPORTED struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return real.fi_dupinfo(info);
}

EXPORTED void fi_freeinfo(struct fi_info *info)
{
    real.fi_freeinfo(info);
}

EXPORTED const char *fi_strerror(int errnum)
{
    return real.fi_strerror(errnum);
}

EXPORTED uint32_t fi_version(void)
{
    return real.fi_version();
}

static const struct profile *profile_named(const char *name)
{
    for (size_t i = 0; name && i < sizeof profiles / sizeof *profiles; i++)
        if (strcmp(profiles[i].name, name) == 0 ||
            strcmp(profiles[i].name + strlen("strict-"), name) == 0)
            return &profiles[i];
    return NULL;
}

static void rename_provider(struct fi_info *info, const char *name)
{
    free(info->fabric_attr->prov_name);
    info->fabric_attr->prov_name = strdup(name);
}

static struct fi_info *as_real(const struct fi_info *info)
{
    struct fi_info *copy = real.fi_dupinfo(info);
    rename_provider(copy, BELOW);
    strict_restore_interface(copy);
    copy->mode = 0;
    copy->domain_attr->mr_mode = 0;
    return copy;
}

EXPORTED int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                        const struct fi_info *hints, struct fi_info **info)
{
    const struct profile *profile = profile_named(hints ? hints->fabric_attr->prov_name : NULL);
    if (!profile)
        return real.fi_getinfo(version, node, service, flags, hints, info);
    if (!(hints->mode & FI_CONTEXT2) || (profile->mr_mode & ~hints->domain_attr->mr_mode) ||
        (hints->tx_attr->msg_order & ~FI_ORDER_SAS) || hints->domain_attr->cq_data_size > 0)
        return -FI_ENODATA;
    struct fi_info *real_hints = as_real(hints);
    int result = real.fi_getinfo(version, node, service, flags, real_hints, info);
    real.fi_freeinfo(real_hints);
    for (struct fi_info *offer = result == 0 ? *info : NULL; offer; offer = offer->next) {
        rename_provider(offer, profile->name);
        offer->mode = FI_CONTEXT2;
        offer->domain_attr->mr_mode = profile->mr_mode;
        offer->domain_attr->mr_key_size = profile->key_size;
        offer->ep_attr->max_msg_size = profile->max_msg_size;
        offer->tx_attr->inject_size = profile->inject_size;
    }
    if (result == 0 && strcmp(hints->fabric_attr->prov_name, profile->name) != 0)
        return strict_present_nics(info, hints->fabric_attr->prov_name);
    return result;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes,
                      struct fid_cq **queue, void *context)
{
    (void)context;
    struct state *state = domain->fid.context;
    REQUIRE(attributes->format == FI_CQ_FORMAT_DATA);
    if (attributes->wait_obj != FI_WAIT_NONE && !state->profile->can_wait)
        return -FI_ENOSYS;
    int result = state->real_domain.ops->cq_open(domain, attributes, queue, state);
    if (result == 0) {
        state->real_queue = **queue;
        (*queue)->ops = &strict_cq_ops;
    }
    return result;
}

static int bind_endpoint(struct fid *endpoint, struct fid *object, uint64_t flags)
{
    struct state *state = endpoint->context;
    if (object->fclass != FI_CLASS_EQ)
        return state->real_endpoint.fid.ops->bind(endpoint, object, flags);
    state->events = (struct fid_eq *)object;
    return 0;
}

enum { CXI_OPTIONS = -(0xccc << 16), MATCH_EVENTS = 3, OPTIMIZED_MRS = 5, PROV_KEY_CACHE = 7 };

static bool is_cxi(const struct state *state)
{
    return state->profile->mr_mode & FI_MR_ENDPOINT;
}

static int control_domain(struct fid *domain, int command, void *argument)
{
    struct state *state = domain->context;
    const int option = command - CXI_OPTIONS;
    REQUIRE(is_cxi(state) && !state->endpoint && ppi_list_is_empty(&state->regions));
    REQUIRE(option == MATCH_EVENTS || option == OPTIMIZED_MRS || option == PROV_KEY_CACHE);
    REQUIRE(*(bool *)argument == (option == MATCH_EVENTS));
    state->cxi_options |= 1U << option;
    return 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context)
{
    (void)context;
    struct state *state = domain->fid.context;
    struct rlimit locked;
    REQUIRE(getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur == locked.rlim_max);
    REQUIRE(!is_cxi(state) || state->cxi_options == (1U << MATCH_EVENTS | 1U << OPTIMIZED_MRS |
                                                     1U << PROV_KEY_CACHE));
    struct fi_info *real_info = as_real(info);
    int result = state->real_domain.ops->endpoint(domain, real_info, endpoint, state);
    real.fi_freeinfo(real_info);
    if (result != 0)
        return result;
    state->endpoint = *endpoint;
    state->real_endpoint = **endpoint;
    state->endpoint_fid = *(*endpoint)->fid.ops;
    state->endpoint_fid.bind = bind_endpoint;
    state->endpoint_fid.close = strict_close_endpoint;
    (*endpoint)->fid.ops = &state->endpoint_fid;
    (*endpoint)->msg = &strict_msg_ops;
    (*endpoint)->rma = &strict_rma_ops;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    (void)context;
    struct state *state = fabric->fid.context;
    struct fi_info *real_info = as_real(info);
    int result = state->real_fabric.ops->domain(fabric, real_info, domain, state);
    real.fi_freeinfo(real_info);
    if (result != 0)
        return result;
    state->real_domain = **domain;
    state->domain_fid = *(*domain)->fid.ops;
    state->domain_fid.control = control_domain;
    (*domain)->fid.ops = &state->domain_fid;
    state->domain_ops = *(*domain)->ops;
    state->domain_ops.cq_open = open_queue;
    state->domain_ops.endpoint = open_endpoint;
    (*domain)->ops = &state->domain_ops;
    (*domain)->mr = &strict_mr_ops;
    return 0;
}

static int try_to_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
    const struct state *state = fabric->fid.context;
    if (!ppi_list_is_empty(&state->held_writes) || state->failed_context)
        return -FI_EAGAIN;
    return state->real_fabric.ops->trywait(fabric, fids, count);
}

static int close_fabric(struct fid *fid)
{
    struct state *state = fid->context;
    REQUIRE(ppi_list_is_empty(&state->regions));
    /* It is busy while anything on it is open. */
    REQUIRE(state->real_fabric.fid.ops->close(fid) == 0);
    free(state);
    return 0;
}

EXPORTED int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    const struct profile *profile = profile_named(attr->prov_name);
    if (!profile)
        return real.fi_fabric(attr, fabric, context);
    struct state *state = calloc(1, sizeof *state);
    struct fi_fabric_attr real_attr = *attr;
    real_attr.prov_name = (char[]){BELOW};
    REQUIRE(state && real.fi_fabric(&real_attr, fabric, state) == 0);
    state->profile = profile;
    ppi_list_init(&state->regions);
    ppi_list_init(&state->held_writes);
    state->real_fabric = **fabric;
    state->fabric_fid = *(*fabric)->fid.ops;
    state->fabric_fid.close = close_fabric;
    state->fabric_ops = *(*fabric)->ops;
    state->fabric_ops.domain = open_domain;
    state->fabric_ops.trywait = try_to_wait;
    (*fabric)->fid.ops = &state->fabric_fid;
    (*fabric)->ops = &state->fabric_ops;
    return 0;
}
