// SPDX-License-Identifier: Apache-2.0
/* From an address in the code cache to its blob, and to the methods that were inlined there. */
#include "binary/instruction.h"
#include "lang/hotspot/hotspot.h"

#define FREE_SEGMENT 0xff
#define HOPS_MAX 65536
#define INLINED_MAX 128
#define STUBS_MAX 4096
#define FRAME_SIZE_MAX MIB
#define PROLOGUE_MAX 128
#define EPILOGUE_INSTRUCTIONS 4

/* Each byte of the map says how many segments back to look for the start of the block. */
static uint64_t find_blob(struct jit *jit, uint64_t pc)
{
	const struct hotspot *vm = jit->state;
	const struct code_heap *heap = vm->heaps;
	uint64_t segment, block;
	uint8_t hop = FREE_SEGMENT;

	while (!address_range_has(heap->reserved, pc)) {
		if (++heap == vm->heaps + HOTSPOT_HEAPS_MAX)
			return 0;
	}
	segment = (pc - heap->reserved.start) >> heap->shift;
	for (size_t i = 0; i < HOPS_MAX; i++, segment -= hop) {
		hop = jit_byte(jit, heap->map + segment);
		if (!hop || hop == FREE_SEGMENT)
			break;
	}
	block = heap->reserved.start + (segment << heap->shift);
	return !hop && jit_byte(jit, block + vm->at.block_used) ? block + vm->at.block_size : 0;
}

static enum blob_kind kind_of(struct jit *jit, uint64_t name_at)
{
	static const char *const names[BLOB_GONE] = { "", "SafepointBlob", "Interpreter",
						      "native nmethod", "nmethod" };
	enum blob_kind kind = BLOB_NMETHOD;
	char name[16];

	jit_string(jit, name_at, name, sizeof(name));
	while (kind != BLOB_STUB && strcmp(name, names[kind]) != 0)
		kind--;
	return kind;
}

static struct blob *look_up_blob(struct jit *jit, uint64_t pc)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	uint64_t address = find_blob(jit, pc);
	struct blob *known = jit_find(jit, HOTSPOT_BLOBS, address), blob = { .address = address };

	blob.identity[0] = jit_word(jit, address + at->blob_name);
	blob.identity[1] = jit_int(jit, address + at->blob_size);
	if (!address || pc - address >= blob.identity[1])
		return NULL;
	blob.kind = kind_of(jit, blob.identity[0]);
	if (blob.kind >= BLOB_WRAPPER)
		blob.identity[2] = jit_int(jit, address + at->compile_id);
	blob.code = at->code_begin < 0 ? address + jit_int(jit, address + at->code_offset)
				       : jit_word(jit, address + at->code_begin);
	blob.frame_size = (uint64_t)jit_int(jit, address + at->frame_size) * WORD_SIZE;
	blob.frame_size *= blob.frame_size < FRAME_SIZE_MAX;
	if (jit_missed(jit))
		return NULL;
	if (known && known->code == blob.code && known->frame_size == blob.frame_size &&
	    !memcmp(known->identity, blob.identity, sizeof(blob.identity))) {
		known->validity.last = jit->now;
		return known;
	}
	if (!jit_may_learn(jit))
		return NULL;
	if (known)
		known->kind = BLOB_GONE;
	blob.validity = jit_validity_now(jit);
	blob.original_pc = jit_int(jit, address + at->original_pc);
	known = memcpy(jit_alloc(jit, sizeof(blob)), &blob, sizeof(blob));
	jit_keep(jit, HOTSPOT_BLOBS, known);
	return known;
}

/* An nmethod's debugging information. Most left the blob in JDK 23, and the metadata in 25. */
struct records {
	uint64_t pcs, pcs_end, scopes, metadata;
};

static struct records records_of(struct jit *jit, uint64_t blob)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	bool apart = at->immutable_data >= 0;
	uint64_t base = apart ? jit_word(jit, blob + at->immutable_data) : blob;
	struct records records = { .pcs = base + jit_int(jit, blob + at->pcs_offset) };

	records.scopes = at->scopes_begin < 0 ? base + jit_int(jit, blob + at->scopes_offset)
					      : jit_word(jit, blob + at->scopes_begin);
	records.pcs_end = apart ? records.scopes : blob + jit_int(jit, blob + at->pcs_end_offset);
	if (at->mutable_data >= 0)
		records.metadata = jit_word(jit, blob + at->mutable_data) +
				   jit_int(jit, blob + at->relocation_size);
	else if (apart)
		records.metadata = blob + jit_int(jit, blob + at->data_offset) +
				   jit_short(jit, blob + at->metadata_offset);
	else
		records.metadata = blob + jit_int(jit, blob + at->metadata_offset);
	return records;
}

