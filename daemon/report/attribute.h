/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Picks the frame of a stack that a table names: the nearest one of the application, and not the
 * scheduler, the allocator or the interpreter's own code. It belongs to the view's thread.
 */
#pragma once

#include "report/view.h"

/*
 * Returns the index in view.stack of the frame to name, for the stack that view_load_stack() last
 * loaded. A stack with no frame of the application, such as a kernel thread's, gives the nearest
 * frame of its best role. With the option @leaf, it is always the last frame.
 */
size_t attribute_stack(struct view *view);

/* Returns the index of the frame below @named that best says what it was doing, or else @named. */
size_t attribute_callee(struct view *view, size_t named);

/* The role of view.frames.at[@frame]. */
enum frame_role attribute_role(struct view *view, uint32_t frame);
