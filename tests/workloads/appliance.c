// SPDX-License-Identifier: Apache-2.0
/* appliance MS: serves requests for MS of CPU. Releases differ in PARSE_MS. */
#include "spin.h"

#ifndef PARSE_MS
#define PARSE_MS 10
#endif

/* Not spin(), which would be an inlined function that has all the time as its own. */
#define STAGE(name)                                               \
	FRAME void name(double ms)                                \
	{                                                         \
		for (double end = cpu_ms() + ms; cpu_ms() < end;) \
			for (volatile int i = 0; i < 200000; i++) \
				;                                 \
	}

STAGE(parse)
STAGE(route)
STAGE(respond)

FRAME void serve(void)
{
	parse(PARSE_MS);
	route(25);
	respond(40);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	while (argc > 1 && cpu_ms() < number(argv[1]))
		serve();
	return 0;
}
