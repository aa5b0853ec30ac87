// SPDX-License-Identifier: Apache-2.0
#include "sandbox/dwarf/lines.h"

#include <dwarf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/vec.h"
#include "sandbox/dwarf/partial.h"
#include "sandbox/dwarf/shared.h"
#include "sandbox/dwarf/split.h"

#define MAX_NESTING 200
#define OUT_OF_THE_WAY 0xf0 /* as an address's highest byte */

struct query {
	uint64_t address;
	const char *symbol;
	Dwarf_Die unit; /* its addr is NULL if no unit covers the address */
	VEC(Dwarf_Die) functions; /* the outermost first */
};

typedef VEC(struct query) query_list;

struct line_search {
	query_list queries;
	const struct dwarf_files *files;
	struct dwarf_sections sections;
	struct partial_dwarf partial;
	VEC(Dwarf_Die) units; /* those that cover a query */
	struct split_files split_files;
	FILE *out;
	struct split_unit *split; /* the split unit that is being searched, or NULL */
	size_t refused; /* units whose split part could not be used */
	struct error refusal; /* the reason for the first of those units */
};

struct position {
	const char *file;
	Dwarf_Word line;
	const char *directory; /* where the unit was built, or NULL */
};

static size_t first_query_from(const query_list *queries, uint64_t address)
{
	return bisect(i, queries->len, queries->at[i].address < address);
}

/* Notes @die, a unit or a function, in every query that it covers. Returns whether there is one. */
static bool match_queries(struct line_search *search, Dwarf_Die *die, int tag)
{
	query_list *queries = &search->queries;
	bool is_unit = tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine, any = false;
	Dwarf_Addr base = 0, start, end;
	ptrdiff_t at = search->split ? split_unit_ranges(search->split, die, &base) : 0;

	while (at >= 0 && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0) {
		/* The linker moves code that it discards to address 0 or 1. */
		for (size_t i = first_query_from(queries, start);
		     start > 1 && i < queries->len && queries->at[i].address < end; i++) {
			struct query *query = &queries->at[i];

			if (is_unit)
				query->unit = *die;
			if (tag != DW_TAG_inlined_subroutine)
				query->functions.len = 0;
			if (!is_unit)
				vec_push(&query->functions, *die);
			any = true;
		}
	}
	if (at < 0 && search->split)
		search->split->has_bad_ranges = true;
	return any;
}

/* GCC puts a lambda's code under the function that it is written in, which does not cover it. */
static bool may_hold_functions(int tag)
{
	return tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block || tag == DW_TAG_namespace ||
	       tag == DW_TAG_module || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
	       tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
}

/*
 * One pass serves every address, where dwarf_getscopes() would make a pass for each. An inlined
 * call counts only inside a matched function, as those of a discarded one may overlap real code.
 */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING */
static void search_under(struct line_search *search, Dwarf_Die *parent, bool in_match, int depth)
{
	Dwarf_Die die;

	if (depth > MAX_NESTING || dwarf_child(parent, &die))
		return;
	do {
		int tag = dwarf_tag(&die);
		bool matched = (tag == DW_TAG_subprogram ||
				(tag == DW_TAG_inlined_subroutine && in_match)) &&
			       match_queries(search, &die, tag);

		if (matched || may_hold_functions(tag))
			search_under(search, &die,
				     matched || (in_match && tag != DW_TAG_subprogram), depth + 1);
	} while (!dwarf_siblingof(&die, &die));
}

static void refuse(struct line_search *search, const struct skeleton *skeleton, const char *why)
{
	if (!search->refused++)
		fail(&search->refusal, "%.300s %s", skeleton->name, why);
}

