// SPDX-License-Identifier: Apache-2.0
#include "pprof/times.h"

#include "model/labels.h"

#define SECOND_MAX (INT64_MAX / (int64_t)NS_PER_SEC - TIME_RUN_LENGTH_MAX)

bool label_is_time(const Pprof__Profile *message, const Pprof__Label *label)
{
	return !label->str && !strcmp(message->string_table[label->key], PROFILE_LABEL_TIME);
}

static struct time_run run_of(int64_t label)
{
	int64_t seconds = label / (TIME_SHARE_MAX + 1);

	return (struct time_run){ seconds / TIME_RUN_LENGTH_MAX, seconds % TIME_RUN_LENGTH_MAX + 1,
				  label % (TIME_SHARE_MAX + 1) };
}

bool sample_spans(const Pprof__Profile *message, const Pprof__Sample *sample, time_span_list *spans)
{
	int64_t start = MAX(message->time_nanos, 0);
	double total = 0;

	spans->len = 0;
	for (size_t i = 0; i < sample->n_label; i++) {
		struct time_run run = run_of(sample->label[i]->num);

		if (run.share <= 0 || run.second > SECOND_MAX ||
		    !label_is_time(message, sample->label[i]))
			continue;
		vec_push(spans, { run.second * (int64_t)NS_PER_SEC,
				  (run.second + run.length) * (int64_t)NS_PER_SEC,
				  (double)(run.share * run.length) });
		total += (double)(run.share * run.length);
	}
	vec_for_each(span, spans)
		span->fraction /= total;
	if (spans->len)
		return true;
	vec_push(spans, { start, start + MIN(message->duration_nanos, INT64_MAX - start), 1 });
	return false;
}

double spans_fraction(const time_span_list *spans, int64_t start_ns, int64_t end_ns)
{
	double fraction = 0;

	vec_for_each(span, spans) {
		int64_t from = MAX(span->start_ns, start_ns), to = MIN(span->end_ns, end_ns);

		/* This also takes a span with no duration. */
		if (from == span->start_ns && to == span->end_ns && from < end_ns)
			fraction += span->fraction;
		else if (from < to)
			fraction += span->fraction * (double)(to - from) /
				    (double)(span->end_ns - span->start_ns);
	}
	return fraction;
}
