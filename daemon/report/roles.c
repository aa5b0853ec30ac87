// SPDX-License-Identifier: Apache-2.0
#include "report/roles.h"

#include <fnmatch.h>
#include <string.h>

#include "pprof/profile.h"

/* Each list has globs, since compilers add suffixes and releases rename functions. */
/* clang-format off */
static const char *const scheduler_names[] = {
	"schedule", "schedule_*", "__schedule*", "io_schedule*", "preempt_schedule*", "*cond_resched*",
	"finish_task_switch*", "__switch_to*", "context_switch*", NULL
};

static const char *const primitive_names[] = {
	/* Allocators, which may be linked statically, and well-known wrappers of them. */
	"malloc", "calloc", "realloc", "reallocarray", "free", "cfree", "memalign", "posix_memalign",
	"aligned_alloc", "valloc", "pvalloc", "mallocx", "rallocx", "dallocx", "sdallocx", "strdup",
	"strndup", "operator new*", "operator delete*", "__libc_malloc", "__libc_calloc",
	"__libc_realloc", "__libc_free", "je_*", "_rjem_*", "tc_malloc*", "tc_calloc", "tc_realloc",
	"tc_new*", "tc_free*", "tc_delete*", "tcmalloc::*", "mi_*alloc*", "mi_new*", "mi_free*",
	"scalable_*alloc*", "scalable_free", "__rust_*alloc*", "__rdl_*alloc*", "[xz]malloc",
	"[xz]calloc", "[xz]realloc", "[xz]strdup", "xzalloc", "xreallocarray", "zfree", "ztry*alloc*",
	"g_malloc*", "g_realloc*", "g_strdup", "CRYPTO_[mz]alloc", "CRYPTO_realloc", "ngx_alloc",
	"ngx_[cp]alloc", "ngx_p[cn]alloc", "my_malloc", "sqlite3Malloc", "sqlite3_malloc*", "palloc*",
	"repalloc*", "pfree", "MemoryContextAlloc*", "AllocSetAlloc*",
	/* PostgreSQL's waits. Their callers say what is waited for: a row, a table, a client. */
	"WaitEventSetWait*", "WaitLatch*", "ProcSleep", "WaitOnLock", "LockAcquire",
	"LockAcquireExtended", "LWLockAcquire*", "LWLockWaitForVar", "PGSemaphoreLock", "pg_usleep",
	"ConditionVariable*Sleep", "s_lock",
	/* Other programs' and libraries' locks. */
	"pthread_mutex_*lock", "pthread_rwlock_*lock", "pthread_cond_*wait*", "__gthread_*",
	"os_event::*wait*", "os_event_wait*", "absl::*Mutex::*Lock*", "g_mutex_lock*", "g_cond_wait*",
	"uv_mutex_lock", "uv_cond_*wait", "uv_sem_wait", "parking_lot::raw_*",
	"*PlatformEvent::park*", "Parker::park*", "*PlatformMonitor::wait*", "runtime.futex*",
	"runtime.note*sleep*", "runtime.usleep*", "runtime.gopark*", NULL
};

static const char *const system_files[] = {
	"libc.so*", "libc-[0-9]*", "libc.musl*", "ld-*.so*", "ld.so*", "libpthread[.-]*", "libm.so*",
	"libm-[0-9]*", "libmvec[.-]*", "libdl[.-]*", "librt[.-]*", "libresolv[.-]*", "libnss_*",
	"libgcc_s[.-]*", "libstdc++.so*", "libc++.so*", "libc++abi.so*", "libatomic.so*", "libgomp[.-]*",
	"libuv.so*", "libjemalloc*", "libtcmalloc*", "libmimalloc*", "libtbbmalloc*", "libefence*",
	"libdmalloc*", "libduma*", "\\[vdso]", "\\[vsyscall]", "\\[uprobes]", NULL
};

/* These also find the C library in a program that is linked statically. */
static const char *const system_names[] = {
	"_start", "start_thread", "clone", "clone3", "syscall", "__libc_*", "__GI_*", "__clone*",
	"__pthread_*", "___pthread_*", "__futex_*", "__lll_*", "__mem*", "__str*", "__vdso_*",
	"__kernel_*", "__restore_rt", "__syscall*", "_dl_*", "_IO_*", "memcpy", "memmove", "memset",
	"memcmp", "strlen", "read", "write", "poll", "ppoll", "select", "epoll_wait", "epoll_pwait",
	"nanosleep", "clock_nanosleep", "usleep", "clock_gettime", "*@plt", "runtime.*", "runtime/*",
	"internal/*", "syscall.*", "golang.org/x/sys/*", "gogo", "gosave_systemstack_switch",
	"aeshashbody", "memeqbody", "cmpbody", "indexbytebody", "gcWriteBarrier", "crosscall*",
	"_cgo_*", "x_cgo_*", NULL
};

static const char *const interpreter_files[] = {
	"python", "python[23]*", "platform-python*", "libpython[23]*", "ruby", "ruby[0-9]*", "libruby*",
	"java", "libjvm.so", "libjli.so", "libjava.so", "libnio.so", "libnet.so", "libzip.so",
	"libjimage.so", "node", "nodejs", "libnode.so*", "dotnet", "libcoreclr.so", "libclrjit.so",
	"libhostfxr.so", "libhostpolicy.so", "libSystem.*", "php", "php[0-9]*", "php-*", "libphp*", "opcache.so",
	"perl", "perl5*", "libperl.so*", "lua", "lua[0-9]*", "lua-[0-9]*", "luajit*", "liblua*",
	"beam.smp", NULL
};

static const char *const interpreter_names[] = {
	"_Py*", "Py[A-Z]*_*", "Py_*", "Builtins_*", "v8::*", NULL
};

