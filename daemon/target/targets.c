// SPDX-License-Identifier: Apache-2.0
#include <stdio.h>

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
	cgroups_init(&targets->cgroups, pool);
}

static void set_cgroup(struct target *target, struct cgroup *cgroup)
{
	if (target->cgroup)
		target->cgroup->users--;
	if (cgroup)
		cgroup->users++;
	target->cgroup = cgroup;
}

static void target_free(struct target *target)
{
	set_cgroup(target, NULL);
	process_meta_free(target->unread);
	vec_free(&target->meta);
	vec_free(&target->usual.labels);
	relabel_result_free(&target->relabeled);
	free(target);
}

void targets_free(struct targets *targets)
{
	struct target *target;

	table_for_each(target, &targets->by_key)
		target_free(target);
	table_free(&targets->by_key);
	cgroups_free(&targets->cgroups);
	series_expire(&targets->series, UINT64_MAX);
	vec_free(&targets->lost_labels);
	vec_free(&targets->overflow_labels);
}

static void send_to_module(struct targets *targets, struct cgroup *cgroup)
{
	if (targets->cgroups.control)
		control_set_cgroup(targets->cgroups.control, cgroup->id, cgroup->divisor,
				   cgroup->types);
	cgroup->sent_at = now_ns();
}

/* Sends the module the rate and types that cover every process that the cgroup could have. */
static void relabel_cgroup(struct targets *targets, struct cgroup *cgroup)
{
	struct relabel_result relabeled = { .types = TYPES_ALL, .divisor = 1 };
	pair_list meta = { 0 };

	if (!cgroup->id || cgroup->relabeled_version == cgroup->version ||
	    cgroup_is_pending(cgroup))
		return;
	if (!cgroup->needs_proc) {
		cgroup_meta_labels(cgroup, &meta);
		pairs_set(&meta, META_COMM, relabel_varies);
		pairs_set(&meta, META_PROGRAM, relabel_varies);
		pairs_set(&meta, META_THREAD, targets->by_thread ? relabel_varies : NULL);
		process_meta_vary(targets->process_meta, &meta);
		relabel_target(&targets->relabel_context, &meta, relabel_varies, &relabeled);
	}
	cgroup->divisor = relabeled.divisor;
	/* CPU samples show that a target with an endpoint is still running. */
	cgroup->types = relabeled.types | (relabeled.scrapes.len ? TYPE_BIT(TYPE_CPU) : 0);
	cgroup->relabeled_version = cgroup->version;
	send_to_module(targets, cgroup);
	relabel_result_free(&relabeled);
	vec_free(&meta);
}

static void relabel_cgroups(struct targets *targets)
{
	struct cgroup *cgroup;

	table_for_each(cgroup, &targets->cgroups.by_id)
		relabel_cgroup(targets, cgroup);
}

static void relabel_all(struct targets *targets, struct control *control)
{
	const struct relabel_context *context = &targets->relabel_context;
	struct target *target;

	uname(&targets->system);
	relabel_ownerless(context, PROFILE_NO_SERVICE, &(pair_list){ 0 }, &targets->lost_labels);
	relabel_ownerless(context, PROFILE_OVERFLOW_SERVICE, &(pair_list){ 0 },
			  &targets->overflow_labels);
	cgroups_configure(&targets->cgroups, context->settings, control);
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
		.usual_types = config->types &
			       ~(config->scope == SCOPE_HOST ? types_with_uprobes(config) : 0),
		.by_process = config->scope == SCOPE_COMMAND || config->scope == SCOPE_TREE,
	};
	targets->process_meta = process_meta_wanted(&settings->rules);
	targets->by_thread = relabel_reads(&settings->rules, PROFILE_LABEL_THREAD) ||
			     relabel_reads(&settings->rules, META_THREAD);
	/* New rules may give other labels, which should not have to wait for room. */
	series_expire(&targets->series, UINT64_MAX);
	relabel_all(targets, source_control(source));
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
static void check_divisor(struct targets *targets, struct cgroup *cgroup, const struct event *event)
{
	const struct sample *sample = &event->sample;

	relabel_cgroup(targets, cgroup);
	if (cgroup->relabeled_version && event->time > cgroup->sent_at &&
	    (sample->withheld ||
	     (sample->type == TYPE_CPU ? sample->divisor != cgroup->divisor
				       : !(cgroup->types & types_of_profiles(sample->type)))))
		send_to_module(targets, cgroup);
}

