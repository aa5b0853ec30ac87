/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The entry points of the helper and fetcher processes. Both open files with the daemon's
 * privileges, and leave all parsing to sandboxed children.
 */
#pragma once

/* pyroprof helper [DEBUG_DIRECTORY...]: serves the jobs of one pool on its standard input. */
int helper_main(int argc, char **argv);

/* pyroprof fetcher CACHE: see model/fetcher_protocol.h. */
int fetcher_main(int argc, char **argv);
