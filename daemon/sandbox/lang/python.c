// SPDX-License-Identifier: Apache-2.0
/* Generates CPython's walker, for its frames and the labels of the pyroprof_labels package. */
#include "model/arch.h"
#include "sandbox/lang/python_state.h"

#define FLAG_BYTES (1 << 27)
#define FLAG_TEXT (1 << 28)
#define RELEASE_LEVEL(number) ((number) >> 4 & 0xf)
#define CANDIDATE_LEVEL 0xc
#define OWNED_BY_GENERATOR 1

/* Indexes of words in the table of offsets that _asyncio has from 3.14. */
#define ASYNCIO_TASK_NODE 6
#define ASYNCIO_INTERPRETER_LIST 8
#define ASYNCIO_THREAD_LOOP 10
#define ASYNCIO_THREAD_LIST 12

#define LABELS_MAGIC "\x7fpplab1"
#define LABELS_MAX 4096
#define VARS_LEVELS 3 /* two variables share 15 bits of hash once in 32,768 */
#define VARS_FANOUT 32

/* For frames, in slots that the searches for the state and its labels have finished with. */
enum {
	LAST_CODE = FIRST_LEVEL,
	INSTRUCTION,
	OWNER,
	NAME,
	LINES,
	COROUTINE,
	FILE_NAME = INSTRUCTION,
	FUTURE = THREAD, /* from 3.14, where the search for the next state does not need that */
};

static const struct python_row {
	uint16_t version, free_threaded;
	struct python_offsets at;
	struct python_offsets published; /* each field's offset in _Py_DebugOffsets, or 0 */
} rows[] = {
#include "lang/python/offsets.inc"
};

/* Before 3.11 no symbol holds the version, so the first of these functions to exist gives it. */
static const struct {
	const char *function;
	uint16_t version;
} first_appeared[] = {
	{ "Py_NewRef", 310 },	     { "PyFrame_GetCode", 309 },    { "PyConfig_Read", 308 },
	{ "PyContextVar_New", 307 }, { "PyOS_FSPath", 306 },	    { "PyUnicode_New", 300 },
	{ "PyCapsule_New", 207 },    { "PyEval_EvalFrameEx", 200 },
};

static uint16_t find_version(struct walker_program *steps, bool *is_preview)
{
	uint64_t address = elf_file_variable(steps->elf, "Py_Version");
	struct reader bytes = elf_file_at(steps->elf, address);
	uint32_t number = reader_u32(&bytes);

	*is_preview = address && RELEASE_LEVEL(number) < CANDIDATE_LEVEL;
	if (address)
		return (number >> 24) * 100 + (number >> 16 & 0xff);
	for (size_t i = 0; i < ARRAY_SIZE(first_appeared); i++) {
		if (builder_function(steps->builder, first_appeared[i].function))
			return first_appeared[i].version;
	}
	return 0;
}

/* From 3.13, the runtime's state starts with a table of offsets, which is in the file. */
static bool find_row(struct reader table, uint16_t version, struct python_row *row)
{
	struct reader header = table;
	const char *cookie = reader_take(&header, 8);
	bool has_table = cookie && !memcmp(cookie, "xdebugpy", 8);
	uint16_t *ours = (uint16_t *)&row->at, *published = (uint16_t *)&row->published;
	bool free_threaded = has_table && reader_u64(&header) && reader_u64(&header);
	size_t i = 0;

	while (i < ARRAY_SIZE(rows) &&
	       (rows[i].version != version || rows[i].free_threaded != free_threaded))
		i++;
	if (i == ARRAY_SIZE(rows))
		return false;
	*row = rows[i];
	for (i = 0; has_table && i < sizeof(row->at) / sizeof(*ours); i++) {
		struct reader entry = reader_from(table, published[i]);

		if (published[i])
			ours[i] = reader_u64(&entry);
	}
	return true;
}

