// SPDX-License-Identifier: Apache-2.0
#include "target/targets.h"

#include "model/labels.h"
#include "model/meta_labels.h"
#include "target/process_meta.h"

#define SWEEP_EVERY_NS (5 * NS_PER_SEC)
#define REMEMBER_NS (600 * NS_PER_SEC)
#define REMEMBER_MAX 5000 /* past this many targets, idle ones are forgotten within seconds */

void targets_init(struct targets *targets, struct pool *pool, struct proc_reader *reader)
{
	*targets = (struct targets){ .reader = reader, .swept_at = now_ns() };
	cgroups_init(&targets->groups, pool);
}

static void set_group(struct target *target, struct cgroup *group)
{
	if (target->group)
		target->group->users--;
	if (group)
		group->users++;
	target->group = group;
}

static void target_free(struct target *target)
{
	set_group(target, NULL);
	process_meta_free(target->unread);
	vec_free(&target->meta);
	relabel_result_free(&target->relabeled);
	free(target);
}

void targets_free(struct targets *targets)
{
	struct target *target;

	table_for_each(target, &targets->by_key)
		target_free(target);
	table_free(&targets->by_key);
	cgroups_free(&targets->groups);
	series_expire(&targets->series, UINT64_MAX);
	vec_free(&targets->lost_labels);
	vec_free(&targets->overflow_labels);
}

static void tell_module(struct targets *targets, struct cgroup *group)
{
	if (targets->groups.control)
		control_set_cgroup(targets->groups.control, group->id, group->divisor,
				   group->types);
	group->told_at = now_ns();
}

/* Sends the module the rate and types that cover every process that the cgroup could have. */
static void relabel_cgroup(struct targets *targets, struct cgroup *group)
{
	struct relabel_result relabeled = { .types = TYPES_ALL, .divisor = 1 };
	pair_list meta = { 0 };

	if (!group->id || group->relabeled_version == group->version || cgroup_is_pending(group))
		return;
	if (!group->vague) {
		cgroup_meta_labels(group, &meta);
		pairs_set(&meta, META_COMM, relabel_varies);
		pairs_set(&meta, META_PROGRAM, relabel_varies);
		pairs_set(&meta, META_THREAD, targets->by_thread ? relabel_varies : NULL);
		process_meta_vary(targets->process_meta, &meta);
		relabel_target(&targets->relabel_context, &meta, relabel_varies, &relabeled);
	}
	group->divisor = relabeled.divisor;
	/* CPU samples show that a target with an endpoint is still running. */
	group->types = relabeled.types | (relabeled.scrapes.len ? TYPE_BIT(TYPE_CPU) : 0);
	group->relabeled_version = group->version;
	tell_module(targets, group);
	relabel_result_free(&relabeled);
	vec_free(&meta);
}

static void relabel_cgroups(struct targets *targets)
{
	struct cgroup *group;

	table_for_each(group, &targets->groups.by_id)
		relabel_cgroup(targets, group);
}

static void start_afresh(struct targets *targets, struct control *control)
{
	const struct relabel_context *relabel_context = &targets->relabel_context;
	struct target *target;

	uname(&targets->system);
	relabel_ownerless(relabel_context, PROFILE_NO_SERVICE, &(pair_list){ 0 },
			  &targets->lost_labels);
	relabel_ownerless(relabel_context, PROFILE_OVERFLOW_SERVICE, &(pair_list){ 0 },
			  &targets->overflow_labels);
	cgroups_configure(&targets->groups, relabel_context->settings, control);
	table_for_each(target, &targets->by_key)
		target->relabeled_version = 0;
	relabel_cgroups(targets);
}

void targets_configure(struct targets *targets, const struct targeting *settings,
		       struct source *source)
{
	const struct source_config *config = source_configuration(source);

