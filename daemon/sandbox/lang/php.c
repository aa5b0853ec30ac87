// SPDX-License-Identifier: Apache-2.0
/* Generates PHP's walker. A function may be in opcache's shared pages, which are often absent. */
#include "lang/php/php.h"
#include "model/arch.h"
#include "sandbox/lang/walker_program.h"

#define VERSION_HEADER "X-Powered-By: PHP/"
#define INSTRUCTION_REGISTER (HAS_LINK_REGISTER ? 28 : 15) /* where GCC's builds keep it */
#define TYPE_OFFSET 4 /* in a counted value, such as a string */
#define TYPE_MASK 0xf
#define TYPE_STRING 6

/* A thread's resources are an array of globals, a count, and then the pthread_t. */
#define RESOURCES_THREAD 16
#define LOCALS_SEARCHED 1024

enum {
	FRAME = SLOT_FIRST_OWN,
	NEXT, /* the address of the pointer to the next frame */
	FUNCTION,
	LAST_FUNCTION,
	INSTRUCTION,
	FLAGS,
	INNER_GENERATOR, /* that of the last frame, if it was a generator's */
	OUTER_GENERATOR, /* the one that was resumed, while its delegates are being listed */
	KIND,
	OBJECT,
	SIZE,
	END,

	/* In slots that are free at the time. */
	GLOBALS = NEXT,
	CURSOR = KIND,
	LIVE_INSTRUCTION = SLOT_THREAD_POINTER, /* the register, for the first frame only */
	LAST_INSTRUCTION = SLOT_BASE,
};

static const struct php_offsets {
	uint16_t version;
	uint16_t globals_frame, globals_bailout;
	uint16_t frame_instruction, frame_result, frame_function, frame_this, frame_flags;
	uint16_t frame_previous;
	uint32_t entry_flag;
	uint16_t function_name, function_class, function_count, function_code, function_file;
	uint16_t function_first_line, instruction_size, instruction_line;
	uint16_t class_name, string_length, string_text;
	uint16_t generator_frame, generator_delegate, generator_placeholder;
} rows[] = {
#include "lang/php/offsets.inc"
};

static bool find_row(uint32_t version, struct php_offsets *row)
{
	/* No distribution that the tests use has 8.3. It is 8.2 with less padding in a function. */
	uint32_t wanted = version == 803 ? 802 : version;
	size_t i = 0;

	while (i < ARRAY_SIZE(rows) && rows[i].version != wanted)
		i++;
	if (i == ARRAY_SIZE(rows))
		return false;
	*row = rows[i];
	if (version == 803) {
		row->function_count -= 4;
		row->function_code -= 8;
		row->function_file -= 8;
		row->function_first_line -= 8;
	}
	return true;
}

/* Copies the string in OBJECT. */
static void copy_string(struct walker_program *steps, const struct php_offsets *of, uint16_t tag)
{
	step_load(steps, SIZE, at(OBJECT, of->string_length));
	step_require_bits(steps, at(OBJECT, TYPE_OFFSET), TYPE_MASK, TYPE_STRING);
	step_copy(steps, tag, at(OBJECT, of->string_text), SIZE, TEXT_MAX);
}

/* Names are hashed at every sample, since each request may compile other code to one address. */
static void emit_function(struct walker_program *steps, const struct php_offsets *of)
{
	step_require_different(steps, FUNCTION, LAST_FUNCTION);
	step_note(steps, TAG_KIND, at(KIND, 0));
	step_load(steps, OBJECT, at(FUNCTION, of->function_name));
	step_load(steps, END, at(FUNCTION, of->function_class));
	/* Each group clears its slot only if it has copied the string. */
	in_group(steps) {
		step_require_nonzero(steps, OBJECT);
		copy_string(steps, of, TAG_NAME);
		step_set(steps, OBJECT, at(0, 0));
	}
	step_require_value(steps, OBJECT, 0);
	in_group(steps) {
		step_require_nonzero(steps, END);
		step_load(steps, OBJECT, at(END, of->class_name));
		copy_string(steps, of, TAG_CLASS);
		step_set(steps, END, at(0, 0));
	}
	step_require_value(steps, END, 0);
	in_group(steps) {
		step_require_at_most(steps, at(KIND, -PHP_USER), PHP_EVAL - PHP_USER);
		step_load(steps, OBJECT, at(FUNCTION, of->function_file));
		step_note_int(steps, TAG_FIRST_LINE, at(FUNCTION, of->function_first_line));
		copy_string(steps, of, TAG_FILE);
		step_set(steps, KIND, at(0, PHP_BUILT_IN));
	}
	step_require_value(steps, KIND, PHP_BUILT_IN);
	step_once(steps);
	step_note(steps, TAG_VALIDATED, at(0, 0));
}

