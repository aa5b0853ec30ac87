// SPDX-License-Identifier: GPL-2.0-only
#include "netlink.h"

#include <linux/file.h>
#include <linux/module.h>
#include <net/genetlink.h>

#include "allocator_queue.h"
#include "compat/cgroup.h"
#include "compat/genl.h"
#include "compat/scheduler.h"
#include "compat/uprobe.h"
#include "device.h"
#include "session.h"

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
	u32 features = (IS_ENABLED(CONFIG_TRACEPOINTS)
				? PYROPROF_FEATURE_TREE_TARGETS | PYROPROF_FEATURE_WAITS
				: 0) |
		       (PP_HAS_CONTENTION ? PYROPROF_FEATURE_KERNEL_LOCKS : 0) |
		       (PP_HAS_UPROBES ? PYROPROF_FEATURE_HEAP : 0) | PYROPROF_FEATURE_FAULTS |
		       PYROPROF_FEATURE_WALKERS | PYROPROF_FEATURE_CPU_MASK |
		       PYROPROF_FEATURE_SET_PERIOD |
		       (PP_HAS_CGROUPS ? PYROPROF_FEATURE_CGROUPS : 0) | pp_arch_features();

	if (nla_put_u32(message, PYROPROF_A_FEATURES, features) ||
	    nla_put_u32(message, PYROPROF_A_ABI_MAJOR, PYROPROF_ABI_MAJOR) ||
	    nla_put_u32(message, PYROPROF_A_ABI_MINOR, PYROPROF_ABI_MINOR))
		return -EMSGSIZE;
	return nla_put_string(message, PYROPROF_A_RELEASE, PYROPROF_VERSION);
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
	return pp_cgroups_describe(&session->cgroups,
				   nla_get_u64(info->attrs[PYROPROF_A_CGROUP_ID]), message);
}

static u32 types_or(struct genl_info *info, u32 usual)
{
	return info->attrs[PYROPROF_A_TYPES] ? nla_get_u32(info->attrs[PYROPROF_A_TYPES]) : usual;
}

static int run_cgroup_command(struct pp_session *session, struct genl_info *info)
{
	struct nlattr *id = info->attrs[PYROPROF_A_CGROUP_ID];
	struct nlattr *divisor = info->attrs[PYROPROF_A_STRIDE];

	if (!id) {
		GENL_SET_ERR_MSG(info, "the cgroup's id is missing");
		return -EINVAL;
	}
	if (info->genlhdr->cmd == PYROPROF_CMD_GET_CGROUP)
		return reply(info, fill_cgroup, session);
	if (info->genlhdr->cmd == PYROPROF_CMD_FORGET_CGROUP)
		return pp_cgroups_forget(&session->cgroups, nla_get_u64(id));
	if (!divisor || nla_get_u32(divisor) > PYROPROF_MAX_STRIDE) {
		GENL_SET_ERR_MSG(info, "the stride is missing or out of range");
		return -EINVAL;
	}
	return pp_cgroups_set_sampling(&session->cgroups, nla_get_u64(id), nla_get_u32(divisor),
				       types_or(info, U32_MAX));
}

static int configure(struct pp_session *session, struct genl_info *info)
{
	struct nlattr **attrs = info->attrs, *cpus = attrs[PYROPROF_A_CPUS];
	u32 tracking = PYROPROF_TRACK_NONE;
	struct pp_config config;

	if (!attrs[PYROPROF_A_PERIOD_NS] || !attrs[PYROPROF_A_RING_SIZE] ||
	    !attrs[PYROPROF_A_WATERMARK] || !attrs[PYROPROF_A_STACK_SIZE] ||
	    !attrs[PYROPROF_A_BLIND_STACK_SIZE]) {
		GENL_SET_ERR_MSG(info, "a setting is missing");
		return -EINVAL;
	}
	config.period_ns = nla_get_u64(attrs[PYROPROF_A_PERIOD_NS]);
	config.ring_size = nla_get_u32(attrs[PYROPROF_A_RING_SIZE]);
	config.watermark = nla_get_u32(attrs[PYROPROF_A_WATERMARK]);
	config.stack_size = nla_get_u32(attrs[PYROPROF_A_STACK_SIZE]);
	config.fallback_stack_size = nla_get_u32(attrs[PYROPROF_A_BLIND_STACK_SIZE]);
	config.types = types_or(info, PYROPROF_TYPE(PYROPROF_RECORD_CPU_SAMPLE));
	config.use_walkers = attrs[PYROPROF_A_WALKING] && nla_get_u32(attrs[PYROPROF_A_WALKING]);
	if (attrs[PYROPROF_A_TRACK_CGROUPS])
		tracking = nla_get_u32(attrs[PYROPROF_A_TRACK_CGROUPS]);
	if (tracking > PYROPROF_TRACK_WITHHOLD) {
		GENL_SET_ERR_MSG(info, "that way of tracking cgroups is not known");
		return -EINVAL;
	}
	return pp_session_configure(session, &config, cpus ? nla_data(cpus) : NULL,
				    cpus ? nla_len(cpus) : 0, pp_compat_extack(info))
		       ?: pp_cgroups_configure(&session->cgroups, tracking);
}

