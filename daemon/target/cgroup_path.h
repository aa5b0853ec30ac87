/* SPDX-License-Identifier: Apache-2.0 */
/* Parses a cgroup's path for its unit, container, pod or task. Any thread. */
#pragma once

#include "base/pairs.h"

/* Adds meta labels. The cgroup driver decides a path's form, so v1 and v2 are parsed alike. */
void cgroup_path_parse(const char *path, packed_pairs *meta);

/* Whether @meta, from cgroup_path_parse(), name a unit, a container, a pod or a task. */
bool cgroup_path_is_known(const packed_pairs *meta);
