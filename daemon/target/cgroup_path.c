// SPDX-License-Identifier: Apache-2.0
#include "target/cgroup_path.h"

#include "model/meta_labels.h"

#define UID_LENGTH 36
#define SHORT_UID_LENGTH 32

/* The state of a parse from the root down. Strings point into a copy of the path, cut in place. */
struct path_parse {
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

static void enter_container(struct path_parse *parse, const char *runtime, const char *id,
			    const char *name)
{
	parse->outer_id = parse->id ?: parse->outer_id;
	parse->runtime = runtime;
	parse->id = id;
	parse->container = name;
	parse->unit = NULL;
}

static bool read_monitor(struct path_parse *parse, char *component)
{
	parse->monitor = starts_with(component, "lxc.monitor") ||
			 (strstr(component, "-conmon-") && find_id(component));
	if (parse->monitor)
		parse->pod = parse->name = NULL;
	return parse->monitor;
}

static bool read_id(struct path_parse *parse, char *component)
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
	const char *runtime = NULL, *unit = parse->unit;
	char *id = find_id(component);

	if (!id || strstr(component, "libpod_pod_"))
		return id;
	if (id == component && (!strcmp(parse->parent, "docker") || parse->ecs_task))
		runtime = "docker";
	else if (id == component && !strcmp(parse->parent, "k8s.io"))
		runtime = "containerd";
	for (size_t i = 0; i < ARRAY_SIZE(by_prefix); i++) {
		size_t length = strlen(by_prefix[i].name);

		if ((size_t)(id - component) >= length &&
		    starts_with(id - length, by_prefix[i].name))
			runtime = by_prefix[i].value;
	}
	id[CONTAINER_ID_LENGTH] = '\0';
	enter_container(parse, runtime, id, NULL);
	/* Only in this form is the enclosing unit the workload's, and not the runtime's. */
	if (starts_with(component, "libpod-payload-"))
		parse->unit = unit;
	return true;
}

/* One form has the container in the same component as the pod, after a colon. */
static bool read_pod(struct path_parse *parse, char *component)
{
	char *dash = strstr(component, "kubepods") ? strstr(component, "-pod") : NULL;
	char *uid = dash ? dash + strlen("-pod") : cut_between(component, "pod", "");
	char *rest = uid ? cut_uid(uid) : NULL;

	if (!rest)
		return false;
	parse->pod = uid;
	read_id(parse, rest);
	return true;
}

static bool read_lxc(struct path_parse *parse, char *component)
{
	bool bare = !strcmp(parse->parent, "lxc") || !strcmp(parse->parent, "lxc.payload");
	const char *name = bare ? component : cut_between(component, "lxc.payload.", "");

	if (name)
		enter_container(parse, "lxc", NULL, name);
	return name;
}

/* machine.slice also holds virtual machines, which have no "payload" child. */
static bool read_machine(struct path_parse *parse, char *component)
{
	bool payload = starts_with(parse->rest, "payload");
	char *name;

	if (strcmp(parse->parent, "machine.slice") != 0)
		return false;
	if (!strcmp(parse->rest, "supervisor"))
		return parse->monitor = true;
	name = cut_between(component, "systemd-nspawn@", ".service") ?:
		       cut_between(component, "container@", ".service") ?:
		       cut_between(component, "machine-", ".scope") ?:
		       payload ? cut_between(component, "", ".scope") : NULL;
	if (name)
		enter_container(parse, payload ? "nspawn" : NULL, NULL, unescape(name));
	return name;
}

static bool read_ecs(struct path_parse *parse, char *component)
{
	char *task = strcmp(parse->parent, "ecs") ? cut_between(component, "ecstasks-", ".slice")
						  : component;

	/* Fargate numbers the containers of a task. */
	if (parse->ecs_task && starts_with(component, parse->ecs_task)) {
		enter_container(parse, NULL, component, NULL);
		return true;
	}
	if (task && cut_uid(task))
		parse->ecs_task = task;
	return task;
}

static bool read_nomad(struct path_parse *parse, char *component)
{
	char *task = starts_with(parse->top, "nomad") ? cut_uid(component) : NULL;

	if (task) {
		parse->allocation = component;
		parse->task = cut_between(task, "", ".scope") ?: task;
	}
	return task;
}

/* A scope, or a unit that systemd-run named, is a single run, so it does not name a service. */
static bool read_unit(struct path_parse *parse, char *component)
{
	static const char *const others[] = { ".slice", ".scope", ".mount", ".socket", ".swap" };
	const char *user = cut_between(component, "user@", ".service");

	if (user) {
		/* The outermost user wins, and a user inside a container is ignored. */
		parse->user = parse->user ?: parse->id || parse->container ? NULL : user;
		return true;
	}
	if (ends_with(component, ".service")) {
		if (!starts_with(component, "run-") || !strpbrk(component, DIGITS))
			parse->unit = unescape(component);
		return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		if (ends_with(component, others[i]))
			return true;
	}
	return false;
}

/* A name with a number or a hash in it is ignored, or every instance would become a service. */
static bool looks_generated(const char *component)
{
	if (!component[strspn(component, DIGITS)])
		return true;
	for (; *component; component++) {
		size_t run = strspn(component, HEX_DIGITS);

		if (strspn(component, DIGITS) >= 4 ||
		    (run >= 8 && strcspn(component, DIGITS) < run))
			return true;
	}
	return false;
}

static bool read_other(struct path_parse *parse, char *component)
{
	if (strcmp(component, "..") != 0 && !looks_generated(component))
		parse->name = component;
	return true;
}

/* Each component of a path goes to the first of these that recognizes it. */
static bool (*const readers[])(struct path_parse *parse, char *component) = {
	read_monitor, read_pod,	  read_id,   read_lxc,	 read_machine,
	read_ecs,     read_nomad, read_unit, read_other,
};

void cgroup_path_parse(const char *path, packed_pairs *meta)
{
	struct path_parse parse = { .parent = "" };
	char *copy = xasprintf("%s", path), *rest = copy + strspn(copy, "/");

	parse.top = rest;
	for (char *component; !parse.monitor && (component = strsep(&rest, "/"));
	     parse.parent = component) {
		parse.rest = rest ?: "";
		for (size_t i = 0; !readers[i](&parse, component);)
			i++;
	}
	packed_add(meta, META_CGROUP_USER, parse.user);
	packed_add(meta, META_UNIT, parse.unit);
	packed_add(meta, META_RUNTIME, parse.runtime);
	packed_add(meta, META_CONTAINER_ID, parse.id);
	packed_add(meta, META_OUTER_ID, parse.outer_id);
	packed_add(meta, META_CONTAINER_NAME, parse.container);
	packed_add(meta, META_POD_UID, parse.pod);
	packed_add(meta, META_ECS_TASK, parse.ecs_task);
	packed_add(meta, META_NOMAD_ALLOCATION, parse.allocation);
	packed_add(meta, META_NOMAD_TASK, parse.task);
	if (!cgroup_path_is_known(meta))
		packed_add(meta, META_CGROUP_NAME, parse.name);
	free(copy);
}

bool cgroup_path_is_known(const packed_pairs *meta)
{
	return packed_get(meta, META_UNIT) || packed_get(meta, META_CONTAINER_ID) ||
	       packed_get(meta, META_CONTAINER_NAME) || packed_get(meta, META_POD_UID) ||
	       packed_get(meta, META_ECS_TASK) || packed_get(meta, META_NOMAD_ALLOCATION);
}