/* Before 3.7 the first interpreter is in a static variable, which only code shows if stripped. */
static uint64_t find_old_head(struct walker_program *steps)
{
	static const uint8_t load_result[] = { 0x48, 0x8b, 0x05 }; /* mov disp32(%rip), %rax */
	uint64_t function = builder_function(steps->builder, "PyInterpreterState_Head");
	uint64_t head = elf_file_variable(steps->elf, "interp_head");
	struct reader code = elf_file_at(steps->elf, function);
	const uint8_t *start = code.at, *load;

	load = head || code.left < 16 ? NULL : memmem(start, 16, load_result, sizeof(load_result));
	if (!load)
		return head;
	code = reader_from(code, load + sizeof(load_result) - start);
	head = (int32_t)reader_u32(&code);
	return head + function + (code.at - start);
}

static void copy_bytes(struct walker_program *steps, const struct python_offsets *of, uint16_t tag,
		       uint8_t object, uint64_t most)
{
	step_load(steps, SIZE, at(object, of->object_size));
	step_copy(steps, tag, at(object, of->bytes_data), SIZE, most);
}

static void copy_text(struct walker_program *steps, const struct python_offsets *of, uint16_t tag,
		      uint8_t object)
{
	uint32_t form = of->compact_bit | of->ascii_bit;

	if (!form) {
		copy_bytes(steps, of, tag, object, TEXT_MAX);
		return;
	}
	step_load(steps, SIZE, at(object, of->object_size));
	step_load_bits(steps, SLOT_SCRATCH, at(object, of->text_state), form);
	in_group(steps) {
		step_require_at_most(steps, at(SLOT_SCRATCH, -(int64_t)form), 0);
		step_copy(steps, tag, at(object, of->ascii_data), SIZE, TEXT_MAX);
	}
	in_group(steps) {
		step_require_at_most(steps, at(SLOT_SCRATCH, -(int64_t)of->compact_bit), 0);
		for (int power = 0; power < 3; power++) {
			in_group(steps) {
				step_require_bits(steps, at(object, of->text_state),
						  7ULL * of->kind_bit, of->kind_bit << power);
				step_set(steps, SIZE, indexed(0, SIZE, (int16_t)(1 << power), 0));
				step_copy(steps, tag + ENCODING_LATIN1 + power,
					  at(object, of->wide_data), SIZE, TEXT_MAX);
			}
		}
	}
}

static void require_type(struct walker_program *steps, const struct python_offsets *of,
			 uint8_t object, uint32_t flag)
{
	step_load(steps, SLOT_SCRATCH, at(object, of->object_type));
	step_require_bits(steps, at(SLOT_SCRATCH, of->type_flags), flag, flag);
}

/*
 * The names are hashed at every sample, since nothing cheaper identifies them. A freed code
 * object's address is soon reused, as are its strings'. Most of those have no cached hash, and
 * co_version repeats in a forked child and in a new interpreter.
 */
static void emit_code(struct walker_program *steps, const struct python_offsets *of)
{
	step_load(steps, NAME, at(CODE, of->code_name));
	step_load(steps, FILE_NAME, at(CODE, of->code_file));
	step_load(steps, LINES, at(CODE, of->code_lines));
	step_note_int(steps, TAG_FIRST_LINE, at(CODE, of->code_first_line));
	step_note(steps, TAG_IDENTITY, at(LINES, 0));
	copy_text(steps, of, TAG_NAME, NAME);
	copy_text(steps, of, TAG_FILE, FILE_NAME);
	step_once(steps);
	require_type(steps, of, NAME, of->compact_bit ? FLAG_TEXT : FLAG_BYTES);
	require_type(steps, of, LINES, FLAG_BYTES);
	step_note(steps, TAG_VALIDATED, at(0, 0));
	in_repeatable_group(steps) copy_bytes(steps, of, TAG_LINES, LINES, PYROPROF_MAX_COPY_SIZE);
}

