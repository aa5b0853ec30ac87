/* SPDX-License-Identifier: Apache-2.0 */
/* The settings that find, label and choose targets. Zeroed, they drop nothing. Any thread. */
#pragma once

#include "model/types.h"
#include "target/relabel.h"

#define HEAP_BUDGET_DEFAULT 20000
#define EVENT_BUDGET_DEFAULT 20000
#define KERNEL_HITS_PER_UPROBE 10 /* so many kernel events cost as much as one trap */
#define HEAP_BUDGETS          \
	{                     \
		0, 1000000000 \
	}

/* A Go service's own endpoint, from the config. */
struct endpoint {
	const char *url;
	pair_list labels;
	type_set types;
	bool godeltaprof;
};

/* A string that is not set is NULL. */
struct targeting {
	pair_list labels;
	relabel_rules rules;
	VEC(struct endpoint) endpoints;
	uint64_t heap_budget; /* allocator calls per second in one process; 0 for no limit */
	uint64_t event_budget; /* the same for a user function; in the kernel, see @kernel_budget */
	uint64_t kernel_budget; /* hits of a kernel event per second on one CPU; 0 for no limit */
	uint64_t max_series; /* 0 for no cap */
	bool threads_are_series;
	struct container_settings {
		const char *root, *docker_directory;
	} containers;
	struct kubernetes_settings {
		const char *cluster, *node, *pods_directory;
	} kubernetes;
};
