// SPDX-License-Identifier: Apache-2.0
/*
 * Derives unwind rules from instructions, for x86 code that no table covers: musl, and assembly. On
 * arm64 such code keeps frame pointers, and needs no rules.
 *
 * Each function is traced along every branch from its entry. A trace counts only if every return
 * finds the stack as it was at the entry, and paths that meet agree on the frame. Code that no
 * entry leads to is tried as a case of the last switch, and then as a function of its own.
 */
#include "sandbox/elf/readers.h"

#ifdef __x86_64__

#include "base/arena.h"
#include "base/table.h"
#include "sandbox/elf/address_sort.h"
#include "sandbox/elf/stack_frame.h"

#define SMALLEST_GAP 32 /* a smaller gap holds padding, or a stub that needs no rule */
#define CODE_MAX (32 * MIB)
#define STEPS_PER_BYTE 4
#define PROLOGUE_MAX 128
#define PAGE_OUT_EVERY (4 * MIB) /* of code */

/* The marks on each byte of a gap, which is a range of code that no unwind table covers. */
#define MARK_ENTRY 1 /* it has a symbol, or is called */
#define MARK_LIKELY_ENTRY 2 /* its address is taken */
#define MARK_ON_PATH 4 /* the present trace has given it a frame */
#define MARK_SIZE_SHIFT 4 /* the high bits cache the size of an EFFECT_NONE instruction */

struct gap {
	uint64_t start, end;
	const uint8_t *code;
	uint16_t *frames; /* at each instruction's start, its frame's index plus 1; else 0 */
	uint8_t *marks;
};

struct trace_path {
	uint64_t address;
	struct stack_frame frame;
	bool fell; /* the path fell through to here, and did not jump */
	bool just_called; /* the path has met only padding since a call */
	bool padded; /* the last instruction was padding */
	bool grew;
};

/* Consecutive instructions to which a trace has given the same frame. */
struct traced_run {
	const struct gap *gap;
	size_t first, last; /* offsets in the gap */
};

struct call_site {
	uint64_t target, next; /* @next is the instruction after the call and any padding */
};

struct known_frame {
	struct stack_frame frame;
	uint16_t index;
};

struct tracer {
	VEC(struct gap) gaps;
	VEC(struct stack_frame) frames;
	struct table frame_indexes;
	VEC(struct call_site) calls;
	struct table no_return; /* the addresses of functions that never return */
	struct arena arena;
	int64_t steps_left;
	bool is_32bit;
	struct stack_frame entry_frame;

	/* Of the present trace. */
	VEC(struct trace_path) paths;
	VEC(struct traced_run) written;
	int32_t first_depth;
	bool confirmed; /* the trace has returned, or has met code that was traced before */
};

enum path_status {
	PATH_GOES_ON,
	PATH_ENDS,
	PATH_IS_WRONG,
};

static struct gap *gap_at(const struct tracer *tracer, uint64_t address)
{
	size_t after = bisect(i, tracer->gaps.len, tracer->gaps.at[i].start <= address);

	return after && address < tracer->gaps.at[after - 1].end ? &tracer->gaps.at[after - 1]
								 : NULL;
}

static struct reader code_at(const struct gap *gap, uint64_t address)
{
	return reader_of(gap->code + (address - gap->start), gap->end - address);
}

/* The size of the instruction at @offset if it is known to have no effect, or else 0. */
static size_t no_effect_size(const struct gap *gap, size_t offset)
{
	return gap->marks[offset] >> MARK_SIZE_SHIFT;
}

static enum stack_effect peek(const struct tracer *tracer, struct reader code,
			      struct instruction *instruction)
{
	struct stack_frame frame = tracer->entry_frame;

	return stack_frame_execute(&frame, code, instruction);
}

static bool grows_stack(const struct tracer *tracer, Elf *elf, const struct covered_range *function)
{
	struct reader code = elf_file_at(elf, function->start);
	struct instruction instruction;

	code.left = MIN(code.left, MIN(function->end - function->start, PROLOGUE_MAX));
	for (; code.left; reader_take(&code, instruction.size)) {
		if (peek(tracer, code, &instruction) == EFFECT_GROWTH)
			return true;
	}
	return false;
}

