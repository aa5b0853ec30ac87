// SPDX-License-Identifier: Apache-2.0
/*
 * named MS [COMMAND...]: works for MS in main > outer > HOT, and then executes COMMAND. Built with
 * -DHOT=NAME it tells one file from another. It also serves as a library.
 */
#include <unistd.h>

#include "spin.h"

#ifndef HOT
#define HOT hot
#endif

static SPINNER(HOT);

FRAME void outer(double ms)
{
	HOT(ms);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	outer(number(argv[1]));
	return argc > 2 ? execv(argv[2], argv + 2) : 0;
}
