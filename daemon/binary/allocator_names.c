// SPDX-License-Identifier: Apache-2.0
#include "binary/allocator_names.h"

#include <fnmatch.h>
#include <string.h>

#include "base/util.h"

static const struct prefix {
	const char *text;
	enum family family;
} prefixes[] = {
	{ "__libc_", FAMILY_STANDARD },
	{ "je_", FAMILY_JEMALLOC },
	{ "_rjem_", FAMILY_JEMALLOC },
	{ "tc_", FAMILY_TCMALLOC },
	{ "mi_", FAMILY_MIMALLOC },
	{ "scalable_", FAMILY_TBB },
	{ "__TBB_malloc_safer_", FAMILY_TBB },
	{ "", FAMILY_STANDARD },
};

struct named_role {
	const char *name;
	enum pyroprof_role role;
};

/* These names have the same arguments after any of the prefixes. */
static const struct named_role common[] = {
	{ "malloc", PYROPROF_ROLE_MALLOC },
	{ "valloc", PYROPROF_ROLE_MALLOC },
	{ "pvalloc", PYROPROF_ROLE_MALLOC },
	{ "mallocx", PYROPROF_ROLE_MALLOC },
	{ "calloc", PYROPROF_ROLE_CALLOC },
	{ "realloc", PYROPROF_ROLE_REALLOC },
	{ "reallocf", PYROPROF_ROLE_REALLOC },
	{ "rallocx", PYROPROF_ROLE_REALLOC },
	{ "memalign", PYROPROF_ROLE_MEMALIGN },
	{ "aligned_alloc", PYROPROF_ROLE_MEMALIGN },
	{ "posix_memalign", PYROPROF_ROLE_POSIX_MEMALIGN },
	{ "free", PYROPROF_ROLE_FREE },
	{ "cfree", PYROPROF_ROLE_FREE },
	{ "free_sized", PYROPROF_ROLE_FREE },
	{ "free_aligned_sized", PYROPROF_ROLE_FREE },
	{ "dallocx", PYROPROF_ROLE_FREE },
	{ "sdallocx", PYROPROF_ROLE_FREE },
};

/* mimalloc's functions that take a heap have the size second, as memalign does. */
static const struct named_role patterns[] = {
	{ "tc_malloc_skip_new_handler", PYROPROF_ROLE_MALLOC },
	{ "tc_new*", PYROPROF_ROLE_MALLOC },
	{ "tc_delete*", PYROPROF_ROLE_FREE },
	{ "mi_malloc_small", PYROPROF_ROLE_MALLOC },
	{ "mi_malloc_aligned*", PYROPROF_ROLE_MALLOC },
	{ "mi_zalloc*", PYROPROF_ROLE_MALLOC },
	{ "mi_new", PYROPROF_ROLE_MALLOC },
	{ "mi_new_nothrow", PYROPROF_ROLE_MALLOC },
	{ "mi_new_aligned*", PYROPROF_ROLE_MALLOC },
	{ "mi_new_n", PYROPROF_ROLE_CALLOC },
	{ "mi_mallocn", PYROPROF_ROLE_CALLOC },
	{ "mi_calloc_aligned*", PYROPROF_ROLE_CALLOC },
	{ "mi_new_realloc", PYROPROF_ROLE_REALLOC },
	{ "mi_realloc_aligned*", PYROPROF_ROLE_REALLOC },
	{ "mi_rezalloc*", PYROPROF_ROLE_REALLOC },
	{ "mi_heap_malloc", PYROPROF_ROLE_MEMALIGN },
	{ "mi_heap_malloc_small", PYROPROF_ROLE_MEMALIGN },
	{ "mi_heap_malloc_aligned", PYROPROF_ROLE_MEMALIGN },
	{ "mi_heap_malloc_aligned_at", PYROPROF_ROLE_MEMALIGN },
	{ "mi_heap_zalloc*", PYROPROF_ROLE_MEMALIGN },
	{ "mi_heap_alloc_new", PYROPROF_ROLE_MEMALIGN },
	{ "mi_free_size*", PYROPROF_ROLE_FREE },
	{ "mi_free_aligned", PYROPROF_ROLE_FREE },
	{ "scalable_aligned_malloc", PYROPROF_ROLE_MALLOC },
	{ "scalable_aligned_realloc", PYROPROF_ROLE_REALLOC },
	{ "scalable_aligned_free", PYROPROF_ROLE_FREE },
	{ "__TBB_malloc_safer_aligned_realloc", PYROPROF_ROLE_REALLOC },
};

