// SPDX-License-Identifier: GPL-2.0-only
#include "user_stack.h"

#include <linux/sizes.h>

#include "compat/compat.h"

/*
 * Frame pointers increase along a chain, except where it moves to another stack. Limiting those
 * moves ends a cycle early.
 */
#define MAX_STACK_SWITCHES 4

/* A top that is further away than the usual stack size limit belongs to some other stack. */
#define FAR_TOP_MAX SZ_8M

/*
 * If the far blocks do not all fit, keep this many of the outermost. They are enough for a stack
 * that has a single huge frame.
 */
#define OUTERMOST_BLOCKS 16U

/* How much work is done between two checks of the deadline. */
#define LINKS_PER_CLOCK 512
#define LINKS_PER_READ 16 /* how many a separate read counts as, since it may need a look-up */
#define BYTES_PER_CLOCK SZ_16K
#define LOOKUPS_PER_CLOCK 64

struct pt_regs *pp_user_regs(struct task_struct *task)
{
	struct pt_regs *regs = task_pt_regs(task);

	/* Inside exec, the registers are the old program's and the memory may be the new one's. */
	if (!task->mm || pp_compat_task_in_exec(task) ||
	    task->flags & (PF_KTHREAD | PF_USER_WORKER | PF_EXITING))
		return NULL;
	/* While x86 emulates a vsyscall, a read that fails outside an interrupt is a SIGSEGV. */
	if ((long)instruction_pointer(regs) < 0 && pp_compat_in_task())
		return NULL;
	return user_mode(regs) ? regs : NULL;
}

static bool on_signal_stack(struct task_struct *task, unsigned long sp)
{
	return sp > task->sas_ss_sp && sp - task->sas_ss_sp <= task->sas_ss_size;
}

/*
 * Returns the address of the thread control block, or 0. Thread libraries put that block just above
 * the thread's stack.
 */
static unsigned long thread_block(struct pp_capture *capture, struct task_struct *task)
{
	unsigned long base = pp_arch_thread_pointer(task), first_word;
	enum pp_page_state state;

	if (!PP_ARCH_TCB_POINTS_AT_ITSELF || task != current)
		return base;
	if (!base || !IS_ALIGNED(base, sizeof(first_word)))
		return 0;
	/*
	 * Go's thread pointer does not point at itself, and is no stack top. It lies in Go's heap
	 * and is in constant use, so a page that is in swap is taken for a real control block.
	 */
	state = pp_user_memory_read(&capture->memory, &first_word, base, sizeof(first_word));
	return state == PP_PAGE_SWAPPED || (state == PP_PAGE_READABLE && first_word == base) ? base
											     : 0;
}

/*
 * Returns the distance from @sp to the nearest known top above it. The pid cannot tell which top
 * applies, since a child that a thread forked runs on that thread's stack.
 */
static unsigned long distance_to_top(struct pp_capture *capture, struct task_struct *task,
				     unsigned long sp)
{
	const unsigned long tops[] = {
		READ_ONCE(task->mm->start_stack),
		thread_block(capture, task),
		on_signal_stack(task, sp) ? task->sas_ss_sp + task->sas_ss_size : 0,
	};
	unsigned long nearest = ULONG_MAX;
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(tops); i++) {
		if (tops[i] && tops[i] >= sp)
			nearest = min(nearest, tops[i] - sp);
	}
	return nearest;
}

/*
 * Whether a top at @distance can be trusted. A main thread's control block is not above its stack,
 * but may be near the stacks of its fibers, so only the initial stack's top counts for that thread.
 * A forked child is exempt, since it may be running on any thread's stack.
 */
static bool is_far_top(struct task_struct *task, unsigned long sp, unsigned long distance)
{
	return distance <= FAR_TOP_MAX && (task->pid != task->tgid || task->flags & PF_FORKNOEXEC ||
					   sp + distance == READ_ONCE(task->mm->start_stack));
}