/* Returns the first PcDesc at or after @offset, or 0. Each covers the code that precedes it. */
static uint64_t find_record(struct jit *jit, const struct records *records, int64_t offset)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	uint64_t size = MAX(at->pc_size, 1);
	uint64_t count = (records->pcs_end - records->pcs) / size;
	uint64_t found =
		bisect(i, count, jit_int(jit, records->pcs + i * size + at->pc_offset) < offset);

	return found < count ? records->pcs + found * size : 0;
}

/* Fills in the frames of @scope and its callers, the innermost first. Returns their number. */
static size_t read_scopes(struct jit *jit, const struct unwind_request *request,
			  const struct records *records, uint32_t scope,
			  struct jit_frame *jit_frames)
{
	size_t depth = 0;

	while (scope && depth < INLINED_MAX) {
		uint64_t at = records->scopes + scope, method;

		scope = hotspot_number(jit, &at);
		method = hotspot_number(jit, &at) - 1;
		method = jit_word(jit, records->metadata + method * WORD_SIZE);
		jit_frames[depth++] =
			hotspot_frame(jit, request, hotspot_method(jit, request, method),
				      (int64_t)hotspot_number(jit, &at) - 1);
	}
	return depth;
}

static uint64_t size_at_call(struct jit *jit, const void *context, uint64_t return_address)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	const struct blob *blob = context;
	struct records records = records_of(jit, blob->address);
	int64_t offset = (int64_t)(return_address - blob->code);
	uint64_t record = find_record(jit, &records, offset);

	return record && jit_int(jit, record + at->pc_offset) == offset ? blob->frame_size : 0;
}

/*
 * A frame has its blob's size at the calls that the JVM records. Elsewhere a collector's barrier or
 * an intrinsic may have saved registers below it, and only the instructions say how many.
 */
static struct frame_rule find_rule(struct jit *jit, const struct blob *blob, uint64_t pc,
				   bool exact)
{
	struct followed_code code = { { blob->code, blob->address + blob->identity[1] },
				      blob->kind == BLOB_NMETHOD ? size_at_call : NULL,
				      blob };

	if (blob->kind == BLOB_INTERPRETER || blob->kind == BLOB_SAFEPOINT ||
	    (!exact && blob->kind == BLOB_STUB && blob->frame_size) ||
	    (!exact && code.size_at && size_at_call(jit, blob, pc)))
		return (struct frame_rule){ 0 };
	return frame_rule_at(jit, &code, pc);
}

/* A slow path follows the method's body and has no PcDesc, so use that of its jump's target. */
static uint64_t record_of_slow_path(struct jit *jit, const struct records *records,
				    const struct hotspot_site *site, uint64_t pc, uint64_t record)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	const struct blob *blob = site->blob;
	uint64_t target;

	if (site->rule.end.base != BASE_SP || (jit_int(jit, record + at->pc_scope) &&
					       (uint64_t)site->rule.end.offset <= blob->frame_size))
		return record;
	target = frame_rule_next_jump(jit, pc);
	if (!address_range_has((struct address_range){ blob->code, pc }, target))
		return record;
	return find_record(jit, records, (int64_t)(target - blob->code));
}

static void read_nmethod_frames(struct jit *jit, const struct unwind_request *request,
				struct hotspot_site *site, uint64_t pc, bool exact)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	const struct blob *blob = site->blob;
	struct records records = records_of(jit, blob->address);
	int64_t offset = (int64_t)(pc - blob->code);
	uint64_t record = blob->kind == BLOB_NMETHOD && !site->is_frameless
				  ? find_record(jit, &records, offset + exact)
				  : 0;
	uint64_t method = jit_word(jit, blob->address + at->method);

	site->has_record = record && jit_int(jit, record + at->pc_offset) == offset;
	if (record && !site->has_record)
		record = record_of_slow_path(jit, &records, site, pc, record);
	if (record)
		site->depth = read_scopes(jit, request, &records,
					  jit_int(jit, record + at->pc_scope), site->jit_frames);
	if (!site->depth)
		site->jit_frames[site->depth++] =
			hotspot_frame(jit, request, hotspot_method(jit, request, method), 0);
}

