/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The generic netlink family that controls sessions. A request runs in its sender's process
 * context, and holds a reference to the session's file and the session's lock.
 */
#ifndef PYROPROF_NETLINK_H
#define PYROPROF_NETLINK_H

int pp_netlink_init(void);
void pp_netlink_uninit(void);

#endif
