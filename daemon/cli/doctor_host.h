/* SPDX-License-Identifier: Apache-2.0 */
/* The checks of whether this host can build, load and use the module. They change nothing. */
#pragma once

#include "cli/doctor_findings.h"

void doctor_examine_host(struct findings *findings);
