// SPDX-License-Identifier: GPL-2.0-only
#include "compat/compat.h"

#include <linux/file.h>
#include <linux/magic.h>

struct tracepoint_search {
	const char *name;
	struct tracepoint *found;
};

static void match_tracepoint(struct tracepoint *tracepoint, void *data)
{
	struct tracepoint_search *search = data;

	if (!strcmp(tracepoint->name, search->name))
		search->found = tracepoint;
}

struct tracepoint *pp_compat_find_tracepoint(const char *name)
{
	struct tracepoint_search search = { .name = name };

	for_each_kernel_tracepoint(match_tracepoint, &search);
	return search.found;
}

#ifdef CONFIG_CGROUPS

static struct cgroup *cgroup_of_directory(struct inode *inode)
{
	unsigned long magic = inode->i_sb->s_magic;
	struct kernfs_node *node = inode->i_private;
	struct cgroup *cgroup;

	if ((magic != CGROUP_SUPER_MAGIC && magic != CGROUP2_SUPER_MAGIC) ||
	    !S_ISDIR(inode->i_mode))
		return ERR_PTR(-ENOTDIR);

	/* A removed cgroup clears this pointer, and is freed a grace period later. */
	rcu_read_lock();
	cgroup = READ_ONCE(node->priv);
	if (!cgroup || !css_tryget_online(&cgroup->self))
		cgroup = ERR_PTR(-ENOENT);
	rcu_read_unlock();

	/* Only a controller leads from a task to its v1 cgroup without a lock. */
	if (!IS_ERR(cgroup) && magic == CGROUP_SUPER_MAGIC && !cgroup->root->subsys_mask) {
		cgroup_put(cgroup);
		return ERR_PTR(-EOPNOTSUPP);
	}
	return cgroup;
}

struct cgroup *pp_compat_cgroup_get(unsigned int fd)
{
	struct file *file = fget(fd);
	struct cgroup *cgroup;

	if (!file)
		return ERR_PTR(-EBADF);
	cgroup = cgroup_of_directory(file_inode(file));
	fput(file);
	return cgroup;
}

bool pp_compat_cgroup_holds(struct cgroup *cgroup, struct task_struct *task)
{
	unsigned long controllers = READ_ONCE(cgroup->root->subsys_mask);
	struct css_set *set = task_css_set(task);

	if (cgroup->root == set->dfl_cgrp->root)
		return cgroup_is_descendant(set->dfl_cgrp, cgroup);
	return controllers && cgroup_is_descendant(set->subsys[__ffs(controllers)]->cgroup, cgroup);
}

#else

struct cgroup *pp_compat_cgroup_get(unsigned int fd)
{
	return ERR_PTR(-EOPNOTSUPP);
}

bool pp_compat_cgroup_holds(struct cgroup *cgroup, struct task_struct *task)
{
	return false;
}

#endif
