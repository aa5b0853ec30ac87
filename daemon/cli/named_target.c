// SPDX-License-Identifier: Apache-2.0
#include "cli/named_target.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/settings.h"

#define NEAR_MAX 8
#define PART_MIN 3 /* a shorter name is part of too many others */

struct near_name {
	size_t distance;
	char *name;
};

/* The names that the user may have meant, the nearest first. */
struct near_names {
	const char *typed;
	VEC(struct near_name) all;
};

/* Of @name, only the first @length bytes are compared. */
static void near_consider(struct near_names *near, const char *name, size_t length)
{
	char *stem = xasprintf("%.*s", (int)length, name);
	size_t distance = text_distance(near->typed, stem), typed = strlen(near->typed), at = 0;
	bool is_near = distance <= (typed > 4 ? 2 : 1) ||
		       (typed >= PART_MIN && strcasestr(stem, near->typed)) ||
		       (length > PART_MIN && strcasestr(near->typed, stem));

	free(stem);
	vec_for_each(known, &near->all) {
		is_near &= strcmp(known->name, name) != 0;
		at += known->distance <= distance;
	}
	if (is_near)
		vec_insert(&near->all, at, (struct near_name){ distance, xasprintf("%s", name) });
}

/* Logs that there is no @what, with the near names or else with @advice. */
static void near_log(const struct near_names *near, const char *what, const char *name,
		     const char *advice)
{
	char *list = xasprintf("%s", near->all.len ? "did you mean" : advice);

	for (size_t i = 0; i < MIN(near->all.len, NEAR_MAX); i++) {
		bool is_last = i + 1 == MIN(near->all.len, NEAR_MAX);
		char *longer = xasprintf("%s%s '%s'%s", list,
					 !i	   ? ""
					 : is_last ? " or"
						   : ",",
					 near->all.at[i].name, is_last ? "?" : "");

		free(list);
		list = longer;
	}
	log_error("no running %s is named '%s' (%s)", what, name, list);
	free(list);
}

static void near_free(struct near_names *near)
{
	vec_for_each(known, &near->all)
		free(known->name);
	vec_free(&near->all);
}

static void add_process(struct source_config *source, pid_t pid)
{
	bool is_known = !pid || pid == source->pid || pid == getpid();

	vec_for_each(known, &source->more_pids)
		is_known |= *known == pid;
	if (is_known)
		return;
	if (source->pid)
		vec_push(&source->more_pids, pid);
	source->pid = source->pid ?: pid;
	source->scope = SCOPE_TREE;
}

/* The name is the comm, as for pgrep, since reading a process's path or arguments can hang. */
bool target_select_name(struct source_config *source, const char *name)
{
	struct near_names near = { .typed = basename(name) };
	pid_list pids = { 0 };

	procfs_processes(&pids);
	vec_for_each(pid, &pids) {
		struct procfs_stat stat;

		if (*pid == getpid() || !procfs_stat(*pid, &stat) || stat.ended)
			continue;
		if (!strncmp(stat.comm, name, COMM_SIZE - 1))
			add_process(source, *pid);
		else
			near_consider(&near, stat.comm, strlen(stat.comm));
	}
	if (!source->pid)
		near_log(&near, "process", name, "list the names with: ps -eo comm");
	near_free(&near);
	vec_free(&pids);
	return source->pid;
}

struct unit_search {
	const char *name; /* with its suffix */
	struct near_names near;
	struct arena *arena;
	text_list of_system, of_users; /* the paths that were found */
};

static bool has_unit_suffix(const char *name)
{
	return !fnmatch("?*.@(service|scope|slice|socket|mount|swap)", name, FNM_EXTMATCH);
}

/*
 * Looks only in slices and in users' managers. What lies below another unit belongs to that unit,
 * as the services of a container do.
 */