static int add_target(struct pp_session *session, struct genl_info *info)
{
	struct nlattr *pid = info->attrs[PYROPROF_A_PID];
	struct nlattr *cgroup = info->attrs[PYROPROF_A_CGROUP_FD];

	if (!pid == !cgroup) {
		GENL_SET_ERR_MSG(info, "a target is one process or one cgroup");
		return -EINVAL;
	}
	if (pid)
		return pp_targets_add_tree(&session->targets, nla_get_u32(pid),
					   session->pid_namespace);
	return pp_targets_add_cgroup(&session->targets, nla_get_u32(cgroup));
}

static int incomplete(struct genl_info *info)
{
	GENL_SET_ERR_MSG(info, "an attribute is missing");
	return -EINVAL;
}

static int run_heap_command(struct pp_session *session, struct genl_info *info)
{
	struct nlattr *pid = info->attrs[PYROPROF_A_PID], *time = info->attrs[PYROPROF_A_TIME];
	u8 command = info->genlhdr->cmd;

	if (!pid || (command == PYROPROF_CMD_FORGET_HEAP && !time))
		return incomplete(info);
	if (command == PYROPROF_CMD_FORGET_HEAP)
		return pp_heap_forget(&session->heap, nla_get_u32(pid), nla_get_u64(time));
	return pp_heap_watch(session, nla_get_u32(pid), command == PYROPROF_CMD_WATCH_HEAP);
}

/* EINTR tells netlink to send no acknowledgement, which is left to the queue. */
static int run_allocator_command(struct pp_session *session, struct genl_info *info)
{
	bool adds = info->genlhdr->cmd == PYROPROF_CMD_ADD_ALLOCATOR;
	struct nlattr *id = info->attrs[PYROPROF_A_ALLOCATOR];
	struct nlattr *fd = info->attrs[PYROPROF_A_FILE_FD];
	struct nlattr *probes = info->attrs[PYROPROF_A_PROBES];
	struct pp_allocator *allocator = NULL;

	if (!id || (adds && (!fd || !probes)))
		return incomplete(info);
	if (adds ? !session->heap.running : !session->heap.queue)
		return adds ? -EINVAL : -ENOENT;
	if (adds)
		allocator = pp_allocator_create(nla_get_u32(id), nla_get_u32(fd), nla_data(probes),
						nla_len(probes));
	if (IS_ERR(allocator))
		return PTR_ERR(allocator);
	return pp_allocator_queue_push(session->heap.queue, info, allocator, nla_get_u32(id))
		       ?: -EINTR;
}

static int fill_mm_hash(struct sk_buff *message, struct pp_session *session, struct genl_info *info)
{
	u64 mm_hash = 0;
	int err = pp_walkers_get_mm_hash(nla_get_u32(info->attrs[PYROPROF_A_PID]),
					 session->pid_namespace, &mm_hash);

	return err ?: nla_put(message, PYROPROF_A_LAYOUT, sizeof(mm_hash), &mm_hash);
}