struct pp_user_stack pp_user_stack_plan(struct pp_capture *capture, struct task_struct *task,
					const struct pp_config *config)
{
	const struct pp_user_state *user = &capture->user;
	unsigned long sp = user->registers[PP_ARCH_SP], live = distance_to_top(capture, task, sp);
	struct pp_user_stack stack = { .top_unknown = live > config->stack_size };

	if (!(user->valid & BIT_ULL(PP_ARCH_SP)))
		return (struct pp_user_stack){ .top_unknown = true, .follow_chain = true };
	if (stack.top_unknown && is_far_top(task, sp, live)) {
		u32 room = config->stack_size - config->fallback_stack_size;

		stack.far_top = ALIGN(sp + live, PYROPROF_STACK_BLOCK_SIZE);
		stack.far_room =
			min_t(u32, room / sizeof(struct pyroprof_stack_block), PP_MAX_FAR_BLOCKS);
	}
	if (stack.top_unknown)
		live = config->fallback_stack_size;
	stack.address = ALIGN_DOWN(sp - PP_ARCH_RED_ZONE, 8);
	stack.size = ALIGN(sp - stack.address + live, 8);

	/*
	 * Follow the frame pointers even if they start inside the copy, since they can lead to
	 * another stack, as Go's do. If the copy is complete and the register points outside it,
	 * the register is not a frame pointer, unless the ABI reserves it for that.
	 */
	stack.follow_chain = PP_ARCH_KEEPS_FP || stack.top_unknown || on_signal_stack(task, sp) ||
			     user->is_32bit ||
			     user->registers[PP_ARCH_FP] - stack.address < stack.size;
	return stack;
}

static void note_swapped(struct pp_capture *capture, unsigned long address)
{
	if (capture->swapped_count < ARRAY_SIZE(capture->swapped))
		capture->swapped[capture->swapped_count++] = address & PAGE_MASK;
}

u32 pp_user_stack_copy(struct pp_capture *capture, const struct pp_user_stack *stack, u8 *to)
{
	u32 done, step, checked_at = 0;

	for (done = 0; done < stack->size; done += step) {
		unsigned long from = stack->address + done;
		enum pp_page_state state;

		if (done - checked_at >= BYTES_PER_CLOCK) {
			checked_at = done;
			if (pp_is_past(capture->deadline.for_copy)) {
				capture->flags |= PYROPROF_SAMPLE_LATE;
				break;
			}
		}
		step = min_t(u32, stack->size, checked_at + BYTES_PER_CLOCK) - done;
		step = pp_user_memory_read_pages(&capture->memory, to + done, from, step);
		if (step)
			continue;
		step = min_t(u32, stack->size - done, PAGE_SIZE - offset_in_page(from));
		state = pp_user_memory_read(&capture->memory, to + done, from, step);
		if (state == PP_PAGE_READABLE)
			continue;
		memset(to + done, 0, step);
		capture->flags |= PYROPROF_SAMPLE_STACK_HOLES;
		if (state == PP_PAGE_SWAPPED)
			note_swapped(capture, from);
	}
	return done;
}

static unsigned long far_address(const struct pp_user_stack *stack, unsigned int block)
{
	return stack->far_top - (unsigned long)block * PYROPROF_STACK_BLOCK_SIZE;
}

void pp_user_stack_find_far(struct pp_capture *capture, const struct pp_user_stack *stack)
{
	unsigned long beyond = stack->far_top - (stack->address + stack->size);
	/*
	 * Use at most half of the time, since the innermost frames matter more and are copied
	 * later.
	 */
	u64 deadline = capture->deadline.began / 2 + capture->deadline.for_copy / 2;
	unsigned int block;
	u64 word;

	if (beyond > FAR_TOP_MAX + PYROPROF_STACK_BLOCK_SIZE)
		return;
	for (block = 1; block <= DIV_ROUND_UP(beyond, PYROPROF_STACK_BLOCK_SIZE); block++) {
		if (block % LOOKUPS_PER_CLOCK == 1 && pp_is_past(deadline))
			return;
		if (pp_user_memory_read(&capture->memory, &word, far_address(stack, block),
					sizeof(word)) != PP_PAGE_READABLE)
			continue;
		if (capture->far_count == stack->far_room) {
			capture->far_count = min(capture->far_count, OUTERMOST_BLOCKS);
			return;
		}
		capture->far_blocks[capture->far_count++] = block;
	}
}

