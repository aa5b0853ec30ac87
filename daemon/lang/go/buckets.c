// SPDX-License-Identifier: Apache-2.0
/*
 * Reads Go's heap, block and mutex profiles. Each is a list of buckets, with a stack and its
 * totals. A bucket is never freed, and only its totals change.
 */
#include <math.h>

#include "lang/go/go.h"

#define BUCKETS_MAX 200000 /* of all three lists together */
#define LOGICAL_STACK UINT64_MAX /* a mark that may come first in a stack */
#define HEAP_CYCLES 4 /* the published one, and those that the next collections will publish */
#define CALIBRATION_NS (50 * NS_PER_MS)
#define CALIBRATION_TRIES 8

struct bucket {
	uint64_t next_in_chain, next, kind, hash, size, depth;
	uint64_t stack[DUMP_DEPTH_MAX];
};

struct heap_cycle {
	uint64_t allocations, frees, allocated_bytes, freed_bytes;
};

struct list_read {
	struct dump *dump;
	struct go_state *go;
	enum profile_type type;
	double heap_rate;
	bool has_collected; /* some bucket has published counts */
	bool counts_all; /* a bucket's totals are all news, unless an earlier read saw it */
	struct bucket bucket;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash += word;
	hash += hash << 10;
	return hash ^ hash >> 6;
}

/* A bucket has the hash of its stack and size, which no other memory has by chance. */
static bool read_bucket(struct list_read *list, uint64_t address)
{
	static const uint64_t kinds[] = { [TYPE_HEAP] = 1, [TYPE_BLOCK] = 2, [TYPE_MUTEX] = 3 };
	struct remote *remote = &list->dump->remote;
	struct bucket *bucket = &list->bucket;
	size_t header = offsetof(struct bucket, stack);
	uint64_t hash = 0;

	if (!remote_read(remote, bucket, address, header) || bucket->kind != kinds[list->type] ||
	    bucket->depth > ARRAY_SIZE(bucket->stack) ||
	    !remote_read(remote, bucket->stack, address + header, bucket->depth * WORD_SIZE))
		return false;
	for (size_t i = 0; i < bucket->depth; i++)
		hash = mix(hash, bucket->stack[i]);
	hash = mix(hash, bucket->size);
	hash += hash << 3;
	return (hash ^ hash >> 11) == bucket->hash;
}

static uint64_t find_head(struct list_read *list)
{
	for (size_t i = 0; i < GO_CANDIDATES_MAX && list->go->file.bucket_heads[i]; i++) {
		uint64_t head =
			dump_word(list->dump, list->go->base + list->go->file.bucket_heads[i]);

		if (read_bucket(list, head))
			return head;
	}
	return 0;
}

/* Where the totals are, after a bucket's stack. */
static uint64_t record_of(const struct bucket *bucket, uint64_t address)
{
	return address + offsetof(struct bucket, stack) + bucket->depth * WORD_SIZE;
}

/* As runtime/pprof does, a heap's stack leaves out the runtime's own frames at its leaf. */
static size_t first_frame(const struct list_read *list)
{
	const struct bucket *bucket = &list->bucket;
	size_t first = 0;

	if (list->type != TYPE_HEAP)
		return bucket->depth && *bucket->stack == LOGICAL_STACK;
	while (first < bucket->depth && go_place_at(list->go, bucket->stack[first] - 1).in_runtime)
		first++;
	return first < bucket->depth ? first : 0;
}

/*
 * Most stacks have an entry for each inlined call. One address stands for all of those here, so the
 * entries for its callers are dropped. Returns whether the stack reaches its root.
 */
static bool load_frames(struct list_read *list)
{
	const struct bucket *bucket = &list->bucket;
	struct dump *dump = list->dump;
	uint64_t site = 0;

	dump->frames.len = dump->labels.len = 0;
	for (size_t i = first_frame(list); i < bucket->depth; i++) {
		uint64_t address = bucket->stack[i] - 1;
		struct go_place place = go_place_at(list->go, address);

		if (place.is_top)
			return true;
		/* The entries skip the wrappers that were inlined. */
		for (size_t left = DUMP_DEPTH_MAX; site && site + list->go->base != address; left--)
			site = left ? go_place_at(list->go, site + list->go->base).call_site : 0;
		if (!site && (!place.is_wrapper || !dump->frames.len))
			vec_push(&dump->frames, { NULL, address });
		site = place.call_site;
	}
	/* Go keeps 32 entries, or 128 from 1.23. A shorter stack is the system's, or ends in C. */
	return bucket->depth < (list->go->file.at.version < 123 ? 32 : 128);
}

static void add(struct list_read *list, bool is_gauge, struct dump_value value)
{
	struct dump_stack header = { .type = list->type, .is_gauge = is_gauge };

	if (!(value.count > 0 || value.weight > 0))
		return;
	header.is_cut = !load_frames(list);
	dump_add(list->dump, &header, value);
}

/* Stores *@now, and returns the totals before. A torn read may show less, so they never fall. */
static struct go_totals advance(struct list_read *list, uint64_t address, struct go_totals *now)
{
	struct go_state *go = list->go;
	uint32_t index = intern_fixed(&go->buckets, &address, sizeof(address));
	struct go_totals before;

	if (index == go->totals.len)
		vec_push(&go->totals, list->counts_all ? (struct go_totals){ 0 } : *now);
	before = go->totals.at[index];
	*now = (struct go_totals){ fmax(now->count, before.count),
				   fmax(now->weight, before.weight) };
	go->totals.at[index] = *now;
	return before;
}