static void search_split(struct line_search *search, Dwarf_Die *unit,
			 const struct skeleton *skeleton)
{
	const struct split_file *file =
		table_get(&search->files->splits, &skeleton->id, sizeof(skeleton->id));
	struct split_unit split;

	if (file && file->fd >= 0 &&
	    split_unit_open(&split, &search->split_files, file->fd, skeleton, &search->sections)) {
		search->split = &split;
		search_under(search, &split.die, false, 0);
		search->split = NULL;
		if (split.has_bad_ranges)
			refuse(search, skeleton, "has address ranges that cannot be read");
	} else if (dwarf_haschildren(unit) > 0) {
		/* With -fsplit-dwarf-inlining, the skeleton has the inlined calls too. */
		search_under(search, unit, false, 0);
	} else if (file && file->was_found) {
		refuse(search, skeleton, "or its .dwp file is of another build, or cannot be read");
	} else {
		refuse(search, skeleton, "is not found, by itself or in a .dwp file");
	}
}

/* The line number program of the table at @offset, without its header. */
static struct reader find_program(struct reader table, uint64_t offset)
{
	uint64_t length;
	size_t width;

	table = reader_from(table, offset);
	length = reader_u32(&table);
	width = length == UINT32_MAX ? 8 : 4;
	if (width == 8)
		length = reader_u64(&table);
	table.left = MIN(table.left, length);
	if (reader_uint(&table, 2) >= 5)
		reader_take(&table, 2);
	length = reader_uint(&table, width);
	return reader_from(table, length);
}

/*
 * A linker leaves the lines of a function that it discards at address 0, from where a long one
 * overlaps real code. libdw sorts all of a unit's rows together, and would give that code the wrong
 * lines. So before libdw reads them, move such rows to unused addresses, in our private mapping.
 * No other bytes can look like "set the address to 0", as no instruction begins with two zeros.
 */
static void move_discarded_lines(Dwarf_Die *unit, const struct dwarf_sections *sections)
{
	uint8_t address_size, wanted[3 + sizeof(uint64_t)] = { 0, 0, DW_LNE_set_address }, *found;
	Dwarf_Attribute attribute;
	struct reader program;
	Dwarf_Word offset;
	Dwarf_Die same;

	if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) ||
	    !dwarf_diecu(unit, &same, &address_size, NULL) || address_size > sizeof(uint64_t))
		return;
	wanted[1] = 1 + address_size;
	program = find_program(sections->at[DWARF_LINE], offset);
	while (program.left &&
	       (found = memmem(program.at, program.left, wanted, 3 + (size_t)address_size))) {
		uint8_t *highest = found + 2 + address_size;

		if (!mprotect(highest - (uintptr_t)highest % getpagesize(), 1,
			      PROT_READ | PROT_WRITE))
			*highest = OUT_OF_THE_WAY;
		program = reader_from(program, highest + 1 - program.at);
	}
}

/* Returns true if split units are needed, and have been listed in the output. */
static bool search_units(struct line_search *search, Dwarf *dwarf)
{
	struct skeleton skeleton;
	bool asked = false;
	Dwarf_Die unit;
	size_t size;

	for (Dwarf_Off at = 0, next; !dwarf_nextcu(dwarf, at, &next, &size, NULL, NULL, NULL);
	     at = next) {
		if (!dwarf_offdie(dwarf, at + size, &unit) ||
		    !match_queries(search, &unit, DW_TAG_compile_unit))
			continue;
		vec_push(&search->units, unit);
		if (!skeleton_read(&unit, &skeleton)) {
			search_under(search, &unit, false, 0);
		} else if (search->files->splits_sought) {
			search_split(search, &unit, &skeleton);
		} else {
			fwrite(&skeleton.id, sizeof(skeleton.id), 1, search->out);
			fprintf(search->out, "%s%c%s%c", skeleton.name, 0, skeleton.directory, 0);
			asked = true;
		}
	}
	return asked;
}

