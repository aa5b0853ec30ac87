/* SPDX-License-Identifier: GPL-2.0-only */
/* The control commands. A request runs in its sender's context, and holds the session's file. */
#ifndef PYROPROF_NETLINK_H
#define PYROPROF_NETLINK_H

int pp_netlink_init(void);
void pp_netlink_uninit(void);

#endif