static void emit_frame(struct walker_program *steps, const struct python_offsets *of)
{
	if (!of->code_bytecode) {
		step_note(steps, TAG_FRAME, at(INSTRUCTION, 0));
	} else if (!of->frame_copy) {
		step_note(steps, TAG_FRAME, indexed(INSTRUCTION, CODE, -1, -of->code_bytecode));
	} else {
		step_set(steps, OBJECT, at(CODE, of->code_bytecode));
		in_group(steps) {
			step_load_bits(steps, SIZE, at(FRAME, of->frame_copy), UINT32_MAX);
			step_load(steps, OBJECT, at(CODE, of->code_copies));
			step_load(steps, OBJECT, indexed(OBJECT, SIZE, 8, of->copies_array));
		}
		step_note(steps, TAG_FRAME, difference(INSTRUCTION, OBJECT));
	}
	/* Both frames hold their code, so within one sample an address is exact. */
	in_group(steps) {
		step_require_equal(steps, CODE, LAST_CODE);
		step_note(steps, TAG_SAME_FUNCTION, at(0, 0));
	}
	step_require_different(steps, CODE, LAST_CODE);
	step_set(steps, LAST_CODE, at(CODE, 0));
	in_repeatable_group(steps) emit_code(steps, of);
}

/* An evaluator call has one frame; from 3.11, a marked frame; from 3.12, a dummy entry frame. */
static void emit_frames(struct walker_program *steps, const struct python_row *row)
{
	const struct python_offsets *of = &row->at;

	step_set(steps, LAST_CODE, at(0, REFERENCE_TAGS)); /* which no CODE equals */
	in_list(steps, FRAME, of->frame_previous) {
		step_load_bits(steps, CODE, at(FRAME, of->frame_code), ~(uint64_t)REFERENCE_TAGS);
		step_load_bits(steps, INSTRUCTION, at(FRAME, of->frame_instr), UINT32_MAX);
		if (of->frame_owner)
			step_load_bits(steps, OWNER, at(FRAME, of->frame_owner), UINT8_MAX);
		in_group(steps) {
			if (of->entry_owner)
				step_require_at_most(steps, at(OWNER, 0), of->entry_owner - 1);
			emit_frame(steps, of);
		}
		in_group(steps) {
			if (!of->task_coroutine)
				continue;
			step_require_value(steps, OWNER, OWNED_BY_GENERATOR);
			step_load(steps, OBJECT, at(FUTURE, of->task_coroutine));
			step_require_at_most(steps,
					     indexed(FRAME, OBJECT, -1, -of->coroutine_frame), 0);
			step_note(steps, TAG_TASK_ROOT, at(0, 0));
		}
		if (of->frame_owner)
			step_require_at_most(steps, at(OWNER, -(of->entry_owner ?: 1)), 0);
		/* From 3.15, every stack ends in one more dummy frame. */
		if (row->version >= 315) {
			step_load(steps, SLOT_SCRATCH, at(FRAME, of->frame_previous));
			step_require_nonzero(steps, SLOT_SCRATCH);
		}
		step_note(steps, TAG_ENTRY, at(0, 0));
	}
}

/* Requires that OBJECT's type is the variable @name. */
static void require_exact_type(struct walker_program *steps, const struct python_offsets *of,
			       const char *name)
{
	int64_t type = (int64_t)elf_file_variable(steps->elf, name);

	step_load(steps, SLOT_SCRATCH, at(OBJECT, of->object_type));
	step_require_at_most(steps, indexed(SLOT_SCRATCH, SLOT_BASE, -1, -type), 0);
}

static void take_coroutine(struct walker_program *steps, const struct python_offsets *of)
{
	require_exact_type(steps, of, "PyCoro_Type");
	step_set(steps, COROUTINE, at(OBJECT, 0));
}

/* Between two tasks there may be plain futures, as of gather(). Of several awaiters, none is
 * chosen. */