static const char *string_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(shared_dwarf_attribute(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(shared_dwarf_attribute(die, name, &attribute), &number) ? 0 : number;
}

/*
 * libdw leaves a file's path relative if its directory entry is. If the build directory is relative
 * too, as in Debian, the path may already begin with that directory or its parent.
 */
static bool lacks_directory(struct position position)
{
	if (!position.file || *position.file == '/' || !position.directory)
		return false;
	return *position.directory == '/' ||
	       (starts_with(position.file, "../") && starts_with(position.directory, "./"));
}

static void write_line(FILE *out, const char *symbol, Dwarf_Die *function, struct position position)
{
	uint32_t numbers[] = { position.line, number_of(function, DW_AT_decl_line) };
	const char *name;
	char *plain;

	if (!*symbol)
		symbol = string_of(function, DW_AT_linkage_name) ?:
			 string_of(function, DW_AT_MIPS_linkage_name) ?:
			 string_of(function, DW_AT_name) ?: "";
	plain = demangle(symbol);
	name = plain ?: symbol;
	/* C has a linkage name only where it hides a function from the linker: __GI_malloc. */
	if (!plain && function && dwarf_tag(function) == DW_TAG_inlined_subroutine)
		name = string_of(function, DW_AT_name) ?: name;
	fwrite(numbers, sizeof(numbers), 1, out);
	fprintf(out, "%s%c%s%c", name, 0, symbol, 0);
	if (lacks_directory(position))
		fprintf(out, "%s/", position.directory);
	fprintf(out, "%s%c", position.file ?: "", 0);
	free(plain);
}

/* libdw takes a DWARF 4 skeleton that has children for a split unit, which has no lines. */
static size_t read_lines(Dwarf_Die *unit, Dwarf_Lines **rows, Dwarf_Files **files)
{
	Dwarf_Attribute attribute;
	Dwarf_CU *found = NULL;
	Dwarf_Word offset;
	Dwarf_Off next;
	size_t count;

	if (!dwarf_getsrclines(unit, rows, &count) && !dwarf_getsrcfiles(unit, files, NULL))
		return count;
	if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) ||
	    dwarf_next_lines(dwarf_cu_getdwarf(unit->cu), offset, &next, &found, files, NULL, rows,
			     &count))
		return 0;
	return count;
}

static Dwarf_Addr row_address(Dwarf_Lines *rows, size_t index)
{
	Dwarf_Addr address = 0;

	dwarf_lineaddr(dwarf_onesrcline(rows, index), &address);
	return address;
}

static struct position find_position(Dwarf_Die *unit, uint64_t address, Dwarf_Files **files)
{
	Dwarf_Lines *rows = NULL;
	size_t count = unit->addr ? read_lines(unit, &rows, files) : 0;
	size_t after = bisect(i, count, row_address(rows, i) <= address);
	Dwarf_Line *row = after ? dwarf_onesrcline(rows, after - 1) : NULL;
	bool is_end;
	int line;

	if (dwarf_lineendsequence(row, &is_end) || is_end || dwarf_lineno(row, &line))
		return (struct position){ 0 };
	return (struct position){ .file = dwarf_linesrc(row, NULL, NULL), .line = line };
}

static void write_query(FILE *out, struct query *query)
{
	Dwarf_Files *files = NULL;
	struct position position = find_position(&query->unit, query->address, &files);
	uint32_t count = MAX(query->functions.len, 1);

	if (query->unit.addr)
		position.directory = string_of(&query->unit, DW_AT_comp_dir);
	fwrite(&count, sizeof(count), 1, out);
	while (--count) {
		Dwarf_Die *inlined = &query->functions.at[count];

		write_line(out, "", inlined, position);
		position.file =
			dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), NULL, NULL);
		position.line = number_of(inlined, DW_AT_call_line);
	}
	write_line(out, query->symbol, query->functions.len ? query->functions.at : NULL, position);
}

static void warn(const struct line_search *search, const char *lost_shared_file,
		 struct error *error)
{
	char more[48] = "";

