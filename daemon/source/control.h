/* SPDX-License-Identifier: Apache-2.0 */
/* One session of the module: the open device, and the netlink requests about it. Drain thread. */
#pragma once

#include <uapi/pyroprof.h>

#include "base/cpus.h"
#include "base/log.h"
#include "model/event_spec.h"

#define MODULE_IN_SYSFS "/sys/module/pyroprof"
#define CONTROL_RELEASE_SIZE 32
#define NO_TRIGGER (-1)

struct control {
	int device;
	struct nl_sock *socket;
	int family;
	uint32_t features;
	bool walking; /* the session has walkers */
	struct event_list events; /* by the numbers of their triggers */
	char release[CONTROL_RELEASE_SIZE];
};

struct control_setting {
	enum pyroprof_attribute attribute;
	uint64_t value; /* for an array or a structure: its size; for SYMBOL: its offset in that */
};

struct cgroup_report {
	char path[PYROPROF_MAX_CGROUP_PATH];
	struct pyroprof_cgroup_state state;
};

/* Opens a session, and checks the module's version. Close @control even after a failure. */
int control_open(struct control *control, struct error *error);

/* Makes a handle on the same session for another thread. Returns 0 or a negative errno. */
int control_copy(struct control *copy, const struct control *control);
void control_close(struct control *control);

/* These return 0 or a negative errno. */
int control_send(struct control *control, enum pyroprof_command command,
		 const struct control_setting *settings, size_t count);
int control_configure(struct control *control, const struct control_setting *settings, size_t count,
		      const struct cpus *cpus);
int control_counters(struct control *control, uint64_t counters[__PYROPROF_COUNT_MAX]);
int control_get_cgroup(struct control *control, uint64_t id, struct cgroup_report *report);
int control_set_cgroup(struct control *control, uint64_t id, uint32_t divisor, type_set types);
int control_forget_cgroup(struct control *control, uint64_t id);
int control_get_space_hash(struct control *control, uint32_t pid, uint64_t *space_hash);
int control_add_walker(struct control *control, uint64_t space_hash, uint64_t id, bool parks,
		       const struct pyroprof_step *steps, size_t count);

/* @symbol may be NULL. */
int control_add_trigger(struct control *control, unsigned int number,
			const struct pyroprof_trigger *trigger, const char *symbol);
int control_get_trigger(struct control *control, unsigned int number,
			struct pyroprof_trigger_state *state);

/*
 * These can hang on the file system of @file, or on a process that maps the file. With NO_TRIGGER,
 * the file is an allocator.
 */
int control_add_probes(struct control *control, int trigger, uint32_t id, int file,
		       const void *probes, size_t size);
int control_remove_probes(struct control *control, int trigger, uint32_t id);
