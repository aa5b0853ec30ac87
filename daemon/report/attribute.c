// SPDX-License-Identifier: Apache-2.0
#include "report/attribute.h"

enum frame_role attribute_role(struct view *view, uint32_t index)
{
	struct view_frame *frame = &view->frames.at[index];

	if (!frame->role)
		frame->role = frame->kind == FRAME_PROCESS
				      ? ROLE_MARKER
				      : role_of(frame->name, frame->file, frame->source);
	return frame->role;
}

static const char *name_at(const struct view *view, size_t index)
{
	return view->frames.at[view->stack.at[index].frame].name;
}

/* Right under [truncated], [unknown] stands for a whole user stack, and the kernel's says more. */
static enum frame_role role_at(struct view *view, size_t index)
{
	enum frame_role role = attribute_role(view, view->stack.at[index].frame);

	if (role == ROLE_SCRIPT && index &&
	    !strcmp(name_at(view, index - 1), PROFILE_FRAME_TRUNCATED) &&
	    !strcmp(name_at(view, index), PROFILE_FRAME_UNKNOWN))
		return ROLE_MARKER;
	return role;
}

/*
 * Returns the length of the stack without the inner workings of a primitive, which may have any
 * name, or none. What lies below a frame of the system is not that: it may be a signal handler.
 */
static size_t length_to_primitive(struct view *view)
{
	size_t length = view->stack.len;
	bool has_code = false;

	for (size_t i = view->stack.len; i--;) {
		enum frame_role role = role_at(view, i);

		if (role == ROLE_SCRIPT || (role == ROLE_SYSTEM && has_code))
			break;
		has_code = role != ROLE_PRIMITIVE && (has_code || role > ROLE_SYSTEM);
		if (role == ROLE_PRIMITIVE)
			length = i + 1;
	}
	return length;
}

size_t attribute_stack(struct view *view)
{
	enum frame_role best = ROLE_UNSET;
	size_t named = view->stack.len - 1;

	if (view->options->leaf)
		return named;
	for (size_t i = length_to_primitive(view); i-- && best != ROLE_SCRIPT;) {
		enum frame_role role = role_at(view, i);

		if (role > best) {
			best = role;
			named = i;
		}
	}
	return named;
}

size_t attribute_callee(struct view *view, size_t named)
{
	for (size_t i = named + 1; i < view->stack.len; i++) {
		enum frame_role role = role_at(view, i);

		if (role > ROLE_KERNEL && role != ROLE_INTERPRETER &&
		    !strstr(name_at(view, i), "+0x"))
			return i;
	}
	for (size_t i = view->stack.len - 1; i > named; i--) {
		if (role_at(view, i) > ROLE_SCHEDULER)
			return i;
	}
	return named;
}
