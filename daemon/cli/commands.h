/* SPDX-License-Identifier: Apache-2.0 */
/* The subcommands. Each takes its own name as argv[0] and returns the exit status. */
#pragma once

int daemon_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int record_main(int argc, char **argv);
int report_main(int argc, char **argv);
int status_main(int argc, char **argv);
int symbolize_main(int argc, char **argv);
int top_main(int argc, char **argv);
int upload_main(int argc, char **argv);
int view_main(int argc, char **argv);
