/* Signatures are HMAC-SHA-256, a proof fits one connection only, and a counter is accepted once. */
#include <openssl/hmac.h>
#include <string.h>

#include "system/net/auth.h"
#include "tests/test.h"

static const struct ppi_key key = {{1, 2, 3, [31] = 4}};

static void a_signature_is_libcryptos_hmac_of_the_purpose_and_the_data(void **state)
{
    (void)state;
    uint8_t bytes[300] = "use", theirs[EVP_MAX_MD_SIZE];
    for (size_t i = sizeof "use"; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i * 151 + 7);
    for (size_t size = sizeof "use"; size < sizeof bytes; size++) {
        const struct ppi_key ours =
            ppi_sign(&key, "use", bytes + sizeof "use", size - sizeof "use");
        assert_non_null(HMAC(EVP_sha256(), key.bytes, sizeof key, bytes, size, theirs, NULL));
        assert_memory_equal(ours.bytes, theirs, sizeof ours);
    }
}

static void a_proof_depends_on_the_key_the_role_and_every_byte_of_the_transcript(void **state)
{
    (void)state;
    struct ppi_transcript transcript = {0};
    const struct ppi_proof proof = ppi_prove(&key, PPI_CONNECTOR, &transcript);
    assert_true(ppi_proof_equal(proof, ppi_prove(&key, PPI_CONNECTOR, &transcript)));
    assert_false(ppi_proof_equal(proof, ppi_prove(&key, PPI_LISTENER, &transcript)));
    assert_false(
        ppi_proof_equal(proof, ppi_prove(&(struct ppi_key){0}, PPI_CONNECTOR, &transcript)));
    for (size_t i = 0; i < sizeof transcript; i++) {
        memset(&transcript, 0, sizeof transcript);
        ((uint8_t *)&transcript)[i] = 1;
        assert_false(ppi_proof_equal(proof, ppi_prove(&key, PPI_CONNECTOR, &transcript)));
    }
}

static void each_senders_counter_must_rise(void **state)
{
    (void)state;
    struct ppi_table filter = {0};
    for (uint64_t sender = 0; sender < 100; sender++)
        assert_true(ppi_replay_filter_accept(&filter, sender, 5));
    for (uint64_t sender = 0; sender < 100; sender++) {
        assert_false(ppi_replay_filter_accept(&filter, sender, 5));
        assert_false(ppi_replay_filter_accept(&filter, sender, 4));
        assert_true(ppi_replay_filter_accept(&filter, sender, 6));
    }
    ppi_table_free(&filter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signature_is_libcryptos_hmac_of_the_purpose_and_the_data),
        cmocka_unit_test(a_proof_depends_on_the_key_the_role_and_every_byte_of_the_transcript),
        cmocka_unit_test(each_senders_counter_must_rise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
