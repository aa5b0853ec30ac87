// SPDX-License-Identifier: Apache-2.0
#include "source/control.h"
#include "source/event_types.h"

#include <errno.h>
#include <fcntl.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <unistd.h>

#include "base/text.h"

/* A pod's init container writes here why it could not load the module. */
#define LOAD_ERROR_PATH "/run/pyroprof/module-error"

#define REQUEST_MAX (KIB + sizeof(struct pyroprof_step[PYROPROF_MAX_STEPS]))

_Static_assert(sizeof(struct pyroprof_user_probe[PYROPROF_MAX_PROBES]) <= REQUEST_MAX - KIB,
	       "probes must fit in a request");

struct reply {
	int error;
	uint32_t major, minor, features;
	char release[CONTROL_RELEASE_SIZE];
	uint64_t counters[__PYROPROF_COUNT_MAX];
	struct cgroup_report cgroup;
	uint64_t space_hash;
	struct pyroprof_trigger_state trigger;
};

static int on_reply(struct nl_msg *message, void *context)
{
	struct nlattr *attrs[__PYROPROF_A_COUNT];
	struct reply *reply = context;

	if (genlmsg_parse(nlmsg_hdr(message), 0, attrs, __PYROPROF_A_COUNT - 1, NULL))
		return NL_SKIP;
	nla_memcpy(&reply->major, attrs[PYROPROF_A_ABI_MAJOR], sizeof(reply->major));
	nla_memcpy(&reply->minor, attrs[PYROPROF_A_ABI_MINOR], sizeof(reply->minor));
	nla_memcpy(&reply->features, attrs[PYROPROF_A_FEATURES], sizeof(reply->features));
	nla_memcpy(reply->release, attrs[PYROPROF_A_RELEASE], sizeof(reply->release) - 1);
	nla_memcpy(reply->counters, attrs[PYROPROF_A_COUNTERS], sizeof(reply->counters));
	nla_memcpy(reply->cgroup.path, attrs[PYROPROF_A_CGROUP_PATH],
		   sizeof(reply->cgroup.path) - 1);
	nla_memcpy(&reply->cgroup.state, attrs[PYROPROF_A_CGROUP_STATE],
		   sizeof(reply->cgroup.state));
	nla_memcpy(&reply->space_hash, attrs[PYROPROF_A_LAYOUT], sizeof(reply->space_hash));
	nla_memcpy(&reply->trigger, attrs[PYROPROF_A_TRIGGER_STATE], sizeof(reply->trigger));
	return NL_OK;
}

/* Keeps the kernel's errno, because libnl maps several of those to one code of its own. */
static int on_error(struct sockaddr_nl *from, struct nlmsgerr *error, void *context)
{
	(void)from;
	((struct reply *)context)->error = error->error;
	return NL_STOP;
}

static int request(struct control *control, enum pyroprof_command command,
		   const struct control_setting *settings, size_t count, const void *array,
		   struct reply *reply)
{
	bool answered = command == PYROPROF_CMD_GET_INFO || command == PYROPROF_CMD_GET_COUNTERS ||
			command == PYROPROF_CMD_GET_CGROUP || command == PYROPROF_CMD_GET_LAYOUT ||
			command == PYROPROF_CMD_GET_TRIGGER;
	struct nl_msg *message = nlmsg_alloc_size(REQUEST_MAX);
	int result;

	if (!message)
		return -ENOMEM;
	genlmsg_put(message, NL_AUTO_PORT, NL_AUTO_SEQ, control->family, 0, 0, command,
		    PYROPROF_ABI_MAJOR);
	if (command != PYROPROF_CMD_GET_INFO)
		nla_put_u32(message, PYROPROF_A_SESSION_FD, control->device);
	for (const struct control_setting *setting = settings; count--; setting++) {
		if (setting->attribute == PYROPROF_A_PROBES ||
		    setting->attribute == PYROPROF_A_USER_PROBES ||
		    setting->attribute == PYROPROF_A_DEFINITION ||
		    setting->attribute == PYROPROF_A_STEPS || setting->attribute == PYROPROF_A_CPUS)
			nla_put(message, setting->attribute, (int)setting->value, array);
		else if (setting->attribute == PYROPROF_A_SYMBOL)
			nla_put_string(message, setting->attribute,
				       (const char *)array + setting->value);
		else if (setting->attribute == PYROPROF_A_PERIOD_NS ||
			 setting->attribute == PYROPROF_A_TIME ||
			 setting->attribute == PYROPROF_A_LAYOUT ||
			 setting->attribute == PYROPROF_A_WALKER ||
			 setting->attribute == PYROPROF_A_CGROUP_ID)
			nla_put_u64(message, setting->attribute, setting->value);
		else
			nla_put_u32(message, setting->attribute, (uint32_t)setting->value);
	}

