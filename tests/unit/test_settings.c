/* Settings from the program, the environment and a file, and their page in the manual. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/settings/settings.h"
#include "base/units.h"
#include "tests/test.h"

static struct ppi_settings settings;
static int file = -1;

static int reset(void **state)
{
    (void)state;
    ppi_settings_free(&settings);
    if (file >= 0)
        close(file);
    file = -1;
    return clearenv();
}

static void write_bytes(const char *bytes, size_t size)
{
    char path[32];
    reset(NULL);
    file = memfd_create("settings", 0);
    assert_int_equal(write(file, bytes, size), size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    setenv("PP_CONFIG_FILE", path, 1);
}

static void write_file(const char *text)
{
    write_bytes(text, strlen(text));
}

static void load(const char *text)
{
    ppi_settings_free(&settings);
    if (ppi_settings_load(&settings, text) != PP_OK)
        fail_msg("%s", pp_last_error());
}

static void expect_refusal(const char *text, const char *words)
{
    ppi_settings_free(&settings);
    assert_int_equal(ppi_settings_load(&settings, text), PP_ERR_CONFIG);
    if (!strstr(pp_last_error(), words))
        fail_msg("'%s' does not say '%s'", pp_last_error(), words);
}

/* What loading writes to stderr. */
static const char *log_of_load(const char *text)
{
    static char log[512];
    int saved = dup(STDERR_FILENO), capture = memfd_create("stderr", 0);
    dup2(capture, STDERR_FILENO);
    load(text);
    ppi_settings_warn_of_unknown(&(struct ppi_log){.level = settings.log, .rank = -1});
    dup2(saved, STDERR_FILENO);
    memset(log, 0, sizeof log);
    assert_true(pread(capture, log, sizeof log - 1, 0) >= 0);
    close(saved);
    close(capture);
    return log;
}

static void every_default_is_a_valid_value(void **state)
{
    (void)state;
    load(NULL);
    assert_int_equal(settings.max_parcel_size, UINT64_C(16) << 30);
    assert_int_equal(settings.bootstrap_timeout, 120 * PPI_SECOND);
    assert_int_equal(settings.rank, PPI_UNSET);
    for (const struct ppi_setting *row = ppi_setting_table; row->key; row++)
        if (row->fallback)
            assert_int_equal(
                ppi_settings_set(&settings, row->key, row->fallback, PPI_FROM_FILE, "test"), PP_OK);
}

static void the_program_beats_the_environment_which_beats_the_file(void **state)
{
    (void)state;
    write_file("lanes = 2\nmax_backlog = 2M\ncoalesce = off\n");
    setenv("PP_LANES", "3", 1);
    setenv("PP_MAX_BACKLOG", "3M", 1);
    setenv("PP_COALESCE", "", 1);
    load("lanes=4");
    assert_int_equal(settings.lanes, 4);
    assert_int_equal(settings.max_backlog, 3 << 20);
    assert_false(settings.coalesce);
    assert_int_equal(ppi_settings_origin(&settings, "max_backlog"), PPI_FROM_ENVIRONMENT);
}

static void a_file_is_read_however_it_was_saved(void **state)
{
    (void)state;
    static const char *const files[] = {
        "lanes = 2\nsecret = a#b c\n",
        "lanes\u00a0=\u00a02\u00a0#\u00a0two\nsecret = a#b c\n",
        "\xef\xbb\xbflanes=2\r\n\r\n\tsecret\t=\ta#b c  ",
        "# Two.\rLANES = 2 # of them\rsecret = \"a#b c\" # quoted\r",
        "lanes = 7\nsecret = 'a#b c'\nlanes = 2\n",
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        write_file(files[i]);
        load(NULL);
        assert_int_equal(settings.lanes, 2);
        assert_string_equal(settings.secret, "a#b c");
    }
}

static void a_bad_line_is_refused_with_its_number(void **state)
{
    (void)state;
    write_file("# Fine.\r\n\r\nlanes 2\r\n");
    expect_refusal(NULL, "line 3: expected key=value at 'lanes'");
    write_file("secret = # none\n");
    expect_refusal(NULL, "line 1: secret has no value");
    write_file("log = off\nsecret = \"a\" b\n");
    expect_refusal(NULL, "line 2: there is text after");
    write_file("secret = \"a\nlog = off\"\n");
    expect_refusal(NULL, "no closing quote");
    write_bytes("\xff\xfel\0a\0", 6);
    expect_refusal(NULL, "UTF-16");
    setenv("PP_CONFIG_FILE", "/", 1);
    expect_refusal(NULL, "Is a directory");
}

static void a_line_may_fill_the_largest_file_and_a_larger_is_refused(void **state)
{
    (void)state;
    enum { MIB = 1 << 20 };
    static char text[MIB + 1] = "secret=";
    memset(text + 7, 's', sizeof text - 7);
    write_bytes(text, MIB);
    load(NULL);
    assert_int_equal(strlen(settings.secret), MIB - 7);
    write_bytes(text, MIB + 1);
    expect_refusal(NULL, "is over 1M");
    setenv("PP_CONFIG_FILE", "/dev/zero", 1);
    expect_refusal(NULL, "is over 1M");
}

