/* Numbered parcels. Their bytes follow from their source, their place in the order and their
 * shape, so their handler notices one that is damaged, lost, repeated or out of order. */
#pragma once

/* What one lane has seen. */
struct traffic {
    uint64_t handled, bytes;
    uint64_t posted, done;
    uint64_t next_to[MAX_RANKS], next_from[MAX_RANKS];
    pp_handler then; /* If set, the handler calls it after its checks. */
    bool in_callback;
};

extern pp_action numbered;
extern struct traffic traffic[MAX_LANES];

/* On any provider but self, these go in a frame, go eagerly, and go by rendezvous. */
extern size_t size_by_path[3];

void register_numbered(void);

/* Each spoils its buffers as soon as the library has said that they are free. */
void send_numbered(pp_port *lane, int to, size_t size);
pp_status try_post_numbered(pp_port *lane, int to, size_t size, const size_t *chunk_sizes,
                            size_t chunk_count);
/* Retries after PP_AGAIN. */
void post_numbered(pp_port *lane, int to, size_t size, const size_t *chunk_sizes,
                   size_t chunk_count);
void post_chunk(pp_port *lane, int to, size_t size);
/* Sends or posts one parcel of a random shape, and mostly a small one. */
void send_random(pp_port *lane, int to);

/* That the parcel is its source's `number`th to this rank, counting from 0. */
void check_numbered(const pp_parcel *parcel, uint64_t number);
