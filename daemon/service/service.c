// SPDX-License-Identifier: Apache-2.0
#include "service/service.h"

#include <unistd.h>

#include "base/text.h"

struct config *service_config(struct service *service)
{
	struct config *config;

	pthread_mutex_lock(&service->lock);
	config = config_hold(service->config);
	pthread_mutex_unlock(&service->lock);
	return config;
}

json_t *service_status(struct service *service)
{
	const struct sampler_state sampler = sampler_state(service->sampler);
	const struct error fallback = sampler_fallback(service->sampler);
	char types[TYPES_TEXT_SIZE];
	const struct config *config;
	json_t *status;

	pthread_mutex_lock(&service->lock);
	config = service->config;
	status = json_pack("{ss ss si sI ss sI sI sf s{so sI sI so}}", "version", PYROPROF_VERSION,
			   "types", types_list(sampler.types, types), "pid", getpid(),
			   "uptime_seconds",
			   (json_int_t)((now_ns() - service->started_at) / NS_PER_SEC), "source",
			   sampler.source, "frequency", (json_int_t)sampler.frequency,
			   "configured_frequency", (json_int_t)config->frequency,
			   "interval_seconds", (double)config->interval_ns / NS_PER_SEC, "config",
			   "path", text_json(config->path), "reloads", (json_int_t)service->reloads,
			   "failed_reloads", (json_int_t)service->failed_reloads, "error",
			   text_json(service->reload_error.text));
	json_object_set_new(status, "cpus_left_out",
			    service->cpus_left_out ? json_string(service->cpus_left_out)
						   : json_null());
	pthread_mutex_unlock(&service->lock);
	json_object_set_new(status, "fallback_reason", text_json(fallback.text));
	json_object_set_new(status, "cost", sampler_cost(service->sampler));
	exporter_status(service->exporter, status);
	dispatcher_status(service->dispatcher, status);
	return status;
}
