// SPDX-License-Identifier: Apache-2.0
#include "target/cgroups.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/backoff.h"
#include "base/bytes.h"
#include "base/procfs.h"
#include "model/meta_labels.h"
#include "target/cgroup_path.h"

#define LAST_RETRY_NS (64 * NS_PER_SEC)
#define SIDECAR_WAIT_NS (3 * NS_PER_SEC)
#define FORGET_AFTER_NS (2 * NS_PER_SEC) /* its last tasks may still be exiting */

/* The body may remove the current cgroup. */
#define for_each_cgroup(group, groups)                \
	for (int by_path = 0; by_path < 2; by_path++) \
		table_for_each(group, by_path ? &(groups)->by_path : &(groups)->by_id)

#define COPY(array, text) snprintf(array, sizeof(array), "%s", (text) ?: "")

static void ask_for_pod(struct cgroup *group);

static void on_answer(void *context, const struct helper_reply *reply, int fd)
{
	struct lookup *lookup = context;
	byte_vec bytes = { 0 };
	struct error ignored;

	(void)reply;
	/* A runtime removes its files before the container ends, so an empty reply is ignored. */
	if (fd >= 0 && !lseek(fd, 0, SEEK_SET) &&
	    !bytes_read_fd(&bytes, fd, METADATA_LABELS_MAX, &ignored) && bytes.len) {
		lookup->meta.len = 0;
		vec_append(&lookup->meta, bytes.at, bytes.len);
		lookup->group->version = ++lookup->group->groups->last_version;
	}
	vec_free(&bytes);
	if (fd < 0 && lookup == &lookup->group->pod)
		lookup->group->pod_signature = 0;
	lookup->busy = false;
	lookup->answered = true;
	if (lookup == &lookup->group->container)
		ask_for_pod(lookup->group);
}

static void ask(struct cgroup *group, struct lookup *lookup, const struct helper_request *request)
{
	lookup->group = group;
	lookup->busy = true;
	pool_submit(group->groups->pool, request, -1, on_answer, lookup);
	pool_hurry(group->groups->pool, lookup);
}

/* The UID of the cgroup's pod, or NULL if it has none or no sidecar is configured. */
static const char *watched_pod(const struct cgroup *group)
{
	if (!group->groups->settings->kubernetes.pods_directory)
		return NULL;
	return packed_get(&group->path_meta, META_POD_UID)
		       ?: packed_get(&group->container.meta, META_POD_UID);
}

/* The sidecar replaces a pod's file atomically. Its directory is local, so lstat() cannot hang. */
static void ask_for_pod(struct cgroup *group)
{
	const char *directory = group->groups->settings->kubernetes.pods_directory;
	const char *uid = watched_pod(group);
	struct helper_request request;
	struct stat status;

	if (!uid || group->pod.busy || !made_of(uid, HEX_DIGITS "-"))
		return;
	snprintf(request.path, sizeof(request.path), "%s/%s.json", directory, uid);
	if (lstat(request.path, &status) ||
	    group->pod_signature == (timespec_ns(status.st_ctim) ^ status.st_ino))
		return;
	group->pod_signature = timespec_ns(status.st_ctim) ^ status.st_ino;
	request = (struct helper_request){ .type = JOB_METADATA, .query.from_sidecar = true };
	COPY(request.query.directory, directory);
	COPY(request.query.pod_uid, uid);
	ask(group, &group->pod, &request);
}

/* containerd's own client puts a container at /NAMESPACE/NAME. */
static const char *possible_name(const struct cgroup *group)
{
	const char *last = strrchr(group->path, '/');

	if (!last || cgroup_path_is_known(&group->path_meta) ||
	    strchr(group->path + 1, '/') != last || strstr(group->path, ".slice/"))
		return NULL;
	return last + 1;
}

static void ask_for_container(struct cgroup *group)
{
	const struct container_settings *settings = &group->groups->settings->containers;
	const char *id = packed_get(&group->path_meta, META_CONTAINER_ID);
	struct helper_request request = { .type = JOB_METADATA };

	COPY(request.query.root, settings->root);
	COPY(request.query.directory, settings->docker_directory);
	COPY(request.query.id, id ?: possible_name(group));
	COPY(request.query.pod_uid, packed_get(&group->path_meta, META_POD_UID));
	request.query.user =
		strtoul(packed_get(&group->path_meta, META_CGROUP_USER) ?: "0", NULL, 10);
	if (!group->container.busy && (*request.query.id || *request.query.pod_uid))
		ask(group, &group->container, &request);
	group->retry_pause =
		backoff_next((struct backoff){ NS_PER_SEC, 2 * LAST_RETRY_NS }, group->retry_pause);
	group->retry_at =
		id && group->retry_pause <= LAST_RETRY_NS ? now_ns() + group->retry_pause : 0;
}

static struct cgroup *group_new(struct cgroups *groups, const char *path)
{
	struct cgroup *group = xzalloc(sizeof(*group));

	group->groups = groups;
	group->path = xasprintf("%s", path);
	group->version = ++groups->last_version;
	group->seen_at = now_ns();
	cgroup_path_parse(path, &group->path_meta);
	packed_add(&group->path_meta, META_CGROUP_PATH, path);
	ask_for_container(group);
	return group;
}

