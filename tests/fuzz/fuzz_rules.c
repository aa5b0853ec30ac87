// SPDX-License-Identifier: Apache-2.0
/*
 * Unwinds by any .eh_frame, over a stack of the same bytes: the walk ends, within its limit, and
 * each frame is in the mapping. The input starts with the section's address, and a pc.
 */
#include "fuzz.h"
#include "sandbox/elf/tables_builder.h"
#include "unwind/unwind.h"

#define CODE_SIZE (1 << 20)
#define STACK_WORDS 256

static struct file_tables *tables_of(struct reader table, uint64_t address)
{
	struct tables_builder builder = { .info = { .segment_count = 1,
						    .segments[0].size = CODE_SIZE } };
	int fd = fuzz_file("", 0);
	struct error error;
	uint32_t checksum;

	elf_version(EV_CURRENT);
	builder.parts[PART_EH_FRAME] = (struct builder_part){ table.at, table.left, address };
	return builder_write(&builder, fd, &checksum, &error) ? NULL : tables_open(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct rules *rules;
	static uint32_t serial;
	struct reader input = reader_of(data, size);
	uint64_t address = reader_u32(&input), pc = reader_u32(&input), stack[STACK_WORDS];
	struct binary binary = { .checked_at = UINT64_MAX, .newest = &binary.bare };
	struct sample sample = { .stack = (void *)stack, .stack_size = sizeof(stack) };
	frame_list frames = { 0 };
	struct walk walk = { .sample = &sample, .frames = &frames, .skips_jit = true };

	binary.bare = (struct file_version){ &binary, .tables = tables_of(input, address) };
	assert(binary.bare.tables);
	binary.bare.tables->serial = ++serial;
	walk.rules = rules = rules ?: rules_new();
	space_map(&walk.space, &(struct mapping){ 0, CODE_SIZE, .binary = &binary });
	for (size_t i = 0; i < STACK_WORDS; i++)
		stack[i] = i % 2 && size ? pc + data[i % size] : (i + 2) * WORD_SIZE;
	for (unsigned int i = 0; i < REGISTER_COUNT; i++)
		sample.registers.value[i] = i == REGISTER_PC ? pc : (uint64_t)i * WORD_SIZE;
	sample.registers.valid = UINT64_MAX;

	assert(unwind(&walk) != END_WAITING && frames.len <= MAX_USER_FRAMES);
	vec_for_each(frame, &frames)
		assert(frame->version == &binary.bare && frame->offset <= CODE_SIZE);
	vec_free(&frames);
	space_release(walk.space);
	tables_release(binary.bare.tables);
	return 0;
}
