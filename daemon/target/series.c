// SPDX-License-Identifier: Apache-2.0
#include "target/series.h"

#include "model/labels.h"

#define OWNERLESS_SERIES 2 /* the overflow, and lost samples */

struct series_entry {
	uint64_t seen_at;
	size_t size;
	char key[];
};

struct names {
	const struct series_entry *label_set; /* never expires before these names do */
	char process[COMM_SIZE], thread[COMM_SIZE];
};

static const struct series_entry *admit(struct table *table, const void *key, size_t size,
					bool has_room, uint64_t now)
{
	struct series_entry *entry = table_get(table, key, size);

	if (!entry && has_room) {
		entry = xzalloc(sizeof(*entry) + size);
		entry->size = size;
		table_put(table, memcpy(entry->key, key, size), size, entry);
	}
	if (entry)
		entry->seen_at = MAX(entry->seen_at, now);
	return entry;
}

static size_t series_count(const struct series_cap *cap)
{
	return cap->label_sets.count + cap->names.count + cap->requests.count;
}

/*
 * A label set counts as one series, the one that takes its overflowed names. Names get at most half
 * of the room, so that a process that keeps renaming itself cannot crowd out a new service.
 */
enum overflow series_admit(struct series_cap *cap, const struct targeting *settings,
			   const packed_pairs *labels, struct owner *owner, uint64_t now)
{
	static const char overflowed[COMM_SIZE] = PROFILE_OVERFLOW_NAME;
	size_t room = settings->max_series - OWNERLESS_SERIES;
	struct names names = { 0 };

	if (!settings->max_series)
		return OVERFLOW_NONE;
	names.label_set =
		admit(&cap->label_sets, labels->at, labels->len, series_count(cap) < room, now);
	if (!owner->kernel_thread)
		memcpy(names.process, owner->process, COMM_SIZE);
	if (settings->threads_are_series)
		memcpy(names.thread, owner->thread, COMM_SIZE);
	if (names.label_set && admit(&cap->names, &names, sizeof(names),
				     series_count(cap) < room && cap->names.count < room / 2, now))
		return OVERFLOW_NONE;
	memcpy(owner->process, overflowed, COMM_SIZE);
	if (settings->threads_are_series)
		memcpy(owner->thread, overflowed, COMM_SIZE);
	owner->kernel_thread = false;
	return names.label_set ? OVERFLOW_NAMES : OVERFLOW_ALL;
}

bool series_admit_request(struct series_cap *cap, const struct targeting *settings,
			  packed_pairs *labels, const struct owner *owner, uint64_t now)
{
	size_t room = settings->max_series - OWNERLESS_SERIES, size = labels->len;
	bool admitted;

	if (!settings->max_series)
		return true;
	vec_append(labels, owner->process, COMM_SIZE);
	vec_append(labels, owner->thread, settings->threads_are_series ? COMM_SIZE : 0);
	admitted = admit(&cap->requests, labels->at, labels->len,
			 series_count(cap) < room && cap->requests.count < room / 4, now);
	labels->len = size;
	return admitted;
}

bool series_admit_scraped(struct series_cap *cap, const packed_pairs *labels, size_t most,
			  uint64_t now)
{
	return admit(&cap->requests, labels->at, labels->len, cap->requests.count < most, now);
}

static void expire(struct table *table, uint64_t time)
{
	struct series_entry *entry;

	table_for_each(entry, table) {
		if (entry->seen_at < time)
			free(table_remove(table, entry->key, entry->size));
	}
	if (!table->count)
		table_free(table);
}

void series_expire(struct series_cap *cap, uint64_t time)
{
	expire(&cap->requests, time);
	expire(&cap->names, time);
	expire(&cap->label_sets, time);
}
