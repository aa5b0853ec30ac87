// SPDX-License-Identifier: Apache-2.0
/* Finds where in a file an event's uprobes belong. */
#include "sandbox/jobs/jobs.h"

#include <ctype.h>
#include <fnmatch.h>

#include "model/arch.h"
#include "sandbox/dwarf/lines.h"
#include "sandbox/elf/readers.h"

#define GO_PROLOGUE_MAX 128

/* The one function of each runtime that every exception passes through, once. */
static const char *const throwers[] = {
	"__cxa_throw",
	"rust_panic",
	"__rustc::rust_panic",
	"runtime.gopanic",
	"JVM_FillInStackTrace",
	"v8::internal::Isolate::UnwindAndFindHandler",
	"zend_throw_exception_internal",
};

/*
 * HotSpot calls these with an object's class and address, and then the size of the new TLAB or of
 * the object that is outside one. The names are cut after those first two parameters.
 */
static const char *const java_allocators[] = {
	"_ZN11AllocTracer27send_allocation_in_new_tlabEP5KlassP",
	"_ZN11AllocTracer28send_allocation_outside_tlabEP5KlassP",
	"_ZN11AllocTracer33send_allocation_in_new_tlab_eventE11KlassHandleP",
	"_ZN11AllocTracer34send_allocation_outside_tlab_eventE11KlassHandleP",
};

struct search {
	const char *function;
	char *word; /* that any mangled form of @function contains */
	struct event_argument argument;
	probe_list *probes;
	bool is_indirect, has_clone;
};

static void add_site(struct search *search, uint64_t address, const uint8_t *registers)
{
	const struct event_argument *argument = &search->argument;
	struct pyroprof_user_probe probe = { .offset = address };

	vec_for_each(other, search->probes) {
		if (other->offset == address)
			return;
	}
	if (argument->number)
		probe.size = (struct pyroprof_operand){ PYROPROF_OPERAND_REGISTER,
							registers[argument->number - 1],
							argument->size, argument->is_signed, 0 };
	vec_append(search->probes, &probe, 1);
}

/* The last identifier of a name such as a::b<int>, or "" where mangling may spell it otherwise. */
static char *last_word(const char *function)
{
	const char *end = function + strlen(function), *start = end;

	while (start > function && (isalnum((uint8_t)start[-1]) || start[-1] == '_'))
		start--;
	return xasprintf(
		"%s", strstr(function, "operator") || starts_with(function, "std::") ? "" : start);
}

static bool has_name(const struct search *search, const char *name)
{
	size_t length = strlen(search->function);
	char *plain;
	bool same;

	/* A version, or the mark of a copy that the compiler made, may follow the name. */
	if (!strncmp(name, search->function, length) &&
	    !fnmatch("?(@*|.@(isra|constprop|lto_priv|llvm).*)", name + length, FNM_EXTMATCH))
		return true;
	if (*name != '_' || !strstr(name, search->word))
		return false;
	plain = demangle(name);
	same = plain && !strcmp(plain, search->function);
	free(plain);
	return same;
}

/* Only a symbol that is typed as a function is taken, since a probe in data would corrupt it. */
static void visit_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
	struct search *search = context;

	/* These are pieces of a function, which are reached from its entry. */
	if (!has_name(search, name) || strstr(name, ".cold") || strstr(name, ".part."))
		return;
	if (GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
		search->is_indirect = true;
	else if (search->argument.number && (strstr(name, ".isra.") || strstr(name, ".constprop.")))
		search->has_clone = true;
	else
		add_site(search, symbol->st_value, argument_registers);
}

/* A Go function starts again after it has grown its stack, so the probe goes past that check. */
static uint64_t past_prologue(const struct pclntab *table, const struct go_function *function)
{
	for (uint64_t at = function->start;
	     at < MIN(function->end, function->start + GO_PROLOGUE_MAX); at++) {
		if (pclntab_frame_size(table, function, at) > 0)
			return at;
	}
	return function->start;
}

/* A wrapper between Go's two calling conventions has the name of the function that it calls. */
static bool find_in_go(struct search *search, const struct pclntab *table)
{
	struct go_function function, best = { 0 };

	for (uint64_t i = 0; i < table->count; i++) {
		pclntab_function(table, i, &function);
		if (function.name && !strcmp(function.name, search->function) &&
		    (!best.start || best.id == table->wrapper_id))
			best = function;
	}
	if (best.start)
		add_site(search, past_prologue(table, &best), go_argument_registers);
	return best.start;
}

static int find_function(Elf *elf, Elf *debug, const struct pclntab *go, struct search *search,
			 struct error *error)
{
	if (find_in_go(search, go))
		return 0;
	search->word = last_word(search->function);
	elf_symbols_each_function(elf, debug, visit_symbol, search);
	free(search->word);
	if (search->is_indirect)
		return fail(
			error,
			"the loader chooses that function among several versions (probe one of them by its own name, or a caller)");
	if (search->has_clone)
		return fail(
			error,
			"the compiler made a copy of that function with other arguments (leave out the weight)");
	return search->probes->len
		       ? 0
		       : fail(error,
			      "it has no such function, or has only inlined it (look with: nm -C; or install its debug file)");
}

