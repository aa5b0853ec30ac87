// SPDX-License-Identifier: Apache-2.0
#include "unwind/go.h"

#define PROLOGUE_SIZE 16

static const struct special {
	const char *name;
	enum rule_kind kind;
	bool interrupted_caller, drops_goroutine, runs_callback;
} specials[] = {
	/* These three lack the top-frame flag before Go 1.17. */
	{ "runtime.goexit", .kind = RULE_ROOT },
	{ "runtime.mstart", .kind = RULE_ROOT },
	{ "runtime.rt0_go", .kind = RULE_ROOT },
	/* These never return to the stack that they were called on. */
	{ "runtime.mcall", .kind = RULE_ROOT },
	{ "gogo", .kind = RULE_ROOT },
	/* Go marks this one as a root, but the kernel's signal frame leads on. */
	{ "runtime.sigtramp", .kind = RULE_OFFSETS },
	{ "runtime.asyncPreempt", RULE_OFFSETS, .interrupted_caller = true },
	{ "runtime.sigpanic", RULE_OFFSETS, .interrupted_caller = true },
	{ "runtime.systemstack", .kind = RULE_GO_SYSTEMSTACK },
	{ "runtime.asmcgocall", .kind = RULE_GO_ASMCGOCALL },
	/* Its caller has no frame yet, as if it had been interrupted at its entry. */
	{ "runtime.morestack", RULE_GO_MORESTACK, .interrupted_caller = true },
	{ "runtime.cgocallback", .kind = RULE_GO_CGOCALLBACK },
	{ "runtime.cgocallbackg", RULE_OFFSETS, .runs_callback = true },
	{ "runtime.goschedImpl", RULE_OFFSETS, .drops_goroutine = true },
	{ "runtime.preemptPark", RULE_OFFSETS, .drops_goroutine = true },
};

static enum rule_kind kind_of(const struct go_function *function, struct rule *rule)
{
	for (const struct special *row = specials; row < specials + ARRAY_SIZE(specials); row++) {
		if (strcmp(function->name, row->name) != 0)
			continue;
		rule->interrupted_caller = row->interrupted_caller;
		rule->drops_goroutine = row->drops_goroutine;
		rule->runs_callback = row->runs_callback;
		/* A function's ABI wrapper has the same name, and an ordinary frame. */
		if (row->kind < RULE_GO_SYSTEMSTACK || function->switches_stack)
			return row->kind;
		rule->interrupted_caller = false;
	}
	if (function->is_top)
		return RULE_ROOT;
	return function->switches_stack && rule->framed ? RULE_FRAME_POINTER : RULE_OFFSETS;
}

enum rule_kind go_rule(const struct pclntab *table, const struct go_function *function,
		       uint64_t address, struct rule *rule)
{
	int32_t size = pclntab_frame_size(table, function, address), return_at;
	enum rule_kind kind;

	rule->framed = size > 0;
	kind = kind_of(function, rule);
	if (kind == RULE_ROOT)
		return kind;
	/* Nothing has been switched yet, and the frame pointer may still be the caller's. */
	if (address - function->start < PROLOGUE_SIZE && kind != RULE_GO_MORESTACK)
		kind = RULE_OFFSETS;
	if (size < 0 || size > INT32_MAX - WORD_SIZE)
		return RULE_NONE;
	/* On arm64 the return address is at the bottom of a frame, except in crosscall2. */
	return_at = HAS_LINK_REGISTER ? -size : -WORD_SIZE;
	if (size && !strcmp(function->name, "crosscall2"))
		return_at = -WORD_SIZE;
	if (return_at - WORD_SIZE < INT16_MIN)
		return RULE_FRAME_POINTER;
	rule->is_wrapper = kind == RULE_OFFSETS && pclntab_is_wrapper(table, function, address);
	rule->cfa_register = REGISTER_SP;
	rule->cfa_offset = HAS_LINK_REGISTER ? size : size + WORD_SIZE;
	rule->saved[SAVED_PC] = (int16_t)return_at;
	rule->saved[SAVED_FP] = (int16_t)(rule->framed ? return_at - WORD_SIZE : 0);
	return kind;
}