static void mark(struct tracer *tracer, uint64_t address, uint8_t bits)
{
	struct gap *gap = gap_at(tracer, address);

	if (gap)
		gap->marks[address - gap->start] |= bits;
}

/* Interns @frame, and returns its index plus 1; or 0 if there are too many frames. */
static uint16_t index_of(struct tracer *tracer, const struct stack_frame *frame)
{
	struct known_frame *known = table_get(&tracer->frame_indexes, frame, sizeof(*frame));

	if (!known && tracer->frames.len < UINT16_MAX) {
		vec_push(&tracer->frames, *frame);
		known = arena_copy(&tracer->arena,
				   &(struct known_frame){ *frame, tracer->frames.len },
				   sizeof(*known));
		table_put(&tracer->frame_indexes, &known->frame, sizeof(*frame), known);
	}
	return known ? known->index : 0;
}

static bool agree(const struct stack_frame *one, const struct stack_frame *other)
{
	struct derived_rule a = stack_frame_rule(one), b = stack_frame_rule(other);

	return a.kind == b.kind && a.cfa_register == b.cfa_register &&
	       a.cfa_offset == b.cfa_offset && a.slot == b.slot;
}

static enum path_status leave(struct tracer *tracer, const struct trace_path *path,
			      bool must_return)
{
	bool returns = path->frame.depth == path->frame.word;

	tracer->confirmed |= returns;
	return must_return && !returns && !path->frame.is_root ? PATH_IS_WRONG : PATH_ENDS;
}

static void branch(struct tracer *tracer, struct trace_path path, uint64_t target)
{
	path.address = target;
	path.fell = false;
	vec_push(&tracer->paths, path);
}

static enum path_status step(struct tracer *tracer, const struct gap *gap, struct trace_path *path)
{
	struct instruction instruction;
	enum stack_effect effect =
		stack_frame_execute(&path->frame, code_at(gap, path->address), &instruction);
	uint64_t target = path->address + instruction.target;
	bool calls = effect == EFFECT_CALL || effect == EFFECT_DIRECT_CALL;

	if (effect == EFFECT_LOST)
		return PATH_IS_WRONG;
	path->address += instruction.size;
	path->just_called = calls || (path->just_called && effect == EFFECT_PADDING);
	path->fell = instruction.flow != FLOW_JUMP;
	path->padded = effect == EFFECT_PADDING;
	path->grew |= effect == EFFECT_GROWTH;
	switch (instruction.flow) {
	case FLOW_RETURN:
		return leave(tracer, path, true);
	case FLOW_INDIRECT_JUMP:
		/* A case may jump to the next case, and a function may end in a tail call. */
		tracer->confirmed |= path->frame.depth == tracer->first_depth &&
				     path->grew == (tracer->first_depth == path->frame.word);
		return PATH_ENDS;
	case FLOW_TRAP:
		return PATH_ENDS;
	case FLOW_JUMP:
		path->address = target;
		return PATH_GOES_ON;
	case FLOW_BRANCH:
		branch(tracer, *path, target);
		return PATH_GOES_ON;
	default:
		return effect == EFFECT_DIRECT_CALL &&
				       table_get(&tracer->no_return, &target, sizeof(target))
			       ? PATH_ENDS
			       : PATH_GOES_ON;
	}
}

/* Whether @path has fallen into the next function, after a final call or system call. */
static bool runs_off_the_end(const struct tracer *tracer, const struct gap *gap,
			     const struct trace_path *path)
{
	uint8_t marks = gap->marks[path->address - gap->start];
	struct instruction next;

	if (path->just_called)
		return marks & (MARK_ENTRY | MARK_LIKELY_ENTRY) ||
		       (path->padded &&
			peek(tracer, code_at(gap, path->address), &next) == EFFECT_GROWTH);
	return path->fell && marks & MARK_ENTRY && path->frame.depth != path->frame.word;
}