	targets->relabel_context = (struct relabel_context){
		.settings = settings,
		.host = targets->system.nodename,
		.source = source_name(source),
		.period_ns = config->period_ns,
		.types = config->types,
		.usual_types =
			config->types & ~(config->scope == SCOPE_HOST ? TYPE_BIT(TYPE_HEAP) : 0),
		.by_process = config->scope == SCOPE_COMMAND || config->scope == SCOPE_TREE,
	};
	targets->process_meta = process_meta_wanted(&settings->rules);
	targets->by_thread = relabel_reads(&settings->rules, PROFILE_LABEL_THREAD) ||
			     relabel_reads(&settings->rules, META_THREAD);
	/* New rules may give other labels, which should not have to wait for room. */
	series_expire(&targets->series, UINT64_MAX);
	start_afresh(targets, source_control(source));
}

static struct target *target_new(struct targets *targets, const struct target_key *key,
				 const struct process *process)
{
	struct target *target = xzalloc(sizeof(*target));

	target->key = *key;
	packed_add(&target->meta, META_COMM, key->comm);
	packed_add(&target->meta, META_PROGRAM, key->program);
	packed_add(&target->meta, META_THREAD, key->thread);
	if (key->process_meta)
		target->unread =
			process_meta_new(key->process_meta, process,
					 targets->relabel_context.settings->containers.root ?: "");
	table_put(&targets->by_key, &target->key, sizeof(*key), target);
	return target;
}

/* A new module session has no cgroup settings, so a sample that defies them has them resent. */
static void check_divisor(struct targets *targets, struct cgroup *group, const struct event *event)
{
	const struct sample *sample = &event->sample;

	relabel_cgroup(targets, group);
	if (group->relabeled_version && event->time > group->told_at &&
	    (sample->withheld ||
	     (sample->type == TYPE_CPU ? sample->divisor != group->divisor
				       : !(group->types & TYPE_BIT(sample->type)))))
		tell_module(targets, group);
}

/* A sample's comm may be a thread's, so it names the program only if it is the leader's. */
static const char *program_of(const struct event *event, const struct process *process,
			      const struct owner *owner)
{
	if (*process->program)
		return process->program;
	return *process->comm || (event->pid && event->pid == event->tid) ? owner->process : "";
}

struct target *targets_find(struct targets *targets, const struct event *event,
			    const struct process *process, const struct owner *owner)
{
	struct cgroup *group = cgroups_by_id(&targets->groups, event->sample.cgroup, event->time);
	bool ask_proc = !group || group->vague;
	struct target_key key = {
		.cgroup = event->sample.cgroup,
		.process = ask_proc || targets->process_meta ? process->serial : 0,
		.kernel_thread = owner->kernel_thread,
		.process_meta = targets->process_meta,
	};
	const char *program = owner->kernel_thread ? "kernel" : program_of(event, process, owner);
	struct target *target;

	memcpy(key.comm, owner->process, COMM_SIZE);
	memcpy(key.program, program, strnlen(program, COMM_SIZE - 1));
	if (targets->by_thread)
		memcpy(key.thread, owner->thread, COMM_SIZE);
	target = table_get(&targets->by_key, &key, sizeof(key))
			 ?: target_new(targets, &key, process);
	target->used_at = event->time;
	if (target->unread)
		process_meta_start(target->unread, targets->reader);
	if (group)
		check_divisor(targets, group, event);
	if (!ask_proc) {
		set_group(target, group);
	} else if (event->time > target->located_at + NS_PER_SEC) {
		set_group(target, cgroups_by_process(&targets->groups, (pid_t)process->pid) ?: target->group ?: group);
		target->located_at = event->time;
	}
	return target;
}

void targets_notice(struct targets *targets, const struct event *event)
{
	cgroups_by_id(&targets->groups, event->sample.cgroup, event->time);
}

bool target_is_pending(const struct target *target)
{
	return (target->unread && process_meta_is_due(target->unread)) ||
	       (target->group && cgroup_is_pending(target->group));
}

const char *target_meta_labels(const struct target *target, pair_list *meta)
{
	if (target->group)
		cgroup_meta_labels(target->group, meta);
	pairs_unpack(meta, &target->meta);
	return pairs_get(meta, META_PROGRAM) ?: PROFILE_NO_SERVICE;
}

