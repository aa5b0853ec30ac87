// SPDX-License-Identifier: Apache-2.0
#include "lang/jit/frame_rule.h"

#include "binary/instruction.h"

#define INSTRUCTION_MAX 15
#define PATHS_MAX 128
#define STEPS_MAX 2048
#define OFFSET_MAX (1 << 20)

/* The bits of a REX prefix, and register numbers as instructions encode them. */
#define REX_B 1
#define REX_X 2
#define REX_R 4
#define REX_W 8
#define RSP 4
#define RBP 5
#define NO_REGISTER 16

/* The effect on rsp and rbp of the instructions along one path. */
struct code_path {
	uint64_t pc;
	struct frame_address sp, fp;
	struct frame_address fp_source; /* the slot that fp was popped from, if it was */
	struct frame_address fp_copy; /* the slot that the initial fp was saved in */
};

struct path_search {
	struct code_path paths[PATHS_MAX];
	size_t count, steps;
};

/* A ModRM byte and what follows it. */
struct modrm {
	unsigned int reg, base;
	bool is_direct; /* @base is the operand, and not its address */
	int32_t displacement;
};

static const struct frame_address first_fp = { BASE_FP, 0 };

static bool is_same(struct frame_address a, struct frame_address b)
{
	return a.base && a.base == b.base && a.offset == b.offset;
}

static struct frame_address moved(struct frame_address address, int64_t by)
{
	by += address.offset;
	if (by < -OFFSET_MAX || by > OFFSET_MAX)
		return (struct frame_address){ 0 };
	return (struct frame_address){ address.base, (int32_t)by };
}

static struct frame_address value_of(const struct code_path *path, unsigned int number)
{
	return number == RSP ? path->sp : number == RBP ? path->fp : (struct frame_address){ 0 };
}

static int32_t read_signed(struct reader *code, bool is_byte)
{
	return is_byte ? (int8_t)reader_uint(code, 1) : (int32_t)reader_u32(code);
}

static struct modrm read_operands(struct reader *code, unsigned int rex)
{
	unsigned int modrm = reader_uint(code, 1), mode = modrm >> 6, base = modrm & 7;
	struct modrm operands = { .reg = (modrm >> 3 & 7) | (rex & REX_R) << 1,
				  .is_direct = mode == 3 };
	bool is_indexed = false;

	if (mode != 3 && base == RSP) {
		unsigned int sib = reader_uint(code, 1);

		is_indexed = (sib >> 3 & 7) != RSP || rex & REX_X;
		base = sib & 7;
	}
	operands.base = is_indexed || (!mode && base == RBP) || rex & REX_B ? NO_REGISTER : base;
	if (mode == 1 || mode == 2)
		operands.displacement = read_signed(code, mode == 1);
	return operands;
}

static void store_fp(struct code_path *path, struct frame_address slot)
{
	if (is_same(path->fp, first_fp) && !path->fp_copy.base)
		path->fp_copy = slot;
}

static void pop_fp(struct code_path *path)
{
	bool is_restored = is_same(path->sp, path->fp_copy);

	path->fp = is_restored ? first_fp : (struct frame_address){ 0 };
	path->fp_source = is_restored ? (struct frame_address){ 0 } : path->sp;
	path->sp = moved(path->sp, WORD_SIZE);
}

static void assign(struct code_path *path, unsigned int number, struct frame_address value)
{
	if (number == RSP)
		path->sp = value;
	else if (number == RBP)
		path->fp = value;
}

/* Tracks only the writes to rbp that make a frame. Code that uses rbp for data restores it. */
static void run_with_operands(struct code_path *path, unsigned int opcode, unsigned int rex,
			      struct reader *code)
{
	struct modrm operands = read_operands(code, rex);
	struct frame_address other = moved(value_of(path, operands.base), operands.displacement);
	bool on_sp = operands.is_direct && operands.base == RSP;
	unsigned int operation = operands.reg & 7;

	if (opcode == 0xff && operation == 6) { /* push */
		path->sp = moved(path->sp, -WORD_SIZE);
	} else if (opcode == 0x81 || opcode == 0x83) {
		int64_t amount = read_signed(code, opcode == 0x83);

		if (on_sp && (operation == 0 || operation == 5)) /* add, sub */
			path->sp = moved(path->sp, operation ? -amount : amount);
		else if (on_sp && operation != 7) /* cmp */
			path->sp.base = BASE_UNKNOWN;
	} else if (opcode == 0x8d || (opcode == 0x8b && operands.is_direct)) { /* lea, mov */
		assign(path, operands.reg, other);
	} else if (opcode == 0x89 && operands.is_direct) {
		assign(path, operands.base, value_of(path, operands.reg));
	} else if (opcode == 0x89 && operands.reg == RBP && rex & REX_W) {
		store_fp(path, other);
	} else if (opcode != 0xff && opcode != 0x89 &&
		   ((opcode & 2 && operands.reg == RSP) ||
		    (on_sp && (!(opcode & 2) || opcode == 0x87)))) {
		path->sp.base = BASE_UNKNOWN;
	}
}

