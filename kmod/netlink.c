// SPDX-License-Identifier: GPL-2.0-only
#include "netlink.h"

#include <linux/file.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <net/genetlink.h>

#include "compat/cgroup.h"
#include "compat/genl.h"
#include "device.h"
#include "session.h"
#include "triggers/custom.h"
#include "triggers/heap.h"
#include "triggers/uprobe_queue.h"
#include "triggers/waits.h"

/* The bit of an attribute, in a mask of those that a command requires. */
#define ATTR(name) BIT_ULL(PYROPROF_A_##name)

static struct genl_family family;

static const struct nla_policy policy[__PYROPROF_A_COUNT] = {
	[PYROPROF_A_SESSION_FD] = { .type = NLA_U32 },
	[PYROPROF_A_PERIOD_NS] = { .type = NLA_U64 },
	[PYROPROF_A_RING_SIZE] = { .type = NLA_U32 },
	[PYROPROF_A_WATERMARK] = { .type = NLA_U32 },
	[PYROPROF_A_STACK_SIZE] = { .type = NLA_U32 },
	[PYROPROF_A_BLIND_STACK_SIZE] = { .type = NLA_U32 },
	[PYROPROF_A_PID] = { .type = NLA_U32 },
	[PYROPROF_A_CGROUP_FD] = { .type = NLA_U32 },
	[PYROPROF_A_TRACK_CGROUPS] = { .type = NLA_U32 },
	[PYROPROF_A_CGROUP_ID] = { .type = NLA_U64 },
	[PYROPROF_A_STRIDE] = { .type = NLA_U32 },
	[PYROPROF_A_TYPES] = { .type = NLA_U32 },
	[PYROPROF_A_TIME] = { .type = NLA_U64 },
	[PYROPROF_A_ALLOCATOR] = { .type = NLA_U32 },
	[PYROPROF_A_FILE_FD] = { .type = NLA_U32 },
	[PYROPROF_A_PROBES] = { .type = NLA_BINARY,
				.len = sizeof(struct pyroprof_probe[PYROPROF_MAX_PROBES]) },
	[PYROPROF_A_WALKING] = { .type = NLA_U32 },
	[PYROPROF_A_LAYOUT] = { .type = NLA_U64 },
	[PYROPROF_A_WALKER] = { .type = NLA_U64 },
	[PYROPROF_A_PARKS] = { .type = NLA_U32 },
	[PYROPROF_A_STEPS] = { .type = NLA_BINARY,
			       .len = sizeof(struct pyroprof_step[PYROPROF_MAX_STEPS]) },
	[PYROPROF_A_CPUS] = { .type = NLA_BINARY, .len = PYROPROF_MAX_CPUS / 8 },
	[PYROPROF_A_TRIGGER] = { .type = NLA_U32 },
	[PYROPROF_A_DEFINITION] = { .type = NLA_BINARY, .len = sizeof(struct pyroprof_trigger) },
	[PYROPROF_A_SYMBOL] = { .type = NLA_NUL_STRING, .len = PYROPROF_MAX_SYMBOL - 1 },
	[PYROPROF_A_USER_PROBES] = { .type = NLA_BINARY,
				     .len = sizeof(
					     struct pyroprof_user_probe[PYROPROF_MAX_PROBES]) },
};

typedef int filler(struct sk_buff *message, struct pp_session *session, struct genl_info *info);

static int reply(struct genl_info *info, filler *fill, struct pp_session *session)
{
	struct sk_buff *message = genlmsg_new(NLMSG_DEFAULT_SIZE, GFP_KERNEL);
	void *header;
	int err;

	if (!message)
		return -ENOMEM;
	header = genlmsg_put_reply(message, info, &family, 0, info->genlhdr->cmd);
	err = header ? fill(message, session, info) : -EMSGSIZE;
	if (err) {
		nlmsg_free(message);
		return err;
	}
	genlmsg_end(message, header);
	return genlmsg_reply(message, info);
}

static int fill_info(struct sk_buff *message, struct pp_session *session, struct genl_info *info)
{
	u32 features = PYROPROF_FEATURE_WALKERS | PYROPROF_FEATURE_CPU_MASK |
		       PYROPROF_FEATURE_SET_PERIOD | PYROPROF_FEATURE_COST |
		       (IS_ENABLED(CONFIG_TRACEPOINTS) ? PYROPROF_FEATURE_TREE_TARGETS : 0) |
		       (PP_HAS_CGROUPS ? PYROPROF_FEATURE_CGROUPS : 0) | pp_arch_features() |
		       pp_sessions_trigger_features();

	if (nla_put_u32(message, PYROPROF_A_FEATURES, features) ||
	    nla_put_u32(message, PYROPROF_A_ABI_MAJOR, PYROPROF_ABI_MAJOR) ||
	    nla_put_u32(message, PYROPROF_A_ABI_MINOR, PYROPROF_ABI_MINOR))
		return -EMSGSIZE;
	return nla_put_string(message, PYROPROF_A_RELEASE, PYROPROF_VERSION);
}

