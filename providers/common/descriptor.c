/* The steps of opening a rail that are the same for every provider. */
#include "providers/common/descriptor.h"

#include "base/error.h"

/* The default of `min_stripe_size` suits a network. Within a host far smaller stripes pay, so there
 * the provider's own sizes stand unless the user has set it. */
static void apply_min_stripe(struct ppi_rail *rail, enum ppi_reach reach,
                             const struct ppi_settings *settings)
{
    if (reach == PPI_REACHES_NETWORK) {
        rail->min_stripe = settings->min_stripe_size;
    } else if (ppi_settings_origin(settings, "min_stripe_size") != PPI_FROM_DEFAULT) {
        rail->min_stripe = settings->min_stripe_size;
        rail->max_stripe = ppi_max(rail->max_stripe, 2 * rail->min_stripe);
    }
}

pp_status ppi_rail_open(const struct ppi_provider *provider, const struct ppi_rail_config *config,
                        struct ppi_rail **opened)
{
    assert(provider->rail_size >= sizeof **opened);
    assert(config->device
               ? provider->uses_devices
               : !provider->uses_devices || provider->runs_on_loopback || provider->select_devices);
    struct ppi_rail *rail = ppi_alloc_aligned(provider->rail_size);
    if (!rail)
        return ppi_out_of_memory("a rail");
    *rail = provider->rail;
    rail->device = config->device;
    rail->is_service = config->is_service;
    rail->fd = -1;
    const pp_status status = provider->open(rail, config);
    if (status != PP_OK) {
        rail->ops->destroy(rail);
        return status;
    }
    assert(!rail->caps.lossless || rail->ops->send_parts);
    assert(!rail->caps.zero_copy_send || rail->ops->post_parts);
    assert(!rail->caps.write ||
           (rail->ops->write && rail->ops->register_memory && rail->tag_bits >= 32));
    assert(!rail->caps.read || rail->ops->read);
    assert(!rail->caps.fetch_tuning || (rail->ops->prefers_write && rail->ops->note_fetch));
    assert(!rail->caps.rma_put || rail->caps.write);
    assert(!rail->caps.rma_get || (rail->caps.rma_put && rail->ops->read_registered));
    assert(!rail->caps.acks_early || rail->caps.rma_get);
    assert(!rail->caps.holds_buffers ||
           (rail->ops->hold_buffer && rail->ops->drop_buffer && rail->ops->sweep_buffers));
    assert(!rail->caps.connect_status || rail->ops->host_has_answered);
    assert(!rail->caps.link_status || rail->ops->link_status);
    apply_min_stripe(rail, provider->reach, config->settings);
    *opened = rail;
    return PP_OK;
}