/* A new frame's stored instruction is left over from an older one, so each is checked. */
static void emit_line(struct walker_program *steps, const struct php_offsets *of)
{
	step_load(steps, OBJECT, at(FUNCTION, of->function_code));
	step_load_bits(steps, SIZE, at(FUNCTION, of->function_count), UINT32_MAX);
	step_set(steps, END, indexed(OBJECT, SIZE, (int16_t)of->instruction_size, -1));
	in_group(steps) {
		step_require_order(steps, OBJECT, LIVE_INSTRUCTION);
		step_require_order(steps, LIVE_INSTRUCTION, END);
		step_set(steps, INSTRUCTION, at(LIVE_INSTRUCTION, 0));
	}
	step_require_order(steps, OBJECT, INSTRUCTION);
	step_require_order(steps, INSTRUCTION, END);
	step_note_int(steps, TAG_POSITION, at(INSTRUCTION, of->instruction_line));
}

static void emit_frame(struct walker_program *steps, const struct php_offsets *of)
{
	step_load_bits(steps, KIND, at(FUNCTION, 0), UINT8_MAX);
	in_group(steps) {
		step_require_at_most(steps, at(KIND, -PHP_USER), PHP_EVAL - PHP_USER);
		in_group(steps) {
			step_require_nonzero(steps, FLAGS);
			step_note(steps, TAG_ENTRY, at(0, 0));
		}
		emit_line(steps, of);
	}
	in_group(steps) {
		step_require_equal(steps, FUNCTION, LAST_FUNCTION);
		step_note(steps, TAG_SAME_FUNCTION, at(0, 0));
	}
	in_group(steps)
		emit_function(steps, of);
}

/*
 * Under "yield from", the list has only the running generator and a placeholder. The generators
 * between point inwards, so each is found by a search from the outermost.
 */
static void find_delegating_frame(struct walker_program *steps, const struct php_offsets *of)
{
	step_require_nonzero(steps, OUTER_GENERATOR);
	step_set(steps, NEXT, at(OUTER_GENERATOR, of->generator_placeholder + of->frame_previous));
	step_set(steps, CURSOR, at(OUTER_GENERATOR, 0));
	step_set(steps, OBJECT, at(OUTER_GENERATOR, 0));
	step_set(steps, OUTER_GENERATOR, at(0, 0));
	in_list(steps, CURSOR, of->generator_delegate) {
		step_load(steps, SLOT_SCRATCH, at(CURSOR, of->generator_delegate));
		step_require_equal(steps, SLOT_SCRATCH, INNER_GENERATOR);
		step_set(steps, NEXT, at(CURSOR, of->generator_frame));
		step_set(steps, OUTER_GENERATOR, at(OBJECT, 0));
		step_set(steps, CURSOR, at(0, 0));
	}
}

static void visit_frame(struct walker_program *steps, const struct php_offsets *of)
{
	step_load(steps, FUNCTION, at(FRAME, of->frame_function));
	step_load(steps, INSTRUCTION, at(FRAME, of->frame_instruction));
	step_load(steps, END, at(FRAME, of->frame_result));
	step_load(steps, OBJECT, at(FRAME, of->frame_this));
	step_load_bits(steps, FLAGS, at(FRAME, of->frame_flags), of->entry_flag);
	/* A delegating generator is past its "yield from", and has no call of the evaluator. */
	in_group(steps) {
		step_require_nonzero(steps, OUTER_GENERATOR);
		step_set(steps, INSTRUCTION, at(INSTRUCTION, -of->instruction_size));
		step_set(steps, FLAGS, at(0, 0));
	}
	in_group(steps) {
		step_require_at_most(steps, indexed(FRAME, OBJECT, -1, -of->generator_placeholder),
				     0);
		step_set(steps, OUTER_GENERATOR, at(OBJECT, 0));
	}
	/* A fiber starts with a frame of a built-in function that has no name. */
	in_group(steps) {
		step_require_at_most(steps, at(INSTRUCTION, 0), 0);
		step_require_bits(steps, at(FUNCTION, 0), UINT8_MAX, PHP_BUILT_IN);
		step_require_bits(steps, at(FUNCTION, of->function_name), UINT64_MAX, 0);
		step_set(steps, FUNCTION, at(0, 0));
	}
	in_group(steps) {
		step_require_equal(steps, INSTRUCTION, LAST_INSTRUCTION);
		step_require_nonzero(steps, FUNCTION);
		step_require_equal(steps, FUNCTION, LAST_FUNCTION);
		step_require_value(steps, FLAGS, 0);
		step_note(steps, TAG_SAME_FRAME, at(0, 0));
		step_set(steps, INNER_GENERATOR, at(END, 0));
		step_set(steps, FUNCTION, at(0, 0));
	}
	step_require_nonzero(steps, FUNCTION);
	step_set(steps, INNER_GENERATOR, at(END, 0));
	step_note(steps, TAG_FRAME, at(0, 0));
	in_repeatable_group(steps) emit_frame(steps, of);
	step_set(steps, LAST_FUNCTION, at(FUNCTION, 0));
	step_set(steps, LAST_INSTRUCTION, at(INSTRUCTION, 0));
	step_set(steps, LIVE_INSTRUCTION, at(0, 0));
}