static void a_bad_value_is_refused_with_what_was_expected(void **state)
{
    (void)state;
    expect_refusal("lanes=0", "lanes is '0', but must be from 1 to 256");
    expect_refusal("coalesce=maybe", "on or off");
    expect_refusal("credit_window=1K", "from 4K to 1G");
    expect_refusal("provider=shm,,tcp", "provider is");
    expect_refusal("provider=tcp,", "provider is");
    expect_refusal("port_range=9-8", "port_range is");
    expect_refusal("port_range=1-65536", "port_range is");
    expect_refusal("rank=2 size=2", "less than size");
    expect_refusal("secret= lanes=2", "secret has no value");
    setenv("PP_LANES", "many", 1);
    expect_refusal("lanes=2", "PP_LANES in the environment");
}

static void lists_and_ranges_are_read(void **state)
{
    (void)state;
    load("provider='TCP, shm' port_range=50000-50009");
    assert_string_equal(ppi_provider_list_text(&settings.providers).text, "shm,tcp");
    assert_int_equal(settings.port_range.first, 50000);
    assert_int_equal(settings.port_range.last, 50009);
    load("provider=tcp port_range=80");
    assert_string_equal(ppi_provider_list_text(&settings.providers).text, "tcp");
    assert_true(ppi_provider_is_listed(&settings.providers, 0));
    assert_int_equal(settings.port_range.last, 80);
}

static void a_libfabric_provider_is_named_after_ofi(void **state)
{
    (void)state;
    load("provider=shm,OFI:TCP;ofi_rxm,verbs");
    assert_string_equal(settings.providers.ofi_name, "tcp;ofi_rxm");
    assert_string_equal(ppi_provider_list_text(&settings.providers).text,
                        "shm,verbs,ofi:tcp;ofi_rxm");
    write_file("provider = ofi:efa , ofi:efa # twice\n");
    load(NULL);
    assert_string_equal(ppi_provider_list_text(&settings.providers).text, "ofi:efa");
    load("provider=auto");
    assert_true(settings.providers.is_auto);
    assert_null(strstr(ppi_provider_list_text(&settings.providers).text, "ofi"));
    assert_string_equal(settings.providers.ofi_name, "");

    expect_refusal("provider=ofi", "a name after ofi:");
    expect_refusal("provider=ofi:,tcp", "a name after ofi:");
    expect_refusal("provider=ofi:tcp;", "a name after ofi:");
    expect_refusal("provider=ofi:^tcp", "a name after ofi:");
    expect_refusal("provider=ofi:a_name_of_thirty_two_characters_", "a name after ofi:");
    expect_refusal("provider=ofi:efa,ofi:cxi", "at most one ofi:NAME");
    expect_refusal("provider=efa", "must be auto, or a list of shm, verbs, tcp, ");
    expect_refusal("provider=efa", "ofi:NAME and self");
    expect_refusal("provider=auto,tcp", "provider is");
}

static void an_unknown_key_suggests_the_nearest(void **state)
{
    (void)state;
    expect_refusal("rendevous_treshold=4K", "did you mean 'rendezvous_threshold'?");
    expect_refusal("zzz=1", "the manual lists them all");
}

static void an_unknown_variable_is_only_a_warning(void **state)
{
    (void)state;
    setenv("PP_LOCAL_RANK", "0", 1);
    assert_string_equal(log_of_load(NULL), "");
    setenv("PP_COALESE", "off", 1);
    assert_non_null(strstr(log_of_load(NULL), "PP_COALESE is not a setting"));
    assert_non_null(strstr(log_of_load(NULL), "'coalesce'"));
    assert_true(settings.coalesce);
    assert_string_equal(log_of_load("log=error"), "");
}

static void the_manual_lists_exactly_the_table(void **state)
{
    (void)state;
    FILE *manual = fopen(SETTINGS_MANUAL, "r");
    assert_non_null(manual);
    char line[512], expected[512];
    while (fgets(line, sizeof line, manual) && strncmp(line, "| Key ", 6) != 0)
        continue;
    assert_non_null(fgets(line, sizeof line, manual));
    for (const struct ppi_setting *row = ppi_setting_table; row->key; row++) {
        if (row->fallback)
            snprintf(expected, sizeof expected, "| `%s` | `%s` | %s |\n", row->key, row->fallback,
                     row->meaning);
        else
            snprintf(expected, sizeof expected, "| `%s` | automatic | %s |\n", row->key,
                     row->meaning);
        assert_non_null(fgets(line, sizeof line, manual));
        assert_string_equal(line, expected);
    }
    assert_true(!fgets(line, sizeof line, manual) || line[0] != '|');
    fclose(manual);
}

static void each_setting_is_listed_once(void **state)
{
    (void)state;
    int count = 0;
    for (; ppi_setting_table[count].key; count++)
        assert_ptr_equal(ppi_setting_find(pp_setting_name(count)), &ppi_setting_table[count]);
    assert_null(pp_setting_name(count));
    assert_null(pp_setting_name(count + 1));
    assert_null(pp_setting_name(-1));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, reset, reset)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_default_is_a_valid_value),
        TEST(the_program_beats_the_environment_which_beats_the_file),
        TEST(a_file_is_read_however_it_was_saved),
        TEST(a_bad_line_is_refused_with_its_number),
        TEST(a_line_may_fill_the_largest_file_and_a_larger_is_refused),
        TEST(a_bad_value_is_refused_with_what_was_expected),
        TEST(lists_and_ranges_are_read),
        TEST(a_libfabric_provider_is_named_after_ofi),
        TEST(an_unknown_key_suggests_the_nearest),
        TEST(an_unknown_variable_is_only_a_warning),
        TEST(the_manual_lists_exactly_the_table),
        TEST(each_setting_is_listed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
