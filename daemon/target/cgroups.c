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
#define for_each_cgroup(cgroup, cgroups)              \
	for (int by_path = 0; by_path < 2; by_path++) \
		table_for_each(cgroup, by_path ? &(cgroups)->by_path : &(cgroups)->by_id)

#define COPY(array, text) snprintf(array, sizeof(array), "%s", (text) ?: "")

static void ask_for_pod(struct cgroup *cgroup);

static void on_reply(void *context, const struct helper_reply *reply, int fd)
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
		lookup->cgroup->version = ++lookup->cgroup->cgroups->last_version;
	}
	vec_free(&bytes);
	if (fd < 0 && lookup == &lookup->cgroup->pod)
		lookup->cgroup->pod_signature = 0;
	lookup->busy = false;
	lookup->answered = true;
	if (lookup == &lookup->cgroup->container)
		ask_for_pod(lookup->cgroup);
}

static void ask(struct cgroup *cgroup, struct lookup *lookup, const struct helper_request *request)
{
	lookup->cgroup = cgroup;
	lookup->busy = true;
	pool_submit(cgroup->cgroups->pool, request, -1, on_reply, lookup);
	pool_hurry(cgroup->cgroups->pool, lookup);
}

/* The UID of the cgroup's pod, or NULL if it has none or no sidecar is configured. */
static const char *watched_pod(const struct cgroup *cgroup)
{
	if (!cgroup->cgroups->settings->kubernetes.pods_directory)
		return NULL;
	return packed_get(&cgroup->path_meta, META_POD_UID)
		       ?: packed_get(&cgroup->container.meta, META_POD_UID);
}

/* The sidecar replaces a pod's file atomically. Its directory is local, so lstat() cannot hang. */
static void ask_for_pod(struct cgroup *cgroup)
{
	const char *directory = cgroup->cgroups->settings->kubernetes.pods_directory;
	const char *uid = watched_pod(cgroup);
	struct helper_request request;
	struct stat status;

	if (!uid || cgroup->pod.busy || !made_of(uid, HEX_DIGITS "-"))
		return;
	snprintf(request.path, sizeof(request.path), "%s/%s.json", directory, uid);
	if (lstat(request.path, &status) ||
	    cgroup->pod_signature == (timespec_ns(status.st_ctim) ^ status.st_ino))
		return;
	cgroup->pod_signature = timespec_ns(status.st_ctim) ^ status.st_ino;
	request = (struct helper_request){ .type = JOB_METADATA, .query.from_sidecar = true };
	COPY(request.query.directory, directory);
	COPY(request.query.pod_uid, uid);
	ask(cgroup, &cgroup->pod, &request);
}

/* containerd's own client puts a container at /NAMESPACE/NAME. */
static const char *possible_name(const struct cgroup *cgroup)
{
	const char *last = strrchr(cgroup->path, '/');

	if (!last || cgroup_path_is_known(&cgroup->path_meta) ||
	    strchr(cgroup->path + 1, '/') != last || strstr(cgroup->path, ".slice/"))
		return NULL;
	return last + 1;
}

static void ask_for_container(struct cgroup *cgroup)
{
	const struct container_settings *settings = &cgroup->cgroups->settings->containers;
	const char *id = packed_get(&cgroup->path_meta, META_CONTAINER_ID);
	struct helper_request request = { .type = JOB_METADATA };

	COPY(request.query.root, settings->root);
	COPY(request.query.directory, settings->docker_directory);
	COPY(request.query.id, id ?: possible_name(cgroup));
	COPY(request.query.pod_uid, packed_get(&cgroup->path_meta, META_POD_UID));
	request.query.user =
		strtoul(packed_get(&cgroup->path_meta, META_CGROUP_USER) ?: "0", NULL, 10);
	if (!cgroup->container.busy && (*request.query.id || *request.query.pod_uid))
		ask(cgroup, &cgroup->container, &request);
	cgroup->retry_pause = backoff_next((struct backoff){ NS_PER_SEC, 2 * LAST_RETRY_NS },
					   cgroup->retry_pause);
	cgroup->retry_at =
		id && cgroup->retry_pause <= LAST_RETRY_NS ? now_ns() + cgroup->retry_pause : 0;
}

static struct cgroup *cgroup_new(struct cgroups *cgroups, const char *path)
{
	struct cgroup *cgroup = xzalloc(sizeof(*cgroup));

	cgroup->cgroups = cgroups;
	cgroup->path = xasprintf("%s", path);
	cgroup->version = ++cgroups->last_version;
	cgroup->seen_at = now_ns();
	cgroup_path_parse(path, &cgroup->path_meta);
	packed_add(&cgroup->path_meta, META_CGROUP_PATH, path);
	ask_for_container(cgroup);
	return cgroup;
}

static void cgroup_free(struct cgroup *cgroup)
{
	vec_free(&cgroup->path_meta);
	vec_free(&cgroup->container.meta);
	vec_free(&cgroup->pod.meta);
	free(cgroup->path);
	free(cgroup);
}

static void note_hierarchy(void *context, const char *controllers, const char *path)
{
	(void)path;
	*(bool *)context |= !strcmp(controllers, "name=systemd");
}

void cgroups_init(struct cgroups *cgroups, struct pool *pool)
{
	*cgroups = (struct cgroups){ .pool = pool };
	procfs_cgroups(getpid(), note_hierarchy, &cgroups->has_named_hierarchy);
}

