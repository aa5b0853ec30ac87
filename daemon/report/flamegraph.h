/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The parts of the page, which flamegraph_write() joins into one file and `view` serves apart. Any
 * thread, each with its own view. A failed write shows in ferror().
 */
#pragma once

#include "report/view.h"

/* The page's Content-Security-Policy, but for its scripts and connections. */
#define FLAMEGRAPH_POLICY                                                                  \
	"default-src 'none'; style-src 'unsafe-inline'; img-src data:; worker-src blob:; " \
	"base-uri 'none'; form-action 'none'"

/* Writes the page that asks a server for its data. @nonce is that of the server's policy. */
void flamegraph_write_served(FILE *out, const char *nonce);

/* Writes the profile as JSON that is safe inside a <script>. Only a file's has the times. */
int flamegraph_write_data(FILE *out, struct view *view, bool is_file, struct error *error);