static const char *const library_names[] = {
	/* C++ and Rust. */
	"std::*", "void std::*", "__gnu_cxx::*", "core::*", "alloc::*", "hashbrown::*", "<std::*",
	"<core::*", "<alloc::*", "<hashbrown::*", "tokio::runtime::*", "<tokio::runtime::*", "mio::*",
	/* Go. */
	"bufio.*", "bytes.*", "compress/*", "container/*", "context.*", "crypto/*", "database/sql.*",
	"encoding/*", "errors.*", "fmt.*", "hash/*", "io.*", "io/*", "log.*", "log/slog.*", "maps.*",
	"math.*", "math/*", "net.*", "net/*", "os.*", "os/*", "reflect.*", "regexp.*", "regexp/*",
	"slices.*", "sort.*", "strconv.*", "strings.*", "sync.*", "sync/*", "time.*", "unicode.*",
	"unicode/*", "vendor/golang.org/*", NULL
};

/* A compiler names its copy of a function so, which must not pass for Go's package "log" or "io". */
static const char *const clone_names[] = {
	"*.part.[0-9]*", "*.isra.[0-9]*", "*.constprop.[0-9]*", "*.cold", "*.cold.[0-9]*", NULL
};

static const char *const languages[] = {
	"\\[python]", "\\[ruby]", "\\[java]", "\\[javascript]", "\\[dotnet]", "\\[jit]", "\\[script]",
	"\\[php]", "\\[perl]", "\\[lua]", "\\[luajit]", "\\[erlang]", NULL
};

/* The primitives of Java, which park a thread. */
static const char *const script_primitive_names[] = {
	"jdk.internal.misc.Unsafe.park", "sun.misc.Unsafe.park", "java.lang.Object.wait*",
	"java.util.concurrent.locks.LockSupport.park*", NULL
};

static const char *const script_library_names[] = {
	"java.*", "javax.*", "jdk.*", "sun.*", "com.sun.*", "kotlin.*", "scala.*", "System.*",
	"Interop.*", "Interop+*", "(regexp)", NULL
};

static const char *const script_library_sources[] = {
	"*/lib/python[23].*/*", "*/lib64/python[23].*/*", "<frozen *", "*/lib/ruby/[0-9]*",
	"/usr/share/ruby/*", "<internal:*", "node:*", NULL
};
/* clang-format on */

static bool is_in(const char *const *globs, const char *text)
{
	for (; *globs; globs++) {
		/* Most globs begin with a plain character, and fnmatch() is slow to refuse them. */
		if (**globs != *text && !strchr("*?[\\", **globs))
			continue;
		if (!fnmatch(*globs, text, 0))
			return true;
	}
	return false;
}

bool role_is_language(const char *file)
{
	return *file == '[' && is_in(languages, file);
}

/* Installed packages count as the application, which may well be one of them. */
static enum frame_role script_role(const char *name, const char *file, const char *source)
{
	if (!strcmp(source, PROFILE_CLASS_SOURCE))
		return ROLE_LIBRARY;
	if (!strcmp(name, "(stub)") || (!strcmp(file, "[java]") && !strchr(name, '.')))
		return ROLE_INTERPRETER;
	if (is_in(script_primitive_names, name))
		return ROLE_PRIMITIVE;
	/* JavaScript's own functions, such as Array.from(), have no source. */
	if (!*source && !strcmp(file, "[javascript]") && strcmp(name, "(wasm)") != 0)
		return ROLE_LIBRARY;
	if (is_in(script_library_names, name) ||
	    (is_in(script_library_sources, source) && !strstr(source, "-packages/")))
		return ROLE_LIBRARY;
	return ROLE_SCRIPT;
}

enum frame_role role_of(const char *name, const char *file, const char *source)
{
	if (starts_with(file, PROFILE_KERNEL_FILE))
		return is_in(scheduler_names, name) ? ROLE_SCHEDULER : ROLE_KERNEL;
	/* A frame that could not be read may be the application's, so its caller is not blamed. */
	if (!strcmp(name, PROFILE_FRAME_UNKNOWN))
		return ROLE_SCRIPT;
	if (role_of_file(file))
		return role_of_file(file);
	if (role_is_language(file))
		return script_role(name, file, source);
	if (!*file && *name == '[' && ends_with(name, "]") && strcmp(name, "[anonymous]") != 0)
		return ROLE_MARKER;
	if (is_in(primitive_names, name))
		return ROLE_PRIMITIVE;
	if (is_in(system_files, basename(file)) || is_in(system_names, name))
		return ROLE_SYSTEM;
	if (is_in(interpreter_files, basename(file)) || is_in(interpreter_names, name) ||
	    strstr(file, "/lib-dynload/"))
		return ROLE_INTERPRETER;
	if (is_in(library_names, name) && !is_in(clone_names, name))
		return ROLE_LIBRARY;
	return ROLE_NATIVE;
}

const char *role_file(enum frame_role role)
{
	static const char *const files[ROLE_SCRIPT + 1] = {
		[ROLE_SCHEDULER] = PROFILE_KERNEL_FILE,
		[ROLE_KERNEL] = PROFILE_KERNEL_FILE,
		[ROLE_PRIMITIVE] = "[primitive]",
		[ROLE_SYSTEM] = "[system]",
		[ROLE_INTERPRETER] = "[interpreter]",
		[ROLE_LIBRARY] = "[library]",
		[ROLE_SCRIPT] = "[script]",
	};

	return files[role];
}

enum frame_role role_of_file(const char *file)
{
	for (enum frame_role role = ROLE_PRIMITIVE; *file == '[' && role <= ROLE_SCRIPT; role++) {
		if (role_file(role) && !strcmp(file, role_file(role)))
			return role;
	}
	return ROLE_UNSET;
}
