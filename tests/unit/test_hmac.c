/* HMAC-SHA-256 gives what libcrypto's own gives, for every size of key. */
#include <openssl/hmac.h>

#include "system/hmac.h"
#include "tests/test.h"

static void it_agrees_with_libcrypto(void **state)
{
    (void)state;
    uint8_t bytes[300], ours[PPI_HMAC_SIZE], theirs[EVP_MAX_MD_SIZE];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i * 151 + 7);
    for (int key_size = 1; key_size <= PPI_HMAC_MAX_KEY_SIZE; key_size++)
        for (size_t size = 0; size < sizeof bytes; size += 11) {
            assert_true(ppi_hmac(bytes + 100, (size_t)key_size, bytes, size, ours));
            assert_non_null(HMAC(EVP_sha256(), bytes + 100, key_size, bytes, size, theirs, NULL));
            assert_memory_equal(ours, theirs, sizeof ours);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_agrees_with_libcrypto)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
