// SPDX-License-Identifier: Apache-2.0
#include "heap/growth.h"

#include <stdio.h>
#include <unistd.h>

#include "base/bytes.h"
#include "binary/allocator_names.h"
#include "lang/runtime.h"
#include "pprof/value.h"

/* Stacks, and what an allocator keeps in reserve, explain this much. */
#define UNEXPLAINED_MIN (8 * MIB)

static bool read_resident(uint32_t pid, uint64_t *bytes)
{
	char *path = xasprintf("/proc/%u/statm", pid), *at;
	byte_vec text = { 0 };
	struct error ignored;
	uint64_t resident = 0;

	if (!bytes_read(&text, path, KIB, &ignored) && strtoull((char *)text.at, &at, 10)) {
		resident = strtoull(at, &at, 10);
		*bytes = (resident - MIN(strtoull(at, NULL, 10), resident)) * getpagesize();
	}
	vec_free(&text);
	free(path);
	return resident;
}

/* Returns a runtime with a heap of its own, or NULL. */
static const struct runtime *runtime_in(const struct space *space)
{
	for (size_t i = 0; space && i < space->mappings.len; i++) {
		const struct file_tables *tables = binaries_version(&space->mappings.at[i])->tables;
		const struct runtime *runtime =
			tables ? runtime_of(tables->info.runtime.language) : NULL;

		if (runtime && runtime->heap_advice)
			return runtime;
		if (tables && tables->go.count)
			return &go_runtime;
	}
	return NULL;
}

static bool has_dumped_heap(const struct space *space)
{
	for (size_t i = 0; space && i < space->mappings.len; i++) {
		const struct file_tables *tables = binaries_version(&space->mappings.at[i])->tables;

		if (tables && tables->go.count && tables->dump.left)
			return true;
	}
	return false;
}

/* Keeps the previous text if nothing is found, since an exited process may have no mappings. */
static void find_unprobed(struct growth *growth, const struct space *space)
{
	uint32_t called = 0;

	for (size_t i = 0; space && i < space->mappings.len; i++) {
		const struct file_tables *tables = binaries_version(&space->mappings.at[i])->tables;

		called |= tables ? tables->info.allocator.called : 0;
	}
	for (size_t i = 0; space && i < space->mappings.len; i++) {
		const struct file_tables *tables = binaries_version(&space->mappings.at[i])->tables;
		const struct allocator_info *info = tables ? &tables->info.allocator : NULL;
		const char *name = basename(space->mappings.at[i].binary->path);

		if (tables && tables->info.is_32bit) {
			snprintf(growth->unprobed, sizeof(growth->unprobed),
				 "all of its allocations, since it is a 32-bit program");
			return;
		}
		if (info && info->problem[0]) {
			snprintf(growth->unprobed, sizeof(growth->unprobed),
				 "the allocations of %s: %s", name, info->problem);
			return;
		}
		if (info && info->unseen & called)
			snprintf(growth->unprobed, sizeof(growth->unprobed),
				 "whatever it does through %s() of %s, which takes no probe",
				 allocator_roleless_name(info->unseen & called), name);
	}
}

void growth_measure(struct growth *growth, const struct process *process)
{
	growth->runtime = runtime_in(process->space) ?: growth->runtime;
	growth->is_dumped |= has_dumped_heap(process->space);
	find_unprobed(growth, process->space);
	memcpy(growth->comm, process->comm, sizeof(growth->comm));
	if (process->gone_at || !read_resident(process->pid, &growth->last))
		return;
	if (!growth->begun)
		growth->first = growth->last;
	growth->begun = true;
	growth->peak = MAX(growth->peak, growth->last);
}

/* A process may free much as it exits, so an exited one gets a note only if it has a runtime. */
void growth_report(const struct growth *growth, uint32_t pid, bool has_ended, uint64_t in_use,
		   struct interval *interval)
{
	uint64_t size = has_ended ? growth->peak : growth->last;
	uint64_t grown_by = size - MIN(size, growth->first);
	char grown[VALUE_TEXT_SIZE], seen[VALUE_TEXT_SIZE];
	struct error unseen;

	if (growth->unprobed[0])
		interval_add_note(interval, "the heap of %s (process %u) lacks %s", growth->comm,
				  pid, growth->unprobed);
	if (growth->is_dumped ||
	    (!growth->runtime && (has_ended || grown_by < 2 * in_use + UNEXPLAINED_MIN)))
		return;
	if (growth->runtime)
		fail(&unseen, "%s's own heap is out of sight (%s)", growth->runtime->name,
		     growth->runtime->heap_advice);
	else
		fail(&unseen, "memory that does not come from malloc is out of sight");
	interval_add_note(
		interval,
		"%s (process %u) grew by %s while it was watched, and %s of that is in this profile: %s",
		growth->comm, pid, value_format((int64_t)grown_by, "bytes", grown),
		value_format((int64_t)in_use, "bytes", seen), unseen.text);
}
