/* Escaping arbitrary bytes for a JSON string. */
#pragma once

/* The most bytes that ppi_json_escape writes for one character. */
enum { PPI_JSON_GROWTH = 6 };

/* Writes the character at *text, and moves *text past it. A byte that is not UTF-8 becomes U+FFFD.
 * Returns the end of the output, which is not terminated. */
char *ppi_json_escape(char *to, const char **text);
