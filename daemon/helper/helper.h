/* SPDX-License-Identifier: Apache-2.0 */
/*
 * pyroprof helper [DEBUG_DIRECTORY...]: serves the jobs of one pool on its standard input. It
 * opens files with the daemon's privileges, and leaves all parsing to sandboxed children.
 */
#pragma once

int helper_main(int argc, char **argv);

/* pyroprof fetcher CACHE: see model/fetcher_protocol.h. */
int fetcher_main(int argc, char **argv);