static void group_free(struct cgroup *group)
{
	vec_free(&group->path_meta);
	vec_free(&group->container.meta);
	vec_free(&group->pod.meta);
	free(group->path);
	free(group);
}

static void note_hierarchy(void *context, const char *controllers, const char *path)
{
	(void)path;
	*(bool *)context |= !strcmp(controllers, "name=systemd");
}

void cgroups_init(struct cgroups *groups, struct pool *pool)
{
	*groups = (struct cgroups){ .pool = pool };
	procfs_cgroups(getpid(), note_hierarchy, &groups->has_named_hierarchy);
}

void cgroups_free(struct cgroups *groups)
{
	struct cgroup *group;

	for_each_cgroup(group, groups)
		group_free(group);
	table_free(&groups->by_id);
	table_free(&groups->by_path);
}

void cgroups_configure(struct cgroups *groups, const struct targeting *settings,
		       struct control *control)
{
	struct cgroup *group;

	groups->settings = settings;
	groups->control = control;
	for_each_cgroup(group, groups) {
		group->version = ++groups->last_version;
		/* The new settings may lead to its metadata, so retry at once. */
		group->retry_at = 1;
	}
}

struct cgroup *cgroups_by_id(struct cgroups *groups, uint64_t id, uint64_t time)
{
	struct cgroup *group = table_get(&groups->by_id, &id, sizeof(id));
	struct cgroup_report report;

	if (!group) {
		if (!id || control_get_cgroup(groups->control, id, &report))
			return NULL;
		group = group_new(groups, report.path);
		group->id = id;
		group->state = report.state;
		group->vague = groups->has_named_hierarchy &&
			       !cgroup_path_is_known(&group->path_meta) &&
			       !packed_get(&group->path_meta, META_CGROUP_NAME);
		table_put(&groups->by_id, &group->id, sizeof(id), group);
	}
	group->sampled_at = time;
	return group;
}

struct choice {
	char *path;
	size_t merit;
};

/* On v1 a service is often at the root of some hierarchies, so pick the most specific path. */
static void consider(void *context, const char *controllers, const char *path)
{
	struct choice *best = context;
	packed_pairs meta = { 0 };
	size_t merit = strlen(path);

	(void)controllers;
	cgroup_path_parse(path, &meta);
	merit += cgroup_path_is_known(&meta) ? PATH_MAX : 0;
	vec_free(&meta);
	if (merit <= best->merit)
		return;
	free(best->path);
	*best = (struct choice){ xasprintf("%s", path), merit };
}

struct cgroup *cgroups_by_process(struct cgroups *groups, pid_t pid)
{
	struct choice best = { 0 };
	struct cgroup *group;

	procfs_cgroups(pid, consider, &best);
	if (!best.path)
		return NULL;
	group = table_get(&groups->by_path, best.path, strlen(best.path));
	if (!group) {
		group = group_new(groups, best.path);
		table_put(&groups->by_path, group->path, strlen(group->path), group);
	}
	free(best.path);
	return group;
}

bool cgroup_is_pending(const struct cgroup *group)
{
	if (group->container.busy && !group->container.answered)
		return true;
	return !group->pod.answered &&
	       (group->pod.busy ||
		(watched_pod(group) && now_ns() < group->seen_at + SIDECAR_WAIT_NS));
}

void cgroup_meta_labels(const struct cgroup *group, pair_list *meta)
{
	pairs_unpack(meta, &group->container.meta);
	pairs_unpack(meta, &group->path_meta);
	pairs_unpack(meta, &group->pod.meta);
}

static bool is_named(const struct cgroup *group)
{
	return packed_get(&group->container.meta, META_CONTAINER_NAME) ||
	       packed_get(&group->container.meta, META_POD_CONTAINER);
}

void cgroups_refresh(struct cgroups *groups, uint64_t now)
{
	struct cgroup *group;

	for_each_cgroup(group, groups) {
		if (group->state.removed)
			continue;
		if (group->retry_at && group->retry_at <= now && !is_named(group))
			ask_for_container(group);
		ask_for_pod(group);
	}
}

/* A cgroup that this session does not hold, as after a change of rate, counts as removed. */
void cgroups_poll(struct cgroups *groups)
{
	struct cgroup_report report;
	struct cgroup *group;

	table_for_each(group, &groups->by_id) {
		if (!groups->control || control_get_cgroup(groups->control, group->id, &report)) {
			group->state.removed = true;
			continue;
		}
		if (report.state.skipped != group->state.skipped)
			group->sampled_at = now_ns();
		group->state = report.state;
	}
}

void cgroups_sweep(struct cgroups *groups, uint64_t now)
{
	struct cgroup *group;

	for_each_cgroup(group, groups) {
		bool unused = !group->users && !group->container.busy && !group->pod.busy;

		if (group->sampled_at + FORGET_AFTER_NS > now)
			continue;
		if (group->id && groups->control && (unused || group->state.removed))
			control_forget_cgroup(groups->control, group->id);
		if (!unused)
			continue;
		if (group->id)
			table_remove(&groups->by_id, &group->id, sizeof(group->id));
		else
			table_remove(&groups->by_path, group->path, strlen(group->path));
		group_free(group);
	}
}