static const char *const roleless[] = {
	"strdup",
	"strndup",
	"reallocarray",
	"reallocarr",
	"recalloc",
	"xallocx",
	"je_xallocx",
	"_rjem_xallocx",
	"mi_*dup",
	"mi_*realpath",
	"mi_*recalloc*",
	"mi_*reallocn",
	"mi_reallocarr*",
	"mi_*expand",
	"mi_heap_calloc*",
	"mi_heap_mallocn",
	"mi_heap_re*alloc*",
	"mi_heap_alloc_new_n",
	"mi_heap_destroy",
	"dmalloc_*alloc",
	"dmalloc_free",
	"_duma_*",
	"_ZN3rml*pool_*alloc*",
};

/* Matches a mangled operator new or delete, with an optional size, alignment and nothrow. */
static bool is_operator(const char *name, const char *single, const char *array)
{
	static const char *const extras[] = { "m", "St11align_val_t", "RKSt9nothrow_t" };

	if (!starts_with(name, single) && !starts_with(name, array))
		return false;
	name += strlen(single);
	for (size_t i = 0; i < ARRAY_SIZE(extras); i++)
		name += starts_with(name, extras[i]) ? strlen(extras[i]) : 0;
	return !*name;
}

static const struct prefix *prefix_of(const char *name)
{
	const struct prefix *prefix = prefixes;

	while (!starts_with(name, prefix->text))
		prefix++;
	return prefix;
}

/* Names with a suffix do not match: a clone such as NAME.part.0 may take other arguments. */
static bool matches(const char *pattern, const char *name)
{
	return pattern[0] == name[0] && pattern[1] == name[1] && !fnmatch(pattern, name, 0) &&
	       !strchr(name, '.') && !strchr(name, '@');
}

enum pyroprof_role allocator_role(const char *name, enum family *family)
{
	const struct prefix *prefix;

	*family = FAMILY_OPERATORS;
	if (is_operator(name, "_Znwm", "_Znam"))
		return PYROPROF_ROLE_MALLOC;
	if (is_operator(name, "_ZdlPv", "_ZdaPv"))
		return PYROPROF_ROLE_FREE;
	if (starts_with(name, "_Z"))
		return NO_ROLE;
	prefix = prefix_of(name);
	*family = prefix->family;
	for (size_t i = 0; i < ARRAY_SIZE(common); i++) {
		if (!strcmp(name + strlen(prefix->text), common[i].name))
			return common[i].role;
	}
	for (size_t i = 0; *prefix->text && i < ARRAY_SIZE(patterns); i++) {
		if (matches(patterns[i].name, name))
			return patterns[i].role;
	}
	return NO_ROLE;
}

bool allocator_owns(const char *name)
{
	return prefix_of(name)->family != FAMILY_STANDARD || starts_with(name, "_mi_");
}

uint32_t allocator_roleless_bit(const char *name)
{
	for (size_t i = 0; *name && i < ARRAY_SIZE(roleless); i++) {
		if (matches(roleless[i], name))
			return 1U << i;
	}
	return 0;
}

const char *allocator_roleless_name(uint32_t bits)
{
	return roleless[MIN((size_t)__builtin_ctz(bits), ARRAY_SIZE(roleless) - 1)];
}
