// SPDX-License-Identifier: Apache-2.0
/* Prints the size and flow of the instruction at each offset that it reads, in the given file. */
#include <fcntl.h>
#include <stdio.h>

#include "binary/instruction.h"

int main(int argc, char **argv)
{
	size_t size, offset;
	void *bytes = map_file(open(argv[argc - 1], O_RDONLY), &size);

	while (scanf("%zx", &offset) == 1) {
		struct instruction one = flow_decode(reader_from(reader_of(bytes, size), offset));
		bool leads = one.flow == FLOW_JUMP || one.flow == FLOW_BRANCH;

		printf("%zu %d %zx\n", one.size, one.flow == FLOW_RETURN,
		       leads ? offset + one.target : 0);
	}
	return 0;
}
