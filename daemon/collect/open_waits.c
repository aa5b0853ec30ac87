// SPDX-License-Identifier: Apache-2.0
#include "collect/open_waits.h"

#include <errno.h>

#include "base/procfs.h"
#include "lang/remote_walk.h"

#define FAR_BLOCKS 16

struct open_wait {
	struct task task;
	struct event event;
	uint64_t listing; /* the number of the request that listed it */
	byte_vec walkers;

	/* The results. */
	uint8_t *stack;
	size_t stack_size;
	VEC(struct pyroprof_stack_block) far_stack;
	byte_vec items;
};

/* The worker keeps one process's pages while it reads the threads of one listing. */
struct thread_reader {
	uint64_t listing;
	struct remote remote;
};

/* Reads the outermost frames, which a huge frame has pushed out of the stack copy. */
static void read_far_stack(struct open_wait *wait, struct remote *remote)
{
	struct pyroprof_stack_block block = { .address = wait->event.sample.far_top };

	while (block.address && wait->far_stack.len < FAR_BLOCKS) {
		block.address -= sizeof(block.bytes);
		if (process_memory_read(&remote->memory, block.bytes, block.address,
					sizeof(block.bytes), NULL) < sizeof(block.bytes))
			break;
		vec_append(&wait->far_stack, &block, 1);
	}
}

static void reader_free(void *scratch)
{
	remote_close(&((struct thread_reader *)scratch)->remote);
	free(scratch);
}

static void read_thread(struct task *task, void **scratch)
{
	struct thread_reader *reader = *scratch = *scratch ?: xzalloc(sizeof(*reader));
	struct open_wait *wait = (struct open_wait *)task;
	const struct sample *sample = &wait->event.sample;
	struct remote *remote = &reader->remote;

	if (remote->memory.pid != task->pid || reader->listing != wait->listing)
		remote_close(remote);
	reader->listing = wait->listing;
	process_memory_open(&remote->memory, task->pid, wait->event.tid);
	wait->stack = xreallocarray(NULL, sample->unread_stack, 1);
	wait->stack_size = process_memory_read(&remote->memory, wait->stack, sample->stack_address,
					       sample->unread_stack, NULL);
	read_far_stack(wait, remote);
	wait->items = remote_walk(&wait->walkers, remote, sample);
	/* If the thread has run meanwhile, the bytes may belong to other calls. */
	if (procfs_has_moved((pid_t)wait->event.tid, sample->registers.value[REGISTER_SP]))
		wait->stack_size = wait->far_stack.len = wait->items.len = 0;
}

static void wait_free(struct task *task)
{
	struct open_wait *wait = (struct open_wait *)task;

	free((void *)wait->event.sample.kernel_frames);
	free(wait->stack);
	vec_free(&wait->far_stack);
	vec_free(&wait->walkers);
	vec_free(&wait->items);
	free(wait);
}

static void log_hung(const struct task *task, bool recovered)
{
	if (!recovered)
		log_warning(
			"the memory of process %u does not answer, so some open waits have no stacks",
			task->pid);
}

void open_waits_init(struct open_waits *waits, struct workers *workers)
{
	static const struct work_type type = {
		.thread_name = "pyroprof-waits",
		.loss = "open waits have no stacks",
		.deadline_ns = NS_PER_SEC,
		.max_hung = 8,
		.idle_ns = 100 * NS_PER_MS,
		.free_scratch = reader_free,
		.log = log_hung,
	};

	*waits = (struct open_waits){ .queue = { .type = &type, .workers = workers } };
}

void open_waits_free(struct open_waits *waits)
{
	work_queue_close(&waits->queue);
	vec_for_each(wait, &waits->listed)
		task_release(&(*wait)->task);
	vec_free(&waits->listed);
}

bool open_waits_ask(struct open_waits *waits, struct control *control)
{
	const struct control_setting time = { PYROPROF_A_TIME, waits->until };

	if (!waits->until || waits->listed.len)
		return false;
	waits->listing++;
	if (!control || control_send(control, PYROPROF_CMD_LIST_WAITS, &time, 1) != -EAGAIN)
		waits->until = 0;
	return true;
}

void open_waits_add(struct open_waits *waits, const struct event *event,
		    const struct process *process)
{
	struct open_wait *wait = xzalloc(sizeof(*wait));
	struct sample *sample = &wait->event.sample;

	wait->task = (struct task){ read_thread, wait_free, process->serial, .pid = event->pid };
	wait->event = *event;
	wait->listing = waits->listing;
	sample->kernel_frames = xduplicate(sample->kernel_frames, sample->kernel_depth * WORD_SIZE);
	sample->chain = sample->swapped = NULL;
	sample->stack = sample->items = NULL;
	sample->far_stack = NULL;
	if (sample->space_hash)
		remote_walk_prepare(&wait->walkers, process->space);
	vec_push(&waits->listed, wait);
	work_queue_submit(&waits->queue, &wait->task);
}

static void hand_over(const struct open_wait *wait, event_handler *handler, void *context)
{
	struct event event = wait->event;

	if (task_state(&wait->task) == TASK_DONE) {
		event.sample.stack = wait->stack;
		event.sample.stack_size = wait->stack_size;
		event.sample.far_stack = wait->far_stack.at;
		event.sample.far_count = wait->far_stack.len;
		event.sample.items = wait->items.at;
		event.sample.items_size = wait->items.len;
	}
	handler(context, &event);
}

void open_waits_run(struct open_waits *waits, event_handler *handler, void *context)
{
	work_queue_poll(&waits->queue);
	vec_for_each(wait, &waits->listed) {
		if (task_state(&(*wait)->task) == TASK_PENDING)
			return;
	}
	vec_for_each(wait, &waits->listed) {
		hand_over(*wait, handler, context);
		task_release(&(*wait)->task);
	}
	waits->listed.len = 0;
}

bool open_waits_busy(const struct open_waits *waits)
{
	return waits->until || waits->listed.len;
}