/* Applies one instruction to @path. Returns whether it is a call. */
static bool run(struct code_path *path, struct reader code)
{
	unsigned int opcode = reader_uint(&code, 1), rex = 0;

	if (opcode >> 4 == 4) {
		rex = opcode;
		opcode = reader_uint(&code, 1);
	}
	if (opcode == 0xe8 || (opcode == 0xff && (*code.at >> 3 & 7) == 2))
		return true;
	if (opcode == 0xc9) /* leave */
		path->sp = path->fp;
	if (opcode == 0xc9 || (opcode == 0x58 + RBP && !(rex & REX_B))) {
		pop_fp(path);
	} else if (opcode == 0xd5 || (opcode == 0x58 + RSP && !(rex & REX_B))) {
		path->sp.base = BASE_UNKNOWN;
	} else if (opcode >> 3 == 0x58 >> 3 || opcode == 0x8f || opcode == 0x9d) { /* pop */
		path->sp = moved(path->sp, WORD_SIZE);
	} else if (opcode >> 3 == 0x50 >> 3 || (opcode | 2) == 0x6a || opcode == 0x9c) { /* push */
		path->sp = moved(path->sp, -WORD_SIZE);
		if (opcode == 0x50 + RBP && !(rex & REX_B))
			store_fp(path, path->sp);
	} else if ((opcode < 0x38 && (opcode & 5) == 1) ||
		   (opcode && strchr("\x81\x83\x87\x89\x8b\x8d\xff", (int)opcode))) {
		run_with_operands(path, opcode, rex, &code);
	}
	return false;
}

static void add_path(struct path_search *search, struct code_path path, uint64_t pc)
{
	for (size_t i = 0; i < search->count; i++) {
		if (search->paths[i].pc == pc)
			return;
	}
	path.pc = pc;
	if (search->count < PATHS_MAX)
		search->paths[search->count++] = path;
}

static struct instruction decode_at(struct jit *jit, uint64_t pc, uint8_t *bytes)
{
	if (!remote_read(&jit->remote, bytes, pc, INSTRUCTION_MAX))
		return (struct instruction){ .flow = FLOW_UNKNOWN };
	return flow_decode(reader_of(bytes, INSTRUCTION_MAX));
}

/* Follows a path as far as it runs straight, and queues the paths that go on from there. */
static struct frame_rule follow(struct jit *jit, const struct followed_code *code,
				struct path_search *search, struct code_path path)
{
	while (address_range_has(code->range, path.pc) && search->steps++ < STEPS_MAX) {
		uint8_t bytes[INSTRUCTION_MAX];
		struct instruction next = decode_at(jit, path.pc, bytes);
		uint64_t size = 0;

		if (next.flow == FLOW_RETURN)
			return (struct frame_rule){ moved(path.sp, WORD_SIZE), path.fp_source };
		if (next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH)
			add_path(search, path, path.pc + next.target);
		if (next.flow == FLOW_BRANCH)
			add_path(search, path, path.pc + next.size);
		if (next.flow != FLOW_ON && next.flow != FLOW_LANDING)
			break;
		path.pc += next.size;
		if (run(&path, reader_of(bytes, sizeof(bytes))) && code->size_at)
			size = code->size_at(jit, code->context, path.pc);
		if (size) {
			path.sp = moved(path.sp, (int64_t)size - 2 * (int64_t)WORD_SIZE);
			pop_fp(&path);
			return (struct frame_rule){ moved(path.sp, WORD_SIZE), path.fp_source };
		}
	}
	return (struct frame_rule){ 0 };
}

struct frame_rule frame_rule_at(struct jit *jit, const struct followed_code *code, uint64_t pc)
{
	struct path_search search = { .count = !HAS_LINK_REGISTER };

	search.paths[0] = (struct code_path){ .pc = pc, .sp = { BASE_SP, 0 }, .fp = first_fp };
	for (size_t i = 0; i < search.count; i++) {
		struct frame_rule rule = follow(jit, code, &search, search.paths[i]);

		/* A return to an address that the path itself pushed is only a jump. */
		if (rule.end.base && rule.end.offset > 0)
			return rule;
	}
	return (struct frame_rule){ 0 };
}

static uint64_t resolve(struct frame_address address, struct frame_state regs)
{
	return (address.base == BASE_SP ? regs.sp : regs.fp) + address.offset;
}

struct frame_state frame_rule_apply(const struct frame_rule *rule,
				    const struct unwind_request *request, struct frame_state regs)
{
	uint64_t end = resolve(rule->end, regs);

	return (struct frame_state){
		end > regs.sp ? jit_stack_word(request, end - WORD_SIZE) : 0, end,
		rule->saved_fp.base ? jit_stack_word(request, resolve(rule->saved_fp, regs))
				    : regs.fp,
		false
	};
}

uint64_t frame_rule_next_jump(struct jit *jit, uint64_t pc)
{
	for (size_t i = 0; i < STEPS_MAX; i++) {
		uint8_t bytes[INSTRUCTION_MAX];
		struct instruction next = decode_at(jit, pc, bytes);

		if (next.flow != FLOW_ON && next.flow != FLOW_BRANCH)
			return next.flow == FLOW_JUMP ? pc + next.target : 0;
		pc += next.size;
	}
	return 0;
}
