/* The text of --help. */
#pragma once

void print_help(void);