/* Gives frame @index to the instruction at @path, and onward while instructions have no effect. */
static void write_run(struct tracer *tracer, const struct gap *gap, struct trace_path *path,
		      uint16_t index)
{
	size_t first = path->address - gap->start, last = first, size;

	for (;; last += size) {
		gap->frames[last] = index;
		gap->marks[last] |= MARK_ON_PATH;
		size = no_effect_size(gap, last);
		if (!size || gap->start + last + size == gap->end || gap->frames[last + size] ||
		    gap->marks[last + size] & MARK_ENTRY)
			break;
	}
	tracer->steps_left -= (int64_t)(last - first) + 1;
	vec_push(&tracer->written, { gap, first, last });
	path->address = gap->start + last;
	path->just_called &= last == first;
}

static enum path_status visit(struct tracer *tracer, struct trace_path *path)
{
	const struct gap *gap = gap_at(tracer, path->address);
	uint16_t index = gap ? gap->frames[path->address - gap->start] : 0;

	if (!gap)
		return path->fell ? PATH_ENDS : leave(tracer, path, false);
	if (runs_off_the_end(tracer, gap, path))
		return PATH_ENDS;
	if (index) {
		if (!agree(&path->frame, &tracer->frames.at[index - 1]))
			return path->just_called ? PATH_ENDS : PATH_IS_WRONG;
		tracer->confirmed |= !(gap->marks[path->address - gap->start] & MARK_ON_PATH);
		return PATH_ENDS;
	}
	index = index_of(tracer, &path->frame);
	if (!index || tracer->steps_left < 0)
		return PATH_IS_WRONG;
	write_run(tracer, gap, path, index);
	return step(tracer, gap, path);
}

static void finish_trace(struct tracer *tracer, bool keep)
{
	vec_for_each(run, &tracer->written) {
		for (size_t at = run->first; at <= run->last;
		     at += no_effect_size(run->gap, at) ?: 1) {
			run->gap->marks[at] &= ~MARK_ON_PATH;
			if (!keep)
				run->gap->frames[at] = 0;
		}
	}
	tracer->written.len = 0;
}

static void trace(struct tracer *tracer, uint64_t address, struct stack_frame frame,
		  bool is_certain)
{
	enum path_status status = PATH_ENDS;

	tracer->first_depth = frame.depth;
	tracer->confirmed = is_certain;
	tracer->paths.len = 0;
	vec_push(&tracer->paths, { .address = address, .frame = frame });
	while (status == PATH_ENDS && tracer->paths.len) {
		struct trace_path path = tracer->paths.at[--tracer->paths.len];

		do
			status = visit(tracer, &path);
		while (status == PATH_GOES_ON);
	}
	finish_trace(tracer, status == PATH_ENDS && tracer->confirmed);
}

/* Marks entries. Assembly's local labels, which have no size, and .cold parts are not entries. */
static void mark_symbols(struct tracer *tracer, const struct tables_builder *builder)
{
	vec_for_each(entry, &builder->symbols) {
		if ((!(entry->size & UNSIZED) || entry->rank < RANK_LOCAL) &&
		    gap_at(tracer, entry->start) && !strstr(entry->name, ".cold"))
			mark(tracer, entry->start, MARK_ENTRY);
	}
}

/* Decodes all of @gap once, and notes entries, calls, and the instructions with no effect. */
static void scan_gap(struct tracer *tracer, const struct gap *gap)
{
	struct instruction instruction;
	uint64_t called = 0;

	for (uint64_t at = gap->start; at < gap->end; at += instruction.size) {
		enum stack_effect effect = peek(tracer, code_at(gap, at), &instruction);

		if (effect == EFFECT_PADDING)
			continue;
		if (called && called != at)
			vec_push(&tracer->calls, { called, at });
		called = effect == EFFECT_DIRECT_CALL ? at + instruction.target : 0;
		if (effect == EFFECT_NONE)
			gap->marks[at - gap->start] |= instruction.size << MARK_SIZE_SHIFT;
		if (effect == EFFECT_DIRECT_CALL || effect == EFFECT_ADDRESS)
			mark(tracer, at + instruction.target,
			     effect == EFFECT_ADDRESS ? MARK_LIKELY_ENTRY : MARK_ENTRY);
	}
}

