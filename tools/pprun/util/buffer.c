/* Byte queues and string lists. */
#include "tools/pprun/util/buffer.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/pprun/util/system.h"

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    size_t needed = buffer->size + size;
    if (!buffer->memory || (size_t)(buffer->data - buffer->memory) + needed > buffer->capacity) {
        /* Keeping half of the memory free keeps the copying linear in the bytes that pass through.
         */
        if (buffer->memory)
            memmove(buffer->memory, buffer->data, buffer->size);
        if (!buffer->memory || buffer->capacity < 2 * needed) {
            buffer->memory = reallocate(buffer->memory, 2, needed);
            buffer->capacity = 2 * needed;
        }
        buffer->data = buffer->memory;
    }
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size = needed;
}

void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_append_u32(struct buffer *buffer, uint32_t value)
{
    value = htole32(value);
    buffer_append(buffer, &value, sizeof value);
}

uint32_t load_u32(const char *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return le32toh(value);
}

char *buffer_text(const struct buffer *buffer)
{
    return text_copy(buffer->size ? buffer->data : "", buffer->size);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    buffer->data = buffer->size ? buffer->data + size : buffer->memory;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

ssize_t buffer_read(struct buffer *buffer, int fd)
{
    /* The read goes to the stack, so that a thousand quiet ranks do not each hold READ_SIZE. */
    char bytes[READ_SIZE];
    ssize_t count = read(fd, bytes, sizeof bytes);
    if (count > 0)
        buffer_append(buffer, bytes, (size_t)count);
    return count;
}

ssize_t buffer_write(struct buffer *buffer, int fd)
{
    ssize_t count = write(fd, buffer->data, buffer->size);
    if (count > 0)
        buffer_consume(buffer, (size_t)count);
    return count;
}

void strings_add(struct strings *strings, char *text)
{
    strings->items = reallocate(strings->items, strings->count + 2, sizeof *strings->items);
    strings->items[strings->count++] = text;
    strings->items[strings->count] = NULL;
}

void strings_free(struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (struct strings){0};
}
