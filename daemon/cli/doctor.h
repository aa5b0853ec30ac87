/* SPDX-License-Identifier: Apache-2.0 */
/* What `doctor` prints: a line for each finding, and a fix under each problem. Main thread. */
#pragma once

#include "config/config.h"

enum grade {
	GRADE_OK,
	GRADE_WARNING,
	GRADE_FAILURE,
	GRADE_COUNT
};

struct findings {
	const char *check; /* the name of the check that is running */
	unsigned int counts[GRADE_COUNT];
};

void finding(struct findings *findings, enum grade grade, const char *format, ...) PRINTF_LIKE(3);
void finding_fix(const char *format, ...) PRINTF_LIKE(1);

/* In doctor_host.c. Checks whether this host can build, load and use the module. */
void doctor_examine_host(struct findings *findings);

/* In doctor_trial.c. Returns what the sampling cost, in words that the caller frees; or NULL. */
char *doctor_take_samples(const struct config *config, struct findings *findings);
