// SPDX-License-Identifier: Apache-2.0
#include "lang/merge_frames.h"

#define SCAN_BUDGET (512 * KIB)
#define OWN_STACK_MIN (64 * KIB) /* no other frame of an interpreter is this large */

static size_t group_start(const struct merge_scratch *scratch, size_t group)
{
	return group ? scratch->group_ends.at[group - 1] : 0;
}

/* A page fault in a walker's repeatable steps costs only a name. Any other may hide frames. */
static bool hides_frames(struct item item)
{
	struct pyroprof_absence absence;

	return item_absence(item, &absence) && !absence.repeatable;
}

/* The furthest place in the bytecode at @start that a register points to, or else @stored. */
static int32_t live_position(const struct registers *registers, uint32_t start, uint32_t size,
			     int32_t stored)
{
	uint32_t furthest = 0;

	for (size_t i = 0; i < REGISTER_COUNT; i++) {
		uint32_t position = (uint32_t)registers->value[i] - start;

		if (registers->valid >> i & 1 && position <= size)
			furthest = MAX(furthest, position);
	}
	return furthest ? (int32_t)furthest : stored;
}

/* While the tasks that await the running one are read. Both are indexes, or 0. */
struct awaiters {
	size_t place; /* above the last task's first frame */
	size_t first; /* of the frames of the task that is being read */
	bool of_group;
};

/* A parent that only started its child, and is busy with something else, ends the chain. */
static void place_awaiter(struct merge_scratch *scratch, const struct runtime *runtime,
			  struct awaiters *awaiters)
{
	const char *group_file = runtime->interpreter->task_group_file;
	frame_list *frames = &scratch->interpreted;
	size_t count = frames->len - awaiters->first;
	const struct script *last = count ? frames->at[frames->len - 1].version->script : NULL;

	if (!last || !awaiters->place || awaiters->place > awaiters->first ||
	    (awaiters->of_group && !(group_file && ends_with(last->file, group_file)))) {
		frames->len = awaiters->first;
		*awaiters = (struct awaiters){ 0 };
		return;
	}
	vec_for_each(end, &scratch->group_ends)
		*end += *end >= awaiters->place ? count : 0;
	while (count--) {
		struct frame innermost = frames->at[--frames->len];

		vec_insert(frames, awaiters->place, innermost);
		awaiters->place++;
	}
	awaiters->first = 0;
}

/* Reads the walker's frames into @scratch. Returns END_ROOT, or the reason that they stop short. */
static enum walk_end read_frames(struct merge_scratch *scratch, struct functions *functions,
				 const struct runtime *runtime, const struct walker_result *walked,
				 const struct registers *registers)
{
	struct reader items = walked->items;
	enum walk_end end = END_ROOT;
	uint64_t key = 0, key_before = 0;
	struct awaiters awaiters = { 0 };
	uint32_t code_start = 0;
	int32_t position = 0;
	struct item item;

	scratch->interpreted.len = scratch->group_ends.len = 0;
	scratch->presumed = false;
	functions->scan_budget = SCAN_BUDGET;
	while (end <= END_UNNAMED && items_next(&items, &item)) {
		if (item.tag == TAG_FRAME && scratch->interpreted.len < MAX_USER_FRAMES) {
			position = (int32_t)item.value;
			key_before = key;
			key = 0;
			vec_push(&scratch->interpreted, functions_unknown(functions, runtime));
		} else if (item.tag == TAG_POSITION) {
			position = (int32_t)item.value;
		} else if (item.tag == TAG_CODE_START) {
			code_start = item.value;
		} else if (item.tag == TAG_CODE_SIZE && scratch->interpreted.len == 1) {
			position = live_position(registers, code_start, item.value, position);
		} else if ((item.tag == PYROPROF_ITEM_KEY || item.tag == TAG_SAME_FUNCTION) &&
			   scratch->interpreted.len) {
			key = item.tag == TAG_SAME_FUNCTION ? key_before : reader_u64(&item.bytes);
			scratch->interpreted.at[scratch->interpreted.len - 1] =
				functions_frame(functions, runtime, key, position);
		} else if (item.tag == TAG_PRESUMED) {
			scratch->presumed = true;
		} else if (item.tag == TAG_TASK_ROOT && !awaiters.first) {
			awaiters.place = scratch->interpreted.len;
		} else if (item.tag == TAG_AWAITER) {
			awaiters.first = scratch->interpreted.len;
			awaiters.of_group = false;
		} else if (item.tag == TAG_AWAITER_OF_GROUP) {
			awaiters.of_group = true;
		} else if (item.tag == TAG_AWAITER_END && awaiters.first) {
			place_awaiter(scratch, runtime, &awaiters);
		} else if (item.tag == TAG_ENTRY && !awaiters.first) {
			vec_push(&scratch->group_ends, scratch->interpreted.len);
		} else if (item.tag == TAG_FRAME || item.tag == PYROPROF_ITEM_CUT) {
			end = END_INTERPRETER;
		} else if (hides_frames(item)) {
			end = scratch->interpreted.len ? END_SWAPPED : END_UNNAMED;
		}
	}
	scratch->interpreted.len = awaiters.first ?: scratch->interpreted.len;
	if (scratch->interpreted.len > group_start(scratch, scratch->group_ends.len))
		vec_push(&scratch->group_ends, scratch->interpreted.len);
	return end;
}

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
	size_t first = group_start(scratch, scratch->groups_inserted);
	size_t native = scratch->after_last_group;
	const struct runtime *runtime = runtime_of(interpreter->tables->info.runtime.language);

	while (native && native < scratch->merged.len &&
	       scratch->merged.at[native].version == interpreter)
		native++;
	if (native == scratch->merged.len)
		scratch->merged.len = scratch->after_last_group;
	scratch->groups_inserted += count;
	for (size_t i = first; i < group_start(scratch, scratch->groups_inserted); i++) {
		const struct script *script = scratch->interpreted.at[i].version->script;

		if (!runtime->interpreter->has_shims || script->first_line ||
		    strcmp(script->name, script->file) != 0)
			vec_push(&scratch->merged, scratch->interpreted.at[i]);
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
	interpreted_end =
		read_frames(scratch, functions, runtime, walked, &walk->sample->registers);
	whole = interpreted_end <= END_UNNAMED;
	groups = scratch->group_ends.len;
	if (!scratch->interpreted.len)
		return end;
	/* The frame's line may be that of an earlier call, so it gets none. */
	if (runtime->interpreter->jit_skips_position && is_in_jit_code(walked->version, walk))
		scratch->interpreted.at[0].offset = 0;
	evaluators = count_evaluators(walked, runtime, walk, &end);
	if (scratch->presumed && !evaluators && end == END_ROOT)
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
	vec_free(&scratch->interpreted);
	vec_free(&scratch->merged);
	vec_free(&scratch->group_ends);
}
