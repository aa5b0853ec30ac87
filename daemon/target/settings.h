/* SPDX-License-Identifier: Apache-2.0 */
/* How targets are found, labelled and chosen. A zeroed one labels everything, and drops nothing. */
#pragma once

#include "target/relabel.h"

/* A text that is not set is NULL. */
struct targeting {
	pair_list labels;
	relabel_rules rules;
	uint64_t max_series; /* 0 for no cap */
	bool threads_are_series;
	struct container_settings {
		const char *root, *docker_directory;
	} containers;
	struct kubernetes_settings {
		const char *cluster, *node, *pods_directory;
	} kubernetes;
};
