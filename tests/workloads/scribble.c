// SPDX-License-Identifier: Apache-2.0
/* For ctypes: fills an interpreter's frame with cycles and wild pointers, and never returns. */
#include <stdint.h>
#include <unistd.h>

#include "spin.h"

#define WORDS 10

void scribble(volatile uintptr_t *frame, int ms)
{
	static uintptr_t loop[64];
	uintptr_t kept[WORDS];
	unsigned int seed = 1;

	for (int i = 0; i < WORDS; i++)
		kept[i] = frame[i];
	for (int i = 0; i < 64; i++)
		loop[i] = (uintptr_t)loop;
	for (double end = cpu_ms() + ms; cpu_ms() < end; spin(3)) {
		for (int i = 0; i < WORDS; i++) {
			const uintptr_t values[] = {
				kept[i],
				kept[i],
				kept[i],
				(uintptr_t)frame,
				(uintptr_t)loop,
				UINTPTR_MAX - 4096,
				0xffffffff81000000,
				(uintptr_t)rand_r(&seed) << 16,
			};

			frame[i] = values[rand_r(&seed) % 8];
		}
	}
	_exit(0);
}
