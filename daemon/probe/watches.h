/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The processes that are watched by one set of uprobes: which ones the rules choose, their
 * children, their budget, and which of them have files that are yet to be probed. Drain thread.
 */
#pragma once

#include "probe/probed_files.h"
#include "target/targets.h"

/* The owner may make this the first member of a larger struct. */
struct watch {
	uint32_t pid;
	struct target *target; /* or NULL; kept since a dropped cgroup sends no more samples */
	uint64_t watched_at; /* the module does not watch children forked before this */
	uint64_t paid_until; /* the budget covers the hits so far at this time */
	bool over_budget;
	bool changed; /* it has mappings that have not been examined */
	bool needs_reprobe; /* it mapped its files before it was watched */
};

struct watches;

struct watch_ops {
	size_t size; /* of a watch */
	/* As probed_files_want(), for a file that has been read. Returns false to be called again.
	 */
	bool (*want_probes)(struct watches *watches, const struct watch *watch,
			    const struct mapping *mapping, bool reinsert);
	/* Optional. @watch is about to be freed, since its process has exited or is not wanted. */
	void (*end)(struct watches *watches, struct watch *watch, uint64_t time, bool has_exited);
};

struct watches {
	/* The owner sets these. */
	const struct watch_ops *ops;
	enum profile_type type;
	struct processes *processes;
	struct targets *targets;
	struct probed_files *files;

	struct table by_pid;
	bool has_unexamined;
	uint64_t examined_at;
};

struct watch *watches_find(const struct watches *watches, uint32_t pid);

/*
 * Watches a process for as long as the relabel result of @target asks for the type. A NULL @target
 * always does. A process that has exceeded its budget stays unwatched.
 */
void watches_choose(struct watches *watches, uint32_t pid, struct target *target);

/* Follows forks and mappings. Returns the watch of the event's process, if it is within budget. */
struct watch *watches_apply(struct watches *watches, const struct event *event);

/* Counts @hits at @time against @budget a second, if not 0. Past it, unwatches and returns false.
 */
bool watches_charge(struct watches *watches, struct watch *watch, uint64_t hits, uint64_t time,
		    uint64_t budget);

/* Inserts and removes probes. It never blocks. The owner may have more files @unknown. */
void watches_run(struct watches *watches, bool unknown);

/* Whether some watched process may still lack its probes. */
bool watches_busy(const struct watches *watches);

/* Frees every watch, with no word to the module or to the owner. */
void watches_clear(struct watches *watches);
