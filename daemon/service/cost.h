/* SPDX-License-Identifier: Apache-2.0 */
/* What this process has cost its host, with its work in the kernel and its helpers. Any thread. */
#pragma once

#include <jansson.h>

#include "base/util.h"

enum cost_part {
	COST_KERNEL,
	COST_DAEMON, /* this process, whichever command it runs */
	COST_HELPERS,
	COST_PARTS
};

struct cost {
	uint64_t at;
	bool kernel_timed; /* if not, the kernel's times are unknown, and not zero */
	uint64_t cpu_ns[COST_PARTS];
	uint64_t estimated_ns, longest_ns; /* as in struct kernel_cost */

	/* In bytes. A process counts with its anonymous memory, so without rings and mapped files.
	 */
	uint64_t memory[COST_PARTS], peak_memory[COST_PARTS];
	uint64_t peak_total_memory;
};

/* The CPU time of each part over some period, in thousandths of a core. */
struct cost_rates {
	double millicores[COST_PARTS];
};

/* Takes a few system calls for each process. The peaks are those that its calls have seen. */
struct cost cost_now(void);

uint64_t cost_cpu_ns(const struct cost *cost);
struct cost_rates cost_rates(const struct cost *from, const struct cost *to);

/* Returns the object "cost" of the status. @rates may be NULL. */
json_t *cost_json(const struct cost *cost, const struct cost_rates *rates);