/* A call that is the last instruction before an entry shows that its target never returns. */
static void find_no_return(struct tracer *tracer)
{
	vec_for_each(call, &tracer->calls) {
		const struct gap *gap = gap_at(tracer, call->next);

		if (gap->marks[call->next - gap->start] & MARK_ENTRY)
			table_put(&tracer->no_return, &call->target, sizeof(call->target), call);
	}
}

static void trace_entries(struct tracer *tracer, const struct gap *gap)
{
	for (uint64_t i = 0; i < gap->end - gap->start; i++) {
		if (gap->marks[i] & MARK_ENTRY && !gap->frames[i])
			trace(tracer, gap->start + i, tracer->entry_frame, true);
	}
}

static void trace_the_rest(struct tracer *tracer, const struct gap *gap)
{
	uint16_t last_switch = 0;
	struct instruction instruction;
	bool may_start = true; /* no instruction falls through to this one */

	for (uint64_t at = gap->start; at < gap->end; at += instruction.size) {
		const uint16_t *index = &gap->frames[at - gap->start];
		uint8_t marks = gap->marks[at - gap->start];
		enum stack_effect effect = EFFECT_NONE;

		instruction.flow = FLOW_ON;
		instruction.size = no_effect_size(gap, at - gap->start);
		if (!instruction.size)
			effect = peek(tracer, code_at(gap, at), &instruction);
		if (marks & MARK_ENTRY)
			last_switch = 0;
		if (effect == EFFECT_PADDING) {
			/* Data may lie before a function. */
			may_start |= (at + instruction.size) % 16 == 0 && !last_switch;
			continue;
		}
		if (!*index && may_start && last_switch)
			trace(tracer, at, tracer->frames.at[last_switch - 1], false);
		if (!*index && (may_start || marks & MARK_LIKELY_ENTRY))
			trace(tracer, at, tracer->entry_frame,
			      marks & MARK_LIKELY_ENTRY && effect == EFFECT_GROWTH);
		if (*index && instruction.flow == FLOW_INDIRECT_JUMP &&
		    tracer->frames.at[*index - 1].depth != tracer->entry_frame.depth)
			last_switch = *index;
		may_start = *index || instruction.flow >= FLOW_JUMP;
	}
}

typedef VEC(struct derived_rule) rule_list;

static void add_rule(rule_list *rules, uint64_t address, struct derived_rule rule)
{
	rule.address = rules->len ? rules->at[rules->len - 1].address : UINT64_MAX;
	if (rules->len && !memcmp(&rule, &rules->at[rules->len - 1], sizeof(rule)))
		return;
	rule.address = address;
	vec_push(rules, rule);
}

