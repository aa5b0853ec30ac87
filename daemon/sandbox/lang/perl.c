// SPDX-License-Identifier: Apache-2.0
/*
 * Generates Perl's walker. An interpreter has a list of stacks, each an array of contexts. A sub's
 * context has the statement that called it, so each frame takes its line from the context before.
 */
#include "lang/perl/perl.h"
#include "model/arch.h"
#include "sandbox/lang/walker_program.h"

#define TYPE_MASK 0xf
#define INDEXES_END (INT64_C(1) << 31) /* a top index of -1 is above this */
#define FILE_GLOB_PREFIX 2 /* "_<" */
#define FILE_BYTES_HASHED 16
#define INTERPRETER_SIZE_MIN 2400

/* glibc's block of a thread's first keys is followed by a pointer to itself. */
#define KEY_SIZE 16
#define KEY_VALUE 8
#define KEYS_IN_BLOCK 32L
#define KEYS_END_LOWEST (HAS_LINK_REGISTER ? -0x500 : 0x510) /* from the thread pointer */
#define KEYS_END_HIGHEST (HAS_LINK_REGISTER ? -0x380 : 0x540)

enum {
	STACK = SLOT_FIRST_OWN,
	CONTEXTS,
	INDEX,
	CONTEXT,
	STATEMENT, /* where the next frame is, or 0 */
	COMPILING, /* the one statement for all files that are being compiled, or its interpreter */
	TYPE, /* of the context */
	SUB,
	CALLER,
	OBJECT,
	SIZE,
	PACKAGE,

	/* In slots that are free at the time. */
	INTERPRETER = CONTEXTS,
	CURSOR = PACKAGE,
	PROGRESS = SLOT_THREAD_POINTER,
	LAST_SUB = SLOT_BASE, /* that of the frame before, if that was at STATEMENT too; or 0 */
};

/* The values of PROGRESS. */
enum {
	NO_FRAME_YET,
	IN_GROUP,
	AFTER_GROUP,
};

static const struct perl_offsets {
	uint16_t version, threaded;
	uint16_t interpreter_statement, interpreter_stack;
	uint16_t stack_contexts, stack_previous, stack_top;
	uint16_t context_size, context_caller, context_return, context_sub, context_depth;
	uint16_t context_format, context_eval, sub_type, eval_type, fake_flag;
	uint16_t statement_line, statement_file;
	uint16_t sub_glob, sub_package, sub_flags, sub_sequence, sub_depth, named_flag;
	uint16_t glob_name, glob_package, key_length, key_text;
	uint16_t hash_extra, hash_buckets, hash_last_bucket, extra_name, extra_name_count;
} rows[] = {
#include "lang/perl/offsets.inc"
};

/* Copies the hash key in OBJECT, without its first @skipped bytes. */
static void copy_key(struct walker_program *steps, const struct perl_offsets *of, uint16_t tag,
		     int skipped)
{
	step_load_bits(steps, SIZE, at(OBJECT, of->key_length), UINT32_MAX);
	if (skipped)
		step_set(steps, SIZE, at(SIZE, -skipped));
	step_copy(steps, tag, at(OBJECT, of->key_text + skipped), SIZE, TEXT_MAX);
}

static void copy_package(struct walker_program *steps, const struct perl_offsets *of)
{
	int extra = of->hash_extra ?: WORD_SIZE;

	step_load(steps, OBJECT, at(PACKAGE, 0));
	if (!of->hash_extra) {
		step_load(steps, PACKAGE, at(PACKAGE, of->hash_buckets));
		step_load(steps, SIZE, at(OBJECT, of->hash_last_bucket));
		step_set(steps, OBJECT, indexed(PACKAGE, SIZE, WORD_SIZE, 0));
	}
	step_load_bits(steps, SIZE, at(OBJECT, extra + of->extra_name_count), UINT32_MAX);
	step_load(steps, OBJECT, at(OBJECT, extra + of->extra_name));
	in_group(steps) {
		step_require_nonzero(steps, SIZE);
		step_load(steps, OBJECT, at(OBJECT, 0));
	}
	copy_key(steps, of, TAG_CLASS, 0);
}

