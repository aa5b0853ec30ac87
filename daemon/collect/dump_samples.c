// SPDX-License-Identifier: Apache-2.0
/* Turns the stacks of a dump into samples, with their process's labels. Drain thread. */
#include <math.h>

#include "collect/pipeline.h"
#include "model/labels.h"

#define WEIGHT_MAX 0x1p56 /* so that sums fit, whatever a process has in its memory */

static void load_frames(struct collector *collector, const struct dumped *process,
			const struct dump_stack *stack)
{
	collector->frames.len = 0;
	for (const struct dump_frame *frame = stack->frames; frame < stack->frames + stack->depth;
	     frame++) {
		const struct mapping *mapping =
			frame->method ? NULL : space_find(process->space, frame->at);

		if (frame->method)
			vec_push(&collector->frames, functions_jit_frame(&collector->functions,
									 frame->method, frame->at));
		else if (mapping)
			vec_push(&collector->frames, frame_at(mapping, frame->at));
		else
			vec_push(&collector->frames, { collector->binaries.unknown->newest, 0 });
	}
}

static void load_labels(struct collector *collector, const struct dumped *process,
			const struct dump_stack *stack, struct reader own, struct trace *trace,
			bool *overflowed)
{
	const packed_pairs *base =
		targets_label(&collector->targets, process->target, &trace->owner, overflowed);
	packed_pairs *all = &collector->labels;

	request_begin(&collector->request_labels, base);
	request_add_packed(&collector->request_labels, own);
	pipeline_join_labels(collector, &trace->owner, now_ns(), overflowed);
	if (stack->type == TYPE_HEAP)
		packed_add(all, PROFILE_LABEL_HEAP, process->heap);
	if (stack->type != TYPE_WALL)
		packed_add(all, PROFILE_LABEL_SOURCE, "runtime");
	packed_add(all, PROFILE_LABEL_STATE, stack->state);
	if (strcmp(process->executable, trace->owner.process) != 0 && !*overflowed &&
	    !packed_get(all, PROFILE_LABEL_PROCESS))
		packed_add(all, PROFILE_LABEL_EXECUTABLE, process->executable);
	trace->labels = all;
}

void pipeline_on_dump(void *context, const struct dumped *process, const struct dump_stacks *stacks,
		      uint64_t span_ns, struct interval *gauges_to)
{
	struct collector *collector = context;
	double carried[TYPE_FIRST_EVENT] = { 0 };

	for (size_t i = 0; i < stacks->values.len; i++) {
		struct reader labels;
		const struct dump_stack *stack = dump_stack_at(stacks, i, &labels);
		double each = stack->type == TYPE_WALL ? (double)span_ns : 1;
		double weight =
			fmin(stacks->values.at[i].weight * each, WEIGHT_MAX) + carried[stack->type];
		struct amount amount = { fmin(stacks->values.at[i].count, WEIGHT_MAX),
					 (uint64_t)(weight + 0.5) };
		enum walk_end end = stack->is_torn  ? END_MOVED_ON
				    : stack->is_cut ? END_DEPTH
						    : END_ROOT;
		struct interval *interval = interval_of(gauges_to, stack->type);
		struct trace trace = {
			.key = { .depth = stack->depth,
				 .user_cut = end != END_ROOT,
				 .hints = stack->hints,
				 .in_use = stack->is_gauge && stack->type == TYPE_HEAP },
			.owner = process->owner,
			.time = stack->is_gauge ? 0 : now_ns(),
			.span_ns = span_ns,
		};
		bool overflowed;

		carried[stack->type] = weight - (double)amount.weight;
		if (!(process->types & TYPE_BIT(stack->type)) ||
		    (!amount.weight && (stack->type >= TYPE_GOROUTINE || !amount.count)))
			continue;
		load_frames(collector, process, stack);
		trace.frames = collector->frames.at;
		load_labels(collector, process, stack, labels, &trace, &overflowed);
		if (!stack->is_gauge)
			open_profiles_add(&collector->profiles, stack->type, &trace, amount, end,
					  overflowed);
		else if (interval)
			interval_add(interval, &trace, amount);
		if (interval) {
			interval->stats.samples++;
			interval->stats.ends[end]++;
		}
	}
}
