/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of lang/go/ and sandbox/lang/go*.c share. Threads are as in lang/dump.h. */
#pragma once

#include "lang/dump.h"

#define GO_FIRST_DUMPED 121
#define GO_CANDIDATES_MAX 16

/* A g starts with its stack's bottom and top. */
#define G_LOW 0
#define G_HIGH 8

/* Labels are a slice from this version on, and before it a map. */
#define FIRST_WITH_SLICE 124
#define LABELS_MAX 64

/* Offsets in a map's header and buckets. A bucket has 8 hashes, 8 keys, 8 values and a link. */
#define MAP_BUCKET_BITS 9
#define MAP_BUCKETS 16
#define BUCKET_ENTRIES 8
#define BUCKET_NAMES 8
#define BUCKET_VALUES 136
#define BUCKET_OVERFLOW 264
#define BUCKET_SIZE 272
#define LEAST_HASH 5 /* a lower hash marks an empty entry */

struct go_offsets {
	uint16_t version, g_m, m_curg, g_labels, g_sched_sp, g_sched_lr, m_gsignal;
	uint16_t g_syscallsp, g_atomicstatus, g_waitreason, g_startpc;
};

/* PART_DUMP. A variable that was not found has the address 0. */
struct go_file {
	struct go_offsets at;
	uint64_t allgs, heap_rate;
	/* Only their values in a running process tell these from other variables. */
	uint64_t bucket_heads[GO_CANDIDATES_MAX], wait_reasons[GO_CANDIDATES_MAX];
};

/* What the pclntab says of an address. */
struct go_place {
	uint64_t call_site; /* as from pclntab_call_site() */
	int32_t frame_size; /* -1 if the address is not in Go's code */
	bool is_entry, is_wrapper, is_top;
	bool is_injected; /* a signal made the call, so the caller's address is exact */
	bool in_runtime;
	bool starts_system_goroutine;
};

/* A bucket's totals at the last read. */
struct go_totals {
	double count, weight;
};

struct go_state {
	struct go_file file;
	const struct pclntab *table;
	uint64_t base;
	struct interner addresses, buckets;
	VEC(struct go_place) places; /* by address */
	VEC(struct go_totals) totals; /* by bucket */
	type_set has_baseline;
	uint64_t wait_reasons;
	unsigned int seed;
};

/* @address is the process's. */
struct go_place go_place_at(struct go_state *go, uint64_t address);

/* For TYPE_HEAP, TYPE_BLOCK and TYPE_MUTEX. */
void go_read_buckets(struct dump *dump, enum profile_type type);

/* For TYPE_GOROUTINE and TYPE_WALL. */
void go_read_goroutines(struct dump *dump, enum profile_type type);

/* Sets the dump's labels to the pprof labels at @address. */
void go_read_labels(struct dump *dump, uint64_t address);
