// SPDX-License-Identifier: Apache-2.0
#include "base/secret.h"

#include <ctype.h>

#include "base/bytes.h"

#define SECRET_MAX (16 * KIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static int trim(byte_vec *bytes, const char **text, struct error *error)
{
	char *start = (char *)bytes->at, *end = start + bytes->len;

	if (starts_with(start, BYTE_ORDER_MARK))
		start += strlen(BYTE_ORDER_MARK);
	while (start < end && isspace((uint8_t)*start))
		start++;
	while (start < end && isspace((uint8_t)end[-1]))
		*--end = '\0';
	*text = start;
	if (start == end)
		return fail(error, "it is empty (write the secret into it)");
	while (start < end && !iscntrl((uint8_t)*start))
		start++;
	return start < end ? fail(error, "it is not one line of UTF-8 text (save it as that)") : 0;
}

int secret_read(struct secret secret, struct arena *arena, const char **text, struct error *error)
{
	byte_vec bytes = { 0 };
	struct error cause;
	int result = 0;

	*text = secret.text;
	if (!secret.file)
		return 0;
	if (bytes_read(&bytes, secret.file, SECRET_MAX, &cause) || trim(&bytes, text, &cause))
		result = fail(error, "cannot read the secret in %s: %s", secret.file, cause.text);
	*text = result ? NULL : arena_text(arena, *text);
	vec_free(&bytes);
	return result;
}

int secret_check(const char *key, struct secret secret, struct error *error)
{
	struct arena arena = { 0 };
	const char *text;
	int result = secret.text && secret.file
			     ? fail(error, "it has both %s and %s_file (keep one)", key, key)
			     : secret_read(secret, &arena, &text, error);

	arena_free(&arena);
	return result;
}

bool secret_matches(const char *offered, const char *secret)
{
	size_t length = strlen(secret), difference = strlen(offered) ^ length;

	for (size_t i = 0; offered[i]; i++)
		difference |= (uint8_t)(offered[i] ^ secret[i % length]);
	return !difference;
}
