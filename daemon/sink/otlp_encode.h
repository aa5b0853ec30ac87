/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a pprof message into an OTLP export request. Any thread. */
#pragma once

#include "base/bytes.h"
#include "base/pairs.h"
#include "pprof/pprof.pb-c.h"

/* @message is a built one. @labels go on the resource. Appends nothing if no sample has a value. */
void otlp_encode(byte_vec *out, const Pprof__Profile *message, const pair_list *labels);

/*
 * How many OTLP profiles @message becomes. Pyroscope may store some of a request's and throttle the
 * rest, so each goes in a request of its own.
 */
size_t otlp_count_columns(const Pprof__Profile *message);
