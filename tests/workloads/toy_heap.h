/* SPDX-License-Identifier: Apache-2.0 */
/* An allocator whose entries and return are at known places, and that only hands back a number. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "source/control.h"
#include "source/event_types.h"

#ifdef __aarch64__
#define TOY_RESULT "mov x0, x1"
#else
#define TOY_RESULT "mov %rsi, %rax"
#endif

__asm__(".text; .balign 4; toy_allocate: " TOY_RESULT "; toy_return: ret; toy_free: nop; ret");

uintptr_t toy_allocate(size_t size, uintptr_t block);
void toy_return(void);
void toy_free(uintptr_t block);
extern const char toy_file_start[] __asm__("__executable_start");

static inline int add_own_probes(struct control *control, int trigger, uint32_t id,
				 const void *probes, size_t size)
{
	int opened = open("/proc/self/exe", O_RDONLY), result;

	/* Far from the numbers that a fuzzer tries with wild offsets. */
	int file = fcntl(opened, F_DUPFD, 900);

	close(opened);
	result = control_add_probes(control, trigger, id, file, probes, size);
	close(file);
	return result;
}

/* Makes each call of toy_allocate() an event of @trigger, weighed by @size. */
static inline int probe_toy_calls(struct control *control, int trigger, uint32_t id,
				  struct pyroprof_operand size)
{
	const struct pyroprof_user_probe probe = {
		(uintptr_t)toy_allocate - (uintptr_t)toy_file_start, 0, size
	};

	return add_own_probes(control, trigger, id, &probe, sizeof(probe));
}

static inline int probe_toy_heap(struct control *control, uint32_t id, enum pyroprof_role entry)
{
	const struct pyroprof_probe probes[] = {
		{ (uintptr_t)toy_free - (uintptr_t)toy_file_start, PYROPROF_ROLE_FREE },
		{ (uintptr_t)toy_return - (uintptr_t)toy_file_start, PYROPROF_ROLE_RETURN },
		{ (uintptr_t)toy_allocate - (uintptr_t)toy_file_start, entry },
	};

	return add_own_probes(control, NO_TRIGGER, id, probes, sizeof(probes));
}
