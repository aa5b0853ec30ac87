// SPDX-License-Identifier: Apache-2.0
#include "collect/deferred.h"

#include "collect/packed_stack.h"
#include "lang/jit/jit.h"

#define QUEUE_MAX (16 * MIB)
#define ONE_OFF_MAX (256 * MIB)
#define CROWDED (4 * MIB)
#define TRIMMED_STACK (4 * KIB)

/* The part of a sample that is still to be unwound, with the address space at its time. */
struct deferred_sample {
	struct deferred_sample *next;
	struct attribution attribution;
	struct walk walk;
	frame_list frames;
	size_t kept, size; /* @size adds the frames, and an unwind request's copy */
	struct sample sample; /* unpack() sets its stack before each resumption */
	struct unwind_request *lender; /* held; if set, it has the arrays, and none is packed */
	uint8_t *packed;
	uint64_t packed_address;
	size_t packed_size; /* when unpacked */
	uint64_t data[];
};

static size_t size_of(const struct sample *sample)
{
	return sizeof(struct deferred_sample) + walk_size(sample) - sample->stack_size +
	       packed_stack_size(sample->stack, sample->stack_size);
}

static size_t capacity(const struct deferred_queue *queue)
{
	return queue->one_off ? ONE_OFF_MAX : QUEUE_MAX;
}

bool deferred_has_room(const struct deferred_queue *queue, const struct sample *sample)
{
	/* The first test avoids scanning the stack for zeros. */
	return queue->size + 2 * walk_size(sample) < CROWDED ||
	       queue->size + size_of(sample) <= capacity(queue);
}

bool deferred_has_open(const struct deferred_queue *queue)
{
	const struct deferred_sample *deferred = queue->first;

	while (deferred && !deferred->sample.open)
		deferred = deferred->next;
	return deferred;
}

bool deferred_has_spare_room(const struct deferred_queue *queue)
{
	return queue->size < CROWDED;
}

/*
 * In a filling queue, drops far blocks and shortens a stack whose top is unknown, as a goroutine's
 * is. Most of such a copy is not stack, and the frame pointer chain has the same frames.
 */
static struct sample trimmed(const struct deferred_queue *queue, struct sample sample)
{
	if (queue->size <= capacity(queue) / 4)
		return sample;
	if (sample.stack_top_unknown && sample.chain_depth > 1)
		sample.stack_size = MIN(sample.stack_size, TRIMMED_STACK);
	sample.far_count = 0;
	return sample;
}

static void charge(struct deferred_queue *queue, struct deferred_sample *deferred)
{
	const struct unwind_request *request = deferred->walk.request;

	queue->size -= deferred->size;
	deferred->size =
		deferred->kept + deferred->frames.len * sizeof(struct frame) +
		(request && request != deferred->lender ? walk_size(&deferred->sample) : 0);
	queue->size += deferred->size;
}

static struct deferred_sample *copy_sample(const struct sample *rest)
{
	size_t size = size_of(rest);
	struct deferred_sample *deferred = xzalloc(size);

	deferred->kept = size;
	deferred->sample = *rest;
	deferred->packed = sample_copy_arrays(&deferred->sample, deferred->data);
	packed_stack_pack(deferred->packed, rest->stack, rest->stack_size);
	deferred->packed_address = rest->stack_address;
	deferred->packed_size = rest->stack_size;
	return deferred;
}

static struct deferred_sample *borrow_sample(struct unwind_request *request)
{
	struct deferred_sample *deferred = xzalloc(sizeof(*deferred));

	deferred->kept = sizeof(*deferred) + walk_size(&request->sample);
	deferred->sample = request->sample;
	deferred->lender = request;
	request->holders++;
	return deferred;
}

void deferred_add(struct deferred_queue *queue, const struct attribution *attribution,
		  const struct walk *walk)
{
	const struct sample rest = trimmed(queue, walk->awaited ? walk->rest : *walk->sample);
	struct deferred_sample *deferred =
		walk->request ? borrow_sample(walk->request) : copy_sample(&rest);

	deferred->next = queue->first;
	deferred->attribution = *attribution;
	deferred->walk = *walk;
	vec_append(&deferred->frames, walk->frames->at, walk->frames->len);
	deferred->walk.sample = &deferred->sample;
	deferred->walk.frames = &deferred->frames;
	deferred->kept += attribution->page_in ? page_in_size(attribution->page_in) : 0;
	if (!queue->first || queue->first->walk.space != walk->space)
		deferred->kept += space_size(walk->space) * sizeof(struct mapping);
	space_hold(walk->space);
	if (walk->awaited)
		binary_hurry(walk->awaited);
	attribution->target->holders++;
	queue->first = deferred;
	charge(queue, deferred);
}

static bool is_held_up(const struct deferred_sample *deferred)
{
	const struct walk *walk = &deferred->walk;

	if (deferred->attribution.page_in &&
	    task_state(&deferred->attribution.page_in->task) == TASK_PENDING)
		return true;
	if (walk->request)
		return !walk->request->done;
	return walk->awaited ? walk->awaited->busy
			     : target_is_pending(deferred->attribution.target);
}

static void unpack(struct deferred_sample *deferred, byte_vec *buffer)
{
	const struct page_in *page_in = deferred->attribution.page_in;
	size_t size = deferred->packed_size;
	const uint8_t *stack;

	if (deferred->lender)
		return;
	stack = page_in && size ? NULL : packed_stack_in_place(deferred->packed, size);
	if (!stack) {
		vec_reserve(buffer, size);
		packed_stack_unpack(buffer->at, deferred->packed, size);
		if (page_in)
			page_in_patch_stack(page_in, buffer->at, deferred->packed_address, size);
		stack = buffer->at;
	}
	deferred->sample.stack =
		stack + (deferred->sample.stack_address - deferred->packed_address);
}

void deferred_resume(struct deferred_queue *queue, bool may_wait, walk_resumer *resume,
		     void *context)
{
	byte_vec buffer = { 0 };

	for (struct deferred_sample **link = &queue->first, *deferred; (deferred = *link);) {
		struct walk *walk = &deferred->walk;

		walk->may_wait = may_wait;
		if (may_wait && is_held_up(deferred)) {
			link = &deferred->next;
			continue;
		}
		unpack(deferred, &buffer);
		if (resume && resume(context, &deferred->attribution, &deferred->sample, walk)) {
			deferred->sample = walk->rest;
			walk->sample = &deferred->sample;
			charge(queue, deferred);
			if (walk->awaited)
				binary_hurry(walk->awaited);
			link = &deferred->next;
		} else {
			*link = deferred->next;
			queue->size -= deferred->size;
			deferred->attribution.target->holders--;
			task_release((struct task *)deferred->attribution.page_in);
			unwind_request_release(walk->request);
			unwind_request_release(deferred->lender);
			space_release(walk->space);
			vec_free(&deferred->frames);
			free(deferred);
		}
	}
	vec_free(&buffer);
}

void deferred_mark(const struct deferred_queue *queue, uint64_t now)
{
	for (const struct deferred_sample *deferred = queue->first; deferred;
	     deferred = deferred->next) {
		binaries_mark_space(deferred->walk.space, now);
		vec_for_each(frame, &deferred->frames)
			file_version_mark(frame->version, now);
	}
}
