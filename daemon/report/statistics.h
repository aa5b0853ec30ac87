/* SPDX-License-Identifier: Apache-2.0 */
/* How many standard errors chance exceeds, in either direction, with a probability. Any thread. */
#pragma once

#include <stdint.h>

double normal_critical_value(double probability);

/* For a standard error that was itself estimated, with @degrees of freedom, from 1. */
double student_critical_value(double probability, uint64_t degrees);