static void find_awaiter(struct walker_program *steps, const struct python_offsets *of)
{
	step_set(steps, SIZE, at(0, 0));
	in_array(steps, SIZE, at(0, 1), 0) {
		step_set(steps, SIZE, at(0, 1));
		step_set(steps, NAME, at(FUTURE, 0));
		step_require_bits(steps, at(NAME, of->future_has_awaiters), UINT8_MAX, 0);
		step_load(steps, FUTURE, at(NAME, of->future_awaiter));
		step_load_bits(steps, SIZE, at(FUTURE, of->future_is_task), UINT8_MAX);
		step_require_nonzero(steps, SIZE);
		step_load(steps, OBJECT, at(FUTURE, of->task_coroutine));
		take_coroutine(steps, of);
		/* Only a group, and not an await or gather(), gives its child a method to call. */
		step_note(steps, TAG_AWAITER, at(0, 0));
		step_load(steps, OBJECT, at(NAME, of->object_size + FUTURE_CALLBACK * WORD_SIZE));
		require_exact_type(steps, of, "PyMethod_Type");
		step_note(steps, TAG_AWAITER_OF_GROUP, at(0, 0));
	}
}

/*
 * After the thread's frames, those of the tasks that await the running one. A suspended coroutine's
 * frame is a list of one. What it awaits is on top of its values; from 3.15, under a null.
 */
static void emit_frames_and_awaiters(struct walker_program *steps, const struct python_row *row)
{
	const struct python_offsets *of = &row->at;

	step_load(steps, FUTURE, at(THREAD, of->thread_loop + WORD_SIZE));
	step_set(steps, COROUTINE, at(0, 0));
	in_array(steps, COROUTINE, at(0, -1), 0) {
		emit_frames(steps, row);
		step_set(steps, OBJECT, at(COROUTINE, of->coroutine_frame));
		step_set(steps, COROUTINE, at(0, -1));
		in_group(steps) {
			step_load(steps, OBJECT, at(OBJECT, of->frame_top));
			step_load_bits(steps, OBJECT, at(OBJECT, row->version >= 315 ? -16 : -8),
				       ~(uint64_t)REFERENCE_TAGS);
			take_coroutine(steps, of);
		}
		in_group(steps) {
			step_require_value(steps, COROUTINE, UINT64_MAX);
			step_note(steps, TAG_AWAITER_END, at(0, 0));
			find_awaiter(steps, of);
		}
		step_set(steps, FRAME, at(COROUTINE, of->coroutine_frame));
	}
}

/* OBJECT is a node of the context's HAMT, with pairs: a variable and value, or NULL and a node. */
/* NOLINTNEXTLINE(misc-no-recursion): to VARS_LEVELS */
static void search_vars(struct walker_program *steps, const struct python_offsets *of,
			uint8_t level)
{
	struct reader magic = reader_of(LABELS_MAGIC, sizeof(LABELS_MAGIC));
	uint8_t pair = FIRST_LEVEL + 2 * level, end = pair + 1;

	step_load(steps, SIZE, at(OBJECT, of->object_size));
	step_require_at_most(steps, at(SIZE, 0), 2ULL * VARS_FANOUT);
	step_set(steps, pair, at(OBJECT, of->object_size + 16));
	step_set(steps, end, indexed(pair, SIZE, 8, 0));
	in_array(steps, pair, at(end, 0), 16) {
		step_load(steps, OBJECT, at(pair, 8));
		in_group(steps) {
			step_require_bits(steps, at(OBJECT, of->bytes_data), UINT64_MAX,
					  reader_u64(&magic));
			copy_bytes(steps, of, TAG_LABELS, OBJECT, LABELS_MAX);
		}
		if (level + 1 < VARS_LEVELS) {
			step_require_bits(steps, at(pair, 0), UINT64_MAX, 0);
			search_vars(steps, of, level + 1);
		}
	}
}

