/* A session with a connected peer. The first byte chooses this port's settings and its part. The
 * rest is what a caller sends to a listener over a unix socket, from its HELLO on, or else the
 * contact that a listener sends to a caller. Counts the pairs of NICs that lead to the peer. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "assembly/service.h"
#include "assembly/service_session.h"
#include "core/engine/life_cycle.h"
#include "system/descriptors.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mock_host.h"
#include "tests/wrap.h"

static const char *const settings[] = {"provider=shm", "provider=tcp lanes=2", "provider=verbs",
                                       "provider=auto"};
enum { SETTINGS = sizeof settings / sizeof *settings, IS_CALLER = 0x80 };
enum { PEER = 1, MOST_INPUT = 32 * PPI_KIB, MOST_STEPS = 8 };

WRAP(ppi_worker_start);
WRAP(ppi_worker_stop);
WRAP(ppi_proof_equal);

/* The target takes the steps of the service's thread itself. */
int wrapped_ppi_worker_start(struct ppi_worker *worker, const char *name)
{
    (void)worker, (void)name;
    return 0;
}

void wrapped_ppi_worker_stop(struct ppi_worker *worker)
{
    (void)worker;
}

/* No fuzzer would find a real proof. */
bool wrapped_ppi_proof_equal(struct ppi_proof a, struct ppi_proof b)
{
    (void)b;
    return a.bytes[0] == 1;
}

static void ignore(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)parcel, (void)user;
}

static struct ppi_service *open_service(uint8_t choice)
{
    char text[128];
    snprintf(text, sizeof text, "log=off service_secret=x %s", settings[choice % SETTINGS]);
    pp_port *port;
    struct ppi_service *service;
    require(pp_open(text, &port) == PP_OK &&
            pp_register(port, "action", ignore, NULL, &(pp_action){0}) == PP_OK &&
            ppi_job_start(port->job, 0, 1) == PP_OK &&
            ppi_service_get(port->job, &service) == PP_OK);
    require(choice & IS_CALLER || ppi_service_rails_offer(service, false) == PP_OK);
    return service;
}

static int connect_to_listener(struct ppi_service *service)
{
    const int listening = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_storage address = {.ss_family = AF_UNIX};
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    require(bind(listening, name, sizeof(sa_family_t)) == 0 && listen(listening, 1) == 0 &&
            getsockname(listening, name, &size) == 0 && connect(fd, name, size) == 0);
    ppi_listener_open(&service->listener, listening,
                      &(struct ppi_listener_config){&service->credentials, ppi_session_answer,
                                                    service, .backlog = 1, .is_service = true});
    return fd;
}

static int be_listener(struct ppi_service *service, struct input input)
{
    const int fd = connect_to_listener(service);
    require(write(fd, input.at, input.left) == (ssize_t)input.left);
    for (int step = 0; step < MOST_STEPS; step++) {
        ppi_listener_serve(&service->listener);
        struct epoll_event events[2];
        for (int i = epoll_wait(service->epoll_fd, events, 2, 0); i-- > 0;)
            if (events[i].data.ptr != service)
                ppi_session_serve(events[i].data.ptr);
        ppi_sessions_close_ended(service);
    }
    close(fd);
    struct ppi_connection *connection = ppi_connection_find(service->job, PEER);
    if (!connection)
        return REFUSED;
    const int pairs = count_pairs(service->job->lanes[0], PEER, connection);
    ppi_connection_release(connection);
    return pairs;
}

static int be_caller(struct ppi_service *service, struct input input)
{
    struct ppi_connection *connection;
    struct ppi_rail_choice choice;
    require(ppi_connection_create(service->job, true, &connection, ppi_thread_error()) == PP_OK);
    const int pairs = ppi_contact_read(service, connection, (pp_chunk){input.at, input.left},
                                       &(struct ppi_key){0}, &choice) == PP_OK
                          ? count_pairs(service->job->lanes[0], PEER, connection)
                          : refused();
    ppi_connection_end(connection, "the input has ended");
    ppi_connection_release(connection);
    return pairs;
}

int fuzz_one(const uint8_t *data, size_t size)
{
    struct input input = {data, ppi_min(size, MOST_INPUT)};
    const uint8_t choice = take_byte(&input);
    struct ppi_service *service = open_service(choice);
    const int outcome = (choice & IS_CALLER ? be_caller : be_listener)(service, input);
    require(pp_close(service->job->lanes[0]) == PP_OK);
    return outcome;
}

/* ---- Seeds ---- */

static void put_message(uint32_t type, const void *body, size_t size)
{
    PUT(struct ppi_message_header, type, (uint32_t)size);
    put(body, size);
}

/* The other end has these settings. `resumed` is 0 for a new connection. */
static void put_other_end(uint8_t ours, uint8_t theirs, uint8_t proof, uint64_t resumed)
{
    struct ppi_service *other = open_service(theirs);
    struct ppi_message_header *contact = ppi_contact_write(
        other, &(struct ppi_connection){.number = PEER}, &other->offered, &(struct ppi_key){0});
    PUT(uint8_t, ours);
    if (!(ours & IS_CALLER)) {
        const struct ppi_credentials *credentials = &other->credentials;
        put_message(PPI_NET_HELLO, (uint64_t[4]){credentials->version, credentials->label}, 32);
        put_message(PPI_NET_PROOF, &(struct ppi_proof){{proof}}, sizeof(struct ppi_proof));
        put_message(PPI_SESSION_REQUEST, (uint64_t[3]){resumed, proof}, 24);
        PUT(struct ppi_message_header, PPI_SESSION_CONTACT, contact->size);
    }
    put(contact + 1, contact->size);
    free(contact);
    require(pp_close(other->job->lanes[0]) == PP_OK);
}

void fuzz_seeds(void)
{
    for (uint8_t choice = 0; choice < (uint8_t)SETTINGS; choice++)
        for (int part = 0; part <= IS_CALLER; part += IS_CALLER) {
            char name[32];
            snprintf(name, sizeof name, "%s_%d", part ? "caller" : "listener", choice);
            put_other_end((uint8_t)(choice | part), choice, 1, 0);
            seed(name, choice == 1 || choice == 2 ? NICS : 1);
        }
    put_other_end(1, 1, 0, 0);
    seed("wrong_secret", REFUSED);
    put_other_end(1, 1, 1, PEER);
    seed("resumes_nothing", REFUSED);
    put_other_end(0, 1, 1, 0);
    seed("no_common_provider", REFUSED);
}
