// SPDX-License-Identifier: GPL-2.0-only
#include "walkers.h"

#include <linux/mm.h>
#include <linux/random.h>
#include <linux/rculist.h>
#include <linux/slab.h>
#include <walk.h>

#include "compat/compat.h"
#include "memory.h"

#define BUCKET_BITS 10
#define BUCKET_MAX 64 /* bounds the sample path's search */
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15ULL

struct pp_walker {
	struct hlist_node node;
	struct rcu_head rcu;
	u64 mm_hash, id;
	bool parks;
	struct pp_op ops[];
};

struct pp_walk_space {
	u64 era;
	u64 seen[PP_WALK_SEEN];
	u8 items[PYROPROF_MAX_ITEMS_SIZE];
};

int pp_walkers_init(struct pp_walkers *walkers)
{
	get_random_bytes(&walkers->seed, sizeof(walkers->seed));
	walkers->buckets = kcalloc(1 << BUCKET_BITS, sizeof(*walkers->buckets), GFP_KERNEL);
	walkers->memory = walkers->buckets ? sizeof(*walkers->buckets) << BUCKET_BITS : 0;
	return walkers->buckets ? 0 : -ENOMEM;
}

void pp_walkers_uninit(struct pp_walkers *walkers)
{
	struct pp_walker *walker;
	struct hlist_node *next;
	unsigned int i;

	for (i = 0; walkers->buckets && i < 1 << BUCKET_BITS; i++) {
		hlist_for_each_entry_safe(walker, next, &walkers->buckets[i], node)
			kfree(walker);
	}
	kfree(walkers->buckets);
}

static struct hlist_head *bucket_of(const struct pp_walkers *walkers, u64 mm_hash)
{
	return &walkers->buckets[pp_walk_mix(mm_hash, walkers->seed) >> (64 - BUCKET_BITS)];
}

int pp_walkers_remove(struct pp_walkers *walkers, u64 mm_hash, u64 id)
{
	struct pp_walker *walker;

	hlist_for_each_entry(walker, bucket_of(walkers, mm_hash), node) {
		if (walker->mm_hash != mm_hash || walker->id != id)
			continue;
		hlist_del_rcu(&walker->node);
		walkers->memory -= ksize(walker);
		kfree_rcu(walker, rcu);
		walkers->count--;
		return 0;
	}
	return -ENOENT;
}

static int check_room(const struct pp_walkers *walkers, u64 mm_hash, u64 id)
{
	unsigned int in_bucket = 0, with_hash = 0;
	struct pp_walker *walker;

	hlist_for_each_entry(walker, bucket_of(walkers, mm_hash), node) {
		if (walker->mm_hash == mm_hash && walker->id == id)
			return -EEXIST;
		in_bucket++;
		with_hash += walker->mm_hash == mm_hash;
	}
	if (walkers->count == PYROPROF_MAX_WALKERS || in_bucket == BUCKET_MAX)
		return -ENOSPC;
	return with_hash == PYROPROF_LAYOUT_WALKERS ? -ENOSPC : 0;
}

static struct pp_walker *translate(const struct pyroprof_step *steps, size_t size)
{
	u32 count = size / sizeof(*steps);
	struct pp_walker *walker;

	if (size % sizeof(*steps) || !pp_walk_check(steps, count))
		return ERR_PTR(-EINVAL);
	walker = kmalloc(sizeof(*walker) + pp_walk_max_ops(steps, count) * sizeof(*walker->ops),
			 GFP_KERNEL);
	if (!walker)
		return ERR_PTR(-ENOMEM);
	pp_walk_translate(steps, count, walker->ops);
	return walker;
}

int pp_walkers_add(struct pp_walkers *walkers, u64 mm_hash, u64 id, bool parks, const void *steps,
		   size_t size)
{
	int err = check_room(walkers, mm_hash, id);
	struct pyroprof_step *aligned;
	struct pp_walker *walker;

	if (err)
		return err;
	/* A netlink attribute is aligned to only 4 bytes. */
	aligned = kmemdup(steps, size, GFP_KERNEL);
	if (!aligned)
		return -ENOMEM;
	walker = translate(aligned, size);
	kfree(aligned);
	if (IS_ERR(walker))
		return PTR_ERR(walker);
	walker->mm_hash = mm_hash;
	walker->id = id;
	walker->parks = parks;
	/* Insert at the head, so that a search in progress never sees it, and stays bounded. */
	hlist_add_head_rcu(&walker->node, bucket_of(walkers, mm_hash));
	walkers->count++;
	walkers->memory += ksize(walker);
	return 0;
}

/* exec() sets these three addresses, and fork() copies them. prctl() can also change them. */
u64 pp_walkers_mm_hash(const struct mm_struct *mm)
{
	u64 code_and_heap = READ_ONCE(mm->start_code) * HASH_MULTIPLIER + READ_ONCE(mm->start_brk);

	return code_and_heap * HASH_MULTIPLIER + READ_ONCE(mm->start_stack) ?: 1;
}

