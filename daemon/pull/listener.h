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
 * Gives the listener for @config: NULL if it has no address, @old if that will do, or else a new
 * one, whose requests wait until it is admitted.
 */
int listener_prepare(struct service *service, const struct listen_config *config,
		     struct listener *old, struct listener **listener, struct error *error);

/* These take NULL. */
void listener_admit(struct listener *listener);

/* Scrapes that are under way end at once. */
void listener_stop(struct listener *listener);
