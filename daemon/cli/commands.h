/* SPDX-License-Identifier: Apache-2.0 */
/* The subcommands. Each takes its own name as argv[0] and returns the exit status. */
#pragma once

#define EXIT_USAGE 2

int record_main(int argc, char **argv);
int report_main(int argc, char **argv);
