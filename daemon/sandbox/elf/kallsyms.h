/* SPDX-License-Identifier: Apache-2.0 */
/* The names of the kernel and its modules. Sandbox only. */
#pragma once

#include "sandbox/elf/tables_builder.h"

#define KALLSYMS_PATH "/proc/kallsyms"

/* @fd may be -1. The kernel decides what to show by who opened it. */
int kallsyms_read(int fd, struct tables_builder *builder, struct error *error);
