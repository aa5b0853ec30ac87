/* SPDX-License-Identifier: Apache-2.0 */
/* Parses what container runtimes and the sidecar keep on disk about containers. Sandbox only. */
#pragma once

#include "base/pairs.h"
#include "model/helper_protocol.h"

#define METADATA_FILES_MAX 24

enum metadata_format {
	FORMAT_CONTAINER_LOGS, /* the kubelet's log directories; only entries' names are read */
	FORMAT_POD_LOGS,
	FORMAT_CONTAINERD,
	FORMAT_CRIO,
	FORMAT_PODMAN,
	FORMAT_DOCKER,
	FORMAT_SIDECAR,
};

struct metadata_files {
	struct metadata_file {
		enum metadata_format format;
		int fd;
	} at[METADATA_FILES_MAX];
	size_t count;
};

/* Adds meta labels from @files, which a helper has opened. A malformed file adds none. */
void metadata_parse(const struct metadata_query *query, const struct metadata_files *files,
		    packed_pairs *meta);
