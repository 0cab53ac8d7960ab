/* The job's secret, and the keys and proofs that are made from it. */
#ifndef PPI_SECRET_H
#define PPI_SECRET_H

#include "base/settings/settings.h"

struct ppi_key {
    uint8_t bytes[32];
};

struct ppi_nonce {
    uint8_t bytes[16];
};

/* What a listener and its callers share. */
struct ppi_pass {
    struct ppi_key key;
    uint64_t label; /* Public: it tells this listener from others at the same address. */
};

/* The `secret` setting, or else the user's secret file, which is made on first use. */
pp_status ppi_secret_load(const struct ppi_settings *settings, struct ppi_key *secret);

/* HMAC-SHA256 of `purpose` and at most 256 bytes of data. Each use has its own purpose, so that
 * no result can stand in for another. */
pp_status ppi_sign(const struct ppi_key *key, const char *purpose, const void *data, size_t size,
                   struct ppi_key *signature);
/* The same, cut down to a label. */
pp_status ppi_sign_label(const struct ppi_key *key, const void *data, size_t size, uint64_t *label);

/* Takes the same time wherever they differ. */
bool ppi_key_equal(const struct ppi_key *a, const struct ppi_key *b);

#endif