static bool has_attrs(struct genl_info *info, u64 mask)
{
	unsigned int i;

	BUILD_BUG_ON(__PYROPROF_A_COUNT > 64);
	for (i = 0; i < __PYROPROF_A_COUNT; i++) {
		if (mask & BIT_ULL(i) && !info->attrs[i])
			return false;
	}
	return true;
}

/* These two read an attribute that is known to be present. */
static u32 get_u32(struct genl_info *info, enum pyroprof_attribute attr)
{
	return nla_get_u32(info->attrs[attr]);
}

static u64 get_u64(struct genl_info *info, enum pyroprof_attribute attr)
{
	return nla_get_u64(info->attrs[attr]);
}

static u32 get_u32_or(struct genl_info *info, enum pyroprof_attribute attr, u32 fallback)
{
	return info->attrs[attr] ? get_u32(info, attr) : fallback;
}

static int configure(struct pp_session *session, struct genl_info *info)
{
	u32 tracking = get_u32_or(info, PYROPROF_A_TRACK_CGROUPS, PYROPROF_TRACK_NONE);
	struct nlattr *cpus = info->attrs[PYROPROF_A_CPUS];
	struct pp_config config;

	if (!has_attrs(info, ATTR(PERIOD_NS) | ATTR(RING_SIZE) | ATTR(WATERMARK) |
				     ATTR(STACK_SIZE) | ATTR(BLIND_STACK_SIZE))) {
		GENL_SET_ERR_MSG(info, "a setting is missing");
		return -EINVAL;
	}
	config.period_ns = get_u64(info, PYROPROF_A_PERIOD_NS);
	config.ring_size = get_u32(info, PYROPROF_A_RING_SIZE);
	config.watermark = get_u32(info, PYROPROF_A_WATERMARK);
	config.stack_size = get_u32(info, PYROPROF_A_STACK_SIZE);
	config.fallback_stack_size = get_u32(info, PYROPROF_A_BLIND_STACK_SIZE);
	config.types =
		get_u32_or(info, PYROPROF_A_TYPES, PYROPROF_TYPE(PYROPROF_RECORD_CPU_SAMPLE));
	config.use_walkers = get_u32_or(info, PYROPROF_A_WALKING, 0);
	if (tracking > PYROPROF_TRACK_WITHHOLD) {
		GENL_SET_ERR_MSG(info, "that way of tracking cgroups is not known");
		return -EINVAL;
	}
	return pp_session_configure(session, &config, cpus ? nla_data(cpus) : NULL,
				    cpus ? nla_len(cpus) : 0, pp_compat_extack(info))
		       ?: pp_cgroups_configure(&session->sampler.cgroups, tracking);
}

static int add_target(struct pp_session *session, struct genl_info *info)
{
	struct nlattr *pid = info->attrs[PYROPROF_A_PID];
	struct nlattr *cgroup = info->attrs[PYROPROF_A_CGROUP_FD];
	struct pp_sampler *sampler = &session->sampler;

	if (!pid == !cgroup) {
		GENL_SET_ERR_MSG(info, "a target is one process or one cgroup");
		return -EINVAL;
	}
	if (pid)
		return pp_targets_add_tree(&sampler->targets, nla_get_u32(pid),
					   sampler->pid_namespace);
	return pp_targets_add_cgroup(&sampler->targets, nla_get_u32(cgroup));
}

static int start(struct pp_session *session, struct genl_info *info)
{
	return pp_session_start(session, pp_compat_extack(info));
}

static int stop(struct pp_session *session, struct genl_info *info)
{
	pp_session_stop(session);
	return 0;
}

static int set_period(struct pp_session *session, struct genl_info *info)
{
	return pp_session_set_period(session, get_u64(info, PYROPROF_A_PERIOD_NS),
				     pp_compat_extack(info));
}

static int fill_counters(struct sk_buff *message, struct pp_session *session,
			 struct genl_info *info)
{
	u64 totals[__PYROPROF_COUNT_MAX];

	pp_session_read_counters(session, totals);
	return nla_put(message, PYROPROF_A_COUNTERS, sizeof(totals), totals);
}

