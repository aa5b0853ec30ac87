// SPDX-License-Identifier: Apache-2.0
/* Linked into pyroprof, it saves some of a program's unwind requests and dumps as tapes, in files
 * named tape-N. */
#include <stdio.h>

#include "base/procfs.h"
#include "dump_tape.h"
#include "lang/go/go.h"
#include "lang/jit/reader.h"
#include "tape.h"

#define WRAPPER(name) \
	typeof(name) wrap_##name __asm__("__wrap_" #name), real_##name __asm__("__real_" #name)
WRAPPER(remote_read);
WRAPPER(remote_uint);
WRAPPER(jit_read_new);
WRAPPER(process_memory_read);
WRAPPER(go_place_at);
WRAPPER(dump_read);
WRAPPER(runtime_row);

#define ONE_IN 8

static __thread FILE *out;
static __thread bool is_in_cache; /* whose own reads of pages are not on the tape */

bool wrap_remote_read(struct remote *remote, void *to, uint64_t from, size_t size)
{
	bool done;

	is_in_cache = true;
	done = real_remote_read(remote, to, from, size);
	is_in_cache = false;
	if (out)
		fputc(done, out);
	if (out && done)
		fwrite(to, 1, size, out);
	return done;
}

uint64_t wrap_remote_uint(struct remote *remote, uint64_t from, size_t size)
{
	uint64_t value;

	is_in_cache = true;
	value = real_remote_uint(remote, from, size);
	is_in_cache = false;
	if (out)
		fwrite(&value, 1, size, out);
	return value;
}

static void save(const struct jit *real, unsigned int number)
{
	struct jit jit = { .code_map = real->code_map };
	struct unwind_request request = { .sample = real->requests.at[0]->sample,
					  .exact = real->requests.at[0]->exact };
	struct tape tape = {
		.exact = request.exact,
		.layout_size = jit.code_map.offsets.len,
		.compiled_size = jit.code_map.code.len * sizeof(struct address_range),
		.builtins_size = jit.code_map.builtins.len * sizeof(struct address_range),
		.stack_size = request.sample.stack_size = MIN(request.sample.stack_size, 2 * KIB),
		.base = jit.code_map.base,
		.stack_address = request.sample.stack_address,
		.registers = request.sample.registers,
	};
	char *path = xasprintf("tape-%u", number);

	process_memory_open(&jit.remote.memory, real->pid, real->pid);
	while (runtime_of(tape.language) != jit.code_map.runtime)
		tape.language++;
	out = fopen(path, "we");
	fwrite(&tape, sizeof(tape), 1, out);
	fwrite(jit.code_map.offsets.at, 1, tape.layout_size, out);
	fwrite(jit.code_map.code.at, 1, tape.compiled_size, out);
	fwrite(jit.code_map.builtins.at, 1, tape.builtins_size, out);
	fwrite(request.sample.stack, 1, tape.stack_size, out);
	tape_play(&jit, &request);
	fclose(out);
	out = NULL;
	remote_forget(&jit.remote);
	process_memory_close(&jit.remote.memory);
	jit_forget(&jit);
	vec_free(&request.jit_frames);
	free(path);
}

struct jit_read *wrap_jit_read_new(struct jit *jit, uint64_t serial)
{
	static unsigned int count;

	if (jit->requests.len && jit->code_map.runtime != &perf_map_runtime &&
	    ++count % ONE_IN == 0)
		save(jit, count / ONE_IN);
	return real_jit_read_new(jit, serial);
}

size_t wrap_process_memory_read(const struct process_memory *memory, void *to, uint64_t from,
				size_t size, bool *was_swapped)
{
	uint32_t done = real_process_memory_read(memory, to, from, size, was_swapped);

	if (out && !is_in_cache) {
		fwrite(&done, sizeof(done), 1, out);
		fwrite(to, 1, done, out);
	}
	return done;
}

struct go_place wrap_go_place_at(struct go_state *go, uint64_t address)
{
	struct go_place place = real_go_place_at(go, address);

	if (out)
		fwrite(&place, sizeof(place), 1, out);
	return place;
}

/* The perf source has no wall profile, so Python is dumped as if it had goroutines. */
const struct runtime *wrap_runtime_row(uint32_t language)
{
	static struct dump_ops ops;
	static const struct runtime python = { .dump = &ops };

	if (real_runtime_row(language) != &python_runtime)
		return real_runtime_row(language);
	ops = *python_runtime.dump;
	ops.types |= TYPE_BIT(TYPE_GOROUTINE);
	return &python;
}

/* Each tape takes the place of the one before. */
void wrap_dump_read(struct dump *real)
{
	const struct file_tables *tables = real->files->tables;
	const struct dump_tape tape = { tables->info.runtime.dump_language, tables->dump.left,
					real->remote.memory.pid };
	struct dump dump = { .files = { *real->files }, .file_count = 1 };

	process_memory_open(&dump.remote.memory, real->remote.memory.pid, real->remote.memory.pid);
	dump_tape_prepare(&dump, tape.language);
	out = fopen("tape-dump", "we");
	fwrite(&tape, sizeof(tape), 1, out);
	fwrite(tables->dump.at, 1, tape.size, out);
	real_dump_read(&dump);
	fclose(out);
	out = NULL;
	dump.file_count = 0;
	dump_free(&dump);
}
