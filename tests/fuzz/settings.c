/* Settings, and the little languages inside their values. The first byte says whether the rest is
 * pp_open's string or a file. Counts the settings that were given. */
#include <stdlib.h>
#include <string.h>

#include "assembly/rails.h"
#include "bootstrap/bootstrap.h"
#include "providers/selection/spec.h"
#include "tests/fuzz/fuzz.h"

enum { IN_STRING, IN_FILE };

/* What pp_open checks, but for whether this host has the devices. */
static bool values_are_sound(const struct ppi_settings *settings)
{
    struct ppi_device_spec spec;
    const char *affinity = settings->peer_affinity;
    if (ppi_bootstrap_check(settings) != PP_OK || ppi_affinity_check(affinity) != PP_OK ||
        ppi_device_spec_parse(settings->devices, settings->target, &spec) != PP_OK)
        return false;
    require(spec.count <= PPI_MAX_SPEC_ITEMS);
    require(ppi_affinity_group_of(affinity, "eth1") <= ppi_affinity_group_count(affinity));
    return true;
}

/* ppinfo prints a value so that it can be pasted back. */
static void check_text(struct ppi_settings *settings, const struct ppi_setting *row)
{
    struct ppi_setting_text room;
    const char *text = ppi_setting_text(settings, row, &room);
    if (!text || row->type == PPI_TEXT)
        return;
    const struct ppi_setting_text before = room;
    const char *copy = text == room.text ? before.text : text;
    require(ppi_settings_set(settings, row->key, copy, PPI_FROM_PROGRAM, "its own text") == PP_OK);
    require(strcmp(ppi_setting_text(settings, row, &room), copy) == 0);
}

static pp_status load(struct ppi_settings *settings, struct input *input)
{
    if (take_byte(input) % 2 == IN_FILE) {
        setenv("PP_CONFIG_FILE", take_file(input), true);
        return ppi_settings_load(settings, NULL);
    }
    unsetenv("PP_CONFIG_FILE");
    char *text = take_text(input);
    pp_status status = ppi_settings_load(settings, text);
    free(text);
    return status;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    struct ppi_settings settings;
    if (load(&settings, &(struct input){data, size}) != PP_OK)
        return refused();
    int given = 0;
    for (const struct ppi_setting *row = ppi_setting_table; row->key; row++)
        if (ppi_settings_origin(&settings, row->key) != PPI_FROM_DEFAULT) {
            check_text(&settings, row);
            given++;
        }
    const int outcome = values_are_sound(&settings) ? given : refused();
    ppi_settings_free(&settings);
    return outcome;
}

static void seed_settings(const char *name, uint8_t kind, const char *text, int expected)
{
    put(&kind, 1);
    put_text(text);
    seed(name, expected);
}

void fuzz_seeds(void)
{
    for (const struct ppi_setting *row = ppi_setting_table; row->key; row++)
        if (row->fallback) {
            PUT(uint8_t, IN_STRING);
            put_text(row->key);
            put_text("=");
            put_text(row->fallback);
            seed(row->key, 1);
        }
    seed_settings("job", IN_STRING, "rank=1 size=2 root=node1:5000,[fd00::1]:1 secret='a b'", 4);
    seed_settings("providers", IN_STRING, "provider=shm,ofi:tcp;ofi_rxm port_range=5000-5009", 2);
    seed_settings("nics", IN_STRING, "devices=mlx5_*,^eth0,10.0.0.0/8,fd00::/64 target=gpu:1", 2);
    seed_settings("groups", IN_STRING, "peer_affinity=groups:eth0,eth1|eth2 target=nic:eth0", 2);
    seed_settings("mistyped", IN_STRING, "lane=2", REFUSED);
    seed_settings("file", IN_FILE,
                  "\xef\xbb\xbf# A comment\r\nLANES\xc2\xa0= 2 # two\nsecret = \"a#b\"\r"
                  "credit_window = 1.5MiB\nconnect_timeout = 250 ms\nthreads=multi\n",
                  5);
}
