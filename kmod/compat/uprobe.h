/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Differences in uprobes, for process context. 6.12 added handles and simplified the filter, and
 * 6.13 added a parameter to handlers.
 */
#ifndef PYROPROF_COMPAT_UPROBE_H
#define PYROPROF_COMPAT_UPROBE_H

#include <linux/fs.h>
#include <linux/uaccess.h>
#include <linux/uprobes.h>

#include "compat/compat.h"

#define PP_HAS_UPROBES (IS_ENABLED(CONFIG_UPROBES) && IS_ENABLED(CONFIG_TRACEPOINTS))

#if defined(HAVE_UPROBE_HANDLE) || defined(HAVE_UPROBE_REFCTR)
#define PP_HAS_SEMAPHORES PP_HAS_UPROBES
#else
#define PP_HAS_SEMAPHORES 0
#endif

#ifdef HAVE_UPROBE_DATA
#define PP_UPROBE_HANDLER_PARAMETERS struct pt_regs *regs, __u64 *data
#else
#define PP_UPROBE_HANDLER_PARAMETERS struct pt_regs *regs
#endif

#ifdef HAVE_UPROBE_CONTEXT
#define PP_UPROBE_FILTER_PARAMETERS enum uprobe_filter_ctx context, struct mm_struct *mm
#else
#define PP_UPROBE_FILTER_PARAMETERS struct mm_struct *mm
#endif

struct pp_uprobe {
	struct uprobe_consumer consumer;
	struct inode *inode;
	loff_t offset, semaphore;
	struct uprobe *handle;
};

static inline int pp_compat_uprobe_register(struct pp_uprobe *probe)
{
#ifdef HAVE_UPROBE_HANDLE
	probe->handle =
		uprobe_register(probe->inode, probe->offset, probe->semaphore, &probe->consumer);
	return PTR_ERR_OR_ZERO(probe->handle);
#elif defined(HAVE_UPROBE_REFCTR)
	return uprobe_register_refctr(probe->inode, probe->offset, probe->semaphore,
				      &probe->consumer);
#else
	return uprobe_register(probe->inode, probe->offset, &probe->consumer);
#endif
}

/* The probe's callbacks may still run until pp_compat_uprobes_wait() has returned. */
static inline void pp_compat_uprobe_unregister(struct pp_uprobe *probe)
{
#ifdef HAVE_UPROBE_HANDLE
	uprobe_unregister_nosync(probe->handle, &probe->consumer);
#else
	uprobe_unregister(probe->inode, probe->offset, &probe->consumer);
#endif
}

static inline void pp_compat_uprobes_wait(void)
{
#ifdef HAVE_UPROBE_HANDLE
	uprobe_unregister_sync();
#endif
}

/* Under RCU. Finds a task that uses @mm. It misses a child whose fork() can still fail. */
static inline struct task_struct *pp_compat_mm_search(struct mm_struct *mm)
{
	struct task_struct *process, *task;

	for_each_process(process) {
		for_each_thread(process, task) {
			struct mm_struct *theirs = READ_ONCE(task->mm);

			if (theirs == mm)
				return task;
			if (theirs)
				break;
		}
	}
	return NULL;
}

/*
 * Under RCU. Whether a task that uses @mm is marked in @tgids, or has yet to run.
 *
 * Before 5.2, a failed fork frees its task while that is still mm->owner, and the kernel would
 * follow that pointer to insert a uprobe. So on those kernels the owner is only a hint, which
 * avoids most searches of the task list.
 */
static inline bool pp_compat_mm_marked_or_new(struct mm_struct *mm, const unsigned long *tgids)
{
	struct task_struct *task;

#if !defined(CONFIG_MEMCG)
	task = pp_compat_mm_search(mm);
#elif defined(HAVE_KERNEL_READ)
	unsigned int tgid;
	u64 runtime;

	task = rcu_dereference(mm->owner);
	if (!task || probe_kernel_read(&tgid, &task->tgid, sizeof(tgid)) ||
	    probe_kernel_read(&runtime, &task->se.sum_exec_runtime, sizeof(runtime)) ||
	    tgid >= PID_MAX_LIMIT || (runtime && !test_bit(tgid, tgids)))
		return false;
	task = pp_compat_mm_search(mm);
#else
	task = rcu_dereference(mm->owner);
#endif
	return task &&
	       (!READ_ONCE(task->se.sum_exec_runtime) || test_bit(READ_ONCE(task->tgid), tgids));
}

/* Returns the inode that processes map. On overlayfs, that is the underlying file's. */
static inline struct inode *pp_compat_real_inode(struct file *file)
{
#ifdef HAVE_REAL_INODE
	return d_real_inode(file->f_path.dentry);
#else
	return file_inode(file);
#endif
}

static inline u64 pp_compat_inode_modified(const struct inode *inode)
{
#ifdef HAVE_INODE_MTIME
	return inode_get_mtime_sec(inode) * NSEC_PER_SEC + inode_get_mtime_nsec(inode);
#else
	return inode->i_mtime.tv_sec * NSEC_PER_SEC + inode->i_mtime.tv_nsec;
#endif
}

#endif