/* Stubs share a few blobs. VMStructs omits their list, but its layout is fixed from JDK 8 on. */
static const struct method *name_stub(struct jit *jit, const struct blob *blob, uint64_t pc)
{
	const struct hotspot_file *file = (const void *)jit->code_map.offsets.at;
	bool numbered = ((struct hotspot *)jit->state)->version == 8;
	uint64_t stub, name_at = blob->identity[0];
	char name[64];

	jit_string(jit, name_at, name, sizeof(name));
	stub = file->stubs && starts_with(name, "StubRoutines")
		       ? jit_word(jit, jit->code_map.base + file->stubs)
		       : 0;
	for (size_t i = 0; stub && i < STUBS_MAX; i++, stub = jit_word(jit, stub)) {
		uint64_t words[6] = { 0 };

		remote_read(&jit->remote, words, stub, sizeof(words));
		if (address_range_has(
			    (struct address_range){ words[3 + numbered], words[4 + numbered] }, pc))
			name_at = words[2];
	}
	return *jit_string(jit, name_at, name, sizeof(name)) ? jit_method(jit, name, "", 0) : NULL;
}

/* Whether @code adds a constant to rsp (@operation 0xc4) or subtracts one (0xec). */
static bool moves_stack(const uint8_t *code, uint8_t operation)
{
	return code[0] == 0x48 && (code[1] | 2) == 0x83 && code[2] == operation;
}

static bool is_frameless(struct jit *jit, const struct blob *blob, uint64_t pc)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	int64_t to_complete = (int16_t)jit_short(jit, blob->address + at->frame_complete) -
			      (int64_t)(pc - blob->code);
	uint8_t code[PROLOGUE_MAX + 2] = { 0 };
	struct instruction next;
	size_t done = 0;

	if (HAS_LINK_REGISTER)
		return to_complete > 0;
	remote_read(&jit->remote, code, pc, sizeof(code));
	for (int64_t i = 0; i < MIN(to_complete, PROLOGUE_MAX); i++) {
		if (moves_stack(code + i, 0xec))
			return true;
	}
	for (size_t i = 0; i < EPILOGUE_INSTRUCTIONS && !moves_stack(code + done, 0xc4); i++) {
		next = flow_decode(reader_of(code + done, sizeof(code) - done));
		if (next.flow != FLOW_ON && next.flow != FLOW_BRANCH)
			return next.flow == FLOW_RETURN;
		done += next.size;
	}
	return false;
}

static bool follows_call(struct jit *jit, uint64_t pc)
{
	return HAS_LINK_REGISTER || jit_byte(jit, pc - 5) == 0xe8 ||
	       (jit_short(jit, pc - 2) & 0xf8ff) == 0xd0ff;
}

static struct hotspot_site *add_site(struct jit *jit, const struct unwind_request *request,
				     struct blob *blob, uint64_t pc, bool exact)
{
	union {
		struct hotspot_site site;
		char room[sizeof(struct hotspot_site) + INLINED_MAX * sizeof(struct jit_frame)];
	} builder = { .site = { .key = 2 * pc + exact, .blob = blob } };
	struct hotspot_site *site = &builder.site;
	bool named = true;
	size_t size;

	site->is_frameless = exact && blob->frame_size && is_frameless(jit, blob, pc);
	site->follows_call = !exact && follows_call(jit, pc);
	if (exact || site->follows_call)
		site->rule = find_rule(jit, blob, pc, exact);
	if (blob->kind >= BLOB_WRAPPER)
		read_nmethod_frames(jit, request, site, pc, exact);
	else
		site->jit_frames[site->depth++] = (struct jit_frame){ name_stub(jit, blob, pc), 0 };
	for (size_t i = 0; i < site->depth; i++)
		named &= !!site->jit_frames[i].method;
	size = sizeof(*site) + site->depth * sizeof(*site->jit_frames);
	site = memcpy(jit_alloc(jit, size), site, size);
	if (named)
		jit_keep(jit, HOTSPOT_SITES, site);
	return site;
}

const struct hotspot_site *hotspot_site(struct jit *jit, const struct unwind_request *request,
					uint64_t pc, bool exact)
{
	struct hotspot_site *site = jit_find(jit, HOTSPOT_SITES, 2 * pc + exact);
	bool fast = ((struct hotspot *)jit->state)->sweeps_fast;
	struct blob *blob = site ? site->blob : NULL;

	if (!blob || blob->kind == BLOB_GONE || !jit_is_fresh(jit, request, &blob->validity) ||
	    (fast && blob->validity.last < jit->now))
		blob = look_up_blob(jit, pc);
	if (!blob)
		return NULL;
	/* Only a method's code can be replaced by code whose name would mislead. */
	if (blob->kind >= BLOB_WRAPPER &&
	    (fast ? blob->validity.first > request->time
		  : !jit_existed_at_sample(jit, request, &blob->validity)))
		return NULL;
	if (site && site->blob == blob)
		return site;
	return jit_may_learn(jit) ? add_site(jit, request, blob, pc, exact) : NULL;
}