/*
 * A sample's comm may be a thread's, so it names the program only if it is the leader's. That of a
 * link in /proc names none, and is all that is left of a process that exited while it was read.
 */
static const char *program_of(const struct event *event, const struct process *process,
			      const struct owner *owner)
{
	if (*process->program)
		return process->program;
	if (program_name_is_link(owner->process))
		return "";
	return *process->comm || (event->pid && event->pid == event->tid) ? owner->process : "";
}

struct target *targets_find(struct targets *targets, const struct event *event,
			    const struct process *process, const struct owner *owner)
{
	struct cgroup *cgroup = cgroups_by_id(&targets->cgroups, event->sample.cgroup, event->time);
	bool ask_proc = !cgroup || cgroup->needs_proc;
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
	if (cgroup)
		check_divisor(targets, cgroup, event);
	if (!ask_proc) {
		set_cgroup(target, cgroup);
	} else if (event->time > target->located_at + NS_PER_SEC) {
		struct cgroup *found = cgroups_by_process(&targets->cgroups, (pid_t)process->pid);

		set_cgroup(target, found ?: target->cgroup ?: cgroup);
		target->located_at = event->time;
	}
	return target;
}

void targets_notice(struct targets *targets, const struct event *event)
{
	cgroups_by_id(&targets->cgroups, event->sample.cgroup, event->time);
}

bool target_is_pending(const struct target *target)
{
	return (target->unread && process_meta_is_due(target->unread)) ||
	       (target->cgroup && cgroup_is_pending(target->cgroup));
}

const char *target_meta_labels(const struct target *target, pair_list *meta)
{
	if (target->cgroup)
		cgroup_meta_labels(target->cgroup, meta);
	pairs_unpack(meta, &target->meta);
	return pairs_get(meta, META_PROGRAM) ?: PROFILE_NO_SERVICE;
}

void targets_relabel(struct targets *targets, struct target *target)
{
	uint64_t version = target->cgroup ? target->cgroup->version : UINT64_MAX;
	pair_list meta = { 0 };
	const char *process;

	if (target->unread && process_meta_take(target->unread, &target->meta)) {
		process_meta_free(target->unread);
		target->unread = NULL;
	}
	/* Until it is first relabelled, a target has no profile type and no endpoint. */
	if (target->unread || target->relabeled_version == version)
		return;
	if (target->cgroup)
		relabel_cgroup(targets, target->cgroup);
	process = target_meta_labels(target, &meta);
	relabel_target(&targets->relabel_context, &meta, process, &target->relabeled);
	target->relabeled_version = version;
	target->usual.id = target->admitted_until = 0;
	vec_free(&meta);
}

/* The module thins samples per cgroup. A rate that depends on the process is applied here. */
uint64_t targets_admit(struct targets *targets, struct target *target, const struct sample *sample)
{
	uint32_t done = MAX(sample->divisor, 1), wanted;

	targets_relabel(targets, target);
	wanted = sample->type == TYPE_CPU ? target->relabeled.divisor : 1;
	if (!(target->relabeled.types & types_of_profiles(sample->type)) ||
	    (wanted > done && rand_r(&targets->random_seed) % wanted >= done))
		return 0;
	target->samples++;
	return sample->weight * MAX(wanted, done) / done;
}