	/* Requests never overlap, and libnl's sequence check never recovers from a lost reply. */
	nl_socket_disable_seq_check(control->socket);
	nl_socket_modify_cb(control->socket, NL_CB_VALID, NL_CB_CUSTOM, on_reply, reply);
	nl_socket_modify_err_cb(control->socket, NL_CB_CUSTOM, on_error, reply);
	result = nl_send_auto(control->socket, message);
	nlmsg_free(message);
	if (result >= 0 && answered)
		result = nl_recvmsgs_default(control->socket);
	if (result >= 0)
		result = nl_wait_for_ack(control->socket);
	return result < 0 && !reply->error ? -EIO : reply->error;
}

int control_send(struct control *control, enum pyroprof_command command,
		 const struct control_setting *settings, size_t count)
{
	return request(control, command, settings, count, NULL, &(struct reply){ 0 });
}

int control_configure(struct control *control, const struct control_setting *settings, size_t count,
		      const struct cpus *cpus)
{
	return request(control, PYROPROF_CMD_CONFIGURE, settings, count, cpus->bits,
		       &(struct reply){ 0 });
}

int control_counters(struct control *control, uint64_t counters[__PYROPROF_COUNT_MAX])
{
	struct reply reply = { 0 };
	int result = request(control, PYROPROF_CMD_GET_COUNTERS, NULL, 0, NULL, &reply);

	if (!result)
		memcpy(counters, reply.counters, sizeof(reply.counters));
	return result;
}

int control_get_cgroup(struct control *control, uint64_t id, struct cgroup_report *report)
{
	const struct control_setting cgroup = { PYROPROF_A_CGROUP_ID, id };
	struct reply reply = { 0 };
	int result = request(control, PYROPROF_CMD_GET_CGROUP, &cgroup, 1, NULL, &reply);

	*report = reply.cgroup;
	return result;
}

int control_set_cgroup(struct control *control, uint64_t id, uint32_t divisor, type_set types)
{
	const struct control_setting settings[] = {
		{ PYROPROF_A_CGROUP_ID, id },
		{ PYROPROF_A_STRIDE, divisor },
		{ PYROPROF_A_TYPES, event_types_records(types, &control->events) }
	};

	return control_send(control, PYROPROF_CMD_SET_CGROUP, settings, ARRAY_SIZE(settings));
}

int control_forget_cgroup(struct control *control, uint64_t id)
{
	const struct control_setting cgroup = { PYROPROF_A_CGROUP_ID, id };

	return control_send(control, PYROPROF_CMD_FORGET_CGROUP, &cgroup, 1);
}

int control_get_space_hash(struct control *control, uint32_t pid, uint64_t *space_hash)
{
	const struct control_setting process = { PYROPROF_A_PID, pid };
	struct reply reply = { 0 };
	int result = request(control, PYROPROF_CMD_GET_LAYOUT, &process, 1, NULL, &reply);

	*space_hash = reply.space_hash;
	return result;
}

int control_add_walker(struct control *control, uint64_t space_hash, uint64_t id, bool parks,
		       const struct pyroprof_step *steps, size_t count)
{
	const struct control_setting settings[] = { { PYROPROF_A_LAYOUT, space_hash },
						    { PYROPROF_A_WALKER, id },
						    { PYROPROF_A_PARKS, parks },
						    { PYROPROF_A_STEPS, count * sizeof(*steps) } };

	return request(control, PYROPROF_CMD_ADD_WALKER, settings, ARRAY_SIZE(settings), steps,
		       &(struct reply){ 0 });
}

int control_add_trigger(struct control *control, unsigned int number,
			const struct pyroprof_trigger *trigger, const char *symbol)
{
	struct {
		struct pyroprof_trigger trigger;
		char symbol[PYROPROF_MAX_SYMBOL];
	} both = { *trigger, "" };
	const struct control_setting settings[] = { { PYROPROF_A_TRIGGER, number },
						    { PYROPROF_A_DEFINITION, sizeof(*trigger) },
						    { PYROPROF_A_SYMBOL, sizeof(*trigger) } };

	snprintf(both.symbol, sizeof(both.symbol), "%s", symbol ?: "");
	return request(control, PYROPROF_CMD_ADD_TRIGGER, settings, ARRAY_SIZE(settings) - !symbol,
		       &both, &(struct reply){ 0 });
}

int control_get_trigger(struct control *control, unsigned int number,
			struct pyroprof_trigger_state *state)
{
	const struct control_setting trigger = { PYROPROF_A_TRIGGER, number };
	struct reply reply = { 0 };
	int result = request(control, PYROPROF_CMD_GET_TRIGGER, &trigger, 1, NULL, &reply);