static bool find_thrower(Elf *elf, Elf *debug, const struct pclntab *go, const char *function,
			 probe_list *probes)
{
	struct search search = { function, .probes = probes };
	size_t before = probes->len;

	find_function(elf, debug, go, &search, &(struct error){ "" });
	return probes->len > before;
}

/* From 3.8 the public function is a wrapper, which `raise` does not use. 3.13 hides the other. */
static void find_python_thrower(Elf *elf, Elf *debug, probe_list *probes, struct error *warning)
{
	const struct pclntab none = { 0 };
	probe_list ignored = { 0 };

	if (find_thrower(elf, debug, &none, "_PyErr_SetObject", probes))
		return;
	if (find_thrower(elf, debug, &none, "PyConfig_Read", &ignored))
		fail(warning,
		     "this Python does not export the function that raises (install its debug file)");
	else
		find_thrower(elf, debug, &none, "PyErr_SetObject", probes);
	vec_free(&ignored);
}

static void visit_java_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
	for (size_t i = 0; *name == '_' && i < ARRAY_SIZE(java_allocators); i++) {
		if (starts_with(name, java_allocators[i]) && !strchr(name, '.'))
			add_site(context, symbol->st_value, argument_registers);
	}
}

/* Go tells its collector of the bytes in each span that it is about to allocate from. */
static void find_allocators(Elf *elf, Elf *debug, const struct pclntab *go, probe_list *probes,
			    struct error *warning)
{
	struct search in_go = { "runtime.(*gcControllerState).update",
				.argument = { 2, WORD_SIZE, true }, .probes = probes };
	struct search in_java = { .argument = { 3, WORD_SIZE, false }, .probes = probes };
	probe_list others = { 0 };

	if (go->version) {
		/* Unless one of these is linked in, the program keeps no heap profile. */
		if (!find_in_go(&(struct search){ "runtime.memProfileInternal", .probes = &others },
				go) &&
		    !find_in_go(&(struct search){ "runtime.MemProfile", .probes = &others }, go))
			find_in_go(&in_go, go);
	} else if (elf_file_variable(elf, "gHotSpotVMStructs")) {
		elf_symbols_each_function(elf, debug, visit_java_symbol, &in_java);
		if (!probes->len)
			fail(warning,
			     "this JVM is stripped, or is older than 8u262 (install its debug package)");
	}
	vec_free(&others);
}

static int find_functions(Elf *elf, Elf *debug, const struct probe_query *query, probe_list *probes,
			  struct error *error)
{
	struct search search = { query->function, .argument = query->argument, .probes = probes };
	struct tables_builder builder = { 0 };
	struct pclntab go;
	struct error ignored;

	extract_segments(elf, &builder.info);
	if (!go_module_read(elf, &builder, &go, &ignored))
		go = (struct pclntab){ 0 };
	if (query->kind == KIND_UPROBE)
		return find_function(elf, debug, &go, &search, error);
	if (query->kind == KIND_ALLOC) {
		find_allocators(elf, debug, &go, probes, error);
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(throwers); i++)
		find_thrower(elf, debug, &go, throwers[i], probes);
	find_python_thrower(elf, debug, probes, error);
	return 0;
}

/* Turns *@address into an offset in the file, if a segment with the flag @wanted holds it. */
static bool to_offset(Elf *elf, __u64 *address, uint32_t wanted)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & wanted &&
		    *address - segment.p_vaddr < segment.p_filesz) {
			*address += segment.p_offset - segment.p_vaddr;
			return true;
		}
	}
	return false;
}

int probe_sites_find(Elf *elf, Elf *debug, const struct probe_query *query, probe_list *probes,
		     struct error *error)
{
	GElf_Ehdr header;

	gelf_getehdr(elf, &header);
	if (header.e_machine != ELF_MACHINE || gelf_getclass(elf) != ELFCLASS64)
		return KIND_BIT(query->kind) & KINDS_OF_RUNTIMES
			       ? 0
			       : fail(error, "only 64-bit code for this machine can be probed");
	if (query->kind == KIND_USDT ? usdt_find(elf, query, probes, error)
				     : find_functions(elf, debug, query, probes, error))
		return -1;
	if (probes->len > PYROPROF_MAX_PROBES)
		return fail(error, "it has %zu such places, and at most %d can be probed",
			    probes->len, PYROPROF_MAX_PROBES);
	vec_for_each(probe, probes) {
		if (!to_offset(elf, &probe->offset, PF_X) ||
		    (probe->semaphore && !to_offset(elf, &probe->semaphore, PF_W)))
			return fail(error,
				    "it is a corrupt ELF file, with a probe outside its segments");
	}
	return 0;
}
