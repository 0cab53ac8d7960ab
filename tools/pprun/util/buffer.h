/* A growing queue of bytes, and a growing list of strings. A zeroed struct of either is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The most that one call of buffer_read takes. It is the default capacity of a pipe. */
enum { READ_SIZE = 64 << 10 };

struct buffer {
    char *memory;
    size_t capacity;
    char *data; /* The oldest byte, within `memory`. */
    size_t size;
};

void buffer_append(struct buffer *buffer, const void *data, size_t size);
/* Appends the text without its NUL. */
void buffer_append_text(struct buffer *buffer, const char *text);
/* These two functions use little-endian byte order. */
void buffer_append_u32(struct buffer *buffer, uint32_t value);
uint32_t load_u32(const char *bytes);
/* Returns the bytes as a string, which the caller frees. */
char *buffer_text(const struct buffer *buffer);
/* Pointers to the consumed bytes stay valid until the next append. */
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);

/* Each makes one system call, and returns its result. */
ssize_t buffer_read(struct buffer *buffer, int fd);
ssize_t buffer_write(struct buffer *buffer, int fd);

struct strings {
    char **items; /* NULL while the list is empty, and otherwise NULL-terminated, as for exec. */
    size_t count;
};

/* Takes ownership of `text`, which came from malloc. */
void strings_add(struct strings *strings, char *text);
void strings_free(struct strings *strings);
