/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What this process's sources have cost in the kernel, summed over those that are open and those
 * that have closed. The drain thread opens and closes accounts, and any thread may read the sum.
 */
#pragma once

#include "source/control.h"

struct kernel_cost {
	bool timed; /* whether the latest source times its work, which perf does not */
	uint64_t cpu_ns;
	uint64_t estimated_ns; /* the part of @cpu_ns that comes from timing only some calls */
	uint64_t longest_ns; /* that one handler kept interrupts off */
	uint64_t memory, peak_memory; /* rings and tables, in bytes */
};

/* One source's part. */
struct kernel_account {
	const struct control *control; /* the module's session, or NULL */
	size_t perf_rings; /* atomic: the bytes of perf's rings, with those of the side-band */

	/* Private. */
	uint64_t counters[__PYROPROF_COUNT_MAX]; /* as last read */
};

/* Both @account and its session must last until kernel_account_close(). */
void kernel_account_open(struct kernel_account *account);
void kernel_account_close(struct kernel_account *account);

struct kernel_cost kernel_cost_now(void);