u32 pp_user_stack_copy_far(struct pp_capture *capture, const struct pp_user_stack *stack, u8 *to)
{
	struct pyroprof_stack_block *block = (void *)to;
	unsigned int i;

	for (i = 0; i < capture->far_count; i++) {
		unsigned long from = far_address(stack, capture->far_blocks[i]);

		if (pp_is_past(capture->deadline.for_copy)) {
			capture->flags |= PYROPROF_SAMPLE_LATE;
			break;
		}
		block->address = from;
		if (pp_user_memory_read(&capture->memory, block->bytes, from,
					sizeof(block->bytes)) == PP_PAGE_READABLE)
			block++;
	}
	return (u8 *)block - to;
}

static bool read_link(struct pp_capture *capture, void *to, unsigned long from, u32 size)
{
	enum pp_page_state state = pp_user_memory_read(&capture->memory, to, from, size);

	if (state == PP_PAGE_SWAPPED) {
		capture->flags |= PYROPROF_SAMPLE_CHAIN_SWAPPED;
		note_swapped(capture, from);
	}
	return state == PP_PAGE_READABLE;
}

/* Reads the caller's frame pointer and the return address that @fp points at. */
static bool read_frame(struct pp_capture *capture, unsigned long fp, u64 frame[2])
{
	u32 word = capture->user.is_32bit ? sizeof(u32) : sizeof(u64);

	/* Nothing is mapped this low. */
	if (fp < SZ_64K || !IS_ALIGNED(fp, word))
		return false;
	if (word == sizeof(u64) && offset_in_page(fp + word))
		return read_link(capture, frame, fp, 2 * word);
	frame[0] = frame[1] = 0;
	return read_link(capture, &frame[0], fp, word) &&
	       read_link(capture, &frame[1], fp + word, word);
}

/*
 * Follows the links from @start for as long as they rise within its page, with one opening of that
 * page. Stores their return addresses from @to, and returns the end of those. Leaves in @start the
 * first link that it did not follow, for read_frame() to decide on.
 */
static u64 *follow_in_page(struct pp_capture *capture, unsigned long *start, u64 *to)
{
	const u64 *end = capture->chain + ARRAY_SIZE(capture->chain);
	unsigned long fp = *start, page = fp & PAGE_MASK, last = page + PAGE_SIZE - 2 * sizeof(u64);
	u64 next, address;

	if (fp < SZ_64K ||
	    !pp_user_memory_open(&capture->memory, fp, PAGE_SIZE - offset_in_page(fp)))
		return to;
	while (to < end && fp <= last && IS_ALIGNED(fp, sizeof(u64))) {
		unsigned long link = fp;

		/* The target chose @fp, so keep a mispredicted read from following it far. */
		OPTIMIZER_HIDE_VAR(link);
		link = page | offset_in_page(link);
		if (!pp_user_memory_read_word(&next, link) || next <= fp ||
		    !pp_user_memory_read_word(&address, link + sizeof(u64)) || address < SZ_64K)
			break;
		*to++ = address;
		fp = next;
	}
	pp_user_memory_close();
	*start = fp;
	return to;
}

unsigned int pp_user_stack_chain(struct pp_capture *capture)
{
	const u64 *end = capture->chain + ARRAY_SIZE(capture->chain);
	unsigned long fp = capture->user.registers[PP_ARCH_FP];
	unsigned int switches = 0, work = 0;
	u64 *to = capture->chain, frame[2];

	pagefault_disable();
	while (to < end && switches <= MAX_STACK_SWITCHES) {
		u64 *before = to;

		if (!capture->user.is_32bit)
			to = follow_in_page(capture, &fp, to);
		if (to == before) {
			if (!read_frame(capture, fp, frame) || frame[1] < SZ_64K)
				break;
			*to++ = frame[1];
			switches += frame[0] <= fp;
			fp = frame[0];
		}
		work += to - before + LINKS_PER_READ;
		if (work < LINKS_PER_CLOCK)
			continue;
		work = 0;
		if (pp_is_past(capture->deadline.for_walks)) {
			capture->flags |= PYROPROF_SAMPLE_LATE;
			break;
		}
	}
	pagefault_enable();
	return to - capture->chain;
}
