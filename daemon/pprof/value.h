/* SPDX-License-Identifier: Apache-2.0 */
/* Finds sample types by name, and formats their values for people. Any thread. */
#pragma once

#include "base/log.h"
#include "pprof/pprof.pb-c.h"

#define TYPE_LIST_SIZE 160
#define VALUE_TEXT_SIZE 32

/* Returns @text, which then reads like "samples/count, cpu/nanoseconds". */
const char *value_list_types(const Pprof__Profile *message, char text[TYPE_LIST_SIZE]);

/* Returns the index of the sample type @name, or of the default one for NULL; or -1. */
int value_find_type(const Pprof__Profile *message, const char *name, struct error *error);

/* Returns how many nanoseconds one @unit is, or 0 if it is not a time. */
uint64_t value_unit_ns(const char *unit);

/* Returns @text, which then reads like "1.25 s" or "3.00 MiB"; other units give a bare number. */
const char *value_format(int64_t value, const char *unit, char text[VALUE_TEXT_SIZE]);
