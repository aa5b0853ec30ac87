// SPDX-License-Identifier: GPL-2.0-only
#include "device.h"

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/poll.h>

#include "compat/compat.h"
#include "session.h"

static int device_open(struct inode *inode, struct file *file)
{
	struct pp_session *session;

	/* A session can read any process's stack, and perf does not check lockdown for us. */
	if (!capable(CAP_SYS_ADMIN) || pp_compat_locked_down())
		return -EPERM;
	session = pp_session_create();
	if (IS_ERR(session))
		return PTR_ERR(session);
	file->private_data = session;
	return nonseekable_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	pp_session_destroy(file->private_data);
	return 0;
}

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct pp_session *session = file->private_data;
	struct pp_cpu *cpu;

	if (vma->vm_pgoff >= nr_cpu_ids)
		return -ENXIO;
	cpu = pp_sampler_cpu(&session->sampler, array_index_nospec(vma->vm_pgoff, nr_cpu_ids));
	return cpu ? pp_ring_map(&cpu->ring, vma) : -ENXIO;
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	struct pp_session *session = file->private_data;

	poll_wait(file, &session->readers.queue, table);
	/*
	 * Pairs with pp_compat_has_sleeper() after a commit: either the writer sees this waiter, or
	 * this waiter sees the record.
	 */
	smp_mb();
	return pp_session_readable(session) ? PP_POLL_READABLE : 0;
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.mmap = device_mmap,
	.poll = device_poll,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &device_operations,
	.mode = 0600,
};

struct pp_session *pp_device_session(struct file *file)
{
	return file->f_op == &device_operations ? file->private_data : NULL;
}

int pp_device_init(void)
{
	return misc_register(&device);
}

void pp_device_uninit(void)
{
	misc_deregister(&device);
}
