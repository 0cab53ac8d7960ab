/* A queue of bytes that grows, and a list of strings that grows. Zeroed, each is empty. */
#ifndef PPRUN_BUFFER_H
#define PPRUN_BUFFER_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The most that one call of buffer_read takes: what a pipe holds. */
enum { READ_SIZE = 64 << 10 };

struct buffer {
    char *memory;
    size_t capacity;
    char *data; /* The oldest byte, within `memory`. */
    size_t size;
};

void buffer_append(struct buffer *buffer, const void *data, size_t size);
/* Little-endian. */
void buffer_append_u32(struct buffer *buffer, uint32_t value);
uint32_t load_u32(const char *bytes);
/* The bytes stay where they are until something is added. */
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

/* Each moves some bytes, and returns what read or write did. */
ssize_t buffer_read(struct buffer *buffer, int fd);
ssize_t buffer_write(struct buffer *buffer, int fd);

struct strings {
    char **items; /* Ends with NULL, as exec wants it, unless the list is empty. */
    size_t count;
};

/* Takes over `text`, which came from malloc. */
void strings_add(struct strings *strings, char *text);
void strings_free(struct strings *strings);

#endif
