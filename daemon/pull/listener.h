/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The pull endpoint's socket and TLS, and the one thread that reads and writes all its connections.
 * The main thread makes these calls.
 */
#pragma once

#include "service/service.h"

struct listener;

int listener_check(const struct listen_config *config, struct error *error);

/*
 * Sets *@listener for @config: NULL if that has no address, @old if nothing has changed, or else a
 * new one, which accepts no connection until listener_admit().
 */
int listener_prepare(struct service *service, const struct listen_config *config,
		     struct listener *old, struct listener **listener, struct error *error);

/* These two accept NULL. A stop ends the pulls that are under way at once. */
void listener_admit(struct listener *listener);

void listener_stop(struct listener *listener);
