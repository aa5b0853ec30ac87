/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the daemon asks of a helper, and what comes back. Each message is one datagram, and
 * anything large travels beside it as the descriptor of a file that has no name.
 */
#pragma once

#include <limits.h>

#include "base/message.h"
#include "model/event.h"

#define BUILD_ID_MAX 64
#define QUERY_PATH_MAX 1024
#define KALLSYMS_PATH "/proc/kallsyms"

enum binary_kind {
	BINARY_FILE,
	BINARY_VDSO,
	BINARY_KERNEL,
	BINARY_ANONYMOUS,
	BINARY_SCRIPT, /* a language, whose editions are its functions */
};

/* Changes whenever a file's contents do. */
struct stat_signature {
	uint64_t size, mtime, ctime;
};

/* What ties a file to its debug files. */
struct debug_id {
	char build_id[2 * BUILD_ID_MAX + 1]; /* in hexadecimal, or empty */
	char link[NAME_MAX + 1]; /* from .gnu_debuglink, or empty */
	uint32_t link_crc;
};

/* A mapped file, and a task through which it may still be reached. */
struct file_locator {
	struct file_id id;
	uint64_t start, end;
	uint32_t task;
};

enum job_type {
	JOB_OPEN, /* replies with a handle that keeps the file within reach */
	JOB_LOAD, /* may take that handle, and replies with an image */
	JOB_SYMBOLIZE, /* takes and gives the files of sandbox/dwarf/lines.h */
	JOB_METADATA, /* replies with packed facts, if there are any */
	JOB_NOTHING, /* its reply shows that the helper has started */
};

/* A text that is not known is empty. */
struct metadata_query {
	bool from_sidecar;
	uint32_t user; /* whose rootless container it is, or 0 */
	char id[NAME_MAX + 1], pod_uid[40];
	char root[QUERY_PATH_MAX]; /* where the host's files are */
	char directory[QUERY_PATH_MAX]; /* the sidecar's, or Docker's */
};

struct helper_request {
	enum job_type type;
	enum binary_kind kind;
	struct file_locator locator;
	struct stat_signature
		signature; /* of the contents that the daemon has; zero if it has none */
	struct debug_id debug_id; /* for JOB_SYMBOLIZE */
	bool with_dwarf; /* for JOB_SYMBOLIZE */
	union {
		char path[PATH_MAX];
		struct metadata_query query;
	};
};

enum job_outcome {
	OUTCOME_FAILED, /* and would fail again, unless the stamp changes */
	OUTCOME_MISSING,
	OUTCOME_GONE, /* no file is left to take lines from */
	OUTCOME_UNCHANGED,
	OUTCOME_DONE,
	OUTCOME_WORKING, /* it is slow and not stuck, and another reply will follow */
};

struct helper_reply {
	enum job_outcome outcome;
	bool killed; /* with OUTCOME_MISSING: its parser or its helper was ended from outside */
	uint64_t took_ns; /* without its time in the queue; the pool fills this in */
	struct stat_signature signature;
	uint32_t checksum; /* of an image */
	struct error problem; /* with OUTCOME_DONE, a part that could not be read */
};

#define METADATA_LABELS_MAX (64 * KIB) /* the packed size of a JOB_METADATA reply */