static int fill_cgroup(struct sk_buff *message, struct pp_session *session, struct genl_info *info)
{
	return pp_cgroups_describe(&session->sampler.cgroups, get_u64(info, PYROPROF_A_CGROUP_ID),
				   message);
}

static int set_cgroup(struct pp_session *session, struct genl_info *info)
{
	u32 divisor = get_u32_or(info, PYROPROF_A_STRIDE, U32_MAX);

	if (divisor > PYROPROF_MAX_STRIDE) {
		GENL_SET_ERR_MSG(info, "the stride is missing or out of range");
		return -EINVAL;
	}
	return pp_cgroups_set_sampling(&session->sampler.cgroups,
				       get_u64(info, PYROPROF_A_CGROUP_ID), divisor,
				       get_u32_or(info, PYROPROF_A_TYPES, U32_MAX));
}

static int forget_cgroup(struct pp_session *session, struct genl_info *info)
{
	return pp_cgroups_forget(&session->sampler.cgroups, get_u64(info, PYROPROF_A_CGROUP_ID));
}

static int list_waits(struct pp_session *session, struct genl_info *info)
{
	return pp_waits_list(pp_waits_of(pp_session_trigger(session, &pp_waits_ops)),
			     get_u64(info, PYROPROF_A_TIME));
}

static struct pp_heap *heap_of(struct pp_session *session)
{
	return pp_heap_of(pp_session_trigger(session, &pp_heap_ops));
}

static struct pp_custom *custom_of(struct pp_session *session)
{
	return pp_custom_of(pp_session_trigger(session, &pp_custom_ops));
}

/* Returns the trigger that the request names, or NULL. */
static struct pp_custom_trigger *trigger_of(struct pp_session *session, struct genl_info *info)
{
	return pp_custom_find(custom_of(session), get_u32_or(info, PYROPROF_A_TRIGGER, U32_MAX));
}

static bool is_for_trigger(struct genl_info *info)
{
	return info->genlhdr->cmd >= PYROPROF_CMD_ADD_TRIGGER;
}

static struct pp_watcher *watcher_of(struct pp_session *session, struct genl_info *info)
{
	return is_for_trigger(info) ? &trigger_of(session, info)->watcher
				    : &heap_of(session)->watcher;
}

static int set_watched(struct pp_session *session, struct genl_info *info, bool wanted)
{
	struct pp_watcher *watcher = watcher_of(session, info);

	if (!watcher->running)
		return -EINVAL;
	return pp_targets_set_process(&watcher->watched, get_u32(info, PYROPROF_A_PID),
				      session->sampler.pid_namespace, wanted);
}

static int watch(struct pp_session *session, struct genl_info *info)
{
	return set_watched(session, info, true);
}

static int unwatch(struct pp_session *session, struct genl_info *info)
{
	return set_watched(session, info, false);
}

static int forget_heap(struct pp_session *session, struct genl_info *info)
{
	return pp_heap_forget(heap_of(session), get_u32(info, PYROPROF_A_PID),
			      get_u64(info, PYROPROF_A_TIME));
}

/* EINTR tells netlink not to acknowledge the request. The queue does that once it has run. */
static int add_probes(struct pp_session *session, struct genl_info *info)
{
	struct nlattr *probes =
		info->attrs[is_for_trigger(info) ? PYROPROF_A_USER_PROBES : PYROPROF_A_PROBES];
	struct pp_watcher *watcher = watcher_of(session, info);
	u32 id = get_u32(info, PYROPROF_A_ALLOCATOR);
	struct pp_probed_file *probed;

	if (!watcher->running)
		return -EINVAL;
	probed = pp_probed_file_create(watcher, id, get_u32(info, PYROPROF_A_FILE_FD),
				       nla_data(probes), nla_len(probes));
	if (IS_ERR(probed))
		return PTR_ERR(probed);
	return pp_uprobe_queue_push(watcher->queue, info, probed, id) ?: -EINTR;
}

static int remove_probes(struct pp_session *session, struct genl_info *info)
{
	struct pp_watcher *watcher = watcher_of(session, info);
	u32 id = get_u32(info, PYROPROF_A_ALLOCATOR);

	if (!watcher->queue)
		return -ENOENT;
	return pp_uprobe_queue_push(watcher->queue, info, NULL, id) ?: -EINTR;
}

/* A shorter definition is an older reader's, and its missing fields are zero. */
static int add_trigger(struct pp_session *session, struct genl_info *info)
{
	struct nlattr *symbol = info->attrs[PYROPROF_A_SYMBOL];
	struct pyroprof_trigger definition = {};

	nla_memcpy(&definition, info->attrs[PYROPROF_A_DEFINITION], sizeof(definition));
	return pp_custom_add(custom_of(session), get_u32(info, PYROPROF_A_TRIGGER), &definition,
			     symbol ? nla_data(symbol) : NULL);
}

