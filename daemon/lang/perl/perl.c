// SPDX-License-Identifier: Apache-2.0
#include "lang/perl/perl.h"

#include <unistr.h>

#include "lang/runtime.h"

/* Perl stores a name in Latin-1 if it can, and otherwise in UTF-8. */
static void decode_name(char **name)
{
	struct reader bytes = reader_of(*name, strlen(*name));

	if (u8_check(bytes.at, bytes.left)) {
		*name = runtime_decode(bytes, ENCODING_LATIN1);
		free((void *)bytes.at);
	}
}

/* As caller() names them. */
static void rename_function(struct function_text *text)
{
	decode_name(&text->name);
	decode_name(&text->class);
	if (text->kind != PERL_SUB)
		text_replace(&text->name, "%s", text->kind == PERL_EVAL ? "(eval)" : "(main)");
	else if (*text->name)
		text_replace(&text->name, "%s::%s", *text->class ? text->class : "__ANON__",
			     text->name);
}

static const char *const hints[] = { "perl", NULL };
static const struct interpreter_ops interpreter = { .rename = rename_function };

const struct runtime perl_runtime = {
	.name = "Perl",
	.file = "[perl]",
	.frame_type = "perl",
	.hints = hints,
	.interpreter = &interpreter,
};
