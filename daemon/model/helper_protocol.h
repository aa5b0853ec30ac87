/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The messages between the daemon and its helper processes. Each is one datagram, and anything
 * large is passed with it as the descriptor of an unnamed file.
 */
#pragma once

#include <limits.h>

#include "base/message.h"
#include "model/event.h"
#include "model/event_spec.h"

#define BUILD_ID_MAX 64
#define QUERY_PATH_MAX 1024
#define KALLSYMS_PATH "/proc/kallsyms"

enum binary_kind {
	BINARY_FILE,
	BINARY_VDSO,
	BINARY_KERNEL,
	BINARY_ANONYMOUS,
	BINARY_SCRIPT, /* an interpreted language; each file version is one function */
};

/* Changes whenever a file's contents do. */
struct stat_signature {
	uint64_t size, mtime, ctime;
};

/* The build id and the debug link, by which a file's debug files are found. */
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
	JOB_OPEN, /* replies with an O_PATH descriptor that keeps the file reachable */
	JOB_LOAD, /* may take that descriptor, and replies with the extracted tables */
	JOB_SYMBOLIZE, /* takes a query and replies with lines; see sandbox/dwarf/lines.h */
	JOB_METADATA, /* replies with a container's packed meta labels, if it has any */
	JOB_FIND_PROBES, /* replies with struct pyroprof_user_probes; UNCHANGED for another file */
	JOB_NOTHING, /* its reply shows that the helper has started */
};

/* A string that is not known is empty. */
struct metadata_query {
	bool from_sidecar;
	uint32_t user; /* the owner of a rootless container, or 0 */
	char id[NAME_MAX + 1], pod_uid[40];
	char root[QUERY_PATH_MAX]; /* the host's root directory; empty for our own */
	char directory[QUERY_PATH_MAX]; /* the sidecar's directory, or Docker's data root */
};

/* What to probe in a file, as in struct event_spec. */
struct probe_query {
	enum event_kind kind;
	struct event_argument argument;
	char file[EVENT_TEXT_MAX]; /* a path in the target's root that must lead to it; or empty */
	char function[EVENT_TEXT_MAX];
};

struct helper_request {
	enum job_type type;
	enum binary_kind kind;
	struct file_locator locator;
	struct stat_signature signature; /* of the daemon's version of the file, or zeros */
	struct debug_id debug_id; /* for JOB_SYMBOLIZE */
	bool without_allocator; /* for JOB_LOAD: no heap will be watched */
	bool with_dwarf; /* for JOB_SYMBOLIZE */
	struct probe_query probe; /* for JOB_FIND_PROBES */
	union {
		char path[PATH_MAX];
		struct metadata_query query;
	};
};

enum job_outcome {
	OUTCOME_FAILED, /* and would fail again, unless the stat signature changes */
	OUTCOME_MISSING,
	OUTCOME_GONE, /* no file is left to take lines from */
	OUTCOME_UNCHANGED,
	OUTCOME_DONE,
	OUTCOME_WORKING, /* the job is slow but not stuck, and another reply will follow */
};

struct helper_reply {
	enum job_outcome outcome;
	bool killed; /* with OUTCOME_MISSING: the sandbox or the helper was killed */
	bool is_installed; /* for JOB_OPEN: a library of the host's own, which is there to stay */
	uint64_t took_ns; /* without its time in the queue; the pool fills this in */
	uint64_t sandbox_peak; /* in resident bytes, if the job's sandbox was the helper's largest
				  yet */
	struct stat_signature signature;
	uint32_t checksum; /* of the extracted tables */
	struct error problem; /* with OUTCOME_DONE, a warning of what could not be read */
};

#define METADATA_LABELS_MAX (64 * KIB) /* the largest reply to JOB_METADATA */
