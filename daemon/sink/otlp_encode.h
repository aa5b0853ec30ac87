/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a pprof message into an OTLP export request. Any thread. */
#pragma once

#include "base/bytes.h"
#include "base/pairs.h"
#include "pprof/pprof.pb-c.h"

/* @message is from profile_message(). Appends nothing if no sample has a value. */
void otlp_encode(byte_vec *out, const Pprof__Profile *message, const pair_list *labels);

/*
 * Returns how many OTLP profiles @message becomes. Each needs its own request, because Pyroscope
 * may store some profiles of a request and throttle the rest.
 */
size_t otlp_count_columns(const Pprof__Profile *message);
