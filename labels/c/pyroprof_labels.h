/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Puts labels on the samples that pyroprof takes of this thread. There is nothing to link, and a
 * label costs a few stores whether or not a profiler is running. For C and C++, with gcc or clang.
 *
 *	void handle_order(void)
 *	{
 *		PYROPROF_LABEL("controller", "order");
 *		...
 *	}
 *
 * The texts are not copied, and must last as long as their label. Of two labels with one name, the
 * inner one holds. Labels belong to the thread, so pop them before a coroutine switch or a
 *longjmp().
 */
#ifndef PYROPROF_LABELS_H
#define PYROPROF_LABELS_H

#include <string.h>

struct pyroprof_label {
	const struct pyroprof_label *outer;
	const char *name;
	size_t name_size;
	const char *value;
	size_t value_size;
};

/* The profiler finds this by its mark, among the first values of a file's thread-local variables.
 */
struct pyroprof_thread {
	char mark[16];
	const struct pyroprof_label *volatile innermost;
};

/* NOLINTNEXTLINE(misc-definitions-in-headers): it is weak, so all of a program uses the first */
__attribute__((weak, visibility("hidden"))) __thread struct pyroprof_thread pyroprof_this_thread = {
	{ 'p', 'y', 'r', 'o', 'p', 'r', 'o', 'f', '-', 'l', 'a', 'b', 'e', 'l', 's', '1' }, NULL
};

/* @label stays where it is until it is popped. */
static inline void pyroprof_label_push(struct pyroprof_label *label, const char *name,
				       const char *value)
{
	label->outer = pyroprof_this_thread.innermost;
	label->name = name;
	label->name_size = strlen(name);
	label->value = value;
	label->value_size = strlen(value);
	/* A sample interrupts the thread as a signal would. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	pyroprof_this_thread.innermost = label;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* Pops @label, and any that were pushed after it. */
static inline void pyroprof_label_pop(const struct pyroprof_label *label)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	pyroprof_this_thread.innermost = label->outer;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

#define PYROPROF_JOIN_(left, right) left##right
#define PYROPROF_JOIN(left, right) PYROPROF_JOIN_(left, right)
#define PYROPROF_LABEL_AS(label, name, value)                                     \
	struct pyroprof_label label __attribute__((cleanup(pyroprof_label_pop))); \
	pyroprof_label_push(&(label), name, value)

/* A label that lasts to the end of the enclosing block. */
#define PYROPROF_LABEL(name, value) \
	PYROPROF_LABEL_AS(PYROPROF_JOIN(pyroprof_label_, __COUNTER__), name, value)

#endif
