/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The character device, /dev/pyroprof. Each open file owns a session and pins the module, and each
 * mapping of a ring pins its file. Process context.
 */
#ifndef PYROPROF_DEVICE_H
#define PYROPROF_DEVICE_H

#include <linux/fs.h>

int pp_device_init(void);
void pp_device_uninit(void);

/* Returns @file's session, which lives as long as the file; or NULL if @file is not this device. */
struct pp_session *pp_device_session(struct file *file);

#endif
