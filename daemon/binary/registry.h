/* SPDX-License-Identifier: Apache-2.0 */
/* What the files behind binaries.h share. Drain thread. */
#pragma once

#include "base/backoff.h"
#include "binary/binaries.h"

#define LONGEST_PAUSE_NS (300 * NS_PER_SEC)

/* Containers of one image have the same contents in many files, and share this. */
struct known_tables {
	struct tables_key {
		uint64_t size, checksum;
		char build_id[sizeof(((struct debug_id *)0)->build_id)];
	} key;
	struct file_tables *tables;
};

/* It is no longer in the table, or the table is about to go. */
void binary_free(struct binary *binary);

/* Sends a job. @done gets @binary as its context. */
void binary_ask(struct binary *binary, enum job_type type, job_done *done);

/* Ends a job: notes its problem, and returns its image, held, or NULL. */
struct file_tables *binary_take_reply(struct binary *binary, const struct helper_reply *reply,
				      int fd);
