/* Ports are taken within their range, and a reserved one is kept for the job's root. */
#include "tests/test.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "system/net/socket.h"

static void reserved_port_is_refused_to_all_but_the_root(void **state)
{
    (void)state;
    const struct ppi_ip loopback = ppi_ip_loopback();
    int reservation, other;
    uint16_t port, other_port;
    assert_int_equal(ppi_reserve_port(&loopback, (struct ppi_port_range){0}, &reservation, &port),
                     PP_OK);

    const struct ppi_port_range that_port = {port, port};
    assert_int_equal(ppi_reserve_port(NULL, that_port, &other, &other_port), PP_ERR_BOOTSTRAP);
    assert_int_equal(ppi_listen(&loopback, that_port, &other, &other_port), PP_ERR_BOOTSTRAP);
    assert_non_null(strstr(pp_last_error(), "every port of port_range"));

    for (int start = 0; start < 2; start++) {
        int root = ppi_listen_shared(&loopback, port);
        assert_true(root >= 0);
        close(root);
    }
    close(reservation);
}

static void port_of_a_job_that_just_ended_can_be_reserved(void **state)
{
    (void)state;
    const struct ppi_ip loopback = ppi_ip_loopback();
    int listener, reservation, other;
    uint16_t port;
    assert_int_equal(ppi_listen(&loopback, (struct ppi_port_range){0}, &listener, &port), PP_OK);
    const union ppi_endpoint at = ppi_endpoint_make(loopback, port);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(client, &at.any, ppi_endpoint_size(&at)), 0);
    char byte = 0;
    assert_int_equal(write(client, &byte, 1), 1);
    assert_int_equal(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 30000), 1);
    int server = accept(listener, NULL, NULL);
    assert_int_equal(read(server, &byte, 1), 1);
    /* The end that closes first lingers in TIME_WAIT. */
    close(server);
    close(client);
    close(listener);

    const struct ppi_port_range that_port = {port, port};
    assert_int_equal(ppi_reserve_port(&loopback, that_port, &reservation, &port), PP_OK);
    assert_int_equal(ppi_reserve_port(&loopback, that_port, &other, &port), PP_ERR_BOOTSTRAP);
    assert_int_equal(ppi_listen(&loopback, that_port, &other, &port), PP_ERR_BOOTSTRAP);
    int root = ppi_listen_shared(&loopback, port);
    assert_true(root >= 0);
    close(root);
    close(reservation);
}

static void listed_addresses_leave_out_loopback(void **state)
{
    (void)state;
    struct ppi_interfaces interfaces;
    assert_int_equal(ppi_interfaces_list(&interfaces, ppi_thread_error()), PP_OK);
    assert_false(ppi_interfaces_have(&interfaces, ppi_ip_loopback()));
    assert_false(ppi_interfaces_have(&interfaces, (struct ppi_ip){{[15] = 1}}));
    ppi_interfaces_free(&interfaces);
}

static void endpoints_print_as_users_type_them(void **state)
{
    (void)state;
    union ppi_endpoint v4 = ppi_endpoint_make(ppi_ip_loopback(), 80);
    union ppi_endpoint v6 = ppi_endpoint_make((struct ppi_ip){{0xfd, [15] = 1}}, 65535);
    assert_string_equal(ppi_endpoint_text(&v4).text, "127.0.0.1:80");
    assert_string_equal(ppi_endpoint_text(&v6).text, "[fd00::1]:65535");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reserved_port_is_refused_to_all_but_the_root),
        cmocka_unit_test(port_of_a_job_that_just_ended_can_be_reserved),
        cmocka_unit_test(listed_addresses_leave_out_loopback),
        cmocka_unit_test(endpoints_print_as_users_type_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