void targets_relabel(struct targets *targets, struct target *target)
{
	uint64_t version = target->group ? target->group->version : UINT64_MAX;
	pair_list meta = { 0 };
	const char *process;

	if (target->unread && process_meta_take(target->unread, &target->meta)) {
		process_meta_free(target->unread);
		target->unread = NULL;
	}
	/* Until it is first relabelled, a target has no profile type and no endpoint. */
	if (target->unread || target->relabeled_version == version)
		return;
	if (target->group)
		relabel_cgroup(targets, target->group);
	process = target_meta_labels(target, &meta);
	relabel_target(&targets->relabel_context, &meta, process, &target->relabeled);
	target->relabeled_version = version;
	vec_free(&meta);
}

/* The module thins samples per cgroup. A rate that depends on the process is applied here. */
uint64_t targets_admit(struct targets *targets, struct target *target, const struct sample *sample)
{
	uint32_t done = MAX(sample->divisor, 1), wanted;

	targets_relabel(targets, target);
	wanted = sample->type == TYPE_CPU ? target->relabeled.divisor : 1;
	if (!(target->relabeled.types & TYPE_BIT(sample->type)) ||
	    (wanted > done && rand_r(&targets->dice) % wanted >= done))
		return 0;
	target->samples++;
	return sample->weight * MAX(wanted, done) / done;
}

const packed_pairs *targets_label(struct targets *targets, struct target *target,
				  struct owner *owner, bool *overflowed)
{
	const struct targeting *settings = targets->relabel_context.settings;
	enum overflow folding = series_admit(&targets->series, settings, &target->relabeled.labels,
					     owner, target->used_at);

	target->overflowed = folding == OVERFLOW_ALL;
	*overflowed = folding;
	if (folding && !targets->told_of_overflow)
		log_warning(
			"there are too many series for the cap of %zu, so some are folded into " PROFILE_OVERFLOW_NAME
			" and " PROFILE_OVERFLOW_SERVICE
			" (see status --targets; drop labels, or raise max_series)",
			(size_t)settings->max_series);
	targets->told_of_overflow |= *overflowed;
	return target->overflowed ? &targets->overflow_labels : &target->relabeled.labels;
}

bool targets_admit_request(struct targets *targets, packed_pairs *labels, const struct owner *owner,
			   uint64_t time)
{
	const struct targeting *settings = targets->relabel_context.settings;
	bool admitted = series_admit_request(&targets->series, settings, labels, owner, time);

	if (!admitted && !targets->told_of_requests)
		log_warning(
			"there are too many series for the cap of %zu, so some samples lose their request labels (give those fewer values, or raise max_series)",
			(size_t)settings->max_series);
	targets->told_of_requests |= !admitted;
	return admitted;
}

/* A cgroup that the module skips gives no more samples, and `status` must still show why. */
static bool has_ended(const struct targets *targets, const struct target *target, uint64_t now)
{
	const struct cgroup *group = target->group;
	bool removed = group && group->state.removed;
	bool skipped = group && group->id && !group->divisor && !removed;
	bool brief = removed || (target->key.process && !skipped) ||
		     targets->by_key.count > REMEMBER_MAX;
	uint64_t used_at = skipped ? group->sampled_at : target->used_at;

	return !target->holders && used_at + (brief ? 4 * SWEEP_EVERY_NS : REMEMBER_NS) < now;
}

static void sweep(struct targets *targets, uint64_t now)
{
	struct target *target;
	struct utsname system;

	cgroups_poll(&targets->groups);
	table_for_each(target, &targets->by_key) {
		if (has_ended(targets, target, now))
			target_free(
				table_remove(&targets->by_key, &target->key, sizeof(target->key)));
	}
	cgroups_sweep(&targets->groups, now);
	series_expire(&targets->series, now - MIN(now, REMEMBER_NS));
	if (!uname(&system) && strcmp(system.nodename, targets->system.nodename) != 0)
		start_afresh(targets, targets->groups.control);
	targets->swept_at = now;
}

void targets_tick(struct targets *targets, uint64_t now)
{
	if (now - targets->swept_at >= SWEEP_EVERY_NS)
		sweep(targets, now);
	cgroups_refresh(&targets->groups, now);
	relabel_cgroups(targets);
}
