// SPDX-License-Identifier: Apache-2.0
#include "sandbox/dwarf/lines.h"

#include <ctype.h>
#include <unistr.h>

#include "base/vec.h"

/* libiberty's header comes last, because it also defines ARRAY_SIZE(). */
#include <demangle.h>

#define HEX_DIGITS DIGITS "abcdef"
#define HASH_DIGITS 16

typedef VEC(char) text;

/* Appends the character that starts at @at, which may be an escape. Returns what follows it. */
static const char *decode_character(text *out, const char *at, const char *end)
{
	static const char *const escapes[][2] = {
		{ "$SP$", "@" }, { "$BP$", "*" },   { "$RF$", "&" }, { "$LT$", "<" },
		{ "$GT$", ">" }, { "$LP$", "(" },   { "$RP$", ")" }, { "$C$", "," },
		{ "..", "::" },	 { ".$GT$", "->" },
	};
	size_t digits = starts_with(at, "$u") ? strspn(at + 2, HEX_DIGITS) : 0;

	for (size_t i = 0; i < ARRAY_SIZE(escapes); i++) {
		const char *after =
			starts_with(at, escapes[i][0]) ? at + strlen(escapes[i][0]) : NULL;

		if (after && after <= end) {
			vec_append(out, escapes[i][1], strlen(escapes[i][1]));
			return after;
		}
	}
	if (digits && digits <= 6 && at + 2 + digits < end && at[2 + digits] == '$') {
		ucs4_t character = strtoul(at + 2, NULL, 16);
		uint8_t encoded[4];
		int size = character < ' ' ? -1 : u8_uctomb(encoded, character, sizeof(encoded));

		if (size > 0) {
			vec_append(out, encoded, size);
			return at + digits + 3;
		}
	}
	vec_push(out, *at);
	return at + 1;
}

static bool is_hash(const char *at, size_t length)
{
	return length == HASH_DIGITS + 1 && *at == 'h' &&
	       strspn(at + 1, HEX_DIGITS) == HASH_DIGITS && at[length] == 'E' &&
	       (!at[length + 1] || at[length + 1] == '.');
}

/*
 * Rust's legacy scheme is a C++ name whose last part is a hash, and it may have a suffix such as
 * .llvm.123. libiberty takes some of those for C++, and decodes no character outside ASCII.
 */
static char *demangle_legacy_rust(const char *at)
{
	text out = { 0 };

	while (isdigit((uint8_t)*at)) {
		size_t length = strtoul(at, (char **)&at, 10);
		const char *end = at + strnlen(at, length);

		if ((size_t)(end - at) != length)
			break;
		if (out.len && is_hash(at, length)) {
			vec_push(&out, '\0');
			return out.at;
		}
		if (out.len)
			vec_append(&out, "::", 2);
		/* A component may not begin with an escape, so rustc puts an underscore first. */
		at += length > 1 && starts_with(at, "_$");
		while (at < end)
			at = decode_character(&out, at, end);
	}
	vec_free(&out);
	return NULL;
}

char *demangle(const char *symbol)
{
	char *plain = starts_with(symbol, "_ZN") ? demangle_legacy_rust(symbol + 3) : NULL;
	char *bare;

	if (plain || !starts_with(symbol, "_R"))
		return plain ?: cplus_demangle(symbol, DMGL_AUTO);
	/* In Rust's v0 scheme, a dot or a dollar sign begins a suffix. */
	bare = xasprintf("%.*s", (int)strcspn(symbol, ".$"), symbol);
	plain = cplus_demangle(bare, DMGL_AUTO);
	free(bare);
	return plain;
}
