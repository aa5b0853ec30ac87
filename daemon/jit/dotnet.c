// SPDX-License-Identifier: Apache-2.0
/* .NET's code keeps frame pointers, and is named by the runtime's perf map. */
#include "jit/perf_maps.h"
#include "runtime/linkage.h"

static void describe(struct steps *steps)
{
	uint64_t descriptor;

	if (!linkage_function(steps->draft, "coreclr_initialize"))
		return;
	descriptor = linkage_variable(steps->elf, "DotNetRuntimeContractDescriptor");
	steps_set_layout(steps, &descriptor, sizeof(descriptor));
}

/* From "void [app] Shop.Cart`1[int]::Add(!0)[Optimized]" to "Shop.Cart`1.Add". */
static void tidy(char *name)
{
	const char *method = strstr(name, "::"), *from = NULL;
	int depth = 0;

	for (const char *at = name; method && (at = strstr(at, "] ")) && at < method; at++)
		from = at + 2;
	if (!from)
		return;
	for (; *from && (from < method || *from != '('); from++) {
		depth += *from == '[';
		if (!depth && from != method)
			*name++ = (char)(from == method + 1 ? '.' : *from);
		depth -= *from == ']';
	}
	*name = '\0';
}

static void *open_dotnet(struct jit *jit)
{
	struct perf_maps *maps = perf_maps_open(jit, tidy);

	if (!maps && !jit->problem.text[0])
		fail(&jit->problem,
		     "its frames have no .NET names (start it with DOTNET_PerfMapEnabled=1)");
	return maps;
}

static enum walk_end cross(struct jit *jit, struct trip *trip)
{
	return framed_cross(jit, trip, perf_maps_find);
}

const struct runtime dotnet_runtime = {
	.file = PROFILE_DOTNET_FILE,
	.hints = (const char *const[]){ "coreclr.so", NULL },
	.describe = describe,
	.compiler = &(const struct compiler){ open_dotnet, NULL, cross },
};
