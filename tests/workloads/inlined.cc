// SPDX-License-Identifier: Apache-2.0
// A template and an inlined call. The test finds the lines by their comments.
#include "spin.h"

namespace shop
{
static inline __attribute__((always_inline)) void weigh()
{
	for (volatile int i = 0; i < 500000; i++) // the inlined loop
		;
}

template <typename T> struct Cart {
	FRAME static void total(T ms)
	{
		for (double end = cpu_ms() + ms; cpu_ms() < end;)
			weigh(); // the inlined call
	}
};
} // namespace shop

int main(int, char **argv)
{
	shop::Cart<double>::total(number(argv[1])); // the real call
	NO_TAIL_CALL();
}
