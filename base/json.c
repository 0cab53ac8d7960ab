/* Escapes text for JSON, which must be valid UTF-8 with no bare quote or control character. */
#include "base/json.h"

#include <stdint.h>
#include <string.h>

/* Returns the length of the character, or 0 if it is malformed, overlong, a surrogate or too
 * large. */
static int utf8_length(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*text < 0x80)
        return 1;
    if (*text < 0xc0 || *text >= 0xf8)
        return 0;
    int length = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    uint32_t code = *text & 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length
                                                                                         : 0;
}

char *ppi_json_escape(char *to, const char **text)
{
    const unsigned char *at = (const unsigned char *)*text;
    const int length = utf8_length(at);
    *text += length > 0 ? length : 1;
    if (length == 0)
        return mempcpy(to, "\\ufffd", PPI_JSON_GROWTH);
    if (*at < ' ') {
        const char escape[] = {'\\', 'u', '0', '0', "01"[*at >> 4], "0123456789abcdef"[*at & 15]};
        return mempcpy(to, escape, sizeof escape);
    }
    if (*at == '"' || *at == '\\')
        *to++ = '\\';
    return mempcpy(to, at, (size_t)length);
}
