// SPDX-License-Identifier: Apache-2.0
/* The page: one document that holds its style, its scripts and, as a file, its data. */
#include "report/flamegraph.h"

#define INCLUDE(file) ".incbin \"daemon/report/flamegraph/" file "\"\n"
#define EMBED(name, files)                                                          \
	__asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection"); \
	extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(page_html, INCLUDE("page.html"));
EMBED(page_css, INCLUDE("page.css"));
/* clang-format off */
EMBED(page_js,
      INCLUDE("common.js") INCLUDE("state.js") INCLUDE("format.js") INCLUDE("profile.js")
      INCLUDE("sources.js") INCLUDE("selection.js") INCLUDE("tree.js") INCLUDE("matches.js")
      INCLUDE("functions.js") INCLUDE("tooltip.js") INCLUDE("chart.js") INCLUDE("graph.js")
      INCLUDE("search.js") INCLUDE("table.js") INCLUDE("labels.js") INCLUDE("plot.js")
      INCLUDE("timeline.js") INCLUDE("keys.js") INCLUDE("page.js"));
/* clang-format on */

/* Writes *@rest up to its next slot, which must be @slot, and then @text. */
static void fill(FILE *out, const char **rest, const char *slot, const char *text)
{
	const char *found = strstr(*rest, slot);

	fwrite(*rest, 1, found - *rest, out);
	fputs(text, out);
	*rest = found + strlen(slot);
}

/* With no @view, the data is null. */
static int write_page(FILE *out, struct view *view, const char *nonce, struct error *error)
{
	const char *rest = page_html;

	fill(out, &rest, "{{policy}}", FLAMEGRAPH_POLICY "; script-src 'unsafe-inline'");
	fputs(view ? "" : "; connect-src 'self'", out);
	fill(out, &rest, "{{style}}", page_css);
	fill(out, &rest, "{{data}}", view ? "" : "null");
	if (view && flamegraph_write_data(out, view, true, error))
		return -1;
	fill(out, &rest, "{{nonce}}", nonce);
	fill(out, &rest, "{{script}}", page_js);
	fputs(rest, out);
	return 0;
}

int flamegraph_write(FILE *out, struct view *view, struct error *error)
{
	return write_page(out, view, "", error);
}

void flamegraph_write_served(FILE *out, const char *nonce)
{
	write_page(out, NULL, nonce, NULL);
}
