// SPDX-License-Identifier: Apache-2.0
/* Reads V8's post-mortem metadata from a file, and writes its walker. Sandbox only. */
#include <fnmatch.h>

#include "lang/v8/v8.h"
#include "sandbox/elf/address_sort.h"
#include "sandbox/lang/walker_program.h"

#define OLDEST 1002 /* Node.js 18's */
#define NEWEST 1406 /* Node.js 26's */
#define BUILTINS_LEAST (512 * KIB)
#define OPERAND_SCALES 3
#define UNCOMPRESSED_DATA_AT 16

#define AT(member) offsetof(struct v8_offsets, member)

enum {
	FRAME = SLOT_FIRST_OWN,
	FUNCTION,
	SHARED,
	SCRIPT,
};

/* A symbol's name ends in the member's type, which varies between versions. */
static const struct {
	const char *pattern;
	size_t member;
} rows[] = {
	{ "class_Map__instance_type__*", AT(map_type) },
	{ "FirstNonstringType", AT(first_nonstring) },
	{ "type_JSFunction__*", AT(type_function) },
	{ "type_SharedFunctionInfo__*", AT(type_shared) },
	{ "type_Script__*", AT(type_script) },
	{ "type_DebugInfo__*", AT(type_debug_info) },
	{ "type_ScopeInfo__*", AT(type_scope) },
	{ "type_BytecodeArray__*", AT(type_bytecode) },
	{ "type_InterpreterData__*", AT(type_interpreter_data) },
	{ "type_Code__*", AT(type_code) },
	{ "type_InstructionStream__*", AT(type_stream) },
	{ "class_JSFunction__shared__*", AT(function_shared) },
	{ "class_SharedFunctionInfo__name_or_scope_info__*", AT(shared_name) },
	{ "class_SharedFunctionInfo__script_*", AT(shared_script) },
	{ "class_SharedFunctionInfo__flags__*", AT(shared_flags) },
	{ "class_Script__source__*", AT(script_source) },
	{ "class_Script__name__*", AT(script_name) },
	{ "class_Script__line_ends__*", AT(script_line_ends) },
	{ "scopeinfo_idx_first_vars", AT(scope_first_local) },
	{ "class_BytecodeArray__data__*", AT(bytecode_data) },
	{ "class_Code__instruction_start__*", AT(code_start) },
	{ "class_Code__instruction_size__*", AT(code_size) },
	{ "class_Code__flags__*", AT(code_flags) },
	{ "CodeKindBaseline", AT(kind_baseline) },
	{ "DeoptimizationDataLiteralArrayIndex", AT(data_literals) },
	{ "DeoptimizationDataSharedFunctionInfoIndex", AT(data_shared) },
	{ "DeoptimizationDataWrappedSharedFunctionInfoIndex", AT(data_wrapped_shared) },
	{ "DeoptimizationDataInliningPositionsIndex", AT(data_inlined) },
	{ "frametype_WasmFrame", AT(frame_wasm) },
};

struct metadata_reader {
	Elf *elf;
	struct v8_offsets *offsets;
};

/* A variable whose value is zero has no bytes in the file, and reads as 0. */
static int32_t value_at(Elf *elf, uint64_t address)
{
	struct reader bytes = elf_file_at(elf, address);

	return address ? (int32_t)reader_u32(&bytes) : 0;
}

static bool take_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
	const struct metadata_reader *reading = context;

	for (size_t i = 0; starts_with(name, "v8dbg_") && i < ARRAY_SIZE(rows); i++) {
		int32_t *member = (int32_t *)((char *)reading->offsets + rows[i].member);

		if (!fnmatch(rows[i].pattern, name + strlen("v8dbg_"), 0))
			*member = value_at(reading->elf, symbol->st_value);
	}
	return false;
}

static void fill_gaps(struct v8_offsets *at)
{
	bool trusted = at->version >= 1203; /* from 12.3, code and bytecode have other fields */

	at->bytecode_positions = trusted ? 24 : 32;
	at->code_data = trusted ? 8 : 16;
	at->code_positions = at->code_data + WORD_SIZE;
	at->code_start = at->code_start ?: 40;
	at->code_flags = at->code_flags ?: 48;
	at->code_size = at->code_size ?: at->version < 1104 ? 56 : 52;
	at->data_literals = at->data_literals ?: 2;
	at->data_shared = at->data_wrapped_shared ?: at->data_shared ?: 6;
	at->data_inlined = at->data_inlined ?: 7;
	/* Other code kinds have been added and removed both before and after REGEXP. */
	at->kind_regexp = at->version < 1400 ? 3 : at->kind_baseline - 7;
	/* Before V8 11, the metadata gives the header's size rounded up. */
	if (at->version < 1100)
		at->bytecode_data = 54;
}

