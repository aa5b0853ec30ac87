// SPDX-License-Identifier: Apache-2.0
/*
 * All that a sandbox reads of a binary: symbols, stubs, an allocator's code, a runtime's layout,
 * and places to probe.
 * Whatever it accepts gives an image that opens, with symbols that ascend and do not overlap,
 * and with walkers that the module would take.
 */
#include "binary/file_tables.h"
#include "fuzz.h"
#include "sandbox/jobs/jobs.h"
#include "walk_ops.h"

static void check_walkers(struct reader all)
{
	const struct pyroprof_step *steps = (const void *)all.at;
	size_t count = all.left / sizeof(*steps);

	for (size_t first = 0; first < count; first += PYROPROF_MAX_STEPS)
		assert(pp_walk_check(steps + first, MIN(count - first, PYROPROF_MAX_STEPS)));
}

static void check(struct tables_builder *builder)
{
	int fd = fuzz_file("", 0);
	const struct symbol *symbols;
	struct error error;
	struct file_tables *tables;
	uint32_t checksum;

	tables = builder_write(builder, fd, &checksum, &error) ? NULL : tables_open(fd);
	assert(tables);
	symbols = (const void *)tables->symbols.at;
	for (size_t i = 1; i < tables->symbols.left / sizeof(*symbols); i++) {
		assert(symbols[i].start > symbols[i - 1].start);
		assert(symbols[i].start - symbols[i - 1].start >= symbols[i - 1].size);
		assert(symbols[i].name < tables->symbol_names.left);
	}
	check_walkers(tables->walker);
	tables_release(tables);
}

static void find_probes(Elf *elf)
{
	static const struct probe_query queries[] = {
		{ .kind = KIND_USDT, .function = "shop:emit", .argument = { 2, WORD_SIZE, false } },
		{ .kind = KIND_UPROBE, .function = "emit" },
		{ .kind = KIND_EXCEPTIONS },
		{ .kind = KIND_ALLOC },
	};

	for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
		probe_list probes = { 0 };

		if (!probe_sites_find(elf, NULL, &queries[i], &probes, &(struct error){ "" }))
			assert(probes.len <= PYROPROF_MAX_PROBES);
		vec_free(&probes);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = fuzz_file(data, size);
	struct tables_builder builder = { 0 };
	struct error error;
	GElf_Ehdr header;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (elf_rawfile(elf, NULL) && gelf_getehdr(elf, &header) &&
	    !extract(elf, NULL, &builder, &error)) {
		check(&builder);
		find_probes(elf);
	}
	vec_free(&builder.symbols);
	arena_free(&builder.names);
	elf_end(elf);
	return 0;
}
