// SPDX-License-Identifier: Apache-2.0
#include "cli/settings.h"

#include <fcntl.h>
#include <sys/vfs.h>

#include "base/procfs.h"

#define CGROUP_V1_MAGIC 0x27e0eb
#define CGROUP_V2_MAGIC 0x63677270

/* clang-format off */
#define OWNER struct config_source
const struct option_row state_options[] = {
	{ "config", 'c', "FILE", "the YAML config (default: " CONFIG_DEFAULT_PATH ")",
	  SETS(path, PATH) },
	{ "state-dir", 0, "DIR", "the daemon's files (default for root: /var/lib/pyroprof)",
	  SETTING("state_dir") },
	{ 0 },
};

const struct option_row sink_options[] = {
	{ "pyroscope", 0, "URL", "send to Pyroscope, at this base URL", SETTING("pyroscope.url") },
	{ "pyroscope-api", 0, "API", "push (default) or ingest",
	  SETTING("pyroscope.api"), .suggestions = "push ingest" },
	{ "otlp", 0, "URL", "send OTLP profiles to this endpoint", SETTING("otlp.url") },
	{ "otlp-protocol", 0, "P", "http/protobuf (default) or grpc",
	  SETTING("otlp.protocol"), .suggestions = "http/protobuf grpc" },
	{ "dir", 0, "DIR", "write pprof files to DIR", SETTING("dir.path") },
	{ "tenant", 0, "ID", "send X-Scope-OrgID", SETTING("sinks.tenant") },
	{ "header", 0, "NAME=VALUE", "send this header; may be repeated", SETTING("sinks.headers") },
	{ "bearer-token-file", 0, "FILE", "send the token in this file",
	  SETTING("sinks.bearer_token_file") },
	{ "ca-file", 0, "FILE", "trust these certificates, not the system's",
	  SETTING("sinks.ca_file") },
	{ 0 },
};

const struct option_row sampling_options[] = {
	{ "frequency", 'F', "HZ", "samples a second on each CPU, 1 to 10000 (default: 99)",
	  SETTING("frequency") },
	{ "cpus", 0, "LIST", "such as 0-3,8, or all (default: all but the isolated ones)",
	  SETTING("cpus"), .suggestions = "all" },
	{ "source", 0, "NAME", "auto (default), module or perf",
	  SETTING("source"), .choices = source_names },
	{ "cpu-event", 0, "NAME", "what CPU samples are taken by: timer (default) or cycles",
	  SETTING("cpu_event"), .choices = cpu_event_names },
	{ "stack-size", 0, "SIZE", "the most user stack to copy, up to 1M (default: 256K)",
	  SETTING("stack_size") },
	{ "ring-size", 0, "SIZE", "each CPU's buffer, up to 256M (default: to suit the rate)",
	  SETTING("ring_size") },
	{ "debug-dir", 0, "DIR", "look for debug files in DIR too; may be repeated",
	  SETTING("debug_dirs") },
	{ "lock-function", 0, "PATTERN",
	  "waits under such a function have cause=lock; may be repeated",
	  SETTING("lock_functions") },
	{ "idle-function", 0, "PATTERN",
	  "waits under such a function have idle=true; may be repeated",
	  SETTING("idle_functions") },
	{ "native-only", 0, NULL, "leave out runtimes' frames, and request labels",
	  SETTING("native_only"), .implied = "true" },
	{ "no-lines", 0, NULL, "leave out source lines and inlined calls",
	  SETTING("lines"), .implied = "false" },
	{ 0 },
};
/* clang-format on */

int take_setting(const struct option_use *use, struct error *error)
{
	struct config_source *source = use->object;
	const char *key = use->row->key;

	vec_for_each(earlier, &source->overrides) {
		if (earlier->key == key && (ends_with(key, ".url") || ends_with(key, ".path")))
			return fail(error, "%s is given twice; list more sinks in a config",
				    use->flag);
	}
	vec_push(&source->overrides, { use->flag, key, use->value });
	return 0;
}

static const char *suggest_types(type_set set)
{
	static char names[TYPES_TEXT_SIZE];

	types_list(set, names);
	for (char *comma = names; (comma = strchr(comma, ','));)
		memmove(comma, comma + 1, strlen(comma));
	return names;
}

const char *suggest_sampled_types(void)
{
	return suggest_types(TYPES_BUILT_IN);
}

const char *suggest_all_types(void)
{
	return suggest_types(TYPES_BUILT_IN);
}

int take_type(const struct option_use *use, struct error *error)
{
	enum profile_type *type = use->field;
	char known[TYPES_TEXT_SIZE];
	type_set allowed = 0;

	types_read(use->flag, use->row->suggest(), TYPES_ALL, &allowed, error);
	*type = type_named(use->value, strlen(use->value));
	if (TYPE_BIT(*type) & allowed)
		return 0;
	return fail(error, "%s takes one of %s, not '%s'", use->flag, types_list(allowed, known),
		    use->value);
}

int take_event_type(const struct option_use *use, struct error *error)
{
	enum profile_type *type = use->field;
	const struct event_spec *spec = event_spec_parse(use->value, error);

	*type = spec ? spec->type : type_of_event(use->value, strlen(use->value));
	return *type == TYPE_COUNT ? -1 : 0;
}

struct config *settings_load(const struct config_source *source, int *status)
{
	struct error error;
	bool bad_flag;
	struct config *config = config_load(source, &bad_flag, &error);

	if (!config) {
		log_error("%s", error.text);
		*status =
			bad_flag || source->scope == CONFIG_FLAGS_ONLY ? EXIT_USAGE : EXIT_FAILURE;
	}
	return config;
}

static bool select_process(struct source_config *source, pid_t task)
{
	struct procfs_stat stat;

	source->scope = SCOPE_TREE;
	source->pid = procfs_leader(task);
	if (procfs_stat(source->pid, &stat) && !stat.ended)
		return true;
	log_error(
		"cannot profile process %d: no such process is running (find its id with: pgrep NAME)",
		task);
	return false;
}

int cgroup_open(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs system;

	if (fd >= 0 && (fstatfs(fd, &system) ||
			(system.f_type != CGROUP_V1_MAGIC && system.f_type != CGROUP_V2_MAGIC)))
		close_fd(&fd);
	return fd;
}

static bool select_cgroup(struct source_config *source, const char *path)
{
	char *under_root = xasprintf(CGROUP_ROOT "/%s", path);

	source->scope = SCOPE_CGROUP;
	source->cgroup_path = path;
	source->cgroup_fd = cgroup_open(path);
	if (source->cgroup_fd < 0 && *path)
		source->cgroup_fd = cgroup_open(under_root);
	free(under_root);
	if (source->cgroup_fd < 0)
		log_error("cannot profile %s: it is no cgroup, there or under " CGROUP_ROOT
			  " (find a process's in /proc/PID/cgroup)",
			  path);
	return source->cgroup_fd >= 0;
}

bool target_select(struct source_config *source, uint64_t pid, const char *cgroup)
{
	return (!pid || select_process(source, (pid_t)pid)) &&
	       (!cgroup || select_cgroup(source, cgroup));
}
