/* SPDX-License-Identifier: Apache-2.0 */
/* What the files behind binaries.h share. Drain thread. */
#pragma once

#include "base/backoff.h"
#include "binary/binaries.h"

#define LONGEST_PAUSE_NS (300 * NS_PER_SEC)

/* Containers of one image have many files with equal contents, which share one set of tables. */
struct known_tables {
	struct tables_key {
		uint64_t size, checksum;
		char build_id[sizeof(((struct debug_id *)0)->build_id)];
	} key;
	struct file_tables *tables;
};

/* It is no longer in the table, or the table is about to go. */
void binary_free(struct binary *binary);

/* Submits a helper job for @binary, which @done gets as its context. */
void binary_ask(struct binary *binary, enum job_type type, job_done *done);

/* Finishes a job: records its problem, and returns a reference to its tables, or NULL. */
struct file_tables *binary_take_reply(struct binary *binary, const struct helper_reply *reply,
				      int fd);