/* A stripped file does not name the builtins, but they are its one long range with no FDE. */
static struct extent find_builtins(const struct tables_builder *builder,
				   struct address_range *addresses)
{
	VEC(struct builder_symbol) covered = { 0 };
	struct extent best = { 0, BUILTINS_LEAST };

	vec_for_each(entry, &builder->symbols) {
		if (entry->rank == RANK_NAMELESS)
			vec_push(&covered, *entry);
	}
	vec_sort_by_start(&covered);
	for (size_t i = 1; i < covered.len; i++) {
		uint64_t from = covered.at[i - 1].start + covered.at[i - 1].size;
		const struct segment *segment = builder_segment(builder, from);

		if (covered.at[i].start > from + best.size && segment &&
		    segment == builder_segment(builder, covered.at[i].start)) {
			*addresses = (struct address_range){ from, covered.at[i].start };
			best = (struct extent){ from - segment->address + segment->offset,
						covered.at[i].start - from };
		}
	}
	vec_free(&covered);
	return best;
}

/* A closure may be freed within a millisecond, so the walker notes each frame's function. */
static void emit_walker(struct walker_program *steps, const struct v8_offsets *offsets)
{
	step_load_register(steps, FRAME, REGISTER_FP);
	in_list(steps, FRAME, 0) {
		in_group(steps) {
			step_require_bits(steps, at(FRAME, -WORD_SIZE), 7, 1);
			step_require_bits(steps, at(FRAME, -2 * (int64_t)WORD_SIZE), 7, 1);
			step_load(steps, FUNCTION, at(FRAME, -2 * (int64_t)WORD_SIZE));
			step_load(steps, SHARED, at(FUNCTION, offsets->function_shared - 1));
			step_load(steps, SCRIPT, at(SHARED, offsets->shared_script - 1));
			step_load_bits(steps, SCRIPT, at(SCRIPT, offsets->script_line_ends + 11),
				       UINT32_MAX);
			step_note(steps, TAG_FRAME, at(FRAME, 0));
			step_note_int(steps, TAG_FUNCTION_ID,
				      at(SHARED, offsets->shared_flags + 3));
			step_note(steps, TAG_FUNCTION_ID, at(SCRIPT, 0));
			step_copy(steps, TAG_FUNCTION_ID,
				  at(FUNCTION, offsets->function_shared - 1), 0, WORD_SIZE);
		}
		/* Stop if the next frame pointer is not above this one. */
		step_load(steps, SLOT_SCRATCH, at(FRAME, 0));
		step_require_order(steps, SLOT_SCRATCH, FRAME);
		step_set(steps, FRAME, at(0, 0));
	}
}

void v8_inspect(struct walker_program *steps)
{
	Elf *elf = steps->elf;
	struct v8_offsets offsets = { 0 };
	int32_t major, minor;
	GElf_Sym sizes;

	if (!elf_file_variable(elf, "v8dbg_HeapObjectTag"))
		return;
	major = value_at(elf, elf_file_variable(elf, "_ZN2v88internal7Version6major_E"));
	minor = value_at(elf, elf_file_variable(elf, "_ZN2v88internal7Version6minor_E"));
	offsets.version = 100 * major + minor;
	elf_file_each_symbol(elf, take_symbol, &(struct metadata_reader){ elf, &offsets });
	if (offsets.version < OLDEST || offsets.version > NEWEST ||
	    value_at(elf, elf_file_variable(elf, "v8dbg_class_FixedArray__data__uintptr_t")) !=
		    UNCOMPRESSED_DATA_AT) {
		steps_give_up(
			steps,
			"its frames have no JavaScript names: this build of V8 %d.%d is not known",
			major, minor);
		return;
	}
	fill_gaps(&offsets);
	if (elf_file_symbol(elf, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE",
			    &sizes)) {
		offsets.bytecode_sizes = sizes.st_value;
		offsets.bytecode_count = sizes.st_size / OPERAND_SCALES;
	}
	steps->builder->info.runtime.builtins = find_builtins(steps->builder, &offsets.builtins);
	steps_set_offsets(steps, &offsets, sizeof(offsets));
	emit_walker(steps, &offsets);
}
