// SPDX-License-Identifier: Apache-2.0
#include "lifecycle/lifecycle.h"

#include "pull/listener.h"
#include "sink/sink.h"
#include "source/affinity.h"
#include "source/placement.h"
#include "target/relabel_result.h"

#define FLUSH_NS (10 * NS_PER_SEC)

int lifecycle_check(const struct config *config, struct error *error)
{
	rule_warnings_log(&config->targeting, config->path);
	vec_for_each(sink, &config->sinks) {
		if (sink_check(*sink, error))
			return -1;
	}
	return config->listen.address ? listener_check(&config->listen, error) : 0;
}

static struct source_config sampling_of(const struct config *config,
					const struct source_config *target)
{
	struct source_config sampling = config_sampling(config);

	sampling.scope = target->scope;
	sampling.pid = target->pid;
	sampling.cgroup_path = target->cgroup_path;
	sampling.cgroup_fd = target->cgroup_fd;
	return sampling;
}

/* Follows a start or a reload, either of which may have changed the CPUs that are left out. */
static void note_cpus(struct service *service, const struct source_config *sampling)
{
	char *list = cpus_format_present(&sampling->left_out);
	struct placement placement = { 0 };

	affinity_avoid(&service->affinity, &sampling->left_out, true);
	if (list)
		log_info("CPUs left out: %s (the key cpus, or --cpus, chooses them)", list);
	placement_warn(&placement, sampling);
	placement_free(&placement);
	pthread_mutex_lock(&service->lock);
	free(service->cpus_left_out);
	service->cpus_left_out = list;
	pthread_mutex_unlock(&service->lock);
}

static void announce(struct service *service, const struct config *config)
{
	log_info("sampling at %g Hz from the %s source, in intervals of %g s; state is in %s",
		 (double)config->frequency, sampler_state(service->sampler).source,
		 (double)config->interval_ns / NS_PER_SEC, config->state_directory);
	vec_for_each(sink, &config->sinks)
		log_info("sink %s: %s", (*sink)->name, (*sink)->target);
}

int lifecycle_start(struct service *service, struct config *config,
		    const struct source_config *target, struct error *error)
{
	const struct source_config sampling = sampling_of(config, target);

	*service = (struct service){ .config = config, .started_at = now_ns() };
	affinity_avoid(&service->affinity, &sampling.left_out, false);
	pthread_mutex_init(&service->lock, NULL);
	service->dispatcher = dispatcher_open(config, error);
	if (!service->dispatcher || lifecycle_check(config, error) ||
	    listener_prepare(service, &config->listen, NULL, &service->listener, error))
		return -1;
	service->exporter = exporter_start(config, service->dispatcher);
	service->sampler = sampler_start(config, &sampling, service->exporter, error);
	if (!service->sampler)
		return -1;
	note_cpus(service, &sampling);
	listener_admit(service->listener);
	announce(service, config);
	return 0;
}

static int check_fixed(const struct config *old, const struct config *new, struct error *error)
{
	bool same = old->debug_directories.len == new->debug_directories.len;

	for (size_t i = 0; same && i < old->debug_directories.len; i++)
		same = !strcmp(old->debug_directories.at[i], new->debug_directories.at[i]);
	if (same && !strcmp(old->state_directory, new->state_directory))
		return 0;
	return fail(error, "%s has changed, which takes a restart",
		    same ? "state_dir" : "debug_dirs");
}

/* Every step that can fail comes before the first that cannot be undone. */
static int apply(struct service *service, struct config *config, const struct source_config *target,
		 struct error *error)
{
	const struct source_config sampling = sampling_of(config, target);
	struct listener *old = service->listener, *listener;
	struct config *old_config = service->config;

	if (check_fixed(old_config, config, error) || lifecycle_check(config, error) ||
	    dispatcher_prepare(service->dispatcher, config, error) ||
	    listener_prepare(service, &config->listen, old, &listener, error))
		return -1;
	if (sampler_configure(service->sampler, config, &sampling, error)) {
		listener_stop(listener == old ? NULL : listener);
		return -1;
	}
	note_cpus(service, &sampling);
	exporter_configure(service->exporter, config);
	dispatcher_configure(service->dispatcher, config);
	/* Stop the old listener first, so that neither ever answers with the other's token. */
	listener_stop(listener == old ? NULL : old);
	pthread_mutex_lock(&service->lock);
	service->config = config_hold(config);
	pthread_mutex_unlock(&service->lock);
	config_release(old_config);
	service->listener = listener;
	listener_admit(listener);
	return 0;
}

void lifecycle_reload(struct service *service, const struct config_source *source,
		      const struct source_config *target)
{
	struct error error;
	bool bad_flag;
	struct config *config = config_load(source, &bad_flag, &error);
	bool failed = !config || apply(service, config, target, &error);

	pthread_mutex_lock(&service->lock);
	service->reloads += !failed;
	service->failed_reloads += failed;
	service->reload_error = failed ? error : (struct error){ "" };
	pthread_mutex_unlock(&service->lock);
	if (failed) {
		log_error("cannot reload: %s; the old config stays in force", error.text);
	} else {
		log_info("reloaded the config");
		announce(service, config);
	}
	config_release(config);
}

void lifecycle_stop(struct service *service)
{
	listener_stop(service->listener);
	if (service->sampler)
		sampler_stop(service->sampler);
	if (service->exporter)
		exporter_stop(service->exporter);
	if (service->dispatcher)
		dispatcher_close(service->dispatcher, now_ns() + (service->sampler ? FLUSH_NS : 0));
	config_release(service->config);
	free(service->cpus_left_out);
}
