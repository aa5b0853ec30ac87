// SPDX-License-Identifier: GPL-2.0-only
#include "triggers/allocators.h"

#include <linux/delay.h>
#include <linux/file.h>
#include <linux/vmalloc.h>

#include "compat/scheduler.h"
#include "compat/uprobe.h"

#define QUICK_POLLS 100

struct probe {
	struct pp_uprobe uprobe;
	struct pp_allocator *allocator;
	enum pyroprof_role role;
};

struct pp_allocator {
	struct list_head link, module_link;
	struct pp_allocators *all;
	struct file *file; /* keeps the inode alive, which uprobes leave to their caller */
	struct inode *inode;
	u64 modified;
	u32 id;
	unsigned int count, registered; /* how many @probes there are, and are registered */
	struct probe probes[];
};

/* The allocators of all sessions. */
static LIST_HEAD(module_allocators);
static DEFINE_MUTEX(module_lock);

static int on_hit(struct uprobe_consumer *consumer, PP_UPROBE_HANDLER_PARAMETERS)
{
	struct probe *probe = container_of(consumer, struct probe, uprobe.consumer);
	struct pp_heap *heap;
	bool watched;

	rcu_read_lock();
	heap = rcu_dereference(probe->allocator->all->heap);
	watched = heap && pp_targets_match(&heap->watched, current);
	if (watched)
		pp_heap_hit(heap, probe->role, regs);
	rcu_read_unlock();
	return watched ? 0 : UPROBE_HANDLER_REMOVE;
}

/*
 * The kernel asks this about every process that maps the file, while no process on the host can
 * fork. A child that has yet to run may not be marked as watched yet. So it gets the uprobe, and
 * on_hit() decides later.
 */
static bool is_watched(struct pp_allocators *all, struct mm_struct *mm)
{
	struct pp_heap *heap;
	bool watched = false;

	rcu_read_lock();
	heap = rcu_dereference(all->heap);
	if (heap && mm == current->mm)
		watched = pp_targets_match(&heap->watched, current);
	else if (heap)
		watched = pp_compat_mm_marked_or_new(mm, heap->watched.processes);
	rcu_read_unlock();
	return watched;
}

/*
 * Decides whether @mm gets the uprobe. No process does once the file has been rewritten in place,
 * since the offset could then be in the middle of an instruction.
 */
static bool on_filter(struct uprobe_consumer *consumer, PP_UPROBE_FILTER_PARAMETERS)
{
	struct probe *probe = container_of(consumer, struct probe, uprobe.consumer);

	return pp_compat_inode_modified(probe->uprobe.inode) == probe->allocator->modified &&
	       is_watched(probe->allocator->all, mm);
}

static bool has_stopped(const struct pp_allocators *all)
{
	return all && !rcu_access_pointer(all->heap);
}

/* Polls, since a waiter in the lock's queue would block the process's other threads. */
static void wait_for_mmap_lock(struct task_struct *process,
			       const struct pp_allocators *unless_stopped)
{
	unsigned int polls;

	for (polls = 0; pp_compat_mm_is_locked(process) && !has_stopped(unless_stopped); polls++) {
		if (polls < QUICK_POLLS)
			usleep_range(100, 500);
		else
			msleep_interruptible(20);
	}
}

/*
 * To change a uprobe, the kernel blocks every fork(), and then takes the mmap lock of each process
 * that maps the file. So first wait here for any process that is stuck holding its mmap lock, where
 * the wait blocks nobody else. A process that gets stuck after this still blocks all forks.
 */
static void wait_for_mmap_locks(const struct pp_allocators *unless_stopped)
{
	struct task_struct *process, *held;

	rcu_read_lock();
	for_each_process(process) {
		if (!pp_compat_mm_is_locked(process))
			continue;
		held = process;
		get_task_struct(held);
		rcu_read_unlock();
		wait_for_mmap_lock(held, unless_stopped);
		rcu_read_lock();
		if (!pp_compat_process_is_listed(held))
			process = &init_task;
		put_task_struct(held);
	}
	rcu_read_unlock();
}

static int register_probes(struct pp_allocator *allocator)
{
	while (allocator->registered < allocator->count) {
		int err;

		wait_for_mmap_locks(allocator->all);
		if (has_stopped(allocator->all))
			return -EINVAL;
		err = pp_compat_uprobe_register(&allocator->probes[allocator->registered].uprobe);
		if (err)
			return err;
		allocator->registered++;
		atomic_inc(&allocator->all->changes);
	}
	return 0;
}

static void unregister_probes(struct pp_allocator *allocator)
{
	while (allocator->registered) {
		wait_for_mmap_locks(NULL);
		pp_compat_uprobe_unregister(&allocator->probes[--allocator->registered].uprobe);
		atomic_inc(&allocator->all->changes);
	}
}

