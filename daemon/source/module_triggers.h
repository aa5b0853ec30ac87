/* SPDX-License-Identifier: Apache-2.0 */
/* Gives a session of the module its triggers. Drain thread. */
#pragma once

#include "source/backend.h"
#include "source/control.h"

/* Call it before the session is configured, since it narrows @config as backend_narrow() does. */
int module_triggers_add(struct control *control, struct source_config *config, struct error *error);

/* Call it after the start. It does the same for the triggers that did not start. */
int module_triggers_check(struct control *control, struct source_config *config,
			  struct error *error);
