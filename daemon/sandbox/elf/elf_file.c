// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>
#include <zlib.h>
#ifdef WITH_ZSTD
#include <zstd.h>
#endif

#include "sandbox/elf/inflater.h"

#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
#define GNU_PREFIX ".zdebug_"
#define PAGE_OUT_FROM (8 * MIB) /* for a smaller file, it saves less than it costs */

static VEC(struct iovec) pageable;

static Elf *checked(Elf *elf, struct error *error)
{
	GElf_Ehdr header;

	if (elf && elf_kind(elf) == ELF_K_ELF && gelf_getehdr(elf, &header))
		return elf;
	if (elf)
		fail(error,
		     "it is not an ELF file, or its header is corrupt (if it should be one, reinstall it)");
	else
		fail(error, "it is a corrupt ELF file: %s (reinstall it)", elf_errmsg(-1));
	return NULL;
}

Elf *elf_file_open(int fd, struct error *error)
{
	return checked(elf_begin(fd, ELF_C_READ_MMAP, NULL), error);
}

static bool is_packed(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) != 0;
}

Elf *elf_file_unpack(int fd, struct error *error)
{
	if (!is_packed(fd))
		return elf_file_open(fd, error);
	/* zlib reads from the descriptor's offset, which an earlier sandbox has moved. */
	lseek(fd, 0, SEEK_SET);
	return checked(dwelf_elf_begin(fd), error);
}

void elf_file_allow_page_out(Elf *elf, int fd)
{
	size_t size = 0;
	char *bytes = elf ? elf_rawfile(elf, &size) : NULL;
	void *page;

	/* A file that is packed, or cannot be mapped, is in the heap, where it would be lost. */
	if (size < PAGE_OUT_FROM || is_packed(fd))
		return;
	page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	if (page == MAP_FAILED)
		return;
	munmap(page, 1);
	vec_push(&pageable, { bytes, size });
}

void elf_file_page_out(void)
{
	vec_for_each(file, &pageable)
		madvise(file->iov_base, file->iov_len, MADV_DONTNEED);
}

Elf *elf_file_vdso(struct error *error)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	size_t size = header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0;

	return checked(size ? elf_memory(xduplicate(header, size), size) : NULL, error);
}

void elf_file_identify(Elf *elf, struct debug_id *debug_id)
{
	const uint8_t *id;
	ssize_t size = dwelf_elf_gnu_build_id(elf, (const void **)&id);
	const char *link;

	memset(debug_id, 0, sizeof(*debug_id));
	for (ssize_t i = 0; i < size && size <= BUILD_ID_MAX; i++)
		snprintf(debug_id->build_id + 2 * i, 3, "%02x", id[i]);
	link = dwelf_elf_gnu_debuglink(elf, &debug_id->link_crc);
	snprintf(debug_id->link, sizeof(debug_id->link), "%s", link ?: "");
}

bool elf_file_is_debug_file(Elf *elf, const struct debug_id *wanted)
{
	struct debug_id found;
	const char *bytes;
	uLong crc = 0;
	size_t size;

	elf_file_identify(elf, &found);
	/* A link may lead back to the stripped file itself. */
	if (!elf_file_section(elf, ".symtab") && !elf_file_section(elf, ".debug_info"))
		return false;
	if (wanted->build_id[0])
		return !strcmp(found.build_id, wanted->build_id);
	bytes = elf_rawfile(elf, &size);
	for (size_t done = 0; bytes && done < size; done += MIB)
		crc = crc32(crc, (const Bytef *)bytes + done, MIN(MIB, size - done));
	return crc == wanted->link_crc;
}

bool elf_file_sections_fit(Elf *elf, size_t *named)
{
	Elf_Scn *section = NULL;
	size_t size = 0;
	GElf_Shdr entry;

	*named = 0;
	elf_rawfile(elf, &size);
	while ((section = elf_nextscn(elf, section))) {
		if (!gelf_getshdr(section, &entry) ||
		    (entry.sh_type != SHT_NOBITS &&
		     (entry.sh_offset > size || entry.sh_size > size - entry.sh_offset)))
			return false;
		*named += *elf_file_section_name(elf, &entry) != '\0';
	}
	return true;
}