/* SUB holds the sub's body. That has either its name and package, or a glob that has them. */
static void copy_names(struct walker_program *steps, const struct perl_offsets *of)
{
	step_load(steps, OBJECT, at(SUB, of->sub_glob));
	step_load(steps, PACKAGE, at(SUB, of->sub_package));
	in_group(steps) {
		if (of->named_flag)
			step_require_bits(steps, at(SUB, of->sub_flags), of->named_flag, 0);
		step_load(steps, SIZE, at(OBJECT, 0));
		step_load(steps, OBJECT, at(SIZE, of->glob_name));
		step_load(steps, PACKAGE, at(SIZE, of->glob_package));
	}
	copy_key(steps, of, TAG_NAME, 0);
	copy_package(steps, of);
}

/*
 * A threaded build stores no length for a file's name, and counting its bytes at every sample would
 * cost too much. So the key has its address and first bytes, and the sub's sequence number.
 */
static void finish_function(struct walker_program *steps, const struct perl_offsets *of)
{
	step_set(steps, OBJECT, at(0, 0));
	in_group(steps) {
		step_load(steps, OBJECT, at(STATEMENT, of->statement_file));
		if (of->threaded) {
			step_note(steps, TAG_IDENTITY, at(OBJECT, 0));
			step_copy(steps, TAG_IDENTITY, at(OBJECT, 0), 0, FILE_BYTES_HASHED);
		} else {
			step_load(steps, OBJECT, at(OBJECT, 0));
			step_load(steps, OBJECT, at(OBJECT, of->glob_name));
			copy_key(steps, of, TAG_FILE, FILE_GLOB_PREFIX);
		}
	}
	step_once(steps);
	step_note(steps, TAG_VALIDATED, at(0, 0));
	if (!of->threaded)
		return;
	step_set(steps, CURSOR, at(0, 0));
	in_array(steps, CURSOR, at(0, TEXT_MAX), 1) {
		step_require_bits(steps, indexed(OBJECT, CURSOR, 1, 0), UINT8_MAX, 0);
		step_copy(steps, TAG_FILE, at(OBJECT, 0), CURSOR, TEXT_MAX);
		step_set(steps, CURSOR, at(0, TEXT_MAX));
	}
}

static void emit_function(struct walker_program *steps, const struct perl_offsets *of)
{
	step_load(steps, SUB, at(SUB, 0));
	if (of->threaded)
		step_note_int(steps, TAG_IDENTITY, at(SUB, of->sub_sequence));
	in_group(steps) {
		step_require_value(steps, TYPE, of->eval_type);
		step_note(steps, TAG_KIND, at(0, PERL_EVAL));
	}
	in_group(steps) {
		step_require_other_value(steps, TYPE, of->eval_type);
		step_note(steps, TAG_KIND, at(0, PERL_SUB));
		copy_names(steps, of);
	}
	finish_function(steps, of);
}

static void load_line(struct walker_program *steps, const struct perl_offsets *of)
{
	step_set(steps, SIZE, at(0, 0));
	in_group(steps)
		step_load_bits(steps, SIZE, at(STATEMENT, of->statement_line), UINT32_MAX);
}

/*
 * While a sub is entered or left, the current statement is its caller's, and the time counts toward
 * the caller. That is so in direct recursion too, which the nearest sub below tells apart.
 */
static void skip_if_in_transit(struct walker_program *steps, const struct perl_offsets *of)
{
	step_require_equal(steps, STATEMENT, CALLER);
	step_set(steps, PACKAGE, at(SUB, 0));
	step_set(steps, SUB, at(0, 0));
	step_set(steps, SIZE, at(INDEX, -1));
	in_array(steps, SIZE, at(0, INDEXES_END), (uint64_t)-1) {
		step_set(steps, OBJECT, indexed(CONTEXTS, SIZE, (int16_t)of->context_size, 0));
		step_require_bits(steps, at(OBJECT, 0), TYPE_MASK, of->sub_type);
		step_set(steps, SIZE, at(0, 0));
		step_load(steps, OBJECT, at(OBJECT, of->context_sub));
		step_require_equal(steps, OBJECT, PACKAGE);
		step_set(steps, SUB, at(PACKAGE, 0));
	}
}

/*
 * For a few instructions, the top context is that of a call that has ended. Either of its
 * statements may then be another sub's.
 */
