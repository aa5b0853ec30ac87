// SPDX-License-Identifier: Apache-2.0
/* Has the symbols and texts by which a runtime's file is known. One macro chooses the runtime. */
#define NOPS(count) __asm__ volatile(".rept " #count "\nnop\n.endr")

volatile long state;

static __attribute__((noinline, unused)) void evaluate(void)
{
	NOPS(8192);
	state++;
}

#define CALLS_EVALUATOR(name) \
	void name(void)       \
	{                     \
		evaluate();   \
		state++;      \
	}

#if defined(PHP) || defined(PHP_THREADED)
const char version[] = "X-Powered-By: PHP/8.2.1";
CALLS_EVALUATOR(zend_call_function)
CALLS_EVALUATOR(execute_ex)
#endif

#ifdef PHP
long executor_globals;
#endif

#ifdef PHP_THREADED
int executor_globals_id;
__thread void *resources;

void *own_resources(void)
{
	return resources;
}
#endif

#if defined(PERL) || defined(PERL_THREADED)
const unsigned char PL_version = 36;
CALLS_EVALUATOR(Perl_runops_standard)
#endif

#ifdef PERL
void *PL_curcop, *PL_curstackinfo, *PL_top_env, *PL_compiling;
#endif

#ifdef PERL_THREADED
int PL_thr_key;
#endif

#ifdef LUA
const char version[] = "$LuaVersion: Lua " LUA;
CALLS_EVALUATOR(lua_pushcclosure)
CALLS_EVALUATOR(lua_callk)
#endif

#ifdef LUAJIT
const char library[] = "string.buffer and more";
CALLS_EVALUATOR(luaJIT_setmode)
CALLS_EVALUATOR(lua_pcall)

long lua_gettop(const long *thread)
{
	return thread[5] - thread[4];
}
#endif

#ifdef ERLANG
const char release[] = "than the current (Erlang/OTP 27)", compiler[] = "asmjit and more";
__attribute__((visibility("protected"))) volatile int the_active_code_index;
void *erts_atom_table, *beam_normal_exit, *erts_code_purger;
static volatile long ranges;
CALLS_EVALUATOR(enif_make_atom)

long erts_lookup_function_info(void)
{
	return the_active_code_index + ranges;
}
#endif