void cgroups_free(struct cgroups *cgroups)
{
	struct cgroup *cgroup;

	for_each_cgroup(cgroup, cgroups)
		cgroup_free(cgroup);
	table_free(&cgroups->by_id);
	table_free(&cgroups->by_path);
}

void cgroups_configure(struct cgroups *cgroups, const struct targeting *settings,
		       struct control *control)
{
	struct cgroup *cgroup;

	cgroups->settings = settings;
	cgroups->control = control;
	for_each_cgroup(cgroup, cgroups) {
		cgroup->version = ++cgroups->last_version;
		/* The new settings may lead to its metadata, so retry at once. */
		cgroup->retry_at = 1;
	}
}

struct cgroup *cgroups_by_id(struct cgroups *cgroups, uint64_t id, uint64_t time)
{
	struct cgroup *cgroup = table_get(&cgroups->by_id, &id, sizeof(id));
	struct cgroup_report report;

	if (!cgroup) {
		if (!id || control_get_cgroup(cgroups->control, id, &report))
			return NULL;
		cgroup = cgroup_new(cgroups, report.path);
		cgroup->id = id;
		cgroup->state = report.state;
		cgroup->needs_proc = cgroups->has_named_hierarchy &&
				     !cgroup_path_is_known(&cgroup->path_meta) &&
				     !packed_get(&cgroup->path_meta, META_CGROUP_NAME);
		table_put(&cgroups->by_id, &cgroup->id, sizeof(id), cgroup);
	}
	cgroup->sampled_at = time;
	return cgroup;
}

struct best_path {
	char *path;
	size_t score;
};

/* On v1 a service is often at the root of some hierarchies, so pick the most specific path. */
static void consider(void *context, const char *controllers, const char *path)
{
	struct best_path *best = context;
	packed_pairs meta = { 0 };
	size_t score = strlen(path);

	(void)controllers;
	cgroup_path_parse(path, &meta);
	score += cgroup_path_is_known(&meta) ? PATH_MAX : 0;
	vec_free(&meta);
	if (score <= best->score)
		return;
	free(best->path);
	*best = (struct best_path){ xasprintf("%s", path), score };
}

struct cgroup *cgroups_by_process(struct cgroups *cgroups, pid_t pid)
{
	struct best_path best = { 0 };
	struct cgroup *cgroup;

	procfs_cgroups(pid, consider, &best);
	if (!best.path)
		return NULL;
	cgroup = table_get(&cgroups->by_path, best.path, strlen(best.path));
	if (!cgroup) {
		cgroup = cgroup_new(cgroups, best.path);
		table_put(&cgroups->by_path, cgroup->path, strlen(cgroup->path), cgroup);
	}
	free(best.path);
	return cgroup;
}

bool cgroup_is_pending(const struct cgroup *cgroup)
{
	if (cgroup->container.busy && !cgroup->container.answered)
		return true;
	return !cgroup->pod.answered &&
	       (cgroup->pod.busy ||
		(watched_pod(cgroup) && now_ns() < cgroup->seen_at + SIDECAR_WAIT_NS));
}

void cgroup_meta_labels(const struct cgroup *cgroup, pair_list *meta)
{
	pairs_unpack(meta, &cgroup->container.meta);
	pairs_unpack(meta, &cgroup->path_meta);
	pairs_unpack(meta, &cgroup->pod.meta);
}

static bool is_named(const struct cgroup *cgroup)
{
	return packed_get(&cgroup->container.meta, META_CONTAINER_NAME) ||
	       packed_get(&cgroup->container.meta, META_POD_CONTAINER);
}

void cgroups_refresh(struct cgroups *cgroups, uint64_t now)
{
	struct cgroup *cgroup;

	for_each_cgroup(cgroup, cgroups) {
		if (cgroup->state.removed)
			continue;
		if (cgroup->retry_at && cgroup->retry_at <= now && !is_named(cgroup))
			ask_for_container(cgroup);
		ask_for_pod(cgroup);
	}
}

/* A cgroup that this session does not hold, as after a change of rate, counts as removed. */
void cgroups_poll(struct cgroups *cgroups)
{
	struct cgroup_report report;
	struct cgroup *cgroup;

	table_for_each(cgroup, &cgroups->by_id) {
		if (!cgroups->control ||
		    control_get_cgroup(cgroups->control, cgroup->id, &report)) {
			cgroup->state.removed = true;
			continue;
		}
		if (report.state.skipped != cgroup->state.skipped)
			cgroup->sampled_at = now_ns();
		cgroup->state = report.state;
	}
}

void cgroups_sweep(struct cgroups *cgroups, uint64_t now)
{
	struct cgroup *cgroup;

	for_each_cgroup(cgroup, cgroups) {
		bool unused = !cgroup->users && !cgroup->container.busy && !cgroup->pod.busy;

		if (cgroup->sampled_at + FORGET_AFTER_NS > now)
			continue;
		if (cgroup->id && cgroups->control && (unused || cgroup->state.removed))
			control_forget_cgroup(cgroups->control, cgroup->id);
		if (!unused)
			continue;
		if (cgroup->id)
			table_remove(&cgroups->by_id, &cgroup->id, sizeof(cgroup->id));
		else
			table_remove(&cgroups->by_path, cgroup->path, strlen(cgroup->path));
		cgroup_free(cgroup);
	}
}
