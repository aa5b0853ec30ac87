/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The samples of one period of time, summed by stack and not yet symbolized. The drain thread fills
 * an interval. A sealed one refers to none of that thread's state, and may go to any one thread.
 */
#pragma once

#include "aggregate/sample_times.h"
#include "base/interner.h"
#include "base/pairs.h"
#include "source/source.h"
#include "unwind/unwind.h"

/* One version of a binary. */
struct interval_mapping {
	const struct file_version *version; /* the key; NULL once sealed */
	uint32_t index;
	enum binary_kind kind;
	const char *path;
	struct file_tables *tables; /* held, or NULL */
	struct file_locator locator;
	struct stat_signature signature;
	struct script script;
};

struct interval_location {
	struct frame frame; /* the key; only its offset is valid once sealed */
	struct interval_mapping *mapping;
	uint32_t index;
};

struct amount {
	double count; /* of ticks, or an estimate of the events */
	uint64_t weight;
};

/* What a stack has besides its frames. */
struct stack_key {
	uint16_t depth, kernel_depth;
	uint8_t kernel_cut, user_cut;
	uint8_t hints;
	uint8_t in_use; /* it counts live heap blocks, and not all allocations */
};

/* For a stack of a wall interval. */
static inline bool stack_is_blocked(const struct stack_key *key)
{
	return !(key->hints & (HINT_RUNNING | HINT_RUNNABLE));
}

/* A sample that is about to be added, with its frames and labels not yet interned. */
struct trace {
	struct stack_key key;
	struct owner owner;
	const packed_pairs *labels;
	const struct frame *frames;
	bool unnamed;
	bool is_copy; /* it is a wall sample that goes into the interval of its own type too */
	uint64_t labels_id; /* if not 0, any trace with this id has the same labels */
	uint64_t time; /* when it ended, by now_ns(); 0 for a gauge, which has no time */
	uint64_t span_ns; /* how long it had lasted, if it is a wait */
};

struct stack {
	struct stack_key key;
	uint32_t locations[]; /* indexes, the leaf first */
};

struct label_set {
	packed_pairs packed; /* in the interval's arena */
	uint32_t index;
	uint32_t count; /* of labels */
	bool replaced; /* a scraped profile takes the place of its samples */
};

struct labeled_owner {
	struct owner owner;
	uint32_t labels; /* an index */
};

/* Processes of one program share their stacks, so a sample is only a pair of indexes. */
struct interval_sample {
	uint32_t stack, owner;
};

struct sample_stats {
	uint64_t samples;
	uint64_t overflowed; /* samples past the cap on series */
	uint64_t unnamed; /* samples with a JIT frame that has no name */
	uint64_t stalled_ns; /* the weight under [stalled] */
	uint64_t detached_heaps; /* heaps that exceeded their budget; in the CPU interval only */
	uint64_t stopped_events; /* likewise, events that were paused, or taken out of a process */
	uint64_t ends[END_COUNT];
	struct losses losses;
};

/* A Go endpoint to scrape for this interval. */
struct scrape {
	enum profile_type type;
	const char *url;
	packed_pairs labels;
};

/* Each profile type has an interval. They form a list, whose head is CPU's and owns the rest. */
struct interval {
	enum profile_type type;
	struct interval *next;
	VEC(struct scrape) scrapes; /* in the head only */
	VEC(const char *) notes; /* caveats for the profile's reader; in the arena */
	const char *source;
	const char *cpus_left_out; /* a list in the arena, or NULL */
	bool is_discarded; /* so sealing it warns of nothing */
	uint64_t period_ns;
	uint64_t start_ns, duration_ns; /* the start is by the wall clock */
	uint64_t began_at; /* the start, by now_ns() */
	struct sample_stats stats;
	struct sample_stats own_stats; /* of a wall interval: what no other interval counts too */
	struct {
		uint64_t cpu, runqueue;
	} lost_ns; /* of a wall interval's losses; the rest was time blocked */
	VEC(struct interval_mapping *) mappings;
	VEC(struct interval_location *) locations;
	struct interner stacks, owners, samples;
	VEC(struct amount) amounts; /* by sample */
	struct sample_times times;
	VEC(struct label_set *) label_sets;
	uint32_t lost_labels; /* an index, once sealed */
	struct arena arena;

	/* Private. */
	size_t notes_left_out;
	size_t entries_size; /* an estimate of the memory for mappings, locations and labels */
	size_t encoded_size; /* an estimate of the samples' size in pprof, before compression */
	struct table label_index, mapping_index;
	struct interner location_index;
	struct recent_labels *recent_labels;
	VEC(uint32_t) key;
};

static inline const struct stack *interval_stack(const struct interval *interval, uint32_t index)
{
	return interned(&interval->stacks, index, &(size_t){ 0 });
}

static inline const struct labeled_owner *interval_owner(const struct interval *interval,
							 uint32_t index)
{
	return interned_fixed(&interval->owners, index, sizeof(struct labeled_owner));
}

static inline const struct interval_sample *interval_sample(const struct interval *interval,
							    uint32_t index)
{
	return interned_fixed(&interval->samples, index, sizeof(struct interval_sample));
}

/* The interval of @type in the list that starts at @first, or NULL. */
struct interval *interval_of(struct interval *first, enum profile_type type);

/* Borrows @labels, and the frames of @walk, which ended in @end. */
struct trace trace_of(const struct owner *owner, const packed_pairs *labels,
		      const struct walk *walk, enum walk_end end);

/* The caller updates the interval's stats. */
void interval_add(struct interval *interval, const struct trace *trace, struct amount amount);

/*
 * Likewise, but once the interval takes @limit bytes, or its file would be too large to read back,
 * a new stack keeps only its last few calls. A tenth further on, a new sample loses its process,
 * its span and, unless it is a wait, all its frames. Returns false if the stack was cut.
 */
bool interval_add_within(struct interval *interval, const struct trace *trace, struct amount amount,
			 size_t limit);

/* An estimate of the memory that one type's samples take, in bytes. */
size_t interval_size(const struct interval *interval);

/* Whether the list of intervals is so large that the daemon should end it early. */
bool interval_is_full(const struct interval *first);

/* Past the first few, notes are only counted. */
void interval_add_note(struct interval *interval, const char *format, ...) PRINTF_LIKE(2);

/* Copies what symbolization needs of each mapping, and warns of files that could not be read. */
void interval_seal(struct interval *interval, const packed_pairs *lost_labels);

/* Frees the bulk of one interval, once it has been symbolized. Its stats and notes remain. */
void interval_free_samples(struct interval *interval);

/* Frees the whole list. */
void interval_free(struct interval *interval);

/* The names of enum loss_cause, as `status` and the metrics spell them. */
extern const char *const loss_names[LOSS_CAUSES];

void stats_add(struct sample_stats *sum, const struct sample_stats *stats);

/* Adds the stats of a list of intervals. A sample that two of them have counts once. */
void stats_add_all(struct sample_stats *sum, const struct interval *first);

/* One line for people: samples, the share of whole stacks, and losses. The caller frees it. */
char *stats_format(const struct sample_stats *stats);
