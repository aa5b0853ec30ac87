/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the items that a walker writes mean. The sandbox writes the walker, the module runs it, and
 * the daemon reads its items. They mean the same for every language.
 */
#pragma once

#include <uapi/pyroprof.h>

/* Every walker starts by setting SLOT_BASE and writing TAG_TABLES. The daemon fills in both. */
#define WALKER_PRELUDE 2

/* The encodings of a text. Its tag is NAME or FILE plus one of these. */
enum encoding {
	ENCODING_UTF8,
	ENCODING_LATIN1,
	ENCODING_UCS2,
	ENCODING_UCS4,
	ENCODING_COUNT
};

enum tag {
	TAG_TABLES = PYROPROF_ITEM_FIRST_OWN, /* the serial of the image that the walker is from */

	/* Frames come leaf first. A FRAME has its place in the code, and then a KEY follows. */
	TAG_FRAME,
	TAG_ENTRY, /* the frames since the last of these ran in one call of the evaluator */

	/* A function's description, around its KEY. */
	TAG_IDENTITY, /* only to be hashed */
	TAG_FIRST_LINE,
	TAG_NAME,
	TAG_FILE = TAG_NAME + ENCODING_COUNT,
	TAG_CLASS = TAG_FILE + ENCODING_COUNT,
	TAG_SINGLETON, /* the method is the class's own, and not its instances' */
	TAG_VALIDATED, /* it has been checked to be a function */
	TAG_LINE_INDEX,
	TAG_LINES,

	/* Of two labels with one name, the first holds. */
	TAG_LABEL_NAME,
	TAG_LABEL_VALUE,
	TAG_LABELS, /* a mark, and then names and values in turn, each with a NUL */
	TAG_SPAN, /* a trace id and a span id */
	TAG_ATTRIBUTES, /* OpenTelemetry's, whose names are in the process context */

	TAG_POSITION, /* replaces that of the last FRAME */

	TAG_FUNCTION_ID, /* for the runtime's own compiler, which reads it later */

	/* For unwind/go.h. A depth counts down from the top of the last stack that was given. */
	TAG_GOROUTINE_STACK, /* its bottom and its top */
	TAG_GOROUTINE_SP_PC,
	TAG_GOROUTINE_LINK_FP,
	TAG_SYSTEM_STACK,
	TAG_SYSTEM_SP,
	TAG_STACK_DEPTH,
	TAG_STACK_BYTES, /* from that depth up; as secret as a sample's own copy */
	TAG_CHAIN, /* the low half of the first link's address */
	TAG_CHAIN_LINK, /* a frame pointer and a return address */

	TAG_PRESUMED, /* the frames are another thread's if this one is in no evaluator */
};

#define TEXT_MAX 1024 /* bytes of a name or a file that are copied */
#define LABEL_COPY_MAX 256