void pp_allocator_free(struct pp_allocator *allocator)
{
	mutex_lock(&module_lock);
	list_del(&allocator->module_link);
	mutex_unlock(&module_lock);
	if (allocator->file)
		fput(allocator->file);
	vfree(allocator);
}

/* After the wait, no callback is running, and nothing else points to @allocator. */
static void destroy(struct pp_allocator *allocator)
{
	unregister_probes(allocator);
	pp_compat_uprobes_wait();
	pp_allocator_free(allocator);
}

/*
 * The kernel copies a probed instruction once, for all consumers at that offset, and executes the
 * copy. So refuse a file that was rewritten while any session still has uprobes in the old version.
 */
static int claim_file_version(struct pp_allocator *allocator)
{
	struct pp_allocator *other;
	int err = 0;

	mutex_lock(&module_lock);
	list_for_each_entry(other, &module_allocators, module_link) {
		if (other->inode == allocator->inode && other->modified != allocator->modified)
			err = -EBUSY;
	}
	if (!err)
		list_add(&allocator->module_link, &module_allocators);
	mutex_unlock(&module_lock);
	return err;
}

static int describe_probe(struct pp_allocator *allocator, struct probe *probe, const void *from)
{
	struct inode *inode = allocator->inode;
	struct pyroprof_probe wanted;

	memcpy(&wanted, from, sizeof(wanted));
	if (wanted.role >= __PYROPROF_ROLE_COUNT || wanted.offset >= i_size_read(inode))
		return -EINVAL;
	probe->uprobe.consumer.handler = on_hit;
	probe->uprobe.consumer.filter = on_filter;
	probe->uprobe.inode = inode;
	probe->uprobe.offset = wanted.offset;
	probe->allocator = allocator;
	probe->role = wanted.role;
	return 0;
}

static int describe_probes(struct pp_allocator *allocator, const void *probes)
{
	unsigned int i;
	int err = 0;

	if (!allocator->file || !S_ISREG(file_inode(allocator->file)->i_mode))
		return -EBADF;
	allocator->inode = pp_compat_real_inode(allocator->file);
	allocator->modified = pp_compat_inode_modified(allocator->inode);
	for (i = 0; !err && i < allocator->count; i++)
		err = describe_probe(allocator, &allocator->probes[i],
				     probes + i * sizeof(struct pyroprof_probe));
	return err;
}

struct pp_allocator *pp_allocator_create(u32 id, unsigned int fd, const void *probes, size_t size)
{
	size_t count = size / sizeof(struct pyroprof_probe);
	struct pp_allocator *allocator;
	int err;

	if (!count || count > PYROPROF_MAX_PROBES || size % sizeof(struct pyroprof_probe))
		return ERR_PTR(-EINVAL);
	allocator = vzalloc(struct_size(allocator, probes, count));
	if (!allocator)
		return ERR_PTR(-ENOMEM);
	INIT_LIST_HEAD(&allocator->module_link);
	allocator->id = id;
	allocator->count = count;
	allocator->file = fget_raw(fd);
	err = describe_probes(allocator, probes);
	if (!err)
		return allocator;
	pp_allocator_free(allocator);
	return ERR_PTR(err);
}

static int check_room(struct pp_allocators *all, u32 id)
{
	struct pp_allocator *allocator;
	unsigned int count = 0;

	list_for_each_entry(allocator, &all->list, link) {
		if (allocator->id == id)
			return -EEXIST;
		count++;
	}
	return count < PYROPROF_MAX_ALLOCATORS ? 0 : -ENOSPC;
}

int pp_allocators_add(struct pp_allocators *all, struct pp_allocator *allocator)
{
	int err = check_room(all, allocator->id) ?: claim_file_version(allocator);

	allocator->all = all;
	err = err ?: register_probes(allocator);
	if (err)
		destroy(allocator);
	else
		list_add(&allocator->link, &all->list);
	return err;
}

int pp_allocators_remove(struct pp_allocators *all, u32 id)
{
	struct pp_allocator *allocator;

	list_for_each_entry(allocator, &all->list, link) {
		if (allocator->id == id) {
			list_del(&allocator->link);
			destroy(allocator);
			return 0;
		}
	}
	return -ENOENT;
}

/* Unregisters everything first, so that one wait covers all the allocators. */
void pp_allocators_remove_all(struct pp_allocators *all)
{
	struct pp_allocator *allocator, *next;

	if (list_empty(&all->list))
		return;
	list_for_each_entry(allocator, &all->list, link)
		unregister_probes(allocator);
	pp_compat_uprobes_wait();
	list_for_each_entry_safe(allocator, next, &all->list, link)
		pp_allocator_free(allocator);
	INIT_LIST_HEAD(&all->list);
}
