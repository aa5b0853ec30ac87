/* SPDX-License-Identifier: Apache-2.0 */
/* Reads what a cgroup's path says: its unit, container, pod or task. Any thread. */
#pragma once

#include "base/pairs.h"

/* Adds facts. The driver decides a path's shape, so v1 and v2 are read alike. */
void layout_read(const char *path, packed_pairs *facts);

/* Whether @facts, from layout_read(), name a unit, a container, a pod or a task. */
bool layout_is_known(const packed_pairs *facts);
