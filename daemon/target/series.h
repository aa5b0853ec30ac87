/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The cap on series. A series is a set of labels with a process's name, and with a thread's if some
 * sink sends those. One thread for each cap.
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
	OVERFLOW_ALL, /* its labels are to give way to the overflow's */
};

/* Makes room for a sample's series, or else replaces @owner's names. */
enum overflow series_admit(struct series_cap *cap, const struct targeting *settings,
			   const packed_pairs *labels, struct owner *owner, uint64_t now);

/* The same for @labels that have a request's among them, which get a quarter of the room.
 */
bool series_admit_request(struct series_cap *cap, const struct targeting *settings,
			  packed_pairs *labels, const struct owner *owner, uint64_t now);

/* For a cap that has only one endpoint's request labels, and room for @most sets of them. */
bool series_admit_scraped(struct series_cap *cap, const packed_pairs *labels, size_t most,
			  uint64_t now);

/* Forgets those that have had no sample since @time. After UINT64_MAX it holds no memory. */
void series_expire(struct series_cap *cap, uint64_t time);
