// SPDX-License-Identifier: GPL-2.0-only
/* Cgroups on kernels that have v2, and stubs for kernels that have no usable cgroups. */
#include "compat/cgroup.h"

#include <linux/file.h>
#include <linux/magic.h>

#if defined(CONFIG_CGROUPS) && defined(HAVE_CGROUP_V2)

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

	/* Without a lock, a task's v1 cgroup can be found only through one of its controllers. */
	if (!IS_ERR(cgroup) && magic == CGROUP_SUPER_MAGIC &&
	    !READ_ONCE(cgroup->root->subsys_mask)) {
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

/*
 * Returns NULL at a hierarchy's root, whose cgroup is not safe to use. A controller that moves to
 * another hierarchy takes its root css along, and the old root is then freed with no grace period.
 */
static struct cgroup *cgroup_below_root(struct css_set *set, unsigned int controller)
{
	struct cgroup_subsys_state *css = READ_ONCE(set->subsys[controller]);

	return css && css->parent ? css->cgroup : NULL;
}

bool pp_compat_cgroup_holds(struct cgroup *cgroup, struct task_struct *task)
{
	unsigned long controllers = READ_ONCE(cgroup->root->subsys_mask);
	struct css_set *set = task_css_set(task);
	struct cgroup *own;

	if (cgroup->root == set->dfl_cgrp->root)
		return cgroup_is_descendant(set->dfl_cgrp, cgroup);
	own = controllers ? cgroup_below_root(set, __ffs(controllers)) : NULL;
	return !cgroup->level || (own && cgroup_is_descendant(own, cgroup));
}

struct cgroup *pp_compat_task_cgroup(struct task_struct *task, u64 *id)
{
	struct css_set *set = task_css_set(task);
	struct cgroup *best = set->dfl_cgrp;
	int i;

	for (i = 0; i < CGROUP_SUBSYS_COUNT; i++) {
		struct cgroup *cgroup = cgroup_below_root(set, i);

		if (cgroup && cgroup->level + (best == set->dfl_cgrp) > best->level)
			best = cgroup;
	}
	/* The v2 root's serial number is 0. */
	*id = best->self.serial_nr + 1;
	return best;
}

bool pp_compat_cgroup_tryget(struct cgroup *cgroup)
{
	return css_tryget(&cgroup->self);
}

void pp_compat_cgroup_put(struct cgroup *cgroup)
{
	cgroup_put(cgroup);
}

bool pp_compat_cgroup_describe(struct cgroup *cgroup, char *path, size_t size)
{
	cgroup_path(cgroup, path, size);
	return READ_ONCE(cgroup->self.flags) & CSS_ONLINE;
}

#elif !PP_HAS_CGROUPS

struct cgroup *pp_compat_cgroup_get(unsigned int fd)
{
	return ERR_PTR(-EOPNOTSUPP);
}

bool pp_compat_cgroup_holds(struct cgroup *cgroup, struct task_struct *task)
{
	return false;
}

struct cgroup *pp_compat_task_cgroup(struct task_struct *task, u64 *id)
{
	*id = 0;
	return NULL;
}

bool pp_compat_cgroup_tryget(struct cgroup *cgroup)
{
	return false;
}

void pp_compat_cgroup_put(struct cgroup *cgroup)
{
}

bool pp_compat_cgroup_describe(struct cgroup *cgroup, char *path, size_t size)
{
	return false;
}

#endif