static int fill_trigger(struct sk_buff *message, struct pp_session *session, struct genl_info *info)
{
	struct pyroprof_trigger_state state;

	pp_custom_describe(trigger_of(session, info), &state);
	return nla_put(message, PYROPROF_A_TRIGGER_STATE, sizeof(state), &state);
}

static int pause_trigger(struct pp_session *session, struct genl_info *info)
{
	return pp_custom_pause(trigger_of(session, info), true);
}

static int resume_trigger(struct pp_session *session, struct genl_info *info)
{
	return pp_custom_pause(trigger_of(session, info), false);
}

static int fill_mm_hash(struct sk_buff *message, struct pp_session *session, struct genl_info *info)
{
	u64 mm_hash = 0;
	int err = pp_walkers_get_mm_hash(get_u32(info, PYROPROF_A_PID),
					 session->sampler.pid_namespace, &mm_hash);

	return err ?: nla_put(message, PYROPROF_A_LAYOUT, sizeof(mm_hash), &mm_hash);
}

static int add_walker(struct pp_session *session, struct genl_info *info)
{
	struct nlattr *steps = info->attrs[PYROPROF_A_STEPS];

	return pp_walkers_add(&session->sampler.walkers, get_u64(info, PYROPROF_A_LAYOUT),
			      get_u64(info, PYROPROF_A_WALKER),
			      get_u32_or(info, PYROPROF_A_PARKS, 0), nla_data(steps),
			      nla_len(steps));
}

static int remove_walker(struct pp_session *session, struct genl_info *info)
{
	return pp_walkers_remove(&session->sampler.walkers, get_u64(info, PYROPROF_A_LAYOUT),
				 get_u64(info, PYROPROF_A_WALKER));
}

/* For the commands that change what the sample path reads without a lock. */
static int check_stopped(struct pp_session *session, struct genl_info *info)
{
	if (!session->running)
		return 0;
	GENL_SET_ERR_MSG(info, "the session is running");
	return -EBUSY;
}

static int check_cgroup_id(struct pp_session *session, struct genl_info *info)
{
	if (info->attrs[PYROPROF_A_CGROUP_ID])
		return 0;
	GENL_SET_ERR_MSG(info, "the cgroup's id is missing");
	return -EINVAL;
}

static int check_walkers(struct pp_session *session, struct genl_info *info)
{
	if (session->sampler.config.use_walkers)
		return 0;
	GENL_SET_ERR_MSG(info, "the session is not configured for walkers");
	return -EINVAL;
}

static int check_trigger(struct pp_session *session, struct genl_info *info)
{
	if (trigger_of(session, info))
		return 0;
	GENL_SET_ERR_MSG(info, "the request names no trigger that has been added");
	return -EINVAL;
}

/* A command on a session. Its fields apply in this order, and it has either @run or @fill. */
struct command {
	int (*check)(struct pp_session *session, struct genl_info *info); /* optional */
	u64 required; /* ATTR() bits */
	int (*run)(struct pp_session *session, struct genl_info *info);
	filler *fill; /* writes the attributes of a reply */
};

