/* SPDX-License-Identifier: Apache-2.0 */
/* A binary's helper jobs, for binaries.c and kernel.c alone. Drain thread. */
#pragma once

#include "binary/binaries.h"

#define LONGEST_PAUSE_NS (300 * NS_PER_SEC)

/* Starts a job. @done gets @binary as its context. */
void binary_ask(struct binary *binary, enum job_type type, job_done *done);

/* Finishes a job: records its problem, and returns a reference to its tables, or NULL. */
struct file_tables *binary_take_reply(struct binary *binary, const struct helper_reply *reply,
				      int fd);
