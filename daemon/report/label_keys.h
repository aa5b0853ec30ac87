/* SPDX-License-Identifier: Apache-2.0 */
/* The keys of labels: their short forms, and which of them the samples have. Any thread. */
#pragma once

#include "report/filter.h"

/* Returns the key that service, process or thread is short for, unless @message has that label. */
const char *label_key_resolve(const Pprof__Profile *message, const char *key);

/* The keys that some sample had. A zeroed one is empty. */
struct label_keys {
	VEC(char *) seen;
};

void label_keys_add(struct label_keys *keys, const Pprof__Profile *message);

/* Whether every key of @filter was seen. */
bool label_keys_cover(const struct label_keys *keys, const struct filter *filter);

/* Warns of each key of @filter that was not seen, and lists those that were. */
void label_keys_warn(const struct label_keys *keys, const struct filter *filter);

void label_keys_free(struct label_keys *keys);