/* NOLINTNEXTLINE(misc-no-recursion): each level holds a descriptor, which bounds the depth. */
static void search_below(struct unit_search *search, const char *path, text_list *found)
{
	DIR *directory = opendir(path);
	const struct dirent *entry;

	while (directory && (entry = readdir(directory))) {
		/* systemd puts an underscore before a name that could be that of a cgroup's file.
		 */
		const char *name = entry->d_name + (*entry->d_name == '_'), *below;

		if (entry->d_type != DT_DIR || !has_unit_suffix(name))
			continue;
		below = arena_adopt(search->arena, xasprintf("%s/%s", path, entry->d_name));
		if (!strcmp(name, search->name))
			vec_push(found, below);
		else
			near_consider(&search->near, name, strrchr(name, '.') - name);
		if (ends_with(name, ".slice"))
			search_below(search, below, found);
		else if (starts_with(name, "user@"))
			search_below(search, below, &search->of_users);
	}
	if (directory)
		closedir(directory);
}

/* Returns the unit's cgroups in one hierarchy. The system's unit wins over those of users. */
static const text_list *search_hierarchy(struct unit_search *search, const char *root)
{
	int fd = cgroup_open(root);

	search->of_system.len = search->of_users.len = 0;
	if (fd >= 0)
		search_below(search, root, &search->of_system);
	close_fd(&fd);
	return search->of_system.len ? &search->of_system : &search->of_users;
}

enum follower {
	BY_ANY_SOURCE,
	BY_MODULE,
	BY_PROCESSES, /* no source can follow such a cgroup, so its processes are the target */
};

/* On cgroup v1, a unit is in a controller's hierarchy only if it has a limit or is accounted. */
static const struct {
	const char *root;
	enum follower follower;
} hierarchies[] = {
	{ CGROUP_ROOT, BY_ANY_SOURCE },		  { CGROUP_ROOT "/perf_event", BY_ANY_SOURCE },
	{ CGROUP_ROOT "/unified", BY_MODULE },	  { CGROUP_ROOT "/pids", BY_MODULE },
	{ CGROUP_ROOT "/cpu", BY_MODULE },	  { CGROUP_ROOT "/memory", BY_MODULE },
	{ CGROUP_ROOT "/systemd", BY_PROCESSES },
};

static bool select_found(struct source_config *source, const char *name, const text_list *paths,
			 enum follower follower)
{
	pid_list tids = { 0 };

	if (paths->len > 1) {
		log_error(
			"%zu running units are named '%s', such as %s and %s (choose one with --cgroup)",
			paths->len, name, paths->at[0], paths->at[1]);
		return false;
	}
	if (follower != BY_PROCESSES)
		return target_select(source, 0, paths->at[0]);
	scope_list_cgroup(AT_FDCWD, paths->at[0], &tids);
	vec_for_each(tid, &tids)
		add_process(source, procfs_leader(*tid));
	vec_free(&tids);
	if (!source->pid)
		log_error("the unit '%s' has no process (see: systemctl status)", name);
	return source->pid;
}

bool target_select_unit(struct source_config *source, const char *unit, struct arena *arena)
{
	bool has_suffix = has_unit_suffix(unit), is_selected = false;
	bool has_module =
		strcmp(source->name, "perf") != 0 && !access(PYROPROF_DEVICE, R_OK | W_OK);
	size_t stem = has_suffix ? (size_t)(strrchr(unit, '.') - unit) : strlen(unit);
	struct unit_search search = {
		.name = arena_adopt(arena, xasprintf("%s%s", unit, has_suffix ? "" : ".service")),
		.near.typed = arena_adopt(arena, xasprintf("%.*s", (int)stem, unit)),
		.arena = arena,
	};
	size_t found = 0;

	for (size_t i = 0; i < ARRAY_SIZE(hierarchies) && !found; i++) {
		const text_list *paths;

		if (hierarchies[i].follower == BY_MODULE && !has_module)
			continue;
		paths = search_hierarchy(&search, hierarchies[i].root);
		found = paths->len;
		is_selected =
			found && select_found(source, search.name, paths, hierarchies[i].follower);
	}
	if (!found)
		near_log(&search.near, "unit", search.name,
			 "list the units with: systemctl status");
	near_free(&search.near);
	vec_free(&search.of_system);
	vec_free(&search.of_users);
	return is_selected;
}
