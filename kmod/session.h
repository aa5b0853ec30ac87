/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A session is one open of the device. It owns a sampler and one instance of each trigger, and the
 * open file is its only reference. Everything here runs in process context.
 */
#ifndef PYROPROF_SESSION_H
#define PYROPROF_SESSION_H

#include <linux/mutex.h>
#include <linux/netlink.h>

#include "sampler.h"
#include "triggers/trigger.h"

struct pp_session {
	struct mutex lock; /* serialises netlink commands; taken before the CPU hotplug lock */
	bool running;
	struct pp_trigger **triggers; /* one for each row of trigger_table */
	size_t cpu_size; /* of a struct pp_cpu and, after it, each trigger's state for that CPU */
	struct mem_cgroup *memcg; /* the opener's, which is charged for each CPU's state */
	u32 polled_watermark; /* a copy of the configured one, for poll(), which takes no lock */
	struct pp_readers readers;

	/* Written by the start and by hotplug callbacks, which the hotplug lock keeps apart. */
	struct hlist_node hotplug;
	unsigned int rings_made, rings_reserved; /* the first start reserves before any callback */

	struct pp_sampler sampler; /* last, since it ends in a flexible array */
};

/* When the module is loaded and unloaded. */
int pp_sessions_init(void);
void pp_sessions_uninit(void);

/* The PYROPROF_FEATURE_ bits of all triggers. */
u32 pp_sessions_trigger_features(void);

struct pp_session *pp_session_create(void);
void pp_session_destroy(struct pp_session *session);

/* The caller holds @session->lock. @cpus is a mask as in PYROPROF_A_CPUS, or NULL for all CPUs. */
int pp_session_configure(struct pp_session *session, const struct pp_config *config, const u8 *cpus,
			 size_t cpus_size, struct netlink_ext_ack *extack);
int pp_session_start(struct pp_session *session, struct netlink_ext_ack *extack);
int pp_session_set_period(struct pp_session *session, u64 period_ns,
			  struct netlink_ext_ack *extack);
void pp_session_stop(struct pp_session *session);
void pp_session_read_counters(struct pp_session *session, u64 totals[__PYROPROF_COUNT_MAX]);

/* These need no lock. @ops must be in trigger_table. */
struct pp_trigger *pp_session_trigger(struct pp_session *session, const struct pp_trigger_ops *ops);
bool pp_session_readable(struct pp_session *session);

#endif
