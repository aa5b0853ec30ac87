// SPDX-License-Identifier: Apache-2.0
/* Generates Go's walker, which copies pprof labels and the stack that the thread is not on. */
#include "model/arch.h"
#include "sandbox/lang/go_variables.h"

#define G_REGISTER 28 /* arm64's */
#define LOCALS_SEARCHED 128

/* An m starts with the g of its system stack. */
#define M_G0 0
#define GOROUTINE_COPY_MAX (16 * KIB)
#define SMALLEST_STACK (2 * KIB)
#define CHAIN_MAX 3072

#define INFO_FLAGS 15
#define INFO_INLINE 2
#define INFO_TEXT 33

static const struct go_offsets rows[] = {
#include "lang/go/offsets.inc"
};

enum {
	LOCAL = SLOT_FIRST_OWN,
	LOCALS_END,
	G,
	M,
	LABELS,
	CURSOR,
	END,
	BUCKET,
	ENTRY,
	SIZE,

	/* These reuse slots, once the labels have been read. */
	LOW = LABELS,
	HIGH = END,
	ROUND = BUCKET,
	THIS_ROUND = ENTRY,
	G0 = SIZE + 1,
};

/* Returns 124 for go1.24.3, or 0. Before 1.18, the section only points to the version string. */
static uint32_t find_version(Elf *elf)
{
	uint64_t address;
	struct reader info = elf_file_contents(elf_file_section(elf, ".go.buildinfo"), &address);
	struct reader flags = reader_from(info, INFO_FLAGS), text = reader_from(info, INFO_TEXT);
	char version[8] = "";

	if (!(reader_uint(&flags, 1) & INFO_INLINE)) {
		text = elf_file_at(elf, reader_u64(&flags));
		text = elf_file_at(elf, reader_u64(&text));
	}
	if (text.left >= sizeof(version))
		memcpy(version, text.at, sizeof(version) - 1);
	return starts_with(version, "go1.") ? 100 + strtoul(version + 4, NULL, 10) : 0;
}

static void copy_string(struct walker_program *steps, uint16_t tag, struct address string)
{
	step_load(steps, SLOT_SCRATCH, string);
	string.offset += 8;
	step_load(steps, SIZE, string);
	step_copy(steps, tag, at(SLOT_SCRATCH, 0), SIZE, LABEL_COPY_MAX);
}

static void emit_slice(struct walker_program *steps)
{
	step_load(steps, CURSOR, at(LABELS, 0));
	step_load(steps, END, at(LABELS, 8));
	step_require_at_most(steps, at(END, 0), LABELS_MAX);
	step_set(steps, END, indexed(CURSOR, END, 32, 0));
	in_array(steps, CURSOR, at(END, 0), 32) {
		copy_string(steps, TAG_LABEL_NAME, at(CURSOR, 0));
		copy_string(steps, TAG_LABEL_VALUE, at(CURSOR, 16));
	}
}

/* Reads B + 1 of the 2^B buckets, which is all of them in a map of up to 13 labels. */
static void emit_map(struct walker_program *steps)
{
	step_load(steps, LABELS, at(LABELS, 0));
	step_load(steps, CURSOR, at(LABELS, MAP_BUCKETS));
	step_load_bits(steps, END, at(LABELS, MAP_BUCKET_BITS), 3);
	step_set(steps, END, indexed(CURSOR, END, BUCKET_SIZE, BUCKET_SIZE));
	in_array(steps, CURSOR, at(END, 0), BUCKET_SIZE) {
		step_set(steps, BUCKET, at(CURSOR, 0));
		in_list(steps, BUCKET, BUCKET_OVERFLOW) {
			step_set(steps, ENTRY, at(0, 0));
			in_array(steps, ENTRY, at(0, BUCKET_ENTRIES), 1) {
				step_load_bits(steps, SIZE, indexed(BUCKET, ENTRY, 1, 0),
					       UINT8_MAX);
				step_require_at_most(steps, at(SIZE, -LEAST_HASH), UINT8_MAX);
				copy_string(steps, TAG_LABEL_NAME,
					    indexed(BUCKET, ENTRY, 16, BUCKET_NAMES));
				copy_string(steps, TAG_LABEL_VALUE,
					    indexed(BUCKET, ENTRY, 16, BUCKET_VALUES));
			}
		}
	}
}

