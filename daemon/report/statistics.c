// SPDX-License-Identifier: Apache-2.0
#include "report/statistics.h"

#include <math.h>

#define DEGREES_MAX 1000 /* more would change the result by under 0.2% */
#define CRITICAL_MAX 1e6
#define BISECTIONS 60

static double normal_tails(double z, uint64_t degrees)
{
	(void)degrees;
	return erfc(z / M_SQRT2);
}

/* For whole degrees of freedom, Student's distribution is a finite series in a cosine. */
static double student_tails(double t, uint64_t degrees)
{
	double angle = atan(t / sqrt((double)degrees)), cosine = cos(angle);
	double term = degrees % 2 ? cosine : 1, sum = 0;

	for (uint64_t power = degrees % 2; power + 2 <= degrees; power += 2) {
		sum += term;
		term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
	}
	return 1 - (degrees % 2 ? M_2_PI * (angle + sin(angle) * sum) : sin(angle) * sum);
}

static double invert(double (*tails)(double, uint64_t), double probability, uint64_t degrees)
{
	double low = 0, high = CRITICAL_MAX;

	for (int i = 0; i < BISECTIONS; i++) {
		double middle = (low + high) / 2;

		if (tails(middle, degrees) > probability)
			low = middle;
		else
			high = middle;
	}
	return high;
}

double normal_critical_value(double probability)
{
	return invert(normal_tails, probability, 0);
}

double student_critical_value(double probability, uint64_t degrees)
{
	return invert(student_tails, probability, degrees < DEGREES_MAX ? degrees : DEGREES_MAX);
}