const char *elf_file_section_name(Elf *elf, const GElf_Shdr *header)
{
	size_t names;

	return (elf_getshdrstrndx(elf, &names) ? NULL : elf_strptr(elf, names, header->sh_name))
		       ?: "";
}

static bool is_called(const char *actual, const char *name)
{
	return starts_with(actual, GNU_PREFIX) ? !strcmp(actual + 2, name + 1)
					       : !strcmp(actual, name);
}

Elf_Scn *elf_file_next_section(Elf *elf, Elf_Scn *section, const char *name)
{
	GElf_Shdr header;

	while ((section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    is_called(elf_file_section_name(elf, &header), name))
			break;
	}
	return section;
}

Elf_Scn *elf_file_section(Elf *elf, const char *name)
{
	return elf_file_next_section(elf, NULL, name);
}

static struct reader packed_bytes(Elf *elf, Elf_Scn *section)
{
	const Elf_Data *data = elf_getdata(section, NULL);

	return reader_from(data ? reader_of(data->d_buf, data->d_size) : reader_of(NULL, 0),
			   gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT));
}

struct inflater *elf_file_inflater(Elf *elf, Elf_Scn *section)
{
	GElf_Chdr compression;

	if (!gelf_getchdr(section, &compression) || compression.ch_type != ELFCOMPRESS_ZLIB)
		return NULL;
	return inflater_new(packed_bytes(elf, section), compression.ch_size);
}

static const char *set_inflated(Elf_Scn *section, GElf_Shdr *header, struct reader plain)
{
	Elf_Data *data = elf_getdata(section, NULL);

	data->d_buf = (void *)plain.at;
	data->d_size = plain.left;
	header->sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
	return gelf_update_shdr(section, header) ? NULL : elf_errmsg(-1);
}

static const char *inflate_zlib(Elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
	struct inflater *inflater = elf_file_inflater(elf, section);

	if (inflater && inflater_fill(inflater, 0, UINT64_MAX))
		return set_inflated(section, header, inflater_bytes(inflater));
	/* libelf says what is wrong, and also reads several streams in a row. */
	inflater_free(inflater);
	return elf_compress(section, 0, 0) < 0 ? elf_errmsg(-1) : NULL;
}

#ifdef WITH_ZSTD
/* libelf can do this itself only from 0.189, and only if it was built to. */
static const char *inflate_zstd(Elf *elf, Elf_Scn *section, GElf_Shdr *header, size_t size)
{
	struct reader packed = packed_bytes(elf, section);
	void *plain = malloc(size ?: 1);
	size_t got;

	if (!plain)
		return "out of memory";
	got = ZSTD_decompress(plain, size, packed.at, packed.left);
	if (got != size) {
		free(plain);
		return ZSTD_isError(got) ? ZSTD_getErrorName(got) : "it is cut short";
	}
	return set_inflated(section, header, reader_of(plain, size));
}
#else
static const char *inflate_zstd(Elf *elf, Elf_Scn *section, GElf_Shdr *header, size_t size)
{
	(void)elf, (void)section, (void)header, (void)size;
	return "this pyroprof was built without zstd";
}
#endif

const char *elf_file_inflate(Elf *elf, Elf_Scn *section)
{
	GElf_Chdr compression;
	GElf_Shdr header;
	Elf_Data *data;

	if (!gelf_getshdr(section, &header))
		return NULL;
	if (header.sh_flags & SHF_COMPRESSED) {
		if (gelf_getchdr(section, &compression) &&
		    compression.ch_type == COMPRESSED_BY_ZSTD)
			return inflate_zstd(elf, section, &header, compression.ch_size);
		return inflate_zlib(elf, section, &header);
	}
	if (!starts_with(elf_file_section_name(elf, &header), GNU_PREFIX))
		return NULL;
	/* A .zdebug section keeps its name once it is inflated, so check its magic number. */
	data = elf_getdata(section, NULL);
	if (!data || data->d_size < 4 || memcmp(data->d_buf, "ZLIB", 4) != 0)
		return NULL;
	return elf_compress_gnu(section, 0, 0) < 0 ? elf_errmsg(-1) : NULL;
}