static int run_walker_command(struct pp_session *session, struct genl_info *info)
{
	struct nlattr *mm_hash = info->attrs[PYROPROF_A_LAYOUT];
	struct nlattr *id = info->attrs[PYROPROF_A_WALKER];
	struct nlattr *parks = info->attrs[PYROPROF_A_PARKS];
	struct nlattr *steps = info->attrs[PYROPROF_A_STEPS];

	if (!session->config.use_walkers) {
		GENL_SET_ERR_MSG(info, "the session is not configured for walkers");
		return -EINVAL;
	}
	if (info->genlhdr->cmd == PYROPROF_CMD_GET_LAYOUT)
		return info->attrs[PYROPROF_A_PID] ? reply(info, fill_mm_hash, session)
						   : incomplete(info);
	if (mm_hash && id && info->genlhdr->cmd == PYROPROF_CMD_REMOVE_WALKER)
		return pp_walkers_remove(&session->walkers, nla_get_u64(mm_hash), nla_get_u64(id));
	if (!mm_hash || !id || !steps)
		return incomplete(info);
	return pp_walkers_add(&session->walkers, nla_get_u64(mm_hash), nla_get_u64(id),
			      parks && nla_get_u32(parks), nla_data(steps), nla_len(steps));
}

static int run_command(struct pp_session *session, struct genl_info *info)
{
	u8 command = info->genlhdr->cmd;

	if (command == PYROPROF_CMD_GET_COUNTERS)
		return reply(info, fill_counters, session);
	if (command == PYROPROF_CMD_GET_CGROUP || command == PYROPROF_CMD_SET_CGROUP ||
	    command == PYROPROF_CMD_FORGET_CGROUP)
		return run_cgroup_command(session, info);
	if (command == PYROPROF_CMD_WATCH_HEAP || command == PYROPROF_CMD_UNWATCH_HEAP ||
	    command == PYROPROF_CMD_FORGET_HEAP)
		return run_heap_command(session, info);
	if (command == PYROPROF_CMD_ADD_ALLOCATOR || command == PYROPROF_CMD_REMOVE_ALLOCATOR)
		return run_allocator_command(session, info);
	if (command == PYROPROF_CMD_GET_LAYOUT || command == PYROPROF_CMD_ADD_WALKER ||
	    command == PYROPROF_CMD_REMOVE_WALKER)
		return run_walker_command(session, info);
	if (command == PYROPROF_CMD_LIST_WAITS) {
		struct nlattr *time = info->attrs[PYROPROF_A_TIME];

		return time ? pp_waits_list(session, nla_get_u64(time)) : incomplete(info);
	}
	if (command == PYROPROF_CMD_SET_PERIOD) {
		struct nlattr *period = info->attrs[PYROPROF_A_PERIOD_NS];

		return period ? pp_session_set_period(session, nla_get_u64(period),
						      pp_compat_extack(info))
			      : incomplete(info);
	}
	if (command == PYROPROF_CMD_STOP) {
		pp_session_stop(session);
		return 0;
	}

	/* The rest change what the sample path reads without a lock. */
	if (session->running) {
		GENL_SET_ERR_MSG(info, "the session is running");
		return -EBUSY;
	}
	if (command == PYROPROF_CMD_CONFIGURE)
		return configure(session, info);
	if (command == PYROPROF_CMD_ADD_TARGET)
		return add_target(session, info);
	if (command == PYROPROF_CMD_START)
		return pp_session_start(session, pp_compat_extack(info));
	return -EOPNOTSUPP;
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

static const struct genl_ops operations[] = {
	PP_GENL_OP(PYROPROF_CMD_GET_INFO, on_get_info, policy),
	PP_GENL_OP(PYROPROF_CMD_CONFIGURE, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_ADD_TARGET, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_START, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_STOP, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_GET_COUNTERS, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_GET_CGROUP, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_SET_CGROUP, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_FORGET_CGROUP, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_LIST_WAITS, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_WATCH_HEAP, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_UNWATCH_HEAP, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_FORGET_HEAP, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_ADD_ALLOCATOR, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_REMOVE_ALLOCATOR, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_GET_LAYOUT, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_ADD_WALKER, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_REMOVE_WALKER, on_session_command, policy),
	PP_GENL_OP(PYROPROF_CMD_SET_PERIOD, on_session_command, policy),
};

static struct genl_family family = { .name = PYROPROF_GENL_NAME,
				     .version = PYROPROF_ABI_MAJOR,
				     .maxattr = __PYROPROF_A_COUNT - 1,
				     .netnsok = true,
				     .parallel_ops = true,
				     .module = THIS_MODULE,
				     .ops = operations,
				     .n_ops = ARRAY_SIZE(operations),
				     PP_GENL_FAMILY_POLICY(policy) };

int pp_netlink_init(void)
{
	return genl_register_family(&family);
}

void pp_netlink_uninit(void)
{
	genl_unregister_family(&family);
}
