// SPDX-License-Identifier: Apache-2.0
#include "lang/runtime.h"

#include <unistr.h>

#define REPLACEMENT 0xfffd

#define ROW(name) &name##_runtime,
static const struct runtime *const runtimes[] = { NULL, RUNTIMES(ROW) };

const struct runtime *runtime_row(uint32_t language)
{
	return language < ARRAY_SIZE(runtimes) ? runtimes[language] : NULL;
}

const struct runtime *runtime_of(uint32_t language)
{
	const struct runtime *runtime = runtime_row(language);

	return runtime && runtime->file ? runtime : NULL;
}

const struct runtime *runtime_of_mapping(const char *file)
{
	for (size_t i = 1; i < ARRAY_SIZE(runtimes); i++) {
		if (runtimes[i]->file && !strcmp(runtimes[i]->file, file))
			return runtimes[i];
	}
	return NULL;
}

bool runtime_is_hinted(const char *path)
{
	const char *name = basename(path);

	name += starts_with(name, "lib") ? strlen("lib") : 0;
	for (size_t i = 1; i < ARRAY_SIZE(runtimes); i++) {
		for (const char *const *hint = runtimes[i]->hints; hint && *hint; hint++) {
			if (starts_with(name, *hint))
				return true;
		}
	}
	return false;
}

/* A Ruby string may be followed by a NUL and leftovers. */
char *runtime_decode(struct reader text, unsigned int encoding)
{
	uint8_t utf8[2 * TEXT_MAX + 1];
	size_t size = 0;

	text.left = MIN(text.left, TEXT_MAX);
	if (encoding == ENCODING_UTF8 || encoding >= ENCODING_COUNT)
		return xasprintf("%.*s", (int)text.left, (const char *)text.at ?: "");
	while (text.left) {
		ucs4_t letter = reader_uint(&text, 1 << (encoding - ENCODING_LATIN1));
		bool valid = letter < 0xd800 || (letter >= 0xe000 && letter < 0x110000);

		size += u8_uctomb(utf8 + size, valid ? letter : REPLACEMENT, 4);
	}
	return xasprintf("%.*s", (int)size, (const char *)utf8);
}

void method_init(struct method *method, const struct runtime *runtime, const char *name,
		 const char *file, int32_t first_line)
{
	method->size = method_size(name, file);
	method->first_line = first_line;
	method->runtime = runtime;
	memcpy(stpcpy(method->text, name) + 1, file, strlen(file) + 1);
}
