/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * User-return notifiers, which run as a CPU returns to user mode. Only x86 kernels that are built
 * with KVM have them, and other kernels get stubs. For the sample path.
 */
#ifndef PYROPROF_COMPAT_USER_RETURN_H
#define PYROPROF_COMPAT_USER_RETURN_H

#include "compat/compat.h"

/* Only the probes of lock contention use them. */
#if defined(CONFIG_USER_RETURN_NOTIFIER) && defined(HAVE_CONTENTION)

#include <linux/compat.h>
#include <linux/unistd.h>
#include <linux/user-return-notifier.h>
#include <asm/syscall.h>

/*
 * Whether an interrupt may change this CPU's list of notifiers. KVM changes it with interrupts on,
 * inside an ioctl(), which can also stay in the kernel for as long as its guest runs.
 */
static inline bool pp_compat_can_notify_return(void)
{
	struct pt_regs *regs = task_pt_regs(current);
	int number = syscall_get_nr(current, regs);

	/* The 32-bit and x32 interfaces have other numbers for ioctl(). */
	return user_64bit_mode(regs) && !in_compat_syscall() && number != __NR_ioctl;
}

#else

#define user_return_notifier pp_user_return_notifier

struct user_return_notifier {
	void (*on_user_return)(struct user_return_notifier *notifier);
};

#define pp_compat_can_notify_return() false
#define user_return_notifier_register(notifier) ((void)(notifier))
#define user_return_notifier_unregister(notifier) ((void)(notifier))

#endif

#endif
