// SPDX-License-Identifier: Apache-2.0
#include "lang/lua/lua.h"

#define QUOTED_MAX 45 /* bytes of a chunk that was loaded from a string, as in Lua */

static void name_file(struct function_text *text)
{
	const char *chunk = text->file;
	size_t length = MIN(strcspn(chunk, "\r\n"), QUOTED_MAX);

	if (text->kind == LUA_KIND_C)
		text_replace(&text->file, "[C]");
	else if (text->table.first_line < 0)
		text_replace(&text->file, "[builtin:%s]", chunk);
	else if (*chunk == '@' || *chunk == '=')
		text_replace(&text->file, "%s", chunk + 1);
	else if (*chunk)
		text_replace(&text->file, "[string \"%.*s%s\"]", (int)length, chunk,
			     chunk[length] ? "..." : "");
	else
		text_replace(&text->file, "?");
	text->table.first_line = MAX(text->table.first_line, 0);
}

void lua_finish_names(struct function_text *text)
{
	bool is_main = !text->table.first_line;

	name_file(text);
	if (*text->name)
		text->callee = xasprintf("%s", text->name);
	if (text->kind == LUA_KIND_C)
		text_replace(&text->name, "function <[C]>");
	else if (is_main)
		text_replace(&text->name, "main chunk");
	else
		text_replace(&text->name, "function <%s:%d>", text->file, text->table.first_line);
}
