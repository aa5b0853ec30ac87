// SPDX-License-Identifier: GPL-2.0-only
/*
 * Cgroups before kernfs, as in RHEL 7. A cgroup has no reference count there, so we hold the css of
 * one of its controllers instead. Controllers cannot leave a hierarchy that has any cgroup besides
 * its root.
 */
#include "compat/cgroup.h"

#include <linux/file.h>
#include <linux/magic.h>

#if defined(CONFIG_CGROUPS) && defined(HAVE_CGROUP_DENTRY)

#define MAX_DEPTH 64
#define ROOT_ID 1

/* Stands in for every hierarchy's root. A real root cannot be held, and is freed at unmount. */
static struct cgroup any_root;

static struct cgroup_subsys_state *first_state(struct cgroup *cgroup)
{
	return cgroup->subsys[__ffs(cgroup->root->subsys_mask)];
}

bool pp_compat_cgroup_tryget(struct cgroup *cgroup)
{
	return cgroup == &any_root || css_tryget(first_state(cgroup));
}

void pp_compat_cgroup_put(struct cgroup *cgroup)
{
	if (cgroup != &any_root)
		css_put(first_state(cgroup));
}

/* The open file pins the directory, which pins the cgroup's memory. */
static struct cgroup *cgroup_of_directory(struct dentry *dentry)
{
	struct cgroup *cgroup = dentry->d_fsdata;

	if (dentry->d_sb->s_magic != CGROUP_SUPER_MAGIC || !S_ISDIR(dentry->d_inode->i_mode))
		return ERR_PTR(-ENOTDIR);
	if (!(READ_ONCE(cgroup->root->subsys_mask) & (BIT(CGROUP_BUILTIN_SUBSYS_COUNT) - 1)))
		return ERR_PTR(-EOPNOTSUPP);
	if (!cgroup->parent)
		return &any_root;
	return pp_compat_cgroup_tryget(cgroup) ? cgroup : ERR_PTR(-ENOENT);
}

struct cgroup *pp_compat_cgroup_get(unsigned int fd)
{
	struct file *file = fget(fd);
	struct cgroup *cgroup;

	if (!file)
		return ERR_PTR(-EBADF);
	cgroup = cgroup_of_directory(file->f_path.dentry);
	fput(file);
	return cgroup;
}

/*
 * Returns NULL at a root. @controller must be built in: a module frees its css with no grace
 * period.
 */
static struct cgroup *cgroup_below_root(struct css_set *set, unsigned int controller)
{
	struct cgroup_subsys_state *css = set->subsys[controller];

	return css && !(READ_ONCE(css->flags) & CSS_ROOT) ? css->cgroup : NULL;
}

bool pp_compat_cgroup_holds(struct cgroup *cgroup, struct task_struct *task)
{
	struct cgroup *own;
	unsigned int i;

	if (cgroup == &any_root)
		return true;
	own = cgroup_below_root(task_css_set(task), __ffs(cgroup->root->subsys_mask));
	for (i = 0; own && own != cgroup && i < MAX_DEPTH; i++)
		own = own->parent;
	return own == cgroup;
}

static unsigned int depth_of(const struct cgroup *cgroup)
{
	unsigned int depth = 0;

	for (; cgroup && cgroup->parent && depth < MAX_DEPTH; cgroup = cgroup->parent)
		depth++;
	return depth;
}

struct cgroup *pp_compat_task_cgroup(struct task_struct *task, u64 *id)
{
	struct css_set *set = task_css_set(task);
	unsigned int i, best_depth = 0;
	struct cgroup *best = NULL;
	struct inode *inode;

	for (i = 0; i < CGROUP_BUILTIN_SUBSYS_COUNT; i++) {
		struct cgroup *cgroup = cgroup_below_root(set, i);
		unsigned int depth = depth_of(cgroup);

		if (depth > best_depth) {
			best = cgroup;
			best_depth = depth;
		}
	}
	/*
	 * A cgroup's id is reused at once, so add the inode number, which comes from a 32-bit
	 * counter.
	 */
	inode = best ? READ_ONCE(best->dentry->d_inode) : NULL;
	*id = inode ? (u64)inode->i_ino << 32 | (u32)best->id : ROOT_ID;
	return inode ? best : &any_root;
}

/* If the path does not fit, use the nearest ancestor's that does. The reference pins those too. */
bool pp_compat_cgroup_describe(struct cgroup *cgroup, char *path, size_t size)
{
	struct cgroup *shown = cgroup;

	while (cgroup_path(shown, path, size) && shown->parent)
		shown = shown->parent;
	return !test_bit(CGRP_REMOVED, &cgroup->flags);
}

#endif
