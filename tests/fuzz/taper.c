// SPDX-License-Identifier: Apache-2.0
/* Linked into pyroprof, it saves some of a test program's trips as tapes, in files named tape-N. */
#include <stdio.h>

#include "base/procfs.h"
#include "lang/jit/reader.h"
#include "tape.h"

#define WRAPPER(name) \
	typeof(name) wrap_##name __asm__("__wrap_" #name), real_##name __asm__("__real_" #name)
WRAPPER(remote_read);
WRAPPER(remote_uint);
WRAPPER(jit_read_new);

#define ONE_IN 8

static __thread FILE *out;

bool wrap_remote_read(struct remote *remote, void *to, uint64_t from, size_t size)
{
	bool done = real_remote_read(remote, to, from, size);

	if (out)
		fputc(done, out);
	if (out && done)
		fwrite(to, 1, size, out);
	return done;
}

uint64_t wrap_remote_uint(struct remote *remote, uint64_t from, size_t size)
{
	uint64_t value = real_remote_uint(remote, from, size);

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
