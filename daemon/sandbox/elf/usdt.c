// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/usdt.h"

#include <stdio.h>

#include "model/arch.h"

#define NOTE_TYPE 3
#define NOTE_OWNER "stapsdt"

#ifdef __x86_64__

#define CONSTANT_PREFIX "$"

/* Reads a name such as %eax or %r9d, and returns its DWARF number or -1. */
static int read_register(const char **at)
{
	static const char *const names[][4] = {
		{ "rax", "eax", "ax", "al" },  { "rdx", "edx", "dx", "dl" },
		{ "rcx", "ecx", "cx", "cl" },  { "rbx", "ebx", "bx", "bl" },
		{ "rsi", "esi", "si", "sil" }, { "rdi", "edi", "di", "dil" },
		{ "rbp", "ebp", "bp", "bpl" }, { "rsp", "esp", "sp", "spl" },
	};
	const char *name = *at + 1;
	size_t length;

	if (**at != '%')
		return -1;
	length = strspn(name, DIGITS "abcdefghijklmnopqrstuvwxyz");
	*at = name + length;
	for (size_t i = 0; i < ARRAY_SIZE(names) * ARRAY_SIZE(*names); i++) {
		const char *known = names[i / ARRAY_SIZE(*names)][i % ARRAY_SIZE(*names)];

		if (strlen(known) == length && !strncmp(name, known, length))
			return (int)(i / ARRAY_SIZE(*names));
	}
	length = *name == 'r' ? strtoul(name + 1, NULL, 10) : 0;
	return length >= ARRAY_SIZE(names) && length < REGISTER_PC ? (int)length : -1;
}

/* Reads an operand such as -16(%rbp), and returns its register or -1. */
static int read_memory(const char **at, long *offset)
{
	int number;

	*offset = strtol(*at, (char **)at, 0);
	if (**at != '(')
		return -1;
	++*at;
	number = read_register(at);
	return *(*at)++ == ')' ? number : -1;
}

#else

#define CONSTANT_PREFIX ""

static int read_register(const char **at)
{
	unsigned long number;

	if (starts_with(*at, "sp")) {
		*at += strlen("sp");
		return REGISTER_SP;
	}
	if ((**at != 'x' && **at != 'w') || !strspn(*at + 1, DIGITS))
		return -1;
	number = strtoul(*at + 1, (char **)at, 10);
	return number < REGISTER_SP ? (int)number : -1;
}

/* Reads an operand such as [sp, 16], and returns its register or -1. */
static int read_memory(const char **at, long *offset)
{
	int number;

	if (**at != '[')
		return -1;
	++*at;
	number = read_register(at);
	if (**at == ',')
		*offset = strtol(*at + strspn(*at, ", #"), (char **)at, 0);
	return *(*at)++ == ']' ? number : -1;
}

#endif

static bool ends_operand(const char *at)
{
	return !*at || *at == ' ';
}

/* @at follows an argument's "@". */
static bool read_location(const char *at, struct pyroprof_operand *operand)
{
	const char *end = at;
	int number = read_register(&end);
	long offset = 0;

	operand->kind = PYROPROF_OPERAND_REGISTER;
	if (number < 0) {
		end = at;
		number = read_memory(&end, &offset);
		operand->kind = PYROPROF_OPERAND_MEMORY;
	}
	if (number < 0 && starts_with(at, CONSTANT_PREFIX)) {
		at += strlen(CONSTANT_PREFIX);
		offset = strtol(at, (char **)&end, 0);
		number = end > at ? 0 : -1;
		operand->kind = PYROPROF_OPERAND_CONSTANT;
	}
	operand->number = number;
	operand->offset = (int32_t)offset;
	return number >= 0 && operand->offset == offset && ends_operand(end);
}

/* @arguments is a list such as "-4@%edi 8@16(%rsp)", in which a negative size means signed. */
static int read_argument(const char *arguments, unsigned int wanted,
			 struct pyroprof_operand *operand, struct error *error)
{
	const char *at = strchr(arguments, '@'), *start;
	unsigned int count = 1;
	long size;

	for (; at && count < wanted; count++)
		at = strchr(at + 1, '@');
	if (!at)
		return fail(error, "the probe has no argument %u", wanted);
	start = memrchr(arguments, ' ', at - arguments) ?: arguments;
	size = strtol(start, (char **)&start, 10);
	*operand = (struct pyroprof_operand){ .size = (uint8_t)labs(size), .is_signed = size < 0 };
	if (start != at || !operand->size || operand->size > sizeof(uint64_t) ||
	    operand->size & (operand->size - 1) || !read_location(at + 1, operand))
		return fail(error, "argument %u is not an integer in a register or at one (%.60s)",
			    wanted, arguments);
	return 0;
}

static const char *read_text(struct reader *note)
{
	return reader_take(note, note->failed ? 0 : strnlen((const char *)note->at, note->left) + 1)
		       ?: "";
}

static int read_note(struct reader note, uint64_t base, const struct probe_query *query,
		     probe_list *probes, struct error *error)
{
	struct pyroprof_user_probe probe = { .offset = reader_u64(&note) };
	/* Prelinking moves the code and the section .stapsdt.base, and leaves the notes alone. */
	uint64_t linked_base = reader_u64(&note), moved = base ? base - linked_base : 0;
	uint64_t semaphore = reader_u64(&note);
	const char *provider = read_text(&note), *name = read_text(&note);
	const char *arguments = read_text(&note);
	char full_name[sizeof(query->function) + 1];

	snprintf(full_name, sizeof(full_name), "%s:%s", provider, name);
	if (note.failed || strcmp(full_name, query->function) != 0)
		return 0;
	probe.offset += moved;
	probe.semaphore = semaphore ? semaphore + moved : 0;
	if (query->argument.number &&
	    read_argument(arguments, query->argument.number, &probe.size, error))
		return -1;
	vec_append(probes, &probe, 1);
	return 0;
}

int usdt_find(Elf *elf, const struct probe_query *query, probe_list *probes, struct error *error)
{
	Elf_Data *data = elf_getdata(elf_file_section(elf, ".note.stapsdt"), NULL);
	GElf_Shdr base = { 0 };
	size_t owner, body;
	GElf_Nhdr header;

	gelf_getshdr(elf_file_section(elf, ".stapsdt.base"), &base);
	for (size_t at = 0; data && (at = gelf_getnote(data, at, &header, &owner, &body));) {
		const char *bytes = data->d_buf;

		if (header.n_type == NOTE_TYPE && header.n_namesz == sizeof(NOTE_OWNER) &&
		    !memcmp(bytes + owner, NOTE_OWNER, sizeof(NOTE_OWNER)) &&
		    read_note(reader_of(bytes + body, header.n_descsz), base.sh_addr, query, probes,
			      error))
			return -1;
	}
	return probes->len ? 0
			   : fail(error, "it has no such USDT probe (list them with: readelf -n)");
}
