// SPDX-License-Identifier: Apache-2.0
/* Replaces the rest of this folder in a build with PULL=0. */
#include "pull/listener.h"

int listener_check(const struct listen_config *config, struct error *error)
{
	(void)config;
	return fail(error, "cannot listen: this build has no pull endpoint (build it with PULL=1)");
}

int listener_prepare(struct service *service, const struct listen_config *config,
		     struct listener *old, struct listener **listener, struct error *error)
{
	(void)service, (void)old;
	*listener = NULL;
	return config->address ? listener_check(config, error) : 0;
}

void listener_admit(struct listener *listener)
{
	(void)listener;
}

void listener_stop(struct listener *listener)
{
	(void)listener;
}
