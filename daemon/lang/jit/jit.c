// SPDX-License-Identifier: Apache-2.0
#include "lang/jit/jit.h"

/* For this long after an epoch changes, freed code may still look intact to earlier samples. */
#define SETTLED_NS NS_PER_SEC
#define FIRST_BLOCK (64 * KIB)

struct validity jit_validity_now(const struct jit *jit)
{
	return (struct validity){ now_ns(), jit->now };
}

bool jit_is_fresh(const struct jit *jit, const struct unwind_request *request,
		  const struct validity *validity)
{
	return validity->last == jit->now ||
	       (validity->last >= jit->stable_since + SETTLED_NS &&
		validity->last + JIT_FRESH_NS >= request->time + jit->lag);
}

bool jit_existed_at_sample(const struct jit *jit, const struct unwind_request *request,
			   const struct validity *validity)
{
	return MIN(jit->stable_since, validity->first) <= request->time;
}

void *jit_alloc(struct jit *jit, size_t size)
{
	jit->size = MAX(jit->size, FIRST_BLOCK) + size;
	return arena_alloc(&jit->arena, size);
}

void jit_keep(struct jit *jit, unsigned int table, void *entry)
{
	size_t before = jit->tables[table].cap;

	table_put(&jit->tables[table], entry, sizeof(uint64_t), entry);
	jit->size += (jit->tables[table].cap - before) * sizeof(struct table_slot);
}

void *jit_find(const struct jit *jit, unsigned int table, uint64_t key)
{
	return table_get(&jit->tables[table], &key, sizeof(key));
}

const struct method *jit_method(struct jit *jit, const char *name, const char *file,
				int32_t first_line)
{
	struct method *method = jit_alloc(jit, method_size(name, file));

	method_init(method, jit->code_map.runtime, name, file, first_line);
	return method;
}

void jit_forget(struct jit *jit)
{
	for (size_t i = 0; i < JIT_TABLES; i++)
		table_free(&jit->tables[i]);
	arena_free(&jit->arena);
	jit->state = NULL;
	jit->size = jit->covers_until = 0;
}

bool jit_is_over_budget(const struct jit *jit)
{
	return jit_missed(jit) || jit->size > JIT_CACHES_MAX + JIT_CACHES_MAX / 4 ||
	       now_ns() > jit->deadline;
}

static int compare_range(const void *key, const void *entry)
{
	const struct address_range *range = entry;
	uint64_t address = *(const uint64_t *)key;

	return address >= range->end ? -1 : address < range->start;
}

bool jit_has_code(const struct jit *jit, uint64_t pc)
{
	const struct code_map *code_map = &jit->code_map;

	return code_map->code.len && bsearch(&pc, code_map->code.at, code_map->code.len,
					     sizeof(struct address_range), compare_range);
}

char *jit_string(struct jit *jit, uint64_t address, char *text, size_t size)
{
	size_t length = 0;

	while (length + 1 < size && (text[length] = (char)jit_byte(jit, address + length)))
		length++;
	text[length] = '\0';
	return text;
}

void jit_free(struct jit *jit)
{
	if (!jit)
		return;
	jit_forget(jit);
	code_map_free(&jit->code_map);
	remote_close(&jit->remote);
	remote_forget(&jit->epoch_pages);
	vec_for_each(request, &jit->requests)
		unwind_request_release(*request);
	vec_free(&jit->requests);
	free(jit);
}

struct frame_state jit_first_frame_state(const struct unwind_request *request)
{
	const uint64_t *values = request->sample.registers.value;

	return (struct frame_state){ values[REGISTER_PC], values[REGISTER_SP], values[REGISTER_FP],
				     request->exact };
}

enum walk_end jit_return_to_native(struct unwind_request *request, struct frame_state regs)
{
	request->caller = (struct registers){ 0 };
	register_write(&request->caller, REGISTER_PC, regs.pc);
	register_write(&request->caller, REGISTER_SP, regs.sp);
	register_write(&request->caller, REGISTER_FP, regs.fp);
	return END_ONWARD;
}

bool jit_step_by_frame_pointer(const struct unwind_request *request, struct frame_state *regs)
{
	uint64_t fp = regs->fp, pc = plain_address(jit_stack_word(request, fp + WORD_SIZE));

	if (!pc || fp % WORD_SIZE || fp < regs->sp)
		return false;
	*regs = (struct frame_state){ pc, fp + 2 * (uint64_t)WORD_SIZE, jit_stack_word(request, fp),
				      false };
	return true;
}

void unwind_request_release(struct unwind_request *request)
{
	if (!request || --request->holders)
		return;
	vec_free(&request->jit_frames);
	vec_free(&request->frames);
	free(request);
}