	if (search->refused > 1)
		snprintf(more, sizeof(more), ", and so for %zu more", search->refused - 1);
	if (search->refused)
		fail(error, "%.400s%s (put the build's own beside it, or in --debug-dir)",
		     search->refusal.text, more);
	else if (lost_shared_file)
		fail(error,
		     "dwz's file %.300s is not found, or is of another build (install it, or put it in --debug-dir)",
		     lost_shared_file);
}

static void choose_units(Elf *elf, struct line_search *search)
{
	u64_list addresses = { 0 };

	vec_for_each(query, &search->queries)
		vec_push(&addresses, query->address);
	partial_dwarf_begin(&search->partial, elf, &addresses, &search->sections);
	vec_free(&addresses);
}

/* Finds each query's unit and functions; or else lists the split units that this needs. */
static int find_functions(Elf *elf, Dwarf *shared, struct line_search *search,
			  enum lines_need *need, struct error *error)
{
	Dwarf *dwarf;

	if (dwarf_sections_read(elf, false, &search->sections, error))
		return -1;
	dwarf = dwarf_sections_open(&search->sections);
	if (!dwarf && search->sections.at[DWARF_INFO].left)
		return fail(error, "libdw refuses its DWARF: %s (use --no-lines)",
			    dwarf_errmsg(-1));
	if (dwarf && shared)
		dwarf_setalt(dwarf, shared);
	if (search_units(search, dwarf))
		*need = NEED_SPLIT_UNITS;
	return 0;
}

/* Inflates the chosen units' lines. Returns false if those units turn out not to be enough. */
static bool complete_units(struct line_search *search)
{
	vec_for_each(query, &search->queries) {
		vec_for_each(function, &query->functions) {
			if (shared_dwarf_dangles(*function))
				return false;
		}
	}
	return partial_dwarf_add_lines(&search->partial, search->units.at, search->units.len);
}

static void forget_units(struct line_search *search)
{
	partial_dwarf_end(&search->partial, &search->sections);
	vec_for_each(query, &search->queries) {
		query->unit = (Dwarf_Die){ 0 };
		query->functions.len = 0;
	}
	search->units.len = search->refused = 0;
}

static int answer_from(Elf *elf, struct line_search *search, enum lines_need *need,
		       struct error *error)
{
	struct shared_link link;
	bool has_link = shared_dwarf_link(elf, &link);
	Dwarf *shared;
	int result;

	if (has_link && !search->files->shared_sought) {
		fprintf(search->out, "%s%c%s%c", link.id, 0, link.name, 0);
		*need = NEED_SHARED_FILE;
		return 0;
	}
	shared = shared_dwarf_open(search->files->shared_fd);
	choose_units(elf, search);
	result = find_functions(elf, shared, search, need, error);
	if (!result && *need == NEED_NOTHING && search->partial.info && !complete_units(search)) {
		forget_units(search);
		result = find_functions(elf, shared, search, need, error);
	}
	if (result || *need != NEED_NOTHING)
		return result;
	vec_for_each(unit, &search->units)
		move_discarded_lines(unit, &search->sections);
	vec_for_each(query, &search->queries)
		write_query(search->out, query);
	warn(search, has_link && !shared ? link.name : NULL, error);
	return 0;
}

int lines_answer(Elf *elf, const struct dwarf_files *files, int query_fd, int answer_fd,
		 enum lines_need *need, struct error *error)
{
	size_t size;
	const void *bytes = map_file(query_fd, &size);
	struct reader entries = reader_of(bytes, size);
	struct line_search search = { .files = files, .out = fdopen(answer_fd, "w") };
	int result;

	while (entries.left) {
		struct query query = { .address = reader_u64(&entries) };

		query.symbol = reader_string(&entries);
		vec_push(&search.queries, query);
	}
	*need = NEED_NOTHING;
	result = search.out ? answer_from(elf, &search, need, error) : 0;
	vec_free(&search.queries);
	vec_free(&search.units);
	if (!search.out || fflush(search.out) || ferror(search.out))
		return fail(error,
			    "cannot write its names: %m (free space in /var/tmp, or set TMPDIR)");
	return result;
}