static void emit_frames(struct walker_program *steps, const struct php_offsets *of)
{
	step_load(steps, FRAME, at(GLOBALS, of->globals_frame));
	step_set(steps, LAST_FUNCTION, at(0, 0));
	step_set(steps, OUTER_GENERATOR, at(0, 0));
	step_load_register(steps, LIVE_INSTRUCTION, INSTRUCTION_REGISTER);
	IN_BODY(steps, PYROPROF_STEP_LIST, FRAME, at(NEXT, 0), 0)
	{
		step_set(steps, NEXT, at(FRAME, of->frame_previous));
		in_group(steps)
			visit_frame(steps, of);
		find_delegating_frame(steps, of);
	}
}

/* An extension may have threads of its own. PHP's is the one whose stack has its jmp_buf. */
static void find_only_globals(struct walker_program *steps, const struct php_offsets *of,
			      uint64_t globals)
{
	step_set(steps, GLOBALS, at(SLOT_BASE, (int64_t)globals));
	step_load(steps, OBJECT, at(GLOBALS, of->globals_bailout));
	in_group(steps) {
		step_require_value(steps, OBJECT, 0);
		step_note(steps, TAG_PRESUMED, at(0, 0));
	}
	in_group(steps) {
		step_require_own_stack(steps, OBJECT);
		step_set(steps, OBJECT, at(0, 0));
	}
	step_require_value(steps, OBJECT, 0);
}

/* _tsrm_ls_cache has no symbol. It is the thread-local pointer to this thread's resources. */
static bool find_thread_globals(struct walker_program *steps, uint64_t id)
{
	GElf_Phdr locals;

	if (!id || !elf_file_segment(steps->elf, PT_TLS, &locals) ||
	    !thread_local_find(steps, CURSOR, 0))
		return false;
	step_set(steps, GLOBALS, at(0, 0));
	step_set(steps, END, at(CURSOR, (int64_t)MIN(locals.p_memsz, LOCALS_SEARCHED)));
	in_array(steps, CURSOR, at(END, 0), WORD_SIZE) {
		step_load(steps, OBJECT, at(CURSOR, 0));
		step_require_own_thread(steps, at(OBJECT, RESOURCES_THREAD));
		step_load(steps, OBJECT, at(OBJECT, 0));
		step_load_bits(steps, SIZE, at(SLOT_BASE, (int64_t)id), UINT32_MAX);
		step_load(steps, GLOBALS, indexed(OBJECT, SIZE, WORD_SIZE, -WORD_SIZE));
		step_set(steps, END, at(0, 0));
	}
	return true;
}

void php_inspect(struct walker_program *steps)
{
	uint64_t globals;
	uint32_t version;
	struct php_offsets row;

	if (!builder_function(steps->builder, "zend_call_function"))
		return;
	steps_set_evaluator(steps, builder_function(steps->builder, "execute_ex"));
	version = steps_find_version(steps, VERSION_HEADER);
	if (!find_row(version, &row)) {
		steps_give_up(steps, "its frames have no PHP names: %u.%u is not known",
			      version / 100, version % 100);
		return;
	}
	globals = elf_file_variable(steps->elf, "executor_globals");
	if (globals) {
		find_only_globals(steps, &row, globals);
	} else if (!find_thread_globals(steps,
					elf_file_variable(steps->elf, "executor_globals_id"))) {
		steps_give_up(steps, "its frames have no PHP names: its threads cannot be found");
		return;
	}
	steps->builder->info.runtime.version = version;
	steps_set_jit_in_evaluator(steps, JIT_ANCHOR_NEARBY);
	emit_frames(steps, &row);
}