/* The size of a call of rt_sigreturn at the start of @code, or 0. */
static size_t signal_return_size(struct reader code)
{
	static const char wide[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05",
			  narrow[] = "\xb8\x0f\0\0\0\x0f\x05";

	if (code.left >= sizeof(wide) - 1 && !memcmp(code.at, wide, sizeof(wide) - 1))
		return sizeof(wide) - 1;
	if (code.left >= sizeof(narrow) - 1 && !memcmp(code.at, narrow, sizeof(narrow) - 1))
		return sizeof(narrow) - 1;
	return 0;
}

static void add_rules(const struct tracer *tracer, const struct gap *gap, rule_list *rules)
{
	const struct derived_rule none = { .kind = DERIVED_NONE };
	int last = -1;
	size_t size;

	for (uint64_t at = gap->start; at < gap->end; at += size) {
		uint16_t index = gap->frames[at - gap->start];
		struct instruction instruction;

		size = tracer->is_32bit ? 0 : signal_return_size(code_at(gap, at));
		if (size) {
			add_rule(rules, at, (struct derived_rule){ .kind = DERIVED_SIGNAL });
			last = -1;
			continue;
		}
		if (index != last)
			add_rule(rules, at,
				 index ? stack_frame_rule(&tracer->frames.at[index - 1]) : none);
		last = index;
		size = index ? no_effect_size(gap, at - gap->start) : 1;
		if (!size) {
			peek(tracer, code_at(gap, at), &instruction);
			size = instruction.size;
		}
	}
	add_rule(rules, gap->end, none);
}

static void add_gap(struct tracer *tracer, Elf *elf, uint64_t start, uint64_t end)
{
	struct reader code = elf_file_at(elf, start);
	size_t size = MIN(end - start, code.left);

	if (start >= end || size < SMALLEST_GAP ||
	    tracer->steps_left / STEPS_PER_BYTE + size > CODE_MAX ||
	    (tracer->gaps.len && start < tracer->gaps.at[tracer->gaps.len - 1].end))
		return;
	tracer->steps_left += (int64_t)size * STEPS_PER_BYTE;
	vec_push(&tracer->gaps,
		 { start, start + size, code.at, xzalloc(size * sizeof(uint16_t)), xzalloc(size) });
}

/* A blank FDE is believed unless its function grows the stack, as it may in assembly. */
static void add_gaps(struct tracer *tracer, Elf *elf, const covered_list *covered, uint64_t start,
		     uint64_t end)
{
	uint64_t paged_out_at = start;

	vec_for_each(code, covered) {
		if (start >= paged_out_at + PAGE_OUT_EVERY) {
			elf_file_page_out();
			paged_out_at = start;
		}
		if (code->end <= start || code->start >= end ||
		    (code->is_blank && grows_stack(tracer, elf, code)))
			continue;
		add_gap(tracer, elf, start, code->start);
		start = code->end;
	}
	add_gap(tracer, elf, start, end);
}

static void find_gaps(struct tracer *tracer, Elf *elf, covered_list *covered,
		      const struct tables_info *info)
{
	GElf_Shdr header;

	for (const struct segment *in = info->segments; in < info->segments + info->segment_count;
	     in++) {
		uint64_t offset = info->runtime.builtins.offset - in->offset;

		if (offset < in->size)
			vec_push(covered, { in->address + offset,
					    in->address + offset + info->runtime.builtins.size,
					    .is_blank = false });
	}
	vec_sort_by_start(covered);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
		    !starts_with(elf_file_section_name(elf, &header), ".plt"))
			add_gaps(tracer, elf, covered, header.sh_addr,
				 header.sh_addr + header.sh_size);
	}
	for (size_t i = 0; !elf_nextscn(elf, NULL) && i < info->segment_count; i++)
		add_gaps(tracer, elf, covered, info->segments[i].address,
			 info->segments[i].address + info->segments[i].size);
}

void derive_rules(Elf *elf, covered_list *covered, struct tables_builder *builder)
{
	struct tracer tracer = { .is_32bit = builder->info.is_32bit };
	rule_list rules = { 0 };

	tracer.entry_frame = stack_frame_at_entry(tracer.is_32bit);
	find_gaps(&tracer, elf, covered, &builder->info);
	mark_symbols(&tracer, builder);
	vec_for_each(gap, &tracer.gaps)
		scan_gap(&tracer, gap);
	find_no_return(&tracer);
	vec_for_each(gap, &tracer.gaps)
		trace_entries(&tracer, gap);
	vec_for_each(gap, &tracer.gaps)
		trace_the_rest(&tracer, gap);
	vec_for_each(gap, &tracer.gaps) {
		add_rules(&tracer, gap, &rules);
		free(gap->frames);
		free(gap->marks);
	}
	builder->parts[PART_DERIVED_RULES] =
		(struct builder_part){ rules.at, rules.len * sizeof(*rules.at), 0 };
	vec_free(&tracer.gaps);
	vec_free(&tracer.frames);
	vec_free(&tracer.calls);
	vec_free(&tracer.paths);
	vec_free(&tracer.written);
	table_free(&tracer.frame_indexes);
	table_free(&tracer.no_return);
	arena_free(&tracer.arena);
}

#else

void derive_rules(Elf *elf, covered_list *covered, struct tables_builder *builder)
{
	(void)elf, (void)covered, (void)builder;
}

#endif
