/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The daemon's settings. Flags override the YAML file, which overrides the OTEL_* variables and the
 * defaults. A loaded config never changes, so any thread that holds a reference may read it.
 */
#pragma once

#include "base/arena.h"
#include "base/pairs.h"
#include "base/secret.h"
#include "sink/sink_config.h"
#include "source/source.h"
#include "symbolize/debuginfod.h"
#include "target/settings.h"

#define CONFIG_DEFAULT_PATH "/etc/pyroprof/pyroprof.yaml"

struct listen_config {
	const char *address, *cert_file, *key_file;
	struct secret token;
	text_list allowed_hosts;
	bool thread_names, metrics_only;
};

struct config {
	const char *path; /* of the file, or NULL */
	uint64_t frequency, source, stack_size, ring_size, interval_ns;
	uint64_t cpu_budget, memory_budget; /* in millicores and bytes; 0 for none */
	struct cpus cpus; /* empty for the default */
	type_set types; /* with those of @events */
	text_list event_texts;
	struct event_list events;
	uint64_t cpu_event;
	bool with_lines, native_only;
	text_list debug_directories;
	struct debuginfod_settings debuginfod;
	text_list lock_functions, idle_functions;
	struct targeting targeting;
	const char *state_directory;
	struct spool_config {
		uint64_t max_size, keep_ns;
	} spool;
	struct listen_config listen;
	VEC(struct sink_config *) sinks;

	/* Private. */
	struct arena arena;
	unsigned int references;
};

/* A flag, and the key that it stands for, such as "listen.address" or "otlp.url". */
struct override {
	const char *flag, *key, *value;
};

enum config_scope {
	CONFIG_WHOLE,
	CONFIG_FOR_UPLOAD, /* sinks that flags name replace the file's */
	CONFIG_PATHS_ONLY, /* only state_dir is read, since secrets may be unreadable */
	CONFIG_FLAGS_ONLY, /* no file is read, and there are no sinks */
};

/* The file and the flags that a config is loaded from. The daemon keeps them for a reload. */
struct config_source {
	const char *path; /* NULL for CONFIG_DEFAULT_PATH, which need not exist */
	VEC(struct override) overrides;
	enum config_scope scope;
};

extern const char *const source_names[]; /* indexed by config.source */

enum cpu_event {
	CPU_EVENT_TIMER,
	CPU_EVENT_CYCLES,
};

extern const char *const cpu_event_names[];

/* Returns NULL on failure, and sets *@bad_flag to whether a flag was at fault. */
struct config *config_load(const struct config_source *source, bool *bad_flag, struct error *error);

struct config *config_hold(struct config *config);
void config_release(struct config *config);

/* Returns the source's settings for the whole host. It reads which CPUs are isolated now. */
struct source_config config_sampling(const struct config *config);
