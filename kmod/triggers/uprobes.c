// SPDX-License-Identifier: GPL-2.0-only
#include "triggers/uprobes.h"

#include <linux/delay.h>
#include <linux/file.h>
#include <linux/vmalloc.h>

#include "compat/scheduler.h"
#include "compat/uprobe.h"

#define QUICK_POLLS 100

struct probe {
	struct pp_uprobe uprobe;
	struct pp_probed_file *probed;
	struct pp_site site;
};

struct pp_probed_file {
	struct list_head link, module_link;
	struct pp_probed_files *all;
	struct file *file; /* keeps the inode alive, which uprobes leave to their caller */
	struct inode *inode;
	u64 modified;
	u32 id;
	bool counts_once; /* as in the watcher's operations */
	bool silent; /* its hits are reported by an older copy's probes */
	unsigned int count, registered; /* how many @probes there are, and are registered */
	struct probe probes[];
};

/* The probed files of all sessions. */
static LIST_HEAD(module_files);
static DEFINE_MUTEX(module_lock);

static int on_hit(struct uprobe_consumer *consumer, PP_UPROBE_HANDLER_PARAMETERS)
{
	struct probe *probe = container_of(consumer, struct probe, uprobe.consumer);
	struct pp_watcher *watcher;
	bool watched;

	rcu_read_lock();
	watcher = rcu_dereference(probe->probed->all->watcher);
	watched = watcher && pp_targets_match(&watcher->watched, current);
	if (watched && !READ_ONCE(probe->probed->silent))
		watcher->ops->hit(watcher, &probe->site, regs);
	rcu_read_unlock();
	return watched ? 0 : UPROBE_HANDLER_REMOVE;
}

/*
 * The kernel asks this about every process that maps the file, while no process on the host can
 * fork. A child that has yet to run may not be marked as watched yet. So it gets the uprobe, and
 * on_hit() decides later.
 */
static bool is_watched(struct pp_probed_files *all, struct mm_struct *mm)
{
	struct pp_watcher *watcher;
	bool watched = false;

	rcu_read_lock();
	watcher = rcu_dereference(all->watcher);
	if (watcher && mm == current->mm)
		watched = pp_targets_match(&watcher->watched, current);
	else if (watcher)
		watched = pp_compat_mm_marked_or_new(mm, watcher->watched.processes);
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

	return pp_compat_inode_modified(probe->uprobe.inode) == probe->probed->modified &&
	       is_watched(probe->probed->all, mm);
}

static bool has_stopped(const struct pp_probed_files *all)
{
	return all && !rcu_access_pointer(all->watcher);
}

/* Polls, since a waiter in the lock's queue would block the process's other threads. */
static void wait_for_mmap_lock(struct task_struct *process,
			       const struct pp_probed_files *unless_stopped)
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
static void wait_for_mmap_locks(const struct pp_probed_files *unless_stopped)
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

static int register_probes(struct pp_probed_file *probed)
{
	while (probed->registered < probed->count) {
		int err;

		wait_for_mmap_locks(probed->all);
		if (has_stopped(probed->all))
			return -EINVAL;
		err = pp_compat_uprobe_register(&probed->probes[probed->registered].uprobe);
		if (err)
			return err;
		probed->registered++;
		atomic_inc(&probed->all->changes);
	}
	return 0;
}

static void unregister_probes(struct pp_probed_file *probed)
{
	while (probed->registered) {
		wait_for_mmap_locks(NULL);
		pp_compat_uprobe_unregister(&probed->probes[--probed->registered].uprobe);
		atomic_inc(&probed->all->changes);
	}
}

void pp_probed_file_free(struct pp_probed_file *probed)
{
	mutex_lock(&module_lock);
	list_del(&probed->module_link);
	mutex_unlock(&module_lock);
	if (probed->file)
		fput(probed->file);
	vfree(probed);
}

/* After the wait, no callback is running, and nothing else points to @probed. */
static void destroy(struct pp_probed_file *probed)
{
	unregister_probes(probed);
	pp_compat_uprobes_wait();
	pp_probed_file_free(probed);
}

/*
 * The kernel copies a probed instruction once, for all consumers at that offset, and executes the
 * copy. So refuse a file that was rewritten while any session still has uprobes in the old version.
 */
static int claim_file_version(struct pp_probed_file *probed)
{
	struct pp_probed_file *other;
	int err = 0;

	mutex_lock(&module_lock);
	list_for_each_entry(other, &module_files, module_link) {
		if (other->inode == probed->inode && other->modified != probed->modified)
			err = -EBUSY;
	}
	if (!err)
		list_add(&probed->module_link, &module_files);
	mutex_unlock(&module_lock);
	return err;
}

