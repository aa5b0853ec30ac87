/* SPDX-License-Identifier: GPL-2.0-only */
/* The CPU trigger: a cpu-clock counter on each online CPU of a running session. Process context. */
#ifndef PYROPROF_TIMER_H
#define PYROPROF_TIMER_H

struct pp_session;

int pp_timer_init(void);
void pp_timer_uninit(void);

int pp_timer_start(struct pp_session *session);

/* On return no handler or hotplug callback of @session is running, and none will. */
void pp_timer_stop(struct pp_session *session);

#endif
