/* Any bytes as the inside of a JSON string. */
#ifndef PPI_JSON_H
#define PPI_JSON_H

/* The most that one byte turns into, and so one character. */
enum { PPI_JSON_GROWTH = 6 };

/* Writes the character at *text, and moves *text past it. A byte that is not UTF-8 becomes U+FFFD.
 * Returns the end of what it wrote, which has no NUL. */
char *ppi_json_escape(char *to, const char **text);

#endif