bool pp_walkers_parks_on_condvars(const struct pp_walkers *walkers, const struct task_struct *task)
{
	struct pp_walker *walker;
	bool parks = false;
	u64 mm_hash;

	if (!walkers->buckets || !task->mm)
		return false;
	mm_hash = pp_walkers_mm_hash(task->mm);
	rcu_read_lock();
	hlist_for_each_entry_rcu(walker, bucket_of(walkers, mm_hash), node)
		parks |= walker->mm_hash == mm_hash && walker->parks;
	rcu_read_unlock();
	return parks;
}

int pp_walkers_get_mm_hash(pid_t pid, struct pid_namespace *namespace, u64 *mm_hash)
{
	struct task_struct *task;
	int err = -ESRCH;

	rcu_read_lock();
	task = pid_task(find_pid_ns(pid, namespace), PIDTYPE_PID);
	if (task) {
		/* task_lock() pins the mm. An exec sets in_execve before it installs a new mm. */
		task_lock(task);
		if (task->mm && !(READ_ONCE(task->flags) & PF_KTHREAD)) {
			err = pp_compat_task_in_exec(task) ? -EAGAIN : 0;
			/*
			 * Read in_execve first. If it was stale, samples show the reader the true
			 * hash.
			 */
			smp_rmb();
			*mm_hash = pp_walkers_mm_hash(task->mm);
		}
		task_unlock(task);
	}
	rcu_read_unlock();
	return err;
}

struct pp_walk_space *pp_walk_space_create(int node)
{
	return pp_memory_alloc(sizeof(struct pp_walk_space), node);
}

void pp_walk_space_destroy(struct pp_walk_space *space)
{
	pp_memory_free(space, sizeof(*space));
}

size_t pp_walk_space_memory(void)
{
	return PAGE_ALIGN(sizeof(struct pp_walk_space));
}

void pp_walk_space_forget_keys(struct pp_walk_space *space)
{
	space->era++;
}

/* Fuel alone does not bound the time, since the target controls how slow its memory is. */
static bool pp_walk_is_late(struct pp_walk *walk)
{
	const struct pp_capture *capture = walk->context;

	return pp_is_past(capture->deadline.for_walks);
}

static bool pp_walk_read(struct pp_walk *walk, void *to, u64 from, u32 size)
{
	struct pp_capture *capture = walk->context;
	enum pp_page_state state;
	u32 part;

	for (; size; size -= part, from += part, to += part) {
		part = min_t(u32, size, PAGE_SIZE - offset_in_page(from));
		if (part == PAGE_SIZE && pp_walk_is_late(walk)) {
			walk->fuel = -1;
			return false;
		}
		state = pp_user_memory_read(&capture->memory, to, from, part);
		if (state == PP_PAGE_READABLE)
			continue;
		walk->absent_page = state == PP_PAGE_REFUSED ? 0 : from & PAGE_MASK;
		walk->absent_in_swap = state == PP_PAGE_SWAPPED;
		capture->urgent |= walk->absent_in_swap;
		return false;
	}
	return true;
}

static __always_inline bool pp_walk_open(struct pp_walk *walk, u64 from, u32 size)
{
	struct pp_capture *capture = walk->context;

	return pp_user_memory_open(&capture->memory, from, size);
}

static __always_inline bool pp_walk_read_word(u64 *to, u64 from)
{
	return pp_user_memory_read_word(to, from);
}

static __always_inline void pp_walk_close(void)
{
	pp_user_memory_close();
}

const void *pp_walkers_run(const struct pp_walkers *walkers, struct pp_walk_space *space,
			   const struct pyroprof_sample *sample, struct pp_capture *capture,
			   u32 *size)
{
	struct pp_walk walk = {
		.context = capture,
		.registers = capture->user.registers,
		.register_count = PP_ARCH_REGISTERS,
		.thread_pointer = sample->thread_pointer,
		.seed = walkers->seed,
		.time = sample->time,
		.seen = space->seen,
		.era = space->era,
		.items = space->items,
		.size = sizeof(space->items),
		.fuel = capture->deadline.spent ? 0 : PYROPROF_WALK_FUEL,
	};
	struct pp_walker *walker;

	pagefault_disable();
	hlist_for_each_entry_rcu(walker, bucket_of(walkers, sample->layout), node) {
		if (walker->mm_hash != sample->layout)
			continue;
		/* Check between walkers, since each may end before it first checks the deadline. */
		if (walk.used && walk.fuel > 0 && pp_walk_is_late(&walk))
			walk.fuel = 0;
		pp_walk_run(&walk, walker->id, walker->ops);
	}
	pagefault_enable();
	*size = walk.used;
	return space->items;
}
