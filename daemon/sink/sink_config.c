// SPDX-License-Identifier: Apache-2.0
#include "sink/sink_config.h"

#include "base/text.h"
#include "sink/kind.h"

#define OWNER struct sink_config
const struct key sink_keys[] = {
	{ KEY("type", type, TEXT) },
	{ KEY("name", name, NAME) },
	{ KEY("labels", labels, LABELS) },
	{ 0 },
};
#undef OWNER

struct sink_config *sink_config_new(const struct sink_kind *kind, struct arena *arena)
{
	struct sink_config *config = arena_alloc(arena, kind->config_size);

	/* Pyroscope's limits are 16,000 samples, 1,000 frames and a burst of 2 MiB. */
	*config = (struct sink_config){
		.kind = kind,
		.name = kind->name,
		.max_samples = 16000,
		.max_request_size = MIB,
		.max_depth = 1000,
		.max_connections = 64,
		.series_per_request = kind->series_per_request,
		.retry = kind->retry,
	};
	return config;
}

static char *without_secrets(const char *url)
{
	const char *host = strstr(url, "://") ? strstr(url, "://") + 3 : url;
	const char *at = strrchr(host, '@');

	at = at ? at + 1 : host;
	return xasprintf("%.*s%.*s", (int)(host - url), url, (int)strcspn(at, "?"), at);
}

int sink_config_finish(struct loading *loading, struct sink_config *config)
{
	if (config->kind->finish(loading, config))
		return -1;
	config->target = config->kind->is_local ? config->destination
						: arena_adopt(loading->arena,
							      without_secrets(config->destination));
	return 0;
}

uint64_t sink_destination_key(const struct sink_config *config)
{
	char *real = config->kind->is_local ? realpath(config->destination, NULL) : NULL;
	char *destination = real ?: xasprintf("%s", config->destination);
	uint64_t sum;

	while (ends_with(destination, "/"))
		destination[strlen(destination) - 1] = '\0';
	sum = text_checksum(text_checksum(text_checksum(0, destination), config->tenant),
			    config->username);
	vec_for_each(label, &config->labels)
		sum = text_checksum(text_checksum(sum, label->name), label->value);
	free(destination);
	return sum;
}
