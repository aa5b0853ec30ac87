// SPDX-License-Identifier: Apache-2.0
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

#define MESSAGE_MAX 2048

static void emit(const char *level, const char *end, const char *format, va_list args)
{
	char raw[MESSAGE_MAX], text[MESSAGE_MAX];

	vsnprintf(raw, sizeof(raw), format, args);
	text_printable(text, sizeof(text), raw);
	fprintf(stderr, "%spyroprof: %s%s%s", isatty(STDERR_FILENO) ? "\r\033[K" : "", level, text,
		end);
}

#define EMIT(level, end, format)                \
	do {                                    \
		va_list args;                   \
		va_start(args, format);         \
		emit(level, end, format, args); \
		va_end(args);                   \
	} while (0)

void log_info(const char *format, ...)
{
	EMIT("", "\n", format);
}

void log_warning(const char *format, ...)
{
	EMIT("warning: ", "\n", format);
}

void log_error(const char *format, ...)
{
	EMIT("error: ", "\n", format);
}

void log_progress(const char *format, ...)
{
	if (isatty(STDERR_FILENO))
		EMIT("", "\r", format);
}

void log_progress_end(void)
{
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
}

int fail(struct error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	return -1;
}