static void emit_labels(struct walker_program *steps, const struct go_offsets *row)
{
	step_load(steps, LABELS, at(G, row->g_labels));
	if (row->version >= FIRST_WITH_SLICE)
		emit_slice(steps);
	else
		emit_map(steps);
}

static void load_bounds(struct walker_program *steps, uint8_t g)
{
	step_load(steps, LOW, at(g, G_LOW));
	step_load(steps, HIGH, at(g, G_HIGH));
}

static void require_in_bounds(struct walker_program *steps, uint8_t slot)
{
	step_require_order(steps, LOW, slot);
	step_require_order(steps, slot, HIGH);
}

static void require_off_stack(struct walker_program *steps, uint8_t g)
{
	load_bounds(steps, g);
	step_load_register(steps, CURSOR, REGISTER_SP);
	in_group(steps) {
		require_in_bounds(steps, CURSOR);
		step_set(steps, CURSOR, at(0, 0));
	}
	step_require_nonzero(steps, CURSOR);
}

/* Copies the stack from CURSOR upward. */
static void copy_stack(struct walker_program *steps, uint64_t most)
{
	require_in_bounds(steps, CURSOR);
	step_set(steps, SIZE, difference(HIGH, CURSOR));
	step_note(steps, TAG_STACK_DEPTH, at(SIZE, 0));
	step_copy(steps, TAG_STACK_BYTES, at(CURSOR, 0), SIZE, most);
}

/* Copies the top of a stack whose pointer is unknown. On an absent page, tries a smaller copy. */
static void copy_top(struct walker_program *steps)
{
	step_set(steps, ROUND, at(0, 0));
	in_array(steps, ROUND, at(0, GOROUTINE_COPY_MAX), SMALLEST_STACK) {
		step_set(steps, CURSOR, indexed(HIGH, ROUND, 1, -(int64_t)GOROUTINE_COPY_MAX));
		copy_stack(steps, GOROUTINE_COPY_MAX);
		step_set(steps, ROUND, at(0, GOROUTINE_COPY_MAX));
	}
}

/* Copies the frame-pointer chain from CURSOR. While a stack is moved, it leads into the old one. */
static void copy_chain(struct walker_program *steps)
{
	step_note(steps, TAG_CHAIN, at(CURSOR, 0));
	step_set(steps, ROUND, at(0, 0));
	in_array(steps, ROUND, at(0, CHAIN_MAX), 1) {
		/* A read that fails makes this round the last. */
		step_set(steps, THIS_ROUND, at(ROUND, 0));
		step_set(steps, ROUND, at(0, CHAIN_MAX));
		step_copy(steps, TAG_CHAIN_LINK, at(CURSOR, 0), 0, 2 * sizeof(uint64_t));
		step_load(steps, CURSOR, at(CURSOR, 0));
		step_set(steps, ROUND, at(THIS_ROUND, 0));
	}
}

static void emit_goroutine_stack(struct walker_program *steps, const struct go_offsets *row)
{
	step_copy(steps, TAG_GOROUTINE_STACK, at(G, G_LOW), 0, 2 * sizeof(uint64_t));
	require_off_stack(steps, G);
	step_copy(steps, TAG_GOROUTINE_SP_PC, at(G, row->g_sched_sp), 0, 2 * sizeof(uint64_t));
	step_copy(steps, TAG_GOROUTINE_LINK_FP, at(G, row->g_sched_lr), 0, 2 * sizeof(uint64_t));
	in_group(steps) {
		step_load(steps, CURSOR, at(G, row->g_sched_sp));
		step_set(steps, CURSOR, at(CURSOR, -2 * (int64_t)sizeof(uint64_t)));
		copy_stack(steps, GOROUTINE_COPY_MAX);
		step_require_at_most(steps, at(SIZE, -(int64_t)GOROUTINE_COPY_MAX), INT64_MAX);
		step_load(steps, CURSOR, at(G, row->g_sched_lr + 8));
		copy_chain(steps);
	}
	/* A call into the vDSO saves nothing in g.sched, but leaves the frame pointer alone. */
	in_group(steps) {
		step_load_register(steps, CURSOR, REGISTER_FP);
		require_in_bounds(steps, CURSOR);
		copy_chain(steps);
	}
	/* A signal saves nothing in g.sched either, so copy the top of the goroutine's stack. */
	require_off_stack(steps, G0);
	load_bounds(steps, G);
	copy_top(steps);
}