static void skip_if_stale(struct walker_program *steps, const struct perl_offsets *of)
{
	step_require_value(steps, TYPE, of->sub_type);
	step_load(steps, OBJECT, at(SUB, 0));
	step_load_bits(steps, OBJECT, at(OBJECT, of->sub_depth), UINT32_MAX);
	step_load_bits(steps, SIZE, at(CONTEXT, of->context_depth), UINT32_MAX);
	step_require_order(steps, OBJECT, SIZE);
	step_set(steps, SUB, at(0, 0));
	step_require_different(steps, STATEMENT, CALLER);
	step_set(steps, CALLER, at(0, 0));
}

/* Fails unless the context is that of a sub, a format, or an eval that has code of its own. */
static void load_context(struct walker_program *steps, const struct perl_offsets *of)
{
	step_set(steps, CONTEXT, indexed(CONTEXTS, INDEX, (int16_t)of->context_size, 0));
	step_load_bits(steps, TYPE, at(CONTEXT, 0), TYPE_MASK | of->fake_flag);
	step_load(steps, CALLER, at(CONTEXT, of->context_caller));
	step_load(steps, SUB, at(CONTEXT, of->context_sub));
	in_group(steps) {
		step_require_at_most(steps, at(TYPE, -of->sub_type - 1),
				     of->eval_type - of->sub_type - 1);
		step_load(steps, SUB, at(CONTEXT, of->context_format));
		step_require_value(steps, TYPE, of->eval_type);
		step_load(steps, SUB, at(CONTEXT, of->context_eval));
		step_require_value(steps, SUB, 0);
		step_set(steps, TYPE, at(0, 0));
	}
	step_require_at_most(steps, at(TYPE, -of->sub_type), of->eval_type - of->sub_type);
}

static void end_group(struct walker_program *steps)
{
	step_require_value(steps, PROGRESS, IN_GROUP);
	step_note(steps, TAG_ENTRY, at(0, 0));
	step_set(steps, PROGRESS, at(0, AFTER_GROUP));
}

static void emit_frame(struct walker_program *steps, const struct perl_offsets *of)
{
	step_set(steps, PROGRESS, at(0, IN_GROUP));
	in_group(steps) {
		step_require_equal(steps, SUB, LAST_SUB);
		step_note(steps, TAG_SAME_FRAME, at(0, 0));
	}
	step_require_different(steps, SUB, LAST_SUB);
	step_set(steps, LAST_SUB, at(SUB, 0));
	load_line(steps, of);
	step_note(steps, TAG_FRAME, at(SIZE, 0));
	in_group(steps)
		emit_function(steps, of);
}

static void visit_context(struct walker_program *steps, const struct perl_offsets *of)
{
	load_context(steps, of);
	in_group(steps) {
		step_require_value(steps, PROGRESS, NO_FRAME_YET);
		in_group(steps)
			skip_if_stale(steps, of);
		skip_if_in_transit(steps, of);
	}
	in_group(steps) {
		step_require_nonzero(steps, SUB);
		emit_frame(steps, of);
	}
	in_group(steps) {
		step_require_different(steps, STATEMENT, CALLER);
		step_set(steps, LAST_SUB, at(0, 0));
		step_set(steps, STATEMENT, at(CALLER, 0));
		step_require_at_most(steps, difference(STATEMENT, COMPILING),
				     of->threaded ? INTERPRETER_SIZE_MIN : 0);
		step_set(steps, STATEMENT, at(0, 0));
	}
	step_require_bits(steps, at(CONTEXT, of->context_return), UINT64_MAX, 0);
	end_group(steps);
}

/* The main program has no line while C code is calling a sub, as for BEGIN or in a server. */
static void emit_frames(struct walker_program *steps, const struct perl_offsets *of)
{
	step_set(steps, PROGRESS, at(0, NO_FRAME_YET));
	step_set(steps, LAST_SUB, at(0, 0));
	in_list(steps, STACK, of->stack_previous) {
		in_group(steps)
			end_group(steps);
		step_load(steps, CONTEXTS, at(STACK, of->stack_contexts));
		step_load_bits(steps, INDEX, at(STACK, of->stack_top), UINT32_MAX);
		in_array(steps, INDEX, at(0, INDEXES_END), (uint64_t)-1)
			visit_context(steps, of);
	}
	load_line(steps, of);
	in_group(steps) {
		step_require_value(steps, PROGRESS, NO_FRAME_YET);
		step_note(steps, TAG_PRESUMED, at(0, 0));
	}
	in_group(steps) {
		step_require_nonzero(steps, SIZE);
		step_set(steps, PROGRESS, at(0, IN_GROUP));
	}
	step_require_value(steps, PROGRESS, IN_GROUP);
	step_note(steps, TAG_FRAME, at(SIZE, 0));
	in_group(steps) {
		step_note(steps, TAG_KIND, at(0, PERL_MAIN));
		finish_function(steps, of);
	}
}

