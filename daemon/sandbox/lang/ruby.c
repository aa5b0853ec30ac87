// SPDX-License-Identifier: Apache-2.0
/* Generates CRuby's walker. A method that is written in C shows as its native function. */
#include "lang/ruby/ruby.h"
#include "sandbox/lang/walker_program.h"

#define TYPE_MASK 0x1f
#define TYPE_STRING 5
#define TYPE_ARRAY 7
#define INTERNAL_TYPE_MASK 0xf01f

/* Below an environment's flags lie the enclosing environment and the method entry. */
#define ENV_ENCLOSING (-8)
#define ENV_METHOD (-16)
#define ENV_TAG 1 /* set in a pointer to an enclosing environment */
#define FLAG_LOCAL 0x2
#define FLAG_FINISH 0x20
#define FLAG_IN_C 0x80
#define SVAR_METHOD 8

#define EMBEDDED_SIZE 24 /* before 3.2, with a NUL */
#define VARIABLE_SIZE 24 /* in a class's table: a hash, an id and a value */
#define ID_SCOPE_MASK 0xe /* 0 for a class's internal entries, which are not variables */
#define FIRST_VARIABLES 3

#define EVALUATOR_SIZE_MIN (8 * KIB)
#define INSTRUCTIONS_MIN 100
#define LOCALS_SEARCHED 1024
#define STACK_WORDS_MAX (32 * MIB)

enum {
	CURSOR = SLOT_FIRST_OWN,
	CURSOR_END,
	CONTEXT,
	FRAME,
	FRAMES_END,
	ENV,
	BODY,
	CLASS,
	OBJECT,
	SIZE,
	ENTRY,
	ENTRIES_END,

	/* For one frame, in slots that are free by then. */
	METHOD = CONTEXT,
	PC = CURSOR_END,
	ISEQ = ENV,
};

/* Copies the string in OBJECT, or nothing if OBJECT is not a string. */
static void copy_string(struct walker_program *steps, const struct ruby_offsets *of, uint16_t tag)
{
	uint64_t mask = TYPE_MASK | of->not_embedded_flag;

	step_load(steps, SIZE, at(OBJECT, of->string_length));
	in_group(steps) {
		step_require_bits(steps, at(OBJECT, 0), mask, TYPE_STRING);
		step_copy(steps, tag, at(OBJECT, of->string_embedded), of->version < 302 ? 0 : SIZE,
			  of->version < 302 ? EMBEDDED_SIZE : TEXT_MAX);
	}
	in_group(steps) {
		step_require_bits(steps, at(OBJECT, 0), mask, TYPE_STRING | of->not_embedded_flag);
		step_load(steps, SLOT_SCRATCH, at(OBJECT, of->string_pointer));
		step_copy(steps, tag, at(SLOT_SCRATCH, 0), SIZE, TEXT_MAX);
	}
}

static bool has_classes(const struct ruby_offsets *of)
{
	return of->class_path || of->class_extension;
}

/*
 * These two functions leave in METHOD the entry of the method that encloses the frame's code, or 0.
 * A frame's own environment is short-lived, so only the second may be in a repeatable group.
 */
static void begin_finding_method(struct walker_program *steps)
{
	step_set(steps, METHOD, at(0, 0));
	step_load(steps, ENTRY, at(ENV, ENV_ENCLOSING));
	in_group(steps) {
		step_require_bits(steps, at(ENV, 0), FLAG_LOCAL, FLAG_LOCAL);
		step_load(steps, METHOD, at(ENV, ENV_METHOD));
		step_set(steps, ENTRY, at(0, 0));
	}
}

static void find_method(struct walker_program *steps)
{
	in_list(steps, ENTRY, ENV_ENCLOSING - ENV_TAG) {
		step_require_bits(steps, at(ENTRY, -ENV_TAG), FLAG_LOCAL, FLAG_LOCAL);
		step_load(steps, METHOD, at(ENTRY, ENV_METHOD - ENV_TAG));
		step_set(steps, ENTRY, at(0, 0));
	}
}

/* Leaves in CLASS the owner of METHOD, or 0. */
static void find_owner(struct walker_program *steps, const struct ruby_offsets *of)
{
	step_set(steps, CLASS, at(0, 0));
	in_group(steps) {
		step_require_bits(steps, at(METHOD, 0), INTERNAL_TYPE_MASK, of->svar_flags);
		step_load(steps, METHOD, at(METHOD, SVAR_METHOD));
	}
	in_group(steps) {
		step_require_bits(steps, at(METHOD, 0), INTERNAL_TYPE_MASK, of->method_flags);
		step_load(steps, CLASS, at(METHOD, of->method_owner));
	}
}

