/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Prometheus makes a target of each port that a pod's container declares. Here a container is one
 * target, so the rules are tried on its ports in turn. Any thread.
 */
#pragma once

#include "target/relabel.h"

/* Whether @rules can tell one port from another. */
bool ports_are_read(const relabel_rules *rules);

/*
 * Sets the facts of the container's port at @index, and its __address__. Returns false if there is
 * no such port. With none at all, the address is the pod's alone.
 */
bool ports_select(pair_list *meta, size_t index, struct arena *arena);