/* An allocation is sampled with a chance that grows with its size. Go rounds each bucket down. */
static struct dump_value scale_heap(const struct list_read *list, double count)
{
	double size = (double)list->bucket.size;

	count /= list->heap_rate > 1 && size ? -expm1(-size / list->heap_rate) : 1;
	return (struct dump_value){ floor(count), floor(count * size) };
}

/* Only the published cycle has both a block's allocation and its free. */
static bool read_heap(struct list_read *list, uint64_t address)
{
	struct heap_cycle cycles[HEAP_CYCLES];
	struct go_totals all = { 0 };
	struct dump_value before, now;
	double published;

	if (!remote_read(&list->dump->remote, cycles, record_of(&list->bucket, address),
			 sizeof(cycles)))
		return false;
	for (size_t i = 0; i < HEAP_CYCLES; i++)
		all.count += (double)cycles[i].allocations;
	published = (double)(cycles->allocations - MIN(cycles->frees, cycles->allocations));
	add(list, true, scale_heap(list, list->has_collected ? published : all.count));
	before = scale_heap(list, advance(list, address, &all).count);
	now = scale_heap(list, all.count);
	add(list, false,
	    (struct dump_value){ now.count - before.count, now.weight - before.weight });
	return true;
}

/* Until its first collection a program has published nothing, and has freed nothing either. */
static bool has_collected(struct list_read *list, uint64_t address)
{
	for (size_t left = BUCKETS_MAX;
	     left && !dump_is_late(list->dump) && read_bucket(list, address); left--) {
		if (dump_word(list->dump, record_of(&list->bucket, address)))
			return true;
		address = list->bucket.next;
	}
	return false;
}

#ifdef __x86_64__

struct moment {
	uint64_t ticks, ns;
};

/* The thread may be preempted between the two clocks, so the quickest of some tries is taken. */
static struct moment read_clocks(void)
{
	struct moment best = { 0 };
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < CALIBRATION_TRIES; i++) {
		uint64_t before = now_ns(), ticks = __builtin_ia32_rdtsc(),
			 took = now_ns() - before;

		if (took < least)
			best = (struct moment){ ticks, before + took / 2 };
		least = MIN(least, took);
	}
	return best;
}

/* Go times waits by the time stamp counter here, and in nanoseconds on arm64. */
static double ns_per_tick(void)
{
	static uint64_t ticks_per_second;
	uint64_t rate = __atomic_load_n(&ticks_per_second, __ATOMIC_RELAXED);

	if (!rate) {
		struct moment first = read_clocks(), last;

		nanosleep(&(struct timespec){ 0, CALIBRATION_NS }, NULL);
		last = read_clocks();
		rate = (uint64_t)((double)(last.ticks - first.ticks) * NS_PER_SEC /
				  (double)(last.ns - first.ns));
		__atomic_store_n(&ticks_per_second, rate, __ATOMIC_RELAXED);
	}
	return NS_PER_SEC / (double)rate;
}

#else

static double ns_per_tick(void)
{
	return 1;
}

#endif

static bool read_waits(struct list_read *list, uint64_t address)
{
	struct {
		double count;
		int64_t ticks;
	} record;
	struct go_totals before, now;

	if (!remote_read(&list->dump->remote, &record, record_of(&list->bucket, address),
			 sizeof(record)) ||
	    !(record.count >= 0 && record.count < (double)INT64_MAX) || record.ticks < 0)
		return false;
	now = (struct go_totals){ record.count, (double)record.ticks };
	before = advance(list, address, &now);
	add(list, false,
	    (struct dump_value){ now.count - before.count,
				 (now.weight - before.weight) * ns_per_tick() });
	return true;
}

/* Returns whether it reached the end. */
static bool read_list(struct list_read *list, uint64_t address)
{
	for (size_t left = BUCKETS_MAX; address; address = list->bucket.next) {
		if (!left-- || list->go->totals.len >= BUCKETS_MAX || dump_is_late(list->dump) ||
		    !read_bucket(list, address) ||
		    !(list->type == TYPE_HEAP ? read_heap : read_waits)(list, address))
			return false;
	}
	return true;
}

/* Returns false if the program keeps no heap profile. */
static bool read_rate(struct list_read *list)
{
	struct error *note = &list->dump->notes[TYPE_HEAP];
	int64_t rate;

	if (!list->go->file.heap_rate ||
	    !remote_read(&list->dump->remote, &rate, list->go->base + list->go->file.heap_rate,
			 sizeof(rate)))
		return !fail(note, "has a Go heap whose profile cannot be found");
	if (rate <= 0)
		return !fail(
			note,
			"keeps no profile of its Go heap, as its linker left that out or MemProfileRate is 0 (import runtime/pprof, or see its allocations in the type alloc)");
	list->heap_rate = (double)rate;
	return true;
}

void go_read_buckets(struct dump *dump, enum profile_type type)
{
	struct go_state *go = dump->state;
	struct list_read list = { dump, go, type,
				  .counts_all = dump->is_from_start ||
						go->has_baseline & TYPE_BIT(type) };
	uint64_t head;

	if (type == TYPE_HEAP && !read_rate(&list))
		return;
	head = find_head(&list);
	list.has_collected = type == TYPE_HEAP && has_collected(&list, head);
	if (read_list(&list, head))
		go->has_baseline |= TYPE_BIT(type);
	else
		fail(&dump->notes[type],
		     "has a profile that was too large or could not be read, so some stacks are missing");
	dump->found |= head ? TYPE_BIT(type) : 0;
}