static int describe_probe(struct pp_probed_file *probed, struct probe *probe,
			  const struct pp_watcher_ops *ops, const void *from)
{
	u64 file_size = i_size_read(probed->inode);
	struct pp_site *site = &probe->site;

	if (!ops->read_site(site, from) || site->offset >= file_size ||
	    site->semaphore >= file_size || !IS_ALIGNED(site->semaphore, sizeof(u16)))
		return -EINVAL;
	if (site->semaphore && !PP_HAS_SEMAPHORES)
		return -EOPNOTSUPP;
	probe->uprobe.consumer.handler = on_hit;
	probe->uprobe.consumer.filter = on_filter;
	probe->uprobe.inode = probed->inode;
	probe->uprobe.offset = site->offset;
	probe->uprobe.semaphore = site->semaphore;
	probe->probed = probed;
	return 0;
}

static int describe_probes(struct pp_probed_file *probed, const struct pp_watcher_ops *ops,
			   const void *probes)
{
	unsigned int i;
	int err = 0;

	if (!probed->file || !S_ISREG(file_inode(probed->file)->i_mode))
		return -EBADF;
	probed->inode = pp_compat_real_inode(probed->file);
	probed->modified = pp_compat_inode_modified(probed->inode);
	for (i = 0; !err && i < probed->count; i++)
		err = describe_probe(probed, &probed->probes[i], ops, probes + i * ops->site_size);
	return err;
}

struct pp_probed_file *pp_probed_file_create(const struct pp_watcher *watcher, u32 id,
					     unsigned int fd, const void *probes, size_t size)
{
	const struct pp_watcher_ops *ops = watcher->ops;
	size_t count = size / ops->site_size;
	struct pp_probed_file *probed;
	int err;

	if (!count || count > PYROPROF_MAX_PROBES || size % ops->site_size)
		return ERR_PTR(-EINVAL);
	probed = vzalloc(struct_size(probed, probes, count));
	if (!probed)
		return ERR_PTR(-ENOMEM);
	INIT_LIST_HEAD(&probed->module_link);
	probed->id = id;
	probed->counts_once = ops->counts_once;
	probed->count = count;
	probed->file = fget_raw(fd);
	err = describe_probes(probed, ops, probes);
	if (!err)
		return probed;
	pp_probed_file_free(probed);
	return ERR_PTR(err);
}

/* Returns the oldest listed copy of the file @probed, which must not be listed itself. */
static struct pp_probed_file *find_copy(struct pp_probed_files *all,
					const struct pp_probed_file *probed)
{
	struct pp_probed_file *other;

	list_for_each_entry_reverse(other, &all->list, link) {
		if (other->inode == probed->inode)
			return other;
	}
	return NULL;
}

static int check_room(struct pp_probed_files *all, u32 id)
{
	struct pp_probed_file *probed;
	unsigned int count = 0;

	list_for_each_entry(probed, &all->list, link) {
		if (probed->id == id)
			return -EEXIST;
		count++;
	}
	return count < PYROPROF_MAX_ALLOCATORS ? 0 : -ENOSPC;
}

int pp_probed_files_add(struct pp_probed_files *all, struct pp_probed_file *probed)
{
	int err = check_room(all, probed->id) ?: claim_file_version(probed);

	probed->all = all;
	probed->silent = probed->counts_once && find_copy(all, probed);
	err = err ?: register_probes(probed);
	if (err)
		destroy(probed);
	else
		list_add(&probed->link, &all->list);
	return err;
}

/* Lets the next copy of @probed, if there is one, report the hits from now on. */
static void hand_over(struct pp_probed_files *all, struct pp_probed_file *probed)
{
	struct pp_probed_file *next = find_copy(all, probed);

	if (!next || !next->silent || probed->silent)
		return;
	WRITE_ONCE(probed->silent, true);
	WRITE_ONCE(next->silent, false);
}

int pp_probed_files_remove(struct pp_probed_files *all, u32 id)
{
	struct pp_probed_file *probed;

	list_for_each_entry(probed, &all->list, link) {
		if (probed->id == id) {
			list_del(&probed->link);
			hand_over(all, probed);
			destroy(probed);
			return 0;
		}
	}
	return -ENOENT;
}

/* Unregisters everything first, so that one wait covers all the files. */
void pp_probed_files_remove_all(struct pp_probed_files *all)
{
	struct pp_probed_file *probed, *next;

	if (list_empty(&all->list))
		return;
	list_for_each_entry(probed, &all->list, link)
		unregister_probes(probed);
	pp_compat_uprobes_wait();
	list_for_each_entry_safe(probed, next, &all->list, link)
		pp_probed_file_free(probed);
	INIT_LIST_HEAD(&all->list);
}
