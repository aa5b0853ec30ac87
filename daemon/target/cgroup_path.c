// SPDX-License-Identifier: Apache-2.0
#include "target/cgroup_path.h"

#include "model/meta_labels.h"

#define UID_LENGTH 36
#define SHORT_UID_LENGTH 32

/* The state of a parse from the root down. Strings point into a copy of the path, cut in place. */
struct layout {
	/* The first component, the previous one, and the remainder. */
	const char *top, *parent, *rest;
	const char *runtime, *id, *outer_id, *container;
	const char *unit, *user, *pod, *ecs_task, *allocation, *task;
	const char *name;
	bool monitor; /* a runtime's own process, beside the workload */
};

/* Cuts out and returns what lies between @prefix and @suffix; or NULL, with @text unchanged. */
static char *cut_between(char *text, const char *prefix, const char *suffix)
{
	if (!starts_with(text, prefix) || !ends_with(text, suffix) ||
	    strlen(text) <= strlen(prefix) + strlen(suffix))
		return NULL;
	text[strlen(text) - strlen(suffix)] = '\0';
	return text + strlen(prefix);
}

/* systemd writes a dash in a name as \x2d. */
static char *unescape(char *text)
{
	char *to = text;

	for (const char *from = text; *from; to++) {
		bool escape = starts_with(from, "\\x") && strspn(from + 2, HEX_DIGITS) >= 2;
		long byte = escape ? strtol((char[]){ from[2], from[3], '\0' }, NULL, 16) : 0;

		*to = (char)(byte ?: *from);
		from += byte ? 4 : 1;
	}
	*to = '\0';
	return text;
}

/* Cuts off a UUID or 32 hex digits that @text starts with. Returns what followed, or NULL. */
static char *cut_uid(char *text)
{
	size_t length =
		strspn(text, HEX_DIGITS) == SHORT_UID_LENGTH ? SHORT_UID_LENGTH : UID_LENGTH;
	char *rest = text + length;

	if (length == UID_LENGTH &&
	    (strspn(text, HEX_DIGITS "-_") != UID_LENGTH || strspn(text, HEX_DIGITS) != 8))
		return NULL;
	/* A slice's name has underscores, since a dash there would mean a level. */
	for (char *at = text; (at = memchr(at, '_', rest - at));)
		*at = '-';
	if (*rest)
		*rest++ = '\0';
	return rest;
}

static char *find_id(char *text)
{
	while (*(text += strcspn(text, HEX_DIGITS))) {
		size_t length = strspn(text, HEX_DIGITS);

		if (length == CONTAINER_ID_LENGTH)
			return text;
		text += length;
	}
	return NULL;
}

static void enter_container(struct layout *layout, const char *runtime, const char *id,
			    const char *name)
{
	layout->outer_id = layout->id ?: layout->outer_id;
	layout->runtime = runtime;
	layout->id = id;
	layout->container = name;
	layout->unit = NULL;
}

static bool read_monitor(struct layout *layout, char *step)
{
	layout->monitor =
		starts_with(step, "lxc.monitor") || (strstr(step, "-conmon-") && find_id(step));
	if (layout->monitor)
		layout->pod = layout->name = NULL;
	return layout->monitor;
}

static bool read_id(struct layout *layout, char *step)
{
	static const struct pair by_prefix[] = {
		{ "docker-", "docker" },
		{ "docker:", "docker" },
		{ "cri-containerd-", "containerd" },
		{ "cri-containerd:", "containerd" },
		{ "nerdctl-", "containerd" },
		{ "crio-", "cri-o" },
		{ "libpod-", "podman" },
		{ "libpod-payload-", "podman" },
	};
	const char *runtime = NULL, *unit = layout->unit;
	char *id = find_id(step);

	if (!id || strstr(step, "libpod_pod_"))
		return id;
	if (id == step && (!strcmp(layout->parent, "docker") || layout->ecs_task))
		runtime = "docker";
	else if (id == step && !strcmp(layout->parent, "k8s.io"))
		runtime = "containerd";
	for (size_t i = 0; i < ARRAY_SIZE(by_prefix); i++) {
		size_t length = strlen(by_prefix[i].name);

		if ((size_t)(id - step) >= length && starts_with(id - length, by_prefix[i].name))
			runtime = by_prefix[i].value;
	}
	id[CONTAINER_ID_LENGTH] = '\0';
	enter_container(layout, runtime, id, NULL);
	/* Only in this form is the enclosing unit the workload's, and not the runtime's. */
	if (starts_with(step, "libpod-payload-"))
		layout->unit = unit;
	return true;
}

/* One form has the container in the same component as the pod, after a colon. */
static bool read_pod(struct layout *layout, char *step)
{
	char *dash = strstr(step, "kubepods") ? strstr(step, "-pod") : NULL;
	char *uid = dash ? dash + strlen("-pod") : cut_between(step, "pod", "");
	char *rest = uid ? cut_uid(uid) : NULL;

	if (!rest)
		return false;
	layout->pod = uid;
	read_id(layout, rest);
	return true;
}

