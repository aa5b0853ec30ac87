/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a slice into an OTLP export request. Any thread. */
#pragma once

#include "base/bytes.h"
#include "sink/slice.h"

/* Each series becomes a resource. Appends nothing if no sample has a value. */
void otlp_encode(byte_vec *out, const struct slice *slice, const struct sink_config *sink);

/*
 * Returns how many OTLP profiles @message becomes. Each needs its own request, because Pyroscope
 * may store some profiles of a request and throttle the rest.
 */
size_t otlp_count_columns(const Pprof__Profile *message);
