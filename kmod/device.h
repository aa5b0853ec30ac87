/* SPDX-License-Identifier: GPL-2.0-only */
/* /dev/pyroprof. An open file owns a session and holds the module, and a mapping holds the file. */
#ifndef PYROPROF_DEVICE_H
#define PYROPROF_DEVICE_H

#include <linux/fs.h>

int pp_device_init(void);
void pp_device_uninit(void);

/* Returns @file's session, which lasts as long as the file, or NULL if it is another file. */
struct pp_session *pp_device_session(struct file *file);

#endif
