/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The cap on series. A series is a label set with a process name, and with a thread name if some
 * sink sends those. Each cap belongs to one thread.
 */
#pragma once

#include "base/table.h"
#include "model/event.h"
#include "target/settings.h"

/* A zeroed one is empty. */
struct series_cap {
	struct table label_sets, names, requests;
};

enum overflow {
	OVERFLOW_NONE,
	OVERFLOW_NAMES,
	OVERFLOW_ALL, /* the sample's labels must also be replaced, by the overflow labels */
};

/* Counts a sample's series if it fits. If not, replaces @owner's names with the overflow name. */
enum overflow series_admit(struct series_cap *cap, const struct targeting *settings,
			   const packed_pairs *labels, struct owner *owner, uint64_t now);

/* Whether a series with request labels fits. Such series get at most a quarter of the cap. */
bool series_admit_request(struct series_cap *cap, const struct targeting *settings,
			  packed_pairs *labels, const struct owner *owner, uint64_t now);

/* Likewise, for a cap that holds only one endpoint's request labels, up to @most sets. */
bool series_admit_scraped(struct series_cap *cap, const packed_pairs *labels, size_t most,
			  uint64_t now);

/* Forgets the series that have had no sample since @time. UINT64_MAX frees all memory. */
void series_expire(struct series_cap *cap, uint64_t time);