struct reader elf_file_contents(Elf_Scn *section, uint64_t *address)
{
	GElf_Shdr header = { 0 };
	Elf_Data *data = NULL;

	if (gelf_getshdr(section, &header) &&
	    (!(header.sh_flags & SHF_COMPRESSED) || elf_compress(section, 0, 0) >= 0))
		data = elf_getdata(section, NULL);
	*address = header.sh_addr;
	return data && data->d_buf ? reader_of(data->d_buf, data->d_size) : reader_of(NULL, 0);
}

struct reader elf_file_at(Elf *elf, uint64_t address)
{
	size_t size = 0;
	const char *bytes = elf_rawfile(elf, &size);
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
		uint64_t skipped = address - header.p_vaddr;
		struct reader rest;

		if (header.p_type != PT_LOAD || skipped >= header.p_filesz)
			continue;
		rest = reader_from(reader_of(bytes, size), header.p_offset + skipped);
		rest.left = MIN(rest.left, header.p_filesz - skipped);
		return rest;
	}
	return reader_of(NULL, 0);
}

Elf_Data *elf_file_table(Elf *elf, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = elf_file_section(elf, name);

	*header = (GElf_Shdr){ 0 };
	return section && gelf_getshdr(section, header) ? elf_getdata(section, NULL) : NULL;
}

bool elf_file_each_symbol(Elf *elf, symbol_visitor *visit, void *context)
{
	static const char *const tables[] = { ".dynsym", ".symtab" };
	GElf_Shdr header;
	GElf_Sym found;

	for (size_t t = 0; t < ARRAY_SIZE(tables); t++) {
		Elf_Data *data = elf_file_table(elf, tables[t], &header);

		elf_file_page_out();
		for (int i = 0; gelf_getsym(data, i, &found); i++) {
			/* Functions are most of a table, and builder_function() finds them. */
			if (found.st_shndx && GELF_ST_TYPE(found.st_info) != STT_FUNC &&
			    visit(context, elf_strptr(elf, header.sh_link, found.st_name) ?: "",
				  &found))
				return true;
		}
	}
	return false;
}

struct symbol_search {
	const char *name;
	GElf_Sym *symbol;
};

static bool is_sought(void *context, const char *name, const GElf_Sym *symbol)
{
	const struct symbol_search *search = context;

	if (strcmp(name, search->name) != 0)
		return false;
	if (search->symbol)
		*search->symbol = *symbol;
	return true;
}

bool elf_file_symbol(Elf *elf, const char *name, GElf_Sym *symbol)
{
	return elf_file_each_symbol(elf, is_sought, &(struct symbol_search){ name, symbol });
}

uint64_t elf_file_variable(Elf *elf, const char *name)
{
	GElf_Sym symbol;

	return elf_file_symbol(elf, name, &symbol) ? symbol.st_value : 0;
}

relocation_list elf_file_relocations(Elf *elf)
{
	static const char *const tables[] = { ".rela.dyn", ".rela.plt" };
	relocation_list all = { 0 };
	GElf_Shdr header;
	GElf_Rela one;

	for (size_t t = 0; t < ARRAY_SIZE(tables); t++) {
		Elf_Data *data = elf_file_table(elf, tables[t], &header);

		for (int i = 0; gelf_getrela(data, i, &one); i++)
			vec_push(&all, one);
	}
	return all;
}

bool elf_file_segment(Elf *elf, uint32_t type, GElf_Phdr *segment)
{
	for (int i = 0; gelf_getphdr(elf, i, segment); i++) {
		if (segment->p_type == type)
			return true;
	}
	return false;
}
