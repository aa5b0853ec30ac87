// SPDX-License-Identifier: Apache-2.0
#include "lang/php/php.h"

#include "lang/runtime.h"

/* From 8.4, a closure's name says where it is. Older ones are all "{closure}", and get the same. */
static void rename_function(struct function_text *text)
{
	if (!*text->name && text->kind != PHP_BUILT_IN)
		text_replace(&text->name, "%s", text->kind == PHP_EVAL ? "{eval}" : "{main}");
	else if (ends_with(text->name, "{closure}"))
		text_replace(&text->name, "{closure:%s:%d}", text->file, text->table.first_line);
	else if (*text->class && *text->name != '{')
		text_replace(&text->name, "%s::%s", text->class, text->name);
}

static const char *const hints[] = { "php", "lsphp", "frankenphp", "mod_php", NULL };
static const struct interpreter_ops interpreter = { .rename = rename_function,
						    .jit_skips_position = true };

const struct runtime php_runtime = {
	.name = "PHP",
	.heap_advice = "set USE_ZEND_ALLOC=0, which makes it use malloc",
	.file = "[php]",
	.frame_type = "php",
	.hints = hints,
	.interpreter = &interpreter,
};