static void emit_system_stack(struct walker_program *steps, const struct go_offsets *row)
{
	step_copy(steps, TAG_SYSTEM_SP, at(G0, row->g_sched_sp), 0, sizeof(uint64_t));
	require_off_stack(steps, G0);
	step_copy(steps, TAG_SYSTEM_STACK, at(G0, G_LOW), 0, 2 * sizeof(uint64_t));
	/* A signal may have interrupted the thread on its system stack. */
	in_group(steps) {
		step_load(steps, SIZE, at(M, row->m_gsignal));
		load_bounds(steps, SIZE);
		step_load_register(steps, CURSOR, REGISTER_SP);
		require_in_bounds(steps, CURSOR);
		load_bounds(steps, G0);
		copy_top(steps);
	}
	/* Only C code has an .eh_frame. */
	if (!steps->builder->parts[PART_EH_FRAME].size)
		return;
	/* Unless C has called Go, the system stack holds only the thread's first frames. */
	load_bounds(steps, G0);
	step_load(steps, CURSOR, at(G0, row->g_sched_sp));
	copy_stack(steps, PYROPROF_MAX_COPY_SIZE);
}

static void require_of_thread(struct walker_program *steps, const struct go_offsets *row, uint8_t g)
{
	step_load(steps, SLOT_SCRATCH, at(g, row->g_m));
	step_require_equal(steps, SLOT_SCRATCH, M);
}

/* G may be the thread's g0, at work for another goroutine. In C code, it may be no g at all. */
static void emit_goroutine(struct walker_program *steps, const struct go_offsets *row)
{
	step_load(steps, M, at(G, row->g_m));
	step_load(steps, G0, at(M, M_G0));
	require_of_thread(steps, row, G0);
	step_set(steps, LOCALS_END, at(0, 0));
	in_group(steps) {
		step_load(steps, G, at(M, row->m_curg));
		require_of_thread(steps, row, G);
		in_group(steps)
			emit_labels(steps, row);
		emit_goroutine_stack(steps, row);
	}
	emit_system_stack(steps, row);
}

/*
 * Sets LOCAL and LOCALS_END around the words that may hold the current g. On x86-64, that is
 * thread-local. With cgo it is so on arm64 too, and is among the first variables in .tbss.
 */
static void find_locals(struct walker_program *steps)
{
	GElf_Phdr locals;
	uint64_t first, size = HAS_LINK_REGISTER ? 0 : 8;

	step_set(steps, LOCAL, HAS_LINK_REGISTER ? at(0, 0) : at(SLOT_THREAD_POINTER, -8));
	if (elf_file_segment(steps->elf, PT_TLS, &locals)) {
		first = roundup(locals.p_filesz, 8);
		if (thread_local_find(steps, LOCAL, first))
			size = MIN(locals.p_memsz - first, LOCALS_SEARCHED);
	}
	step_set(steps, LOCALS_END, at(LOCAL, (int64_t)size));
}

static void emit_thread(struct walker_program *steps, const struct go_offsets *row)
{
	find_locals(steps);
	if (!HAS_LINK_REGISTER) {
		in_array(steps, LOCAL, at(LOCALS_END, 0), 8) {
			step_load(steps, G, at(LOCAL, 0));
			emit_goroutine(steps, row);
		}
		return;
	}
	/* The first round tries the register, which C code may have put to another use. */
	step_load_register(steps, G, G_REGISTER);
	in_array(steps, LOCAL, at(LOCALS_END, 8), 8) {
		in_group(steps)
			emit_goroutine(steps, row);
		step_load(steps, G, at(LOCAL, 0));
	}
}

void go_inspect(struct walker_program *steps)
{
	uint32_t version = steps->builder->parts[PART_PCLNTAB].size ? find_version(steps->elf) : 0;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (rows[i].version == version) {
			emit_thread(steps, &rows[i]);
			go_variables_find(steps, &rows[i]);
			return;
		}
	}
	if (version)
		steps_give_up(
			steps,
			"it has no pprof labels, and some stacks are cut: Go 1.%u is not known",
			version - 100);
}
