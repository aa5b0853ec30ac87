/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A profile as the output formats show it: each sample is a list of frames, root first, under its
 * process and, for a host, its service. Inlined calls are expanded, and addresses are dropped. One
 * thread at a time.
 */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "base/vec.h"
#include "report/output.h"
#include "report/roles.h"

enum frame_kind {
	FRAME_USER,
	FRAME_KERNEL,
	FRAME_PROCESS, /* or a service, or a thread */
	FRAME_MARKER,
};

/* A function, a process or a marker. Its strings have no control characters. */
struct view_frame {
	const char *name; /* never empty */
	const char *file, *source; /* "" if unknown */
	enum frame_kind kind;
	enum frame_role role; /* unset until attribute_role() is asked for it */
};

struct view_call {
	uint32_t frame; /* an index into view.frames */
	uint32_t line; /* in the frame's source; 0 if unknown */
	bool inlined;
};

struct view {
	const Pprof__Profile *message;
	const struct view_options *options;
	bool differential; /* some samples are a base's, negated */
	bool has_services;
	size_t type; /* the index of the chosen sample type */
	const char *type_name, *unit;
	VEC(struct view_frame) frames; /* grows with each view_load_stack() */
	VEC(struct view_call) stack; /* never empty once loaded */
	const char *kernel_thread; /* the name of the stack's, or NULL */

	/* Private. */
	struct arena arena;
	struct table frame_index, text_index;
	const char **texts; /* by string index */
	struct view_call **calls; /* by location index, outermost first */
};

/* The view borrows @message, which comes from profile_message(), and @options. */
void view_init(struct view *view, const Pprof__Profile *message, size_t type,
	       const struct view_options *options);
void view_uninit(struct view *view);

/* Fills view.stack with the frames of @sample. */
void view_load_stack(struct view *view, const Pprof__Sample *sample);

/* Returns the profile's string @index, printable and of bounded length. */
const char *view_text(struct view *view, int64_t index);

/* Returns the value of the sample's label @key as interned, printable text; or NULL. */
const char *view_label(struct view *view, const Pprof__Sample *sample, const char *key);

/* No format can draw a negative value, so it counts as 0. */
static inline int64_t view_value(const Pprof__Sample *sample, size_t type)
{
	return MAX(sample->value[type], 0);
}

/* Returns the value of a base's sample in a difference, made positive; otherwise 0. */
int64_t view_base_value(struct view *view, const Pprof__Sample *sample, size_t type);

/* The output formats. A failed write shows in ferror(). */
void top_write(FILE *out, struct view *view);
void top_write_json(FILE *out, struct view *view);
int folded_write(FILE *out, struct view *view, struct error *error);
int flamegraph_write(FILE *out, struct view *view, struct error *error);