/* With many variables, the root is an array of nodes. Its type then has an item size of 0. */
static void emit_labels(struct walker_program *steps, const struct python_offsets *of)
{
	step_load(steps, CODE, at(LABELLED, of->thread_context));
	step_load(steps, CODE, at(CODE, of->context_vars));
	step_set(steps, CODE, at(CODE, of->vars_root));
	step_set(steps, FRAME, at(CODE, 8));
	in_group(steps) {
		step_load(steps, OBJECT, at(CODE, 0));
		step_load(steps, SLOT_SCRATCH, at(OBJECT, of->object_type));
		step_require_bits(steps, at(SLOT_SCRATCH, of->type_item_size), UINT64_MAX, 0);
		step_set(steps, CODE, at(OBJECT, of->vars_root));
		step_set(steps, FRAME, at(CODE, 8LL * VARS_FANOUT));
	}
	in_array(steps, CODE, at(FRAME, 0), 8) {
		step_load(steps, OBJECT, at(CODE, 0));
		search_vars(steps, of, 0);
	}
}

static void emit_thread(struct walker_program *steps, const struct python_row *row)
{
	const struct python_offsets *of = &row->at;

	if (of->thread_context) {
		in_group(steps)
			emit_labels(steps, of);
	}
	step_load(steps, FRAME, at(THREAD, of->thread_frame));
	if (row->version == 311 || row->version == 312)
		step_load(steps, FRAME, at(FRAME, of->cframe_frame));
	if (of->task_coroutine)
		emit_frames_and_awaiters(steps, row);
	else
		emit_frames(steps, row);
}

/* The module _asyncio may be in the interpreter's file, or in one of its own. */
static void set_dump(struct walker_program *steps, struct python_file file)
{
	struct reader table =
		elf_file_contents(elf_file_section(steps->elf, ".AsyncioDebug"), &(uint64_t){ 0 });
	uint64_t words[ASYNCIO_THREAD_LIST + 1] = { 0 };

	if (table.left >= sizeof(words))
		memcpy(words, table.at, sizeof(words));
	file.list.in_task = words[ASYNCIO_TASK_NODE];
	file.list.in_interpreter = words[ASYNCIO_INTERPRETER_LIST];
	file.list.thread_loop = words[ASYNCIO_THREAD_LOOP];
	file.list.in_thread = words[ASYNCIO_THREAD_LIST];
	if (file.version >= PYTHON_FIRST_DUMPED || file.list.in_task)
		steps_set_dump(steps, &file, sizeof(file));
}

void python_inspect(struct walker_program *steps)
{
	uint64_t evaluator = builder_function(steps->builder, "_PyEval_EvalFrameDefault")
				     ?: builder_function(steps->builder, "PyEval_EvalFrameEx");
	uint64_t state, head;
	uint16_t version;
	bool is_preview;
	struct python_row row;

	if (!evaluator) {
		set_dump(steps, (struct python_file){ 0 });
		return;
	}
	steps_set_evaluator(steps, evaluator);
	version = find_version(steps, &is_preview);
	state = elf_file_variable(steps->elf, "_PyRuntime");
	if (is_preview || builder_function(steps->builder, "_Py_PrintReferences") ||
	    !find_row(elf_file_at(steps->elf, state), version, &row)) {
		steps_give_up(steps,
			      "its frames have no Python names: this build of %u.%u is not known",
			      version / 100, version % 100);
		return;
	}
	head = state ? state + row.at.interpreters : find_old_head(steps);
	if (!head) {
		steps_give_up(steps, "its frames have no Python names: it lacks its symbol table");
		return;
	}
	steps->builder->info.runtime.version = version;
	set_dump(steps, (struct python_file){ head, version, row.free_threaded, .at = row.at });
	for_each_running_state(steps, &row.at, head) emit_thread(steps, &row);
}
