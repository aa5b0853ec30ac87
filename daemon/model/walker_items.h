/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The tags of the items that walkers write, which mean the same for every language. A sandbox
 * generates a walker, the module runs it, and the daemon reads its items. Any thread.
 */
#pragma once

#include <uapi/pyroprof.h>

/*
 * A walker's first two steps set SLOT_BASE and write TAG_TABLES. The daemon fills in both. A file
 * with too many steps for one walker has another from step PYROPROF_MAX_STEPS, and so on.
 */
#define WALKER_PRELUDE 2

/* The encodings of a string. Its tag is TAG_NAME or TAG_FILE plus one of these. */
enum encoding {
	ENCODING_UTF8,
	ENCODING_LATIN1,
	ENCODING_UCS2,
	ENCODING_UCS4,
	ENCODING_COUNT
};

enum tag {
	TAG_TABLES = PYROPROF_ITEM_FIRST_OWN, /* the serial of the tables that hold the walker */

	/* Frames come leaf first. TAG_FRAME has a bytecode position, and a KEY item follows. */
	TAG_FRAME,
	TAG_ENTRY, /* the frames since the last TAG_ENTRY ran in one call of the evaluator */

	/* These describe a function, and come before and after its KEY item. */
	TAG_IDENTITY, /* serves only as input to the key's hash */
	TAG_FIRST_LINE,
	TAG_NAME,
	TAG_FILE = TAG_NAME + ENCODING_COUNT,
	TAG_CLASS = TAG_FILE + ENCODING_COUNT,
	TAG_SINGLETON, /* a class method, and not an instance method */
	TAG_KIND, /* the language's own number; unless 0, the name or the file may be absent */
	TAG_VALIDATED, /* the walker has checked that the object is a function */
	TAG_LINE_INDEX,
	TAG_LINES,

	/* Request labels. Of two with the same name, the first wins. */
	TAG_LABEL_NAME,
	TAG_LABEL_VALUE,
	TAG_LABELS, /* a magic number, and then names and values in turn, each with a NUL */
	TAG_SPAN, /* a trace id and a span id */
	TAG_ATTRIBUTES, /* OpenTelemetry's, whose names are in the process context */

	TAG_POSITION, /* replaces the position of the last TAG_FRAME */

	TAG_FUNCTION_ID, /* identifies a frame's function to the JIT reader, which runs later */

	/* For unwind/go.h. A depth counts down from the top of the last stack that was given. */
	TAG_GOROUTINE_STACK, /* the stack's bottom and top */
	TAG_GOROUTINE_SP_PC,
	TAG_GOROUTINE_LINK_FP,
	TAG_SYSTEM_STACK,
	TAG_SYSTEM_SP,
	TAG_STACK_DEPTH,
	TAG_STACK_BYTES, /* from that depth up; as secret as a sample's own copy */
	TAG_CHAIN, /* the low half of the first link's address */
	TAG_CHAIN_LINK, /* a frame pointer and a return address */

	TAG_PRESUMED, /* the frames are valid only if the thread is in the evaluator */

	/* In place of a KEY item: the frame has the function of the one before. */
	TAG_SAME_FUNCTION,
	TAG_SAME_FRAME, /* in place of a TAG_FRAME and its KEY: the frame before, again */

	TAG_EVALUATOR_SP, /* the low half of the innermost evaluator's stack pointer */

	/* These describe a function too. See struct call_site. */
	TAG_CALL_CODE,
	TAG_CALL_POSITION,
	TAG_CALL_NAMES,

	/* Before the first frame. A register that points into this bytecode has its position. */
	TAG_CODE_START, /* the low half of its address */
	TAG_CODE_SIZE,

	/*
	 * The last frame is the first of a running task. Later come the frames of the task that
	 * awaits it, outermost first and between the next two tags, then of the one that awaits
	 * that, and so on.
	 */
	TAG_TASK_ROOT,
	TAG_AWAITER,
	TAG_AWAITER_END,
	TAG_AWAITER_OF_GROUP, /* it started the last task in a group, and may not be waiting yet */

	/* For Erlang. The two addresses are low halves, and TAG_STACK_BYTES follows them. */
	TAG_SCHEDULER, /* the thread is a scheduler, and is on its own stack */
	TAG_PROCESS_STACK_START,
	TAG_PROCESS_STACK_SAVED,
};

#define TEXT_MAX 1024 /* the most bytes that are copied of a function's name or file */
#define LABEL_COPY_MAX 256
