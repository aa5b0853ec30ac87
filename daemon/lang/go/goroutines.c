// SPDX-License-Identifier: Apache-2.0
/*
 * Lists goroutines, and unwinds those that are off a CPU. A goroutine may resume, or have its stack
 * moved, at any time. So its g is read before and after its stack, and the two must agree.
 */
#include <stdio.h>

#include "lang/go/go.h"

#define G_SIZE_MAX 512
#define GOROUTINES_MAX (UINT64_C(1) << 31)
#define LISTED_MAX 10000 /* beyond these many, a sample is read */
#define WALL_MAX 256
#define TRIES 2
#define WINDOW_SIZE (2 * KIB)
#define STATUS_SCAN 0x1000 /* the collector adds this while it reads the stack */
#define FIRST_REASON "GC assist marking"
#define STRING_SIZE 16
#define INJECTED_FRAME_SIZE 16 /* on arm64, the link register that a signal handler has pushed */

enum status {
	STATUS_IDLE,
	STATUS_RUNNABLE,
	STATUS_RUNNING,
	STATUS_SYSCALL,
	STATUS_WAITING,
	STATUS_DEAD = 6,
	STATUS_COPYSTACK = 8,
	STATUS_PREEMPTED,
	STATUS_LEAKED,
	STATUS_DEAD_EXTRA,
};

/* The fields of a g that must not change while its stack is read. */
struct goroutine {
	uint64_t low, high, sp, pc, link, labels, start;
	uint32_t status, reason;
};

struct goroutine_read {
	struct dump *dump;
	struct go_state *go;
	enum profile_type type;
	char reasons[UINT8_MAX + 1][DUMP_STATE_SIZE]; /* those that have been needed */
	uint64_t window_at;
	size_t window_size;
	uint8_t window[WINDOW_SIZE]; /* a part of the stack; secret */
};

static uint64_t field(struct reader bytes, uint64_t offset, size_t size)
{
	bytes = reader_from(bytes, offset);
	return reader_uint(&bytes, size);
}

static bool read_g(struct goroutine_read *read, uint64_t address, struct goroutine *g)
{
	const struct go_offsets *at = &read->go->file.at;
	uint8_t copy[G_SIZE_MAX];
	struct reader bytes = reader_of(copy, MIN(sizeof(copy), (size_t)at->g_labels + WORD_SIZE));
	uint16_t saved;

	if (!dump_read_fresh(read->dump, copy, address, bytes.left))
		return false;
	saved = field(bytes, at->g_syscallsp, WORD_SIZE) ? at->g_syscallsp : at->g_sched_sp;
	*g = (struct goroutine){
		.low = field(bytes, G_LOW, WORD_SIZE),
		.high = field(bytes, G_HIGH, WORD_SIZE),
		.sp = field(bytes, saved, WORD_SIZE),
		.pc = field(bytes, saved + WORD_SIZE, WORD_SIZE),
		.link = saved == at->g_sched_sp ? field(bytes, at->g_sched_lr, WORD_SIZE) : 0,
		.labels = field(bytes, at->g_labels, WORD_SIZE),
		.start = field(bytes, at->g_startpc, WORD_SIZE),
		.status = field(bytes, at->g_atomicstatus, sizeof(uint32_t)) & ~STATUS_SCAN,
		.reason = field(bytes, at->g_waitreason, 1),
	};
	/* What a running goroutine last saved is stale, and keeps changing. */
	if (g->status == STATUS_RUNNING)
		g->low = g->high = g->sp = g->pc = g->link = g->reason = 0;
	return g->status <= STATUS_DEAD_EXTRA;
}

static uint64_t stack_word(struct goroutine_read *read, const struct goroutine *g, uint64_t address)
{
	if (address < g->low || address >= g->high)
		return 0;
	if (address < read->window_at ||
	    address - read->window_at + WORD_SIZE > read->window_size) {
		read->window_at = address;
		read->window_size =
			process_memory_read(&read->dump->remote.memory, read->window, address,
					    MIN(g->high - address, WINDOW_SIZE), NULL);
	}
	return field(reader_of(read->window, read->window_size), address - read->window_at,
		     WORD_SIZE);
}

/* Returns whether it reached the root. Only in a wall profile is that a frame, as for threads. */
static bool unwind_goroutine(struct goroutine_read *read, const struct goroutine *g)
{
	struct goroutine at = *g;
	bool is_exact = go_place_at(read->go, at.pc).is_entry;
	struct dump *dump = read->dump;

	read->window_size = 0;
	for (size_t depth = 0; depth < DUMP_DEPTH_MAX; depth++) {
		struct go_place place = go_place_at(read->go, at.pc - !is_exact);
		int32_t size = go_place_at(read->go, at.pc).frame_size;

		if (place.frame_size < 0 || size < 0)
			return false;
		if (place.is_top ? read->type == TYPE_WALL : !place.is_wrapper || !depth)
			vec_push(&dump->frames, { NULL, at.pc - !is_exact });
		if (place.is_top)
			return true;
		if (HAS_LINK_REGISTER)
			at.pc = size ? stack_word(read, g, at.sp) : at.link;
		else
			at.pc = stack_word(read, g, at.sp + size);
		at.sp += size + (HAS_LINK_REGISTER ? 0 : WORD_SIZE);
		is_exact = place.is_injected;
		at.link = HAS_LINK_REGISTER && is_exact ? stack_word(read, g, at.sp) : 0;
		at.sp += HAS_LINK_REGISTER && is_exact ? INJECTED_FRAME_SIZE : 0;
	}
	return false;
}