static void find_by_key(struct walker_program *steps, uint64_t key)
{
	step_load_bits(steps, SIZE, at(SLOT_BASE, (int64_t)key), UINT32_MAX);
	step_require_at_most(steps, at(SIZE, 0), KEYS_IN_BLOCK - 1);
	step_set(steps, INTERPRETER, at(0, 0));
	step_set(steps, CURSOR, at(SLOT_THREAD_POINTER, KEYS_END_LOWEST));
	in_array(steps, CURSOR, at(SLOT_THREAD_POINTER, KEYS_END_HIGHEST), WORD_SIZE) {
		step_load(steps, OBJECT, at(CURSOR, 0));
		step_require_at_most(steps, indexed(CURSOR, OBJECT, -1, -KEYS_IN_BLOCK * KEY_SIZE),
				     0);
		step_load(steps, INTERPRETER, indexed(OBJECT, SIZE, KEY_SIZE, KEY_VALUE));
		step_set(steps, CURSOR, at(SLOT_THREAD_POINTER, KEYS_END_HIGHEST));
	}
}

/* From 5.36, a thread's interpreter is in a thread-local variable too. */
static void find_thread_interpreter(struct walker_program *steps, const struct perl_offsets *of)
{
	GElf_Sym local;

	if (elf_file_symbol(steps->elf, "PL_current_context", &local) &&
	    thread_local_find(steps, INTERPRETER, local.st_value))
		step_load(steps, INTERPRETER, at(INTERPRETER, 0));
	else
		find_by_key(steps, elf_file_variable(steps->elf, "PL_thr_key"));
	step_load(steps, STACK, at(INTERPRETER, of->interpreter_stack));
	step_load(steps, STATEMENT, at(INTERPRETER, of->interpreter_statement));
	step_set(steps, COMPILING, at(INTERPRETER, 0));
}

static struct address variable(struct walker_program *steps, const char *name)
{
	return at(SLOT_BASE, (int64_t)elf_file_variable(steps->elf, name));
}

/* XS code may have threads of its own. Perl's is the one whose stack has its jmp_buf. */
static void find_only_interpreter(struct walker_program *steps)
{
	step_load(steps, OBJECT, variable(steps, "PL_top_env"));
	step_require_own_stack(steps, OBJECT);
	step_load(steps, STACK, variable(steps, "PL_curstackinfo"));
	step_load(steps, STATEMENT, variable(steps, "PL_curcop"));
	step_set(steps, COMPILING, variable(steps, "PL_compiling"));
}

void perl_inspect(struct walker_program *steps)
{
	uint64_t evaluator = builder_function(steps->builder, "Perl_runops_standard");
	const struct perl_offsets *row = rows;
	struct reader minor;
	uint32_t version;
	bool threaded;

	if (!evaluator)
		return;
	steps_set_evaluator(steps, evaluator);
	steps_set_evaluator(steps, builder_function(steps->builder, "Perl_runops_debug"));
	minor = elf_file_at(steps->elf, elf_file_variable(steps->elf, "PL_version"));
	version = 500 + reader_uint(&minor, 1);
	threaded = elf_file_variable(steps->elf, "PL_thr_key");
	while (row < rows + ARRAY_SIZE(rows) &&
	       (row->version != version || row->threaded != threaded))
		row++;
	/* In 5.16, the offsets in an interpreter depend on the architecture's struct stat. */
	if (row == rows + ARRAY_SIZE(rows) || (HAS_LINK_REGISTER && version < 518) ||
	    (!threaded && !elf_file_variable(steps->elf, "PL_curcop"))) {
		steps_give_up(steps,
			      "its frames have no Perl names: this build of 5.%u is not known",
			      version % 100);
		return;
	}
	steps->builder->info.runtime.version = version;
	if (threaded)
		find_thread_interpreter(steps, row);
	else
		find_only_interpreter(steps);
	emit_frames(steps, row);
}
