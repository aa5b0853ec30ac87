/* SPDX-License-Identifier: Apache-2.0 */
/* What the files behind binaries.h share. Drain thread. */
#pragma once

#include "binary/binaries.h"

#define LONGEST_PAUSE_NS (300 * NS_PER_SEC)

/* Sends a JOB_LOAD. @done gets @binary as its context. */
void binary_ask(struct binary *binary, job_done *done);

/* Ends a job: notes its problem, and returns its image, held, or NULL. */
struct image *binary_take_reply(struct binary *binary, const struct reply *reply, int fd);