/* Before 3.2, a class's path or a singleton's object is the first internal entry of its table. */
static void load_from_class(struct walker_program *steps, const struct ruby_offsets *of,
			    uint8_t slot, uint16_t field)
{
	if (field) {
		step_load(steps, slot, at(CLASS, field));
		return;
	}
	step_load(steps, ENTRY, at(CLASS, of->class_extension));
	step_set(steps, slot, at(0, 0));
	step_load(steps, ENTRY, at(ENTRY, of->extension_variables));
	step_load(steps, ENTRY, at(ENTRY, of->table_entries));
	step_set(steps, ENTRIES_END, at(ENTRY, (int64_t)FIRST_VARIABLES * VARIABLE_SIZE));
	in_array(steps, ENTRY, at(ENTRIES_END, 0), VARIABLE_SIZE) {
		step_require_bits(steps, at(ENTRY, 8), ID_SCOPE_MASK, 0);
		step_load(steps, slot, at(ENTRY, 16));
		step_set(steps, ENTRIES_END, at(0, 0));
	}
}

static void emit_class(struct walker_program *steps, const struct ruby_offsets *of)
{
	in_group(steps) {
		step_require_bits(steps, at(CLASS, 0), of->singleton_flag, of->singleton_flag);
		step_note(steps, TAG_SINGLETON, at(0, 0));
		load_from_class(steps, of, CLASS, of->class_attached);
	}
	/* T_CLASS is 2, and T_MODULE is 3. */
	step_require_bits(steps, at(CLASS, 0), (TYPE_MASK - 1) | of->singleton_flag, 2);
	load_from_class(steps, of, OBJECT, of->class_path);
	copy_string(steps, of, TAG_CLASS);
}

static void emit_lines(struct walker_program *steps, const struct ruby_offsets *of)
{
	in_group(steps) {
		step_load_bits(steps, ENTRIES_END, at(BODY, of->body_size), UINT32_MAX);
		step_require_at_most(steps, at(ENTRIES_END, 0),
				     (uint64_t)PYROPROF_MAX_COPY_SIZE / BLOCK_SIZE *
					     BLOCK_POSITIONS);
		step_set(steps, SIZE, at(0, DIRECT_SIZE));
		step_set(steps, ENTRY, at(0, DIRECT_POSITIONS));
		in_array(steps, ENTRY, at(ENTRIES_END, 0), BLOCK_POSITIONS)
			step_set(steps, SIZE, at(SIZE, BLOCK_SIZE));
		step_load(steps, OBJECT, at(BODY, of->body_line_index));
		step_copy(steps, TAG_LINE_INDEX, at(OBJECT, 0), SIZE, PYROPROF_MAX_COPY_SIZE);
	}
	step_load_bits(steps, SIZE, at(BODY, of->body_line_count), UINT32_MAX);
	step_set(steps, SIZE, indexed(0, SIZE, (int16_t)of->line_size, 0));
	step_load(steps, OBJECT, at(BODY, of->body_lines));
	step_copy(steps, TAG_LINES, at(OBJECT, 0), SIZE, PYROPROF_MAX_COPY_SIZE);
}

static void emit_function(struct walker_program *steps, const struct ruby_offsets *of)
{
	step_note(steps, TAG_IDENTITY, at(BODY, 0));
	step_note_int(steps, TAG_FIRST_LINE, at(BODY, of->body_first_line));
	step_load(steps, OBJECT, at(BODY, of->body_label));
	copy_string(steps, of, TAG_NAME);
	step_load(steps, OBJECT, at(BODY, of->body_path));
	in_group(steps) {
		step_require_bits(steps, at(OBJECT, 0), TYPE_MASK, TYPE_ARRAY);
		step_load(steps, OBJECT, at(OBJECT, of->array_embedded));
	}
	copy_string(steps, of, TAG_FILE);
	/* One body can be the method of several classes. */
	if (has_classes(of)) {
		find_owner(steps, of);
		step_note(steps, TAG_IDENTITY, at(CLASS, 0));
	}
	step_once(steps);
	if (has_classes(of)) {
		in_group(steps)
			emit_class(steps, of);
	}
	step_note(steps, TAG_VALIDATED, at(0, 0));
	in_repeatable_group(steps) emit_lines(steps, of);
}

static void emit_frame(struct walker_program *steps, const struct ruby_offsets *of)
{
	if (has_classes(of))
		find_method(steps);
	step_load(steps, BODY, at(ISEQ, of->iseq_body));
	step_load(steps, OBJECT, at(BODY, of->body_code));
	step_note(steps, TAG_POSITION, difference(PC, OBJECT));
	in_repeatable_group(steps) emit_function(steps, of);
}

