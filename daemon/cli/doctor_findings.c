// SPDX-License-Identifier: Apache-2.0
#include "cli/doctor_findings.h"

#include <stdarg.h>
#include <stdio.h>

static void finish_line(const char *format, va_list args)
{
	vprintf(format, args);
	putchar('\n');
	fflush(stdout);
}

void finding(struct findings *findings, enum grade grade, const char *format, ...)
{
	static const char *const words[GRADE_COUNT] = { "ok", "warn", "FAIL" };
	va_list args;

	findings->counts[grade]++;
	printf("%-4s  %-9s  ", words[grade], findings->check);
	va_start(args, format);
	finish_line(format, args);
	va_end(args);
}

void finding_fix(const char *format, ...)
{
	va_list args;

	printf("%-15s  fix: ", "");
	va_start(args, format);
	finish_line(format, args);
	va_end(args);
}
