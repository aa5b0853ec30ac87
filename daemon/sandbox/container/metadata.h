/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What runtimes keep on disk about a container, and what the sidecar keeps about a pod. None of it
 * is trusted: a helper opens the files, and a sandbox takes named keys from them.
 */
#pragma once

#include "base/pairs.h"
#include "model/helper_protocol.h"

#define METADATA_FILES_MAX 24

enum metadata_format {
	FORMAT_CONTAINER_LOGS, /* the kubelet's directories, of which only the names are read */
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

/* metadata_parse.c: a file that makes no sense adds nothing. Sandbox only. */
void metadata_parse(const struct metadata_query *query, const struct metadata_files *files,
		    packed_pairs *meta);