static void read_reason(struct dump *dump, uint64_t table, uint8_t reason,
			char text[DUMP_STATE_SIZE])
{
	uint64_t string = table + (uint64_t)reason * STRING_SIZE;
	size_t size = dump_word(dump, string + WORD_SIZE);

	memset(text, 0, DUMP_STATE_SIZE);
	if (size >= DUMP_STATE_SIZE ||
	    !remote_read(&dump->remote, text, dump_word(dump, string), size))
		memset(text, 0, DUMP_STATE_SIZE);
}

static void find_reasons(struct dump *dump, struct go_state *go)
{
	char text[DUMP_STATE_SIZE];

	for (size_t i = 0; !go->wait_reasons && i < GO_CANDIDATES_MAX && go->file.wait_reasons[i];
	     i++) {
		read_reason(dump, go->base + go->file.wait_reasons[i], 1, text);
		if (!strcmp(text, FIRST_REASON))
			go->wait_reasons = go->base + go->file.wait_reasons[i];
	}
}

/* In the words of Go's tracebacks. */
static const char *state_of(struct goroutine_read *read, const struct goroutine *g)
{
	char *reason = read->reasons[g->reason];

	if (g->status == STATUS_RUNNABLE || g->status == STATUS_PREEMPTED)
		return "runnable";
	if (g->status != STATUS_WAITING && g->status != STATUS_LEAKED)
		return g->status == STATUS_SYSCALL ? "syscall" : "running";
	if (!*reason && read->go->wait_reasons)
		read_reason(read->dump, read->go->wait_reasons, g->reason, reason);
	return *reason ? reason : "waiting";
}

/* Before 1.24, a WaitGroup waits in "semacquire", so that is not taken for a lock. */
static uint8_t hints_of(const char *state)
{
	if (!strcmp(state, "runnable"))
		return HINT_RUNNABLE;
	if (!strcmp(state, "IO wait"))
		return HINT_NETWORK;
	if (!strcmp(state, "sleep"))
		return HINT_SLEEP;
	return starts_with(state, "sync.") && ends_with(state, "Lock") ? HINT_FUTEX_LOCK : 0;
}

/* In a wall profile, the time of a goroutine that has a thread is in that thread's samples. */
static bool is_wanted(struct goroutine_read *read, const struct goroutine *g)
{
	bool has_thread = g->status == STATUS_RUNNING || g->status == STATUS_SYSCALL ||
			  g->status == STATUS_COPYSTACK;

	return g->status != STATUS_IDLE && g->status != STATUS_DEAD &&
	       g->status != STATUS_DEAD_EXTRA && !(has_thread && read->type == TYPE_WALL) &&
	       !go_place_at(read->go, g->start).starts_system_goroutine;
}

/* All that is known of a running goroutine is the function that it started in. */
static void read_stack(struct goroutine_read *read, const struct goroutine *g,
		       struct dump_stack *header)
{
	const char *state = state_of(read, g);

	read->dump->frames.len = 0;
	header->is_cut = false;
	if (g->status == STATUS_RUNNING) {
		vec_push(&read->dump->frames, { NULL, 0 });
		vec_push(&read->dump->frames, { NULL, g->start });
	} else {
		header->is_cut = !unwind_goroutine(read, g);
	}
	go_read_labels(read->dump, g->labels);
	if (read->type == TYPE_WALL)
		header->hints = HINT_TASK | hints_of(state);
	else
		strncpy(header->state, state, sizeof(header->state) - 1);
}

static void read_goroutine(struct goroutine_read *read, uint64_t address)
{
	struct dump_stack header = { .type = read->type,
				     .is_gauge = read->type != TYPE_WALL,
				     .is_torn = true };
	struct goroutine before, after;

	if (!read_g(read, address, &after))
		return;
	for (int tries = 0; header.is_torn && tries < TRIES; tries++) {
		before = after;
		if (!is_wanted(read, &before))
			return;
		read_stack(read, &before, &header);
		header.is_torn = !read_g(read, address, &after) ||
				 memcmp(&before, &after, sizeof(after)) != 0;
	}
	dump_add(read->dump, &header, (struct dump_value){ 1, 1 });
}

/* A stride near the golden ratio, with no factor of @count, spreads any number of visits evenly. */
static uint64_t stride_for(uint64_t count)
{
	for (uint64_t stride = count * 618 / 1000 + 1;; stride++) {
		uint64_t a = count, b = stride;

		while (b) {
			uint64_t rest = a % b;

			a = b;
			b = rest;
		}
		if (a == 1)
			return stride;
	}
}

void go_read_goroutines(struct dump *dump, enum profile_type type)
{
	struct go_state *go = dump->state;
	uint64_t list[2], visited = 0, most = type == TYPE_WALL ? WALL_MAX : LISTED_MAX, stride, at;
	struct goroutine_read *read;

	if (!go->file.allgs)
		fail(&dump->notes[type], "has goroutines whose list cannot be found");
	if (!go->file.allgs ||
	    !dump_read_fresh(dump, list, go->base + go->file.allgs, sizeof(list)) || !list[1] ||
	    list[1] > GOROUTINES_MAX)
		return;
	find_reasons(dump, go);
	read = xzalloc(sizeof(*read));
	read->dump = dump;
	read->go = go;
	read->type = type;
	stride = stride_for(list[1]);
	at = rand_r(&go->seed) % list[1];
	do {
		read_goroutine(read, dump_word(dump, list[0] + at * WORD_SIZE));
		at = (at + stride) % list[1];
	} while (++visited < MIN(list[1], most) && !dump_is_late(dump));
	free(read);
	dump_scale(dump, type, (double)list[1] / (double)visited);
	if (visited < list[1] && type == TYPE_GOROUTINE)
		fail(&dump->notes[type],
		     "has so many goroutines that their counts are estimated from %.1f%% of them",
		     100 * (double)visited / (double)list[1]);
	dump->found |= TYPE_BIT(type);
}
