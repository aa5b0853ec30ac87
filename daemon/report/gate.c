// SPDX-License-Identifier: Apache-2.0
#include "report/gate.h"

#include <math.h>
#include <stdio.h>

#include "pprof/value.h"

#define ADVICE_SIZE 128

const char *const verdict_names[] = { "passed", "inconclusive", "failed" };

static enum verdict decide(const struct gate *gate)
{
	double change = (double)tally_change(&gate->total);
	double allowed = gate->limit * (double)gate->total.value[BASE];

	if (change > allowed && change > gate->noise)
		return VERDICT_FAILED;
	/* No noise is ever below a limit of 0, which asks only for a significant change. */
	if (!gate->total.value[BASE] ||
	    (gate->limit > 0 && gate->noise > allowed && change + gate->noise > allowed))
		return VERDICT_INCONCLUSIVE;
	return VERDICT_PASSED;
}

int gate_judge(struct gate *gate, const Pprof__Profile *difference, const char *sample_type,
	       struct error *error)
{
	int column = value_find_type(difference, sample_type, error);
	struct noise noise;

	if (column < 0)
		return -1;
	noise = noise_of(difference, column);
	if (noise.scale <= 0)
		return fail(
			error,
			"--fail-above cannot tell the noise, since the profiles do not count their samples (compare profiles that do)");
	for (size_t i = 0; i < difference->n_sample; i++) {
		const Pprof__Sample *sample = difference->sample[i];
		const struct tally tally = noise_tally(&noise, sample, sample->value[column] < 0);

		tally_add(&gate->total, &tally);
	}
	if (!gate->total.value[NEW] && !gate->total.value[BASE])
		return fail(
			error,
			"--fail-above has nothing to compare, since neither side has samples (check the files and the filters)");
	gate->noise = noise_of_total(&noise, &gate->total);
	gate->is_spread = gate->noise > noise_critical_value(1) * noise_error(&noise, &gate->total);
	gate->verdict = decide(gate);
	return 0;
}

/* Noise falls with the square root of the number of samples. */
static void log_inconclusive(const struct gate *gate, double change, double noise, double limit)
{
	char advice[ADVICE_SIZE] = "record more runs, or on a quieter machine";

	if (!gate->is_spread)
		snprintf(advice, sizeof(advice),
			 "record for longer, or with a higher -F, to get %.0f times the samples",
			 ceil(pow(noise / limit, 2)));
	log_warning(
		"the gate is inconclusive: the change is %+.1f%%, but the noise of %.1f%% is above the limit of %g%% (%s)",
		change, noise, limit, advice);
}

void gate_log(const struct gate *gate)
{
	double base = (double)gate->total.value[BASE], limit = 100 * gate->limit, change, noise;

	if (!gate->total.value[BASE]) {
		if (gate->verdict == VERDICT_FAILED)
			log_error("the gate failed: the base has none of this cost");
		else
			log_warning(
				"the gate is inconclusive: the base has no samples, and the profile too few (record for longer, or with a higher -F)");
		return;
	}
	change = 100 * (double)tally_change(&gate->total) / base;
	noise = 100 * gate->noise / base;
	if (gate->verdict == VERDICT_FAILED)
		log_error(
			"the gate failed: %+.1f%% is above the limit of %g%%, and the noise of %.1f%%",
			change, limit, noise);
	else if (gate->verdict == VERDICT_INCONCLUSIVE)
		log_inconclusive(gate, change, noise, limit);
	else if (change > limit)
		log_info("the gate passed: %+.1f%% is within the noise of %.1f%%", change, noise);
	else
		log_info(
			"the gate passed: %+.1f%% is within the limit of %g%%, with a noise of %.1f%%",
			change, limit, noise);
}