static bool read_lxc(struct layout *layout, char *step)
{
	bool bare = !strcmp(layout->parent, "lxc") || !strcmp(layout->parent, "lxc.payload");
	const char *name = bare ? step : cut_between(step, "lxc.payload.", "");

	if (name)
		enter_container(layout, "lxc", NULL, name);
	return name;
}

/* machine.slice also holds virtual machines, which have no "payload" child. */
static bool read_machine(struct layout *layout, char *step)
{
	bool payload = starts_with(layout->rest, "payload");
	char *name;

	if (strcmp(layout->parent, "machine.slice") != 0)
		return false;
	if (!strcmp(layout->rest, "supervisor"))
		return layout->monitor = true;
	name = cut_between(step, "systemd-nspawn@", ".service") ?:
		       cut_between(step, "container@", ".service") ?:
		       cut_between(step, "machine-", ".scope") ?:
		       payload ? cut_between(step, "", ".scope") : NULL;
	if (name)
		enter_container(layout, payload ? "nspawn" : NULL, NULL, unescape(name));
	return name;
}

static bool read_ecs(struct layout *layout, char *step)
{
	char *task =
		strcmp(layout->parent, "ecs") ? cut_between(step, "ecstasks-", ".slice") : step;

	/* Fargate numbers the containers of a task. */
	if (layout->ecs_task && starts_with(step, layout->ecs_task)) {
		enter_container(layout, NULL, step, NULL);
		return true;
	}
	if (task && cut_uid(task))
		layout->ecs_task = task;
	return task;
}

static bool read_nomad(struct layout *layout, char *step)
{
	char *task = starts_with(layout->top, "nomad") ? cut_uid(step) : NULL;

	if (task) {
		layout->allocation = step;
		layout->task = cut_between(task, "", ".scope") ?: task;
	}
	return task;
}

/* A scope, or a unit that systemd-run named, is a single run, so it does not name a service. */
static bool read_unit(struct layout *layout, char *step)
{
	static const char *const others[] = { ".slice", ".scope", ".mount", ".socket", ".swap" };
	const char *user = cut_between(step, "user@", ".service");

	if (user) {
		/* The outermost user wins, and a user inside a container is ignored. */
		layout->user = layout->user ?: layout->id || layout->container ? NULL : user;
		return true;
	}
	if (ends_with(step, ".service")) {
		if (!starts_with(step, "run-") || !strpbrk(step, DIGITS))
			layout->unit = unescape(step);
		return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		if (ends_with(step, others[i]))
			return true;
	}
	return false;
}

/* A name with a number or a hash in it is ignored, or every instance would become a service. */
static bool looks_generated(const char *step)
{
	if (!step[strspn(step, DIGITS)])
		return true;
	for (; *step; step++) {
		size_t run = strspn(step, HEX_DIGITS);

		if (strspn(step, DIGITS) >= 4 || (run >= 8 && strcspn(step, DIGITS) < run))
			return true;
	}
	return false;
}

static bool read_other(struct layout *layout, char *step)
{
	if (strcmp(step, "..") != 0 && !looks_generated(step))
		layout->name = step;
	return true;
}

/* Each component of a path goes to the first of these that recognizes it. */
static bool (*const readers[])(struct layout *layout, char *step) = {
	read_monitor, read_pod,	  read_id,   read_lxc,	 read_machine,
	read_ecs,     read_nomad, read_unit, read_other,
};

void cgroup_path_parse(const char *path, packed_pairs *meta)
{
	struct layout layout = { .parent = "" };
	char *copy = xasprintf("%s", path), *rest = copy + strspn(copy, "/");

	layout.top = rest;
	for (char *step; !layout.monitor && (step = strsep(&rest, "/")); layout.parent = step) {
		layout.rest = rest ?: "";
		for (size_t i = 0; !readers[i](&layout, step);)
			i++;
	}
	packed_add(meta, META_CGROUP_USER, layout.user);
	packed_add(meta, META_UNIT, layout.unit);
	packed_add(meta, META_RUNTIME, layout.runtime);
	packed_add(meta, META_CONTAINER_ID, layout.id);
	packed_add(meta, META_OUTER_ID, layout.outer_id);
	packed_add(meta, META_CONTAINER_NAME, layout.container);
	packed_add(meta, META_POD_UID, layout.pod);
	packed_add(meta, META_ECS_TASK, layout.ecs_task);
	packed_add(meta, META_NOMAD_ALLOCATION, layout.allocation);
	packed_add(meta, META_NOMAD_TASK, layout.task);
	if (!cgroup_path_is_known(meta))
		packed_add(meta, META_CGROUP_NAME, layout.name);
	free(copy);
}

bool cgroup_path_is_known(const packed_pairs *meta)
{
	return packed_get(meta, META_UNIT) || packed_get(meta, META_CONTAINER_ID) ||
	       packed_get(meta, META_CONTAINER_NAME) || packed_get(meta, META_POD_UID) ||
	       packed_get(meta, META_ECS_TASK) || packed_get(meta, META_NOMAD_ALLOCATION);
}
