/* The target for frames: rank 0 of two, whose peer, rail and program all follow one script.
 *
 * An input is a byte for the kind of rail, and then cues, each followed by its bytes. */
#pragma once

#include "core/state/peer.h"
#include "tests/fuzz/fuzz.h"

enum rail_kind { LIKE_TCP, LIKE_VERBS, LIKE_SHM, RAIL_KINDS };

enum cue_kind {
    FRAME,     /* Of the kind `detail`. It gets a header that is in order, and grants credit. */
    RAW_FRAME, /* With its own header. */
    LANDING,   /* The oldest read or grant ends, and these are its bytes. */
    TAG,       /* A write lands with this tag. */
    HELLO,     /* The peer asks for a link. */
    BREAK,     /* The link breaks. */
    PAUSE,     /* For 10 ms times `detail`. */
    OPERATION, /* The program does the operation `detail`, unless it is blocked in one. */
    CUE_KINDS
};

struct cue {
    uint8_t kind, detail;
    uint16_t size;
};

enum operation {
    CALL,
    POST_LARGE,
    PUT_SMALL,
    PUT_LARGE,
    GET_SMALL,
    GET_LARGE,
    SIGNAL,
    FETCH_AND_ADD,
    REVOKE,
    BARRIER,
    REDUCE_SMALL,
    REDUCE_LARGE,
    CLOSE,
    OPERATIONS
};

/* The program's actions, by their numbers on the wire. */
enum { KEPT = PPI_OWN_ACTIONS, PLACED, PLAIN, UNORDERED };
/* The first byte of a placed parcel's body tells the placer what to do. */
enum { PLACE, PUT_OFF, DECLINE, FORGET, PLACER_ANSWERS };

enum {
    SMALL = 8,
    LARGE = 20 * PPI_KIB,
    MAX_PARCEL_SIZE = 64 * PPI_KIB,
    /* Ours: one with every right and signals, and one that may only be read. The peer has one. */
    OPEN_REGION = 1,
    READ_ONLY_REGION = 2,
    THEIR_REGION = 7,
    REGION_SIZE = LARGE,
};

/* frames_rail.c. There is one rail at a time. */
struct ppi_rail *rail_open(enum rail_kind kind);
/* Takes over the frame, which is from malloc. */
void rail_bring_frame(void *frame, size_t size);
void rail_bring_tag(uint64_t tag);
void rail_bring_hello(const struct ppi_hello *hello);
void rail_land(pp_port *lane, struct input bytes);
void rail_break(void);

/* frames_local_memory.c */
extern const struct ppi_local_memory_ops local_memory_ops;

/* frames_program.c */
void program_register(pp_port *lane);
void program_begin(pp_port *lane);
void program_do(pp_port *lane, enum operation operation);
/* Once the job is freed. Returns how many callbacks and collectives had succeeded. */
int program_end(void);

/* frames_seeds.c: the collective message with which the peer passes the registration barrier. */
struct input peers_roster(void);
