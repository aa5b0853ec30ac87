// SPDX-License-Identifier: Apache-2.0
#include "lang/merge_frames.h"

#define OWN_STACK_MIN (64 * KIB) /* no other frame of an interpreter is this large */

static bool is_evaluator(const struct file_version *interpreter, const struct frame *frame)
{
	const struct extent *parts = interpreter->tables->info.runtime.evaluator;

	for (size_t i = 0; frame->version == interpreter && i < EVALUATOR_PARTS; i++) {
		if (frame->offset - parts[i].offset < parts[i].size)
			return true;
	}
	return false;
}

/* Whether JIT code, and not the evaluator, may be running the innermost interpreter frame. */
static bool is_in_jit_code(const struct file_version *interpreter, const struct walk *walk)
{
	for (size_t i = walk->sample->kernel_depth; i < walk->frames->len; i++) {
		const struct frame *frame = &walk->frames->at[i];

		if (is_evaluator(interpreter, frame))
			return frame->offset == interpreter->tables->info.runtime.jit_place;
		if (frame_jit_runtime(frame) || frame_is_unknown_function(frame) ||
		    (!frame->version->script && file_version_is_jit(frame->version)))
			return true;
	}
	return false;
}

/* Also cuts the stack where a coroutine starts, since the frames above are of its first caller. */
static size_t count_evaluators(const struct walker_result *walked, const struct runtime *runtime,
			       const struct walk *walk, enum walk_end *end)
{
	frame_list *frames = walk->frames;
	size_t count = 0;

	for (size_t i = walk->sample->kernel_depth; i < frames->len; i++) {
		const struct file_version *version = frames->at[i].version;

		count += is_evaluator(walked->version, &frames->at[i]);
		if (count && version != walked->version &&
		    runtime->interpreter->coroutine_library &&
		    strstr(version->binary->path, runtime->interpreter->coroutine_library)) {
			frames->len = i + 1;
			*end = END_ROOT;
		}
	}
	return count;
}

/* No stack copy spans the frame that holds the VM stack, but only the thread's start is above. */
static bool reaches_thread_start(const struct walker_result *walked, const struct runtime *runtime,
				 const struct walk *walk)
{
	return runtime->interpreter->stack_in_frame && walk->cut_frame_size >= OWN_STACK_MIN &&
	       walk->frames->at[walk->frames->len - 1].version == walked->version;
}

static void insert_groups(struct merge_scratch *scratch, const struct file_version *interpreter,
			  size_t count)
{
	size_t first = walker_frames_group_start(&scratch->interpreted, scratch->groups_inserted);
	size_t native = scratch->after_last_group;
	const struct runtime *runtime = runtime_of(interpreter->tables->info.runtime.language);

	while (native && native < scratch->merged.len &&
	       scratch->merged.at[native].version == interpreter)
		native++;
	if (native == scratch->merged.len)
		scratch->merged.len = scratch->after_last_group;
	scratch->groups_inserted += count;
	for (size_t i = first;
	     i < walker_frames_group_start(&scratch->interpreted, scratch->groups_inserted); i++) {
		const struct script *script = scratch->interpreted.frames.at[i].version->script;

		if (!runtime->interpreter->has_shims || script->first_line ||
		    strcmp(script->name, script->file) != 0)
			vec_push(&scratch->merged, scratch->interpreted.frames.at[i]);
	}
	scratch->after_last_group = scratch->merged.len;
}

/*
 * The innermost call of the evaluator may not have linked its frame yet, or a frame may await its
 * call. So where both stacks are whole, they are matched from the root.
 */
enum walk_end merge_frames(struct merge_scratch *scratch, struct functions *functions,
			   const struct walker_result *walked, const struct walk *walk,
			   enum walk_end end)
{
	const struct runtime *runtime = runtime_of(walked->version->tables->info.runtime.language);
	size_t evaluators, groups;
	enum walk_end interpreted_end;
	bool whole, from_root;

	if (!runtime || !runtime->interpreter)
		return end;
	interpreted_end = walker_frames_read(&scratch->interpreted, functions, runtime, walked,
					     &walk->sample->registers);
	whole = interpreted_end <= END_UNNAMED;
	groups = scratch->interpreted.group_ends.len;
	if (!scratch->interpreted.frames.len)
		return end;
	/* The frame's line may be that of an earlier call, so it gets none. */
	if (runtime->interpreter->jit_skips_position && is_in_jit_code(walked->version, walk))
		scratch->interpreted.frames.at[0].offset = 0;
	evaluators = count_evaluators(walked, runtime, walk, &end);
	if (scratch->interpreted.presumed && !evaluators && end == END_ROOT)
		return end;
	if (whole && end == END_COPY && reaches_thread_start(walked, runtime, walk))
		end = END_ROOT;
	from_root = whole && end == END_ROOT;
	scratch->merged.len = scratch->groups_inserted = scratch->after_last_group = 0;
	for (size_t i = 0; i < walk->frames->len && (whole || scratch->groups_inserted < groups);
	     i++) {
		const struct frame *frame = &walk->frames->at[i];
		size_t left = groups - scratch->groups_inserted;
		bool replaced = is_evaluator(walked->version, frame);

		evaluators -= replaced;
		replaced &= from_root ? left > evaluators : left > 0;
		if (replaced)
			insert_groups(scratch, walked->version, from_root ? left - evaluators : 1);
		/* The evaluator was not identified, or JIT code ran the frames instead. */
		else if (from_root && left && !evaluators && frame->version == walked->version)
			insert_groups(scratch, walked->version, left);
		if (!replaced)
			vec_push(&scratch->merged, *frame);
	}
	/* Nothing belongs above the native root. */
	if (scratch->groups_inserted < groups && end == END_ROOT && scratch->after_last_group)
		scratch->merged.len = scratch->after_last_group;
	if (scratch->groups_inserted < groups)
		insert_groups(scratch, walked->version, groups - scratch->groups_inserted);
	walk->frames->len = 0;
	vec_append(walk->frames, scratch->merged.at, scratch->merged.len);
	if (!whole || end == END_ROOT)
		return interpreted_end;
	/* A sample with no registers lacks the native frames between the interpreter's. */
	return end == END_NO_STACK ? END_INTERPRETER : end;
}

bool merge_lacks_frames(const struct walk *walk)
{
	bool evaluates = false, interpreted = false;

	for (size_t i = walk->sample->kernel_depth; i < walk->frames->len; i++) {
		const struct frame *frame = &walk->frames->at[i];
		const struct runtime *jit = frame_jit_runtime(frame);

		if (frame_is_unknown_function(frame))
			return true;
		/* An interpreter's own JIT frames do not show that its walker found anything. */
		interpreted |= frame->version->script && !(jit && jit->interpreter);
		evaluates |= frame->version->tables && is_evaluator(frame->version, frame);
	}
	return walk->unnamed || (walk->sample->space_hash && evaluates && !interpreted);
}

const struct runtime *merge_find_interpreter(const struct walk *walk)
{
	vec_for_each(frame, walk->frames) {
		if (frame->version->tables && is_evaluator(frame->version, frame))
			return runtime_of(frame->version->tables->info.runtime.language);
	}
	return NULL;
}

void merge_scratch_free(struct merge_scratch *scratch)
{
	vec_free(&scratch->interpreted.frames);
	vec_free(&scratch->interpreted.group_ends);
	vec_free(&scratch->merged);
}
