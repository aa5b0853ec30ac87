// SPDX-License-Identifier: Apache-2.0
/* Go's table: a function that is found holds the address, and has its name in the table. */
#include "binary/pclntab.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of(data, size);
	uint64_t step = reader_u64(&input);
	struct go_function function;
	struct go_line lines[8];
	struct pclntab table = { 0 };

	if (!pclntab_open(&table, input, 0))
		return 0;
	table.funcdata = input;
	for (uint64_t i = 0, address = table.text; i < 64; i++, address += step) {
		if (!pclntab_find(&table, address, &function))
			continue;
		assert(function.start <= address && address < function.end);
		assert(lies_within(function.name, strlen(function.name), data, size));
		pclntab_frame_size(&table, &function, address);
		pclntab_first_inlined(&table, &function);
		for (size_t n = pclntab_lines(&table, address, lines, ARRAY_SIZE(lines)); n--;)
			assert(lies_within(lines[n].file, strlen(lines[n].file), data, size));
	}
	return 0;
}
