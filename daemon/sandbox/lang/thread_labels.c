// SPDX-License-Identifier: Apache-2.0
/* Generates the walker for request labels that any language keeps in a thread-local variable. */
#include "sandbox/lang/walker_program.h"

#define OWN_MAGIC "pyroprof-labels1"
#define OWN_MAX 3
#define CUSTOM_LABELS_MAX 64

#define SPAN_SIZE 24
#define RECORD_VALID 24
#define RECORD_ATTRIBUTES_SIZE 26
#define RECORD_ATTRIBUTES 28
#define ATTRIBUTES_MAX 2048

enum {
	CURSOR = SLOT_FIRST_OWN,
	END,
	SIZE,
};

static void copy_text(struct walker_program *steps, uint16_t tag, int64_t pointer, int64_t size)
{
	step_load(steps, SLOT_SCRATCH, at(CURSOR, pointer));
	step_load(steps, SIZE, at(CURSOR, size));
	step_copy(steps, tag, at(SLOT_SCRATCH, 0), SIZE, LABEL_COPY_MAX);
}

/* Reads our own list of labels, whose structs are in labels/c/pyroprof_labels.h. */
static void emit_list(struct walker_program *steps, uint64_t offset)
{
	if (!thread_local_find(steps, CURSOR, offset))
		return;
	step_load(steps, CURSOR, at(CURSOR, 0));
	in_list(steps, CURSOR, 0) {
		copy_text(steps, TAG_LABEL_NAME, 8, 16);
		copy_text(steps, TAG_LABEL_VALUE, 24, 32);
	}
}

/* Our variable starts with OWN_MAGIC, so it needs no symbol. Each linked library has its own. */
static void emit_own(struct walker_program *steps, const GElf_Phdr *locals)
{
	struct reader first = elf_file_at(steps->elf, locals->p_vaddr);
	size_t size = MIN(first.left, locals->p_filesz), mark_size = strlen(OWN_MAGIC), found = 0;

	for (size_t offset = 0; offset + mark_size <= size && found < OWN_MAX; offset += 8) {
		if (memcmp(first.at + offset, OWN_MAGIC, mark_size) != 0)
			continue;
		found++;
		in_group(steps)
			emit_list(steps, offset + mark_size);
	}
}

static bool load_local(struct walker_program *steps, const char *name)
{
	GElf_Sym symbol;

	if (!elf_file_symbol(steps->elf, name, &symbol) ||
	    GELF_ST_TYPE(symbol.st_info) != STT_TLS ||
	    !thread_local_find(steps, CURSOR, symbol.st_value))
		return false;
	step_load(steps, CURSOR, at(CURSOR, 0));
	return true;
}

static void emit_opentelemetry(struct walker_program *steps)
{
	if (!load_local(steps, "otel_thread_ctx_v1"))
		return;
	step_require_bits(steps, at(CURSOR, RECORD_VALID), UINT8_MAX, 1);
	step_copy(steps, TAG_SPAN, at(CURSOR, 0), 0, SPAN_SIZE);
	step_load_bits(steps, SIZE, at(CURSOR, RECORD_ATTRIBUTES_SIZE), UINT16_MAX);
	step_copy(steps, TAG_ATTRIBUTES, at(CURSOR, RECORD_ATTRIBUTES), SIZE, ATTRIBUTES_MAX);
}

/* Polar Signals' custom labels, whose strings have their length first. */
static void emit_custom(struct walker_program *steps)
{
	struct reader version =
		elf_file_at(steps->elf, elf_file_variable(steps->elf, "custom_labels_abi_version"));

	if (reader_u32(&version) != 1 || !load_local(steps, "custom_labels_current_set"))
		return;
	step_load(steps, END, at(CURSOR, 8));
	step_load(steps, CURSOR, at(CURSOR, 0));
	step_require_at_most(steps, at(END, 0), CUSTOM_LABELS_MAX);
	step_set(steps, END, indexed(CURSOR, END, 32, 0));
	in_array(steps, CURSOR, at(END, 0), 32) {
		copy_text(steps, TAG_LABEL_NAME, 8, 0);
		copy_text(steps, TAG_LABEL_VALUE, 24, 16);
	}
}

void thread_labels_inspect(struct walker_program *steps)
{
	GElf_Phdr locals;

	if (!elf_file_segment(steps->elf, PT_TLS, &locals))
		return;
	emit_own(steps, &locals);
	in_group(steps)
		emit_opentelemetry(steps);
	in_group(steps)
		emit_custom(steps);
}
