// SPDX-License-Identifier: Apache-2.0
/* .NET keeps frame pointers. Names come from the runtime's structures, or else its perf map. */
#include "lang/dotnet/dotnet.h"
#include "lang/perfmap/perf_maps.h"

struct dotnet {
	struct dotnet_offsets *offsets;
	struct perf_maps *maps;
	const struct method *stub;
};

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
	struct dotnet dotnet = { .offsets = dotnet_offsets_read(jit) };

	if (!dotnet.offsets)
		dotnet.maps = perf_maps_open(jit, tidy);
	if (dotnet.maps)
		dotnet.stub = jit_method(jit, "(stub)", "", 0);
	if (dotnet.offsets || dotnet.maps)
		return memcpy(jit_alloc(jit, sizeof(dotnet)), &dotnet, sizeof(dotnet));
	/* A process whose memory cannot be read has exited, and needs no warning. */
	if (!jit->problem.text[0] && jit_byte(jit, jit->code_map.base))
		fail(&jit->problem,
		     "its frames have no .NET names (start this version with DOTNET_PerfMapEnabled=1)");
	return NULL;
}

static struct code_found find_code(struct jit *jit, const struct unwind_request *request,
				   uint64_t pc)
{
	const struct dotnet *dotnet = jit->state;
	struct code_found found;

	if (dotnet->offsets)
		return dotnet_find(jit, dotnet->offsets, request, pc);
	/* The runtime's jitdump has every method, and only some of its stubs. */
	found = perf_maps_find(jit, dotnet->maps, request, pc);
	if (!found.frame.method && found.frame.at && perf_maps_is_whole_dump(dotnet->maps))
		found.frame = (struct jit_frame){ dotnet->stub, 0 };
	return found;
}

static void refresh(struct jit *jit)
{
	const struct dotnet *dotnet = jit->state;

	if (dotnet->maps)
		perf_maps_catch_up(jit, dotnet->maps);
}

const struct runtime dotnet_runtime = {
	.name = ".NET",
	.heap_advice = "use dotnet-trace with the profile gc-verbose, or dotnet-gcdump",
	.file = "[dotnet]",
	.frame_type = "dotnet",
	.hints = (const char *const[]){ "coreclr.so", NULL },
	.jit = &(const struct jit_ops){ open_dotnet, NULL, frame_pointer_unwind, find_code,
					refresh },
};