/* GET_INFO has no row, since it names no session. */
static const struct command commands[] = {
	[PYROPROF_CMD_CONFIGURE] = { .check = check_stopped, .run = configure },
	[PYROPROF_CMD_ADD_TARGET] = { .check = check_stopped, .run = add_target },
	[PYROPROF_CMD_START] = { .check = check_stopped, .run = start },
	[PYROPROF_CMD_STOP] = { .run = stop },
	[PYROPROF_CMD_GET_COUNTERS] = { .fill = fill_counters },
	[PYROPROF_CMD_GET_CGROUP] = { .check = check_cgroup_id, .fill = fill_cgroup },
	[PYROPROF_CMD_SET_CGROUP] = { .check = check_cgroup_id, .run = set_cgroup },
	[PYROPROF_CMD_FORGET_CGROUP] = { .check = check_cgroup_id, .run = forget_cgroup },
	[PYROPROF_CMD_LIST_WAITS] = { .required = ATTR(TIME), .run = list_waits },
	[PYROPROF_CMD_WATCH_HEAP] = { .required = ATTR(PID), .run = watch },
	[PYROPROF_CMD_UNWATCH_HEAP] = { .required = ATTR(PID), .run = unwatch },
	[PYROPROF_CMD_FORGET_HEAP] = { .required = ATTR(PID) | ATTR(TIME), .run = forget_heap },
	[PYROPROF_CMD_ADD_ALLOCATOR] = { .required = ATTR(ALLOCATOR) | ATTR(FILE_FD) | ATTR(PROBES),
					 .run = add_probes },
	[PYROPROF_CMD_REMOVE_ALLOCATOR] = { .required = ATTR(ALLOCATOR), .run = remove_probes },
	[PYROPROF_CMD_GET_LAYOUT] = { .check = check_walkers,
				      .required = ATTR(PID),
				      .fill = fill_mm_hash },
	[PYROPROF_CMD_ADD_WALKER] = { .check = check_walkers,
				      .required = ATTR(LAYOUT) | ATTR(WALKER) | ATTR(STEPS),
				      .run = add_walker },
	[PYROPROF_CMD_REMOVE_WALKER] = { .check = check_walkers,
					 .required = ATTR(LAYOUT) | ATTR(WALKER),
					 .run = remove_walker },
	[PYROPROF_CMD_SET_PERIOD] = { .required = ATTR(PERIOD_NS), .run = set_period },
	[PYROPROF_CMD_ADD_TRIGGER] = { .check = check_stopped,
				       .required = ATTR(TRIGGER) | ATTR(DEFINITION),
				       .run = add_trigger },
	[PYROPROF_CMD_GET_TRIGGER] = { .check = check_trigger, .fill = fill_trigger },
	[PYROPROF_CMD_PAUSE_TRIGGER] = { .check = check_trigger, .run = pause_trigger },
	[PYROPROF_CMD_RESUME_TRIGGER] = { .check = check_trigger, .run = resume_trigger },
	[PYROPROF_CMD_WATCH_PROCESS] = { .check = check_trigger,
					 .required = ATTR(PID),
					 .run = watch },
	[PYROPROF_CMD_UNWATCH_PROCESS] = { .check = check_trigger,
					   .required = ATTR(PID),
					   .run = unwatch },
	[PYROPROF_CMD_ADD_PROBES] = { .check = check_trigger,
				      .required =
					      ATTR(ALLOCATOR) | ATTR(FILE_FD) | ATTR(USER_PROBES),
				      .run = add_probes },
	[PYROPROF_CMD_REMOVE_PROBES] = { .check = check_trigger,
					 .required = ATTR(ALLOCATOR),
					 .run = remove_probes },
};

/* Generic netlink passes on only the commands that pp_netlink_init() found in the table. */
static int run_command(struct pp_session *session, struct genl_info *info)
{
	const struct command *command =
		&commands[array_index_nospec(info->genlhdr->cmd, ARRAY_SIZE(commands))];
	int err = command->check ? command->check(session, info) : 0;

	if (err)
		return err;
	if (!has_attrs(info, command->required)) {
		GENL_SET_ERR_MSG(info, "an attribute is missing");
		return -EINVAL;
	}
	return command->run ? command->run(session, info) : reply(info, command->fill, session);
}

static int on_session_command(struct sk_buff *request, struct genl_info *info)
{
	struct nlattr *fd = info->attrs[PYROPROF_A_SESSION_FD];
	struct file *file = fd ? fget(nla_get_u32(fd)) : NULL;
	struct pp_session *session = file ? pp_device_session(file) : NULL;
	int err = -EBADF;

	if (session) {
		mutex_lock(&session->lock);
		err = run_command(session, info);
		mutex_unlock(&session->lock);
	} else {
		GENL_SET_ERR_MSG(info, "the request names no open " PYROPROF_DEVICE);
	}
	if (file)
		fput(file);
	return err;
}

static int on_get_info(struct sk_buff *request, struct genl_info *info)
{
	return reply(info, fill_info, NULL);
}

/* pp_netlink_init() appends an operation for each row of the table of commands. */
static struct genl_ops operations[1 + ARRAY_SIZE(commands)] __ro_after_init = {
	PP_GENL_OP(PYROPROF_CMD_GET_INFO, on_get_info, policy),
};

static struct genl_family family = { .name = PYROPROF_GENL_NAME,
				     .version = PYROPROF_ABI_MAJOR,
				     .maxattr = __PYROPROF_A_COUNT - 1,
				     .netnsok = true,
				     .parallel_ops = true,
				     .module = THIS_MODULE,
				     .ops = operations,
				     .n_ops = 1,
				     PP_GENL_FAMILY_POLICY(policy) };

int __init pp_netlink_init(void)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(commands); i++) {
		if (commands[i].run || commands[i].fill)
			operations[family.n_ops++] =
				(struct genl_ops)PP_GENL_OP(i, on_session_command, policy);
	}
	return genl_register_family(&family);
}

void pp_netlink_uninit(void)
{
	genl_unregister_family(&family);
}