	*state = reply.trigger;
	return result;
}

int control_add_probes(struct control *control, int trigger, uint32_t id, int file,
		       const void *probes, size_t size)
{
	bool is_heap = trigger == NO_TRIGGER;
	const struct control_setting settings[] = {
		{ PYROPROF_A_ALLOCATOR, id },
		{ PYROPROF_A_FILE_FD, file },
		{ is_heap ? PYROPROF_A_PROBES : PYROPROF_A_USER_PROBES, size },
		{ PYROPROF_A_TRIGGER, trigger },
	};

	if (size > PYROPROF_MAX_PROBES * (is_heap ? sizeof(struct pyroprof_probe)
						  : sizeof(struct pyroprof_user_probe)))
		return -E2BIG;
	return request(control, is_heap ? PYROPROF_CMD_ADD_ALLOCATOR : PYROPROF_CMD_ADD_PROBES,
		       settings, ARRAY_SIZE(settings) - is_heap, probes, &(struct reply){ 0 });
}

int control_remove_probes(struct control *control, int trigger, uint32_t id)
{
	bool is_heap = trigger == NO_TRIGGER;
	const struct control_setting settings[] = { { PYROPROF_A_ALLOCATOR, id },
						    { PYROPROF_A_TRIGGER, trigger } };

	return control_send(control,
			    is_heap ? PYROPROF_CMD_REMOVE_ALLOCATOR : PYROPROF_CMD_REMOVE_PROBES,
			    settings, ARRAY_SIZE(settings) - is_heap);
}

/* Returns the first line of LOAD_ERROR_PATH, which it reads into @line, or else @otherwise. */
static const char *load_error_or(const char *otherwise, struct error *line)
{
	first_line(fopen(LOAD_ERROR_PATH, "re"), fclose, line->text, sizeof(line->text));
	return *line->text ? line->text : otherwise;
}

static const char *open_advice(int number, struct error *line)
{
	switch (number) {
	case ENOENT:
	case ENODEV:
	case ENXIO:
		if (access(MODULE_IN_SYSFS, F_OK))
			return load_error_or("module not loaded (run: modprobe pyroprof)", line);
		return "the module is loaded, but its device is not here (in a container, pass it in)";
	case EACCES:
		return "permission denied (run as root: the module needs CAP_SYS_ADMIN)";
	case EPERM:
		return "not permitted (it needs CAP_SYS_ADMIN on the host, and no confidentiality lockdown)";
	case EBUSY:
		return "the module has all the sessions that it allows (end another pyroprof)";
	default:
		return strerror(number);
	}
}

int control_open(struct control *control, struct error *error)
{
	struct reply info = { 0 };
	struct error line;
	int result;

	control->device = open(PYROPROF_DEVICE, O_RDWR | O_CLOEXEC);
	if (control->device < 0)
		return fail(error, "cannot open " PYROPROF_DEVICE ": %s",
			    open_advice(errno, &line));

	control->socket = nl_socket_alloc();
	result = control->socket ? genl_connect(control->socket) : -NLE_NOMEM;
	if (!result)
		result = genl_ctrl_resolve(control->socket, PYROPROF_GENL_NAME);
	if (result < 0)
		return fail(error, "cannot reach the module over netlink: %s (allow AF_NETLINK)",
			    nl_geterror(result));
	control->family = result;

	result = request(control, PYROPROF_CMD_GET_INFO, NULL, 0, NULL, &info);
	if (result)
		return fail(error, "cannot ask the module its version: %s", strerror(-result));
	memcpy(control->release, info.release, sizeof(info.release));
	control->features = info.features;
	if (info.major != PYROPROF_ABI_MAJOR || info.minor < PYROPROF_ABI_MINOR)
		return fail(
			error,
			"version mismatch: the loaded module (%s) has interface %u.%u, and this program (%s) needs %u.%u (%s)",
			info.release, info.major, info.minor, PYROPROF_VERSION, PYROPROF_ABI_MAJOR,
			PYROPROF_ABI_MINOR,
			load_error_or(
				"install matching versions, then run: rmmod pyroprof; modprobe pyroprof",
				&line));
	return 0;
}

int control_copy(struct control *copy, const struct control *control)
{
	*copy = *control;
	copy->device = fcntl(control->device, F_DUPFD_CLOEXEC, 0);
	copy->socket = nl_socket_alloc();
	return copy->device < 0 || !copy->socket || genl_connect(copy->socket) ? -EMFILE : 0;
}

void control_close(struct control *control)
{
	if (control->socket)
		nl_socket_free(control->socket);
	close_fd(&control->device);
}