static void emit_frames(struct walker_program *steps, const struct ruby_offsets *of)
{
	step_load(steps, FRAME, at(CONTEXT, of->context_frame));
	step_load(steps, FRAMES_END, at(CONTEXT, of->context_stack));
	step_load(steps, SIZE, at(CONTEXT, of->context_stack_size));
	step_require_at_most(steps, at(SIZE, 0), STACK_WORDS_MAX);
	step_require_at_most(steps, difference(FRAME, FRAMES_END), 8 * STACK_WORDS_MAX);
	step_set(steps, FRAMES_END, indexed(FRAMES_END, SIZE, 8, -of->frame_size));
	in_array(steps, FRAME, at(FRAMES_END, 0), of->frame_size) {
		step_load(steps, ENV, at(FRAME, of->frame_env));
		step_require_bits(steps, at(ENV, 0), FLAG_IN_C, 0);
		if (has_classes(of))
			begin_finding_method(steps);
		step_load(steps, PC, at(FRAME, of->frame_pc));
		step_load(steps, ISEQ, at(FRAME, of->frame_iseq));
		step_require_nonzero(steps, ISEQ);
		step_note(steps, TAG_FRAME, at(0, 0));
		in_repeatable_group(steps) emit_frame(steps, of);
		step_load(steps, ENV, at(FRAME, of->frame_env));
		step_require_bits(steps, at(ENV, 0), FLAG_FINISH, FLAG_FINISH);
		step_note(steps, TAG_ENTRY, at(0, 0));
	}
}

/* Finds the thread in the VM's circular list of threads, whose head is in the VM itself. */
static void emit_listed_thread(struct walker_program *steps, const struct ruby_offsets *of,
			       uint64_t vm)
{
	step_load(steps, CURSOR_END, at(SLOT_BASE, (int64_t)vm));
	step_set(steps, CURSOR_END, at(CURSOR_END, of->vm_threads));
	step_load(steps, CURSOR, at(CURSOR_END, 0));
	in_list(steps, CURSOR, 0) {
		in_group(steps) {
			step_require_equal(steps, CURSOR, CURSOR_END);
			step_set(steps, CURSOR, at(0, 0));
		}
		step_require_own_thread(steps, at(CURSOR, of->thread_id));
		step_load(steps, CONTEXT, at(CURSOR, of->thread_context));
		step_set(steps, CURSOR, at(0, 0));
		emit_frames(steps, of);
	}
}

/* ruby_current_ec may have no symbol. It is the thread-local context whose thread points back. */
static void emit_local_thread(struct walker_program *steps, const struct ruby_offsets *of)
{
	GElf_Sym symbol = { 0 };
	GElf_Phdr locals;

	if (!elf_file_symbol(steps->elf, "ruby_current_ec", &symbol) &&
	    elf_file_segment(steps->elf, PT_TLS, &locals))
		symbol.st_size = MIN(locals.p_memsz, LOCALS_SEARCHED);
	if (!thread_local_find(steps, CURSOR, symbol.st_value)) {
		steps_give_up(steps, "its frames have no Ruby names: its threads cannot be found");
		return;
	}
	step_set(steps, CURSOR_END, at(CURSOR, (int64_t)symbol.st_size));
	in_array(steps, CURSOR, at(CURSOR_END, 0), 8) {
		step_load(steps, CONTEXT, at(CURSOR, 0));
		step_load(steps, OBJECT, at(CONTEXT, of->context_thread));
		step_load(steps, OBJECT, at(OBJECT, of->thread_context));
		step_require_equal(steps, OBJECT, CONTEXT);
		emit_frames(steps, of);
		step_set(steps, CURSOR_END, at(0, 0));
	}
}

/* Without vm_exec_core()'s symbol, take the function that the most relocations point into. */
static uint64_t find_evaluator(struct walker_program *steps)
{
	relocation_list all = elf_file_relocations(steps->elf);
	uint64_t best = builder_function(steps->builder, "vm_exec_core");
	size_t most = best ? SIZE_MAX : INSTRUCTIONS_MIN;

	vec_for_each(entry, &steps->builder->symbols) {
		size_t count = 0;

		if (entry->rank != RANK_NAMELESS || entry->size < EVALUATOR_SIZE_MIN)
			continue;
		vec_for_each(one, &all)
			count += one->r_addend - entry->start < entry->size;
		if (count > most) {
			most = count;
			best = entry->start;
		}
	}
	vec_free(&all);
	return best;
}

void ruby_inspect(struct walker_program *steps)
{
	const struct ruby_offsets *row;
	struct reader numbers;
	uint32_t major, minor;

	if (!builder_function(steps->builder, "ruby_init"))
		return;
	steps_set_evaluator(steps, find_evaluator(steps));
	numbers = elf_file_at(steps->elf, elf_file_variable(steps->elf, "ruby_api_version"));
	major = reader_u32(&numbers);
	minor = reader_u32(&numbers);
	row = ruby_offsets_of(major * 100 + minor);
	if (!row) {
		steps_give_up(steps, "its frames have no Ruby names: %u.%u is not known", major,
			      minor);
		return;
	}
	steps->builder->info.runtime.version = row->version;
	if (row->vm_threads)
		emit_listed_thread(steps, row,
				   elf_file_variable(steps->elf, "ruby_current_vm_ptr"));
	else
		emit_local_thread(steps, row);
}
