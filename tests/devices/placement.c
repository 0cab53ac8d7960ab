/* usage: pprun -n 2 placement [denied]
 * Rank 1 prints the NUMA node of each kind of the library's memory, which it finds through the
 * parcels that rank 0 sends. With `denied`, the system refuses the calls that place memory. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <parcelport.h>

#include "../program.h"

enum { SMALL = 3000, LARGE = 1 << 20 };

/* move_pages stays allowed when it only asks, which is when its fourth argument is NULL. */
static void deny_placing(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mbind, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_move_pages, 0, 2),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        abort();
}

static int node_of(const void *byte)
{
    int node = -1;
    syscall(SYS_move_pages, 0, 1, &byte, NULL, &node, 0);
    return node;
}

/* A small parcel lies in a ring or in the provider's buffer. Its copy lies in a block of the pool,
 * as the frames that are sent do. */
static void handle(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)user;
    const pp_parcel *kept;
    check(pp_keep(port, parcel, &kept));
    if (parcel->size == SMALL)
        printf("received=%d frame=%d ", node_of(parcel->data), node_of(kept->data));
    else
        printf("large=%d", node_of((const char *)kept->data + LARGE - 1));
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        deny_placing();
    pp_port *port;
    pp_action action;
    static char bytes[LARGE];
    check(pp_open(NULL, &port));
    check(pp_register(port, "place", handle, NULL, &action));
    check(pp_start(port));
    /* Or the parcel could come during the start, and wait in the pool. */
    check(pp_barrier(port));
    if (pp_rank(port) == 0) {
        check(pp_send(port, 1, action, bytes, SMALL));
        check(pp_send(port, 1, action, bytes, LARGE));
    }
    check(pp_quiesce(port));
    void *allocated;
    check(pp_alloc(port, LARGE, &allocated));
    *(char *)allocated = 1;
    if (pp_rank(port) == 1)
        printf(" pp_alloc=%d\n", node_of(allocated));
    check(pp_close(port));
}