const packed_pairs *targets_label(struct targets *targets, struct target *target,
				  struct owner *owner, bool *overflowed)
{
	const struct targeting *settings = targets->relabel_context.settings;
	enum overflow overflow = OVERFLOW_NONE;

	/* Unless threads are series, all of a target's samples are of one series. */
	if (target->used_at >= target->admitted_until) {
		overflow = series_admit(&targets->series, settings, &target->relabeled.labels,
					owner, target->used_at);
		if (!overflow && !settings->threads_are_series)
			target->admitted_until = target->used_at + SWEEP_EVERY_NS;
	}

	target->overflowed = overflow == OVERFLOW_ALL;
	*overflowed = overflow;
	if (overflow && !targets->warned_of_overflow)
		log_warning(
			"there are too many series for the cap of %zu, so some are folded into " PROFILE_OVERFLOW_NAME
			" and " PROFILE_OVERFLOW_SERVICE
			" (see status --targets; drop labels, or raise max_series)",
			(size_t)settings->max_series);
	targets->warned_of_overflow |= *overflowed;
	return target->overflowed ? &targets->overflow_labels : &target->relabeled.labels;
}

const struct usual_labels *targets_usual_labels(struct targets *targets, struct target *target,
						const char *executable)
{
	const packed_pairs *own = &target->relabeled.labels;
	struct usual_labels *usual = &target->usual;

	if (usual->id && !strcmp(usual->executable, executable))
		return usual;
	usual->id = ++targets->last_labels_id;
	snprintf(usual->executable, sizeof(usual->executable), "%s", executable);
	usual->labels.len = 0;
	vec_append(&usual->labels, own->at, own->len);
	if (!packed_get(own, PROFILE_LABEL_PROCESS))
		packed_add(&usual->labels, PROFILE_LABEL_EXECUTABLE, executable);
	return usual;
}

bool targets_admit_request(struct targets *targets, packed_pairs *labels, const struct owner *owner,
			   uint64_t time)
{
	const struct targeting *settings = targets->relabel_context.settings;
	bool admitted = series_admit_request(&targets->series, settings, labels, owner, time);

	if (!admitted && !targets->warned_of_requests)
		log_warning(
			"there are too many series for the cap of %zu, so some samples lose their request labels (give those fewer values, or raise max_series)",
			(size_t)settings->max_series);
	targets->warned_of_requests |= !admitted;
	return admitted;
}

/* A cgroup that the module skips gives no more samples, and `status` must still show why. */
static bool has_ended(const struct targets *targets, const struct target *target, uint64_t now)
{
	const struct cgroup *cgroup = target->cgroup;
	bool removed = cgroup && cgroup->state.removed;
	bool skipped = cgroup && cgroup->id && !cgroup->divisor && !removed;
	bool brief = removed || (target->key.process && !skipped) ||
		     targets->by_key.count > REMEMBER_MAX;
	uint64_t used_at = skipped ? cgroup->sampled_at : target->used_at;

	return !target->holders && used_at + (brief ? 4 * SWEEP_EVERY_NS : REMEMBER_NS) < now;
}

static void sweep(struct targets *targets, uint64_t now)
{
	struct target *target;
	struct utsname system;

	cgroups_poll(&targets->cgroups);
	table_for_each(target, &targets->by_key) {
		if (has_ended(targets, target, now))
			target_free(
				table_remove(&targets->by_key, &target->key, sizeof(target->key)));
	}
	cgroups_sweep(&targets->cgroups, now);
	series_expire(&targets->series, now - MIN(now, REMEMBER_NS));
	if (!uname(&system) && strcmp(system.nodename, targets->system.nodename) != 0)
		relabel_all(targets, targets->cgroups.control);
	targets->swept_at = now;
}

void targets_tick(struct targets *targets, uint64_t now)
{
	if (now - targets->swept_at >= SWEEP_EVERY_NS)
		sweep(targets, now);
	cgroups_refresh(&targets->cgroups, now);
	relabel_cgroups(targets);
}
