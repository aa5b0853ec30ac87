// SPDX-License-Identifier: Apache-2.0
#include "lang/walker_frames.h"

#define SCAN_BUDGET (512 * KIB)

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
static void place_awaiter(struct walker_frames *read, const struct runtime *runtime,
			  struct awaiters *awaiters)
{
	const char *group_file = runtime->interpreter->task_group_file;
	frame_list *frames = &read->frames;
	size_t count = frames->len - awaiters->first;
	const struct script *last = count ? frames->at[frames->len - 1].version->script : NULL;

	if (!last || !awaiters->place || awaiters->place > awaiters->first ||
	    (awaiters->of_group && !(group_file && ends_with(last->file, group_file)))) {
		frames->len = awaiters->first;
		*awaiters = (struct awaiters){ 0 };
		return;
	}
	vec_for_each(end, &read->group_ends)
		*end += *end >= awaiters->place ? count : 0;
	while (count--) {
		struct frame innermost = frames->at[--frames->len];

		vec_insert(frames, awaiters->place, innermost);
		awaiters->place++;
	}
	awaiters->first = 0;
}

static void take_awaiter_item(struct walker_frames *read, const struct runtime *runtime,
			      struct awaiters *awaiters, uint16_t tag)
{
	if (tag == TAG_TASK_ROOT && !awaiters->first) {
		awaiters->place = read->frames.len;
	} else if (tag == TAG_AWAITER) {
		awaiters->first = read->frames.len;
		awaiters->of_group = false;
	} else if (tag == TAG_AWAITER_OF_GROUP) {
		awaiters->of_group = true;
	} else if (tag == TAG_AWAITER_END && awaiters->first) {
		place_awaiter(read, runtime, awaiters);
	}
}

static void identify_last(frame_list *frames, struct functions *functions,
			  const struct runtime *runtime, uint64_t key, int32_t position)
{
	struct frame *last = &frames->at[frames->len - 1];

	*last = functions_frame(functions, runtime, key, position);
	if (frames->len > 1)
		functions_name_callee(functions, last - 1, last);
}

enum walk_end walker_frames_read(struct walker_frames *read, struct functions *functions,
				 const struct runtime *runtime, const struct walker_result *walked,
				 const struct registers *registers)
{
	struct reader items = walked->items;
	frame_list *frames = &read->frames;
	enum walk_end end = END_ROOT;
	uint64_t key = 0, key_before = 0;
	struct awaiters awaiters = { 0 };
	uint32_t code_start = 0, code_size = 0;
	int32_t position = 0;
	struct item item;

	frames->len = read->group_ends.len = 0;
	read->presumed = false;
	functions->scan_budget = SCAN_BUDGET;
	while (end <= END_UNNAMED && items_next(&items, &item)) {
		bool is_frame = item.tag == TAG_FRAME || item.tag == TAG_SAME_FRAME;

		if (item.tag == PYROPROF_ITEM_CUT || (is_frame && frames->len >= MAX_USER_FRAMES)) {
			end = END_INTERPRETER;
		} else if (item.tag == TAG_FRAME) {
			position = (int32_t)item.value;
			if (code_size && !frames->len)
				position =
					live_position(registers, code_start, code_size, position);
			key_before = key;
			key = 0;
			vec_push(frames, functions_unknown(functions, runtime));
		} else if (item.tag == TAG_SAME_FRAME) {
			vec_push(frames, functions_unknown(functions, runtime));
			identify_last(frames, functions, runtime, key, position);
		} else if (item.tag == TAG_POSITION) {
			position = (int32_t)item.value;
		} else if (item.tag == TAG_CODE_START) {
			code_start = item.value;
		} else if (item.tag == TAG_CODE_SIZE) {
			code_size = item.value;
		} else if ((item.tag == PYROPROF_ITEM_KEY || item.tag == TAG_SAME_FUNCTION) &&
			   frames->len) {
			key = item.tag == TAG_SAME_FUNCTION ? key_before : reader_u64(&item.bytes);
			identify_last(frames, functions, runtime, key, position);
		} else if (item.tag == TAG_PRESUMED) {
			read->presumed = true;
		} else if (item.tag == TAG_ENTRY && !awaiters.first) {
			vec_push(&read->group_ends, frames->len);
		} else if (hides_frames(item)) {
			end = frames->len ? END_SWAPPED : END_UNNAMED;
		} else {
			take_awaiter_item(read, runtime, &awaiters, item.tag);
		}
	}
	frames->len = awaiters.first ?: frames->len;
	if (frames->len > walker_frames_group_start(read, read->group_ends.len))
		vec_push(&read->group_ends, frames->len);
	return end;
}
