/* SPDX-License-Identifier: Apache-2.0 */
/* Reads folded stacks, ours or another tool's. Any thread. */
#pragma once

#include "pprof/profile.h"

/* Whether @bytes are text, which no pprof file is. */
bool folded_is_text(const byte_vec *bytes);

/*
 * The result has the type samples/count, and no time. If every line has two counts, it is a
 * difference. Overwrites @bytes. Returns NULL on failure, with an error that does not name the
 * file.
 */
struct profile *folded_read(byte_vec *bytes, struct error *error);
