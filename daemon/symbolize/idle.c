// SPDX-License-Identifier: Apache-2.0
#include "symbolize/idle.h"

#include <fnmatch.h>

#include "symbolize/causes.h"

#define NAME_MATCHED_MAX 255 /* a template's name can be very long, and globs are slow */

/* What a function's name says about a wait under it. */
enum role {
	ROLE_KNOWN = 1 << 0, /* the other bits have been worked out */
	ROLE_LISTED = 1 << 1, /* the user says that it waits for work */
	ROLE_AWAITS_WORK = 1 << 2, /* it waits for work, and never calls the code that does it */
	ROLE_BUSY = 1 << 3, /* it runs a request, or waits for a result or a lock */
	ROLE_LOOP = 1 << 4, /* an event loop, which also calls handlers */
	ROLE_TAKES_WORK = 1 << 5, /* by its name, a worker's loop or the pop of a queue */
	ROLE_LIBRARY = 1 << 6, /* it only starts a thread, or carries out a wait */
	ROLE_EVENT = 1 << 7, /* it waits for a condition, a thread or a child */
	ROLE_EPOLL = 1 << 8,
	ROLE_FUTEX = 1 << 9,
	ROLE_MAIN = 1 << 10,
	ROLE_SERVICE = 1 << 11, /* it calls the code that does the work, and parks in between */
	ROLE_CALLS_LOOP = 1 << 12, /* it calls an event loop that has no name in a stripped file */
};

/* Globs, in either case. The name of an interpreted or JIT function is matched as FILE:NAME. */
static const struct {
	enum binary_kind kind;
	enum role role;
	const char *pattern;
} rows[] = {
	{ BINARY_KERNEL, ROLE_AWAITS_WORK,
	  "@(inet_csk_accept|unix_accept|*sys_accept?(4)|*sys_pause|*sigsuspend*|*sigtimedwait*|"
	  "signalfd_read*|inotify_read)" },
	{ BINARY_KERNEL, ROLE_EPOLL, "@(ep_poll*|*epoll_*wait*)" },
	{ BINARY_KERNEL, ROLE_FUTEX, "*futex*" },
	{ BINARY_KERNEL, ROLE_EVENT, "@(do_wait|*sys_wait4|*sys_waitid)" },

	/* Go, Node.js, Tokio, Apache, MySQL and HotSpot. */
	{ BINARY_FILE, ROLE_AWAITS_WORK,
	  "@(runtime.@(stopm|stoplockedm|findRunnable|sysmon|templateThread)|os/signal.signal_recv|"
	  "node::inspector::*StartIoThreadMain*|CallJavaMainInNewThread|ContinueInNewThread0|"
	  "node::*TaskQueue*::BlockingPop*|tokio::*::worker::Context::park*|ap_queue_pop*|"
	  "*::block_until_new_connection*|CompileQueue::get*|VMThread::wait_for_operation*|"
	  "WatcherThread::sleep*|@(Worker|Gang)TaskDispatcher::worker_*wait*|Threads::destroy_vm*|"
	  "@(Service|Notification|MonitorDeflation)Thread::*_thread_entry*|signal_thread_entry*)" },
	/* Goroutines. A handler waits for its back end elsewhere than in a connection's loops. */
	{ BINARY_FILE, ROLE_AWAITS_WORK,
	  "@(net.[(][*]netFD[)].accept|net/http.[(][*]@(connReader[)].backgroundRead|conn[)].readRequest|"
	  "persistConn[)].@(read|write)Loop)|database/sql.[(][*]DB[)].connection@(Opener|Cleaner)|"
	  "*http2.[(][*]Framer[)].ReadFrame*|*http2serverConn[)].serve|*transport.[(][*]loopyWriter[)].run)" },
	{ BINARY_FILE, ROLE_LOOP, "net/http.[(][*]conn[)].serve" },
	{ BINARY_FILE, ROLE_LIBRARY,
	  "@(runtime.*|time.Sleep|sync.*|internal/*|bufio.*|net.*|crypto/tls.*|net/http.[(][*]connReader[)].Read)" },
	{ BINARY_FILE, ROLE_SERVICE,
	  "@(GangWorker::loop|WorkerThread::run|G1*Thread::@(run_service|sleep_before_next_cycle|wait_for_*)|"
	  "NMethodSweeper::sweeper_loop)?(\\(*)" },
	{ BINARY_FILE, ROLE_CALLS_LOOP, "PostmasterMain" },
	/* PostgreSQL's statements, which use epoll too; futures; Python's GIL; Java's pauses. */
	{ BINARY_FILE, ROLE_BUSY,
	  "@(PortalRun*|PortalStart|CommitTransaction*|SyncRepWaitForLSN|pg_plan_quer*|"
	  "std::*future*|std::__atomic_futex*|take_gil*|PyEval_@(Restore|Acquire)Thread|"
	  "SafepointSynchronize::block*|VMThread::execute*)" },
	{ BINARY_FILE, ROLE_LOOP,
	  "@(*@(event|main|server|accept|poll|run)?(_)loop*|@(poll|select)_dispatch|"
	  "g_main_context_@(poll|iterate)*)" },
	{ BINARY_FILE, ROLE_TAKES_WORK,
	  "@(*dequeue*|*queue*@(pop|get|take)*|*@(get|next|take|wait_for|await)?(_)@(work|task|job)?(\\(*)|"
	  "*worker?(?(_)@(loop|main|thread))?(\\(*))" },
	{ BINARY_FILE, ROLE_EVENT, "@(*pthread_cond_*wait*|*pthread_*join*|cnd_*wait|*condvar*)" },
	{ BINARY_FILE, ROLE_MAIN, "main" },
	/* For the C library where it is linked statically, and for wrappers of it. */
	{ BINARY_FILE, ROLE_LIBRARY,
	  "@(_start|__libc_*|start_thread|?(__)clone?(3)|?(__GI_)?(_|__|___)@(pthread_*|futex_*|*nanosleep*)|"
	  "?(u)sleep|?(p)poll|?(p)select|g_poll|uv_cond_*wait|__gthread_*|execute_native_thread_routine|"
	  "?(Posix)Semaphore::wait*|?(?(os::)Platform)Monitor?(Locker)::wait*|"
	  "?(void |bool )std::@(condition_variable|__condvar|this_thread|thread|__invoke|sys|sync)*)" },

	{ BINARY_SCRIPT, ROLE_AWAITS_WORK,
	  "*:@(java.util.concurrent.@(ThreadPoolExecutor.getTask|ForkJoinPool.awaitWork)|"
	  "java.lang.ref.@(ReferenceQueue.remove|Reference.waitForReferencePendingList)|"
	  "org.eclipse.jetty.*.idleJobPoll)" },
	{ BINARY_SCRIPT, ROLE_BUSY, "*/threading.py:*@(acquire|__enter__)" },
	{ BINARY_SCRIPT, ROLE_LOOP,
	  "@(*/asyncio/base_events.py:*_run_once|*/socketserver.py:*serve_forever|"
	  "*/concurrent/futures/thread.py:_worker|*/gunicorn/workers/sync.py:*wait|"
	  "*/gunicorn/arbiter.py:*sleep|*:io.netty.channel.@(nio|epoll).*|"
	  "*:org.apache.tomcat.*Poller.run|*:org.eclipse.jetty.io.ManagedSelector.*|"
	  "*:java.util.TimerThread.mainLoop)" },
	{ BINARY_SCRIPT, ROLE_EVENT | ROLE_LIBRARY,
	  "*:java.lang.@(Object.wait*|Thread.@(sleep*|join))" },
	{ BINARY_SCRIPT, ROLE_EVENT, "@(*/queue.py:*get|*/threading.py:*@(wait|join|_shutdown))" },
	{ BINARY_SCRIPT, ROLE_LIBRARY,
	  "@(*/@(threading|queue|selectors).py:*|*/asyncio/@(tasks|queues|locks|futures).py:*|"
	  "*:sun.nio.ch.*Selector*|*:sun.nio.ch.EPoll.*|"
	  "*:java.lang.Thread.run*)" },
};

struct idle_finder {
	const struct interval *interval;
	struct profile *profile;
	const uint64_t *location_ids;
	const text_list *patterns;
	VEC(uint16_t) roles; /* by the id of the profile's function */
	VEC(uint16_t) native, script; /* of one stack's calls, the leaf first */
};

static bool is_system_library(const char *path)
{
	return !fnmatch("@(libc[.-]*|libpthread[.-]*|ld-musl-*|libstdc++.*|libc++.*)",
			basename(path), FNM_EXTMATCH);
}

static uint16_t find_roles(const struct idle_finder *finder, const struct interval_mapping *file,
			   const char *name)
{
	char *text = file->kind == BINARY_SCRIPT ? xasprintf("%s:%s", file->script.file, name)
						 : xasprintf("%.*s", NAME_MATCHED_MAX, name);
	uint16_t roles = ROLE_KNOWN | (causes_is_listed(name, finder->patterns) ? ROLE_LISTED : 0);

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (rows[i].kind == file->kind &&
		    !fnmatch(rows[i].pattern, text, FNM_EXTMATCH | FNM_CASEFOLD))
			roles |= rows[i].role;
	}
	free(text);
	return roles;
}

/* Lists the calls at one location, inlined ones too. Returns all their roles. */
static uint16_t add_calls(struct idle_finder *finder, uint32_t index)
{
	const Pprof__Profile *tables = profile_tables(finder->profile);
	const Pprof__Location *location = tables->location[finder->location_ids[index] - 1];
	const struct interval_mapping *file = finder->interval->locations.at[index]->mapping;
	uint16_t library = is_system_library(file->path) ? ROLE_LIBRARY : 0, all = 0;

	for (size_t i = 0; i < location->n_line; i++) {
		uint64_t id = location->line[i]->function_id;
		uint16_t *roles;

		while (finder->roles.len <= id)
			vec_push(&finder->roles, 0);
		roles = &finder->roles.at[id];
		if (!*roles)
			*roles = find_roles(finder, file,
					    tables->string_table[tables->function[id - 1]->name]);
		if (file->kind == BINARY_SCRIPT)
			vec_push(&finder->script, *roles);
		else if (file->kind != BINARY_KERNEL)
			vec_push(&finder->native, *roles | library);
		all |= *roles;
	}
	return all;
}

/* The program's own calls, which lie between the library's at both ends of a stack. */
struct own_calls {
	size_t count;
	uint16_t waiter; /* the roles of the innermost */
	uint16_t caller; /* of the one that called it */
	uint16_t wait; /* the roles of what that called */
};

static struct own_calls own_calls_of(const uint16_t *roles, size_t end)
{
	struct own_calls own = { 0 };
	size_t first = 0;

	while (first < end && roles[first] & ROLE_LIBRARY)
		own.wait |= roles[first++];
	while (end > first && roles[end - 1] & ROLE_LIBRARY)
		end--;
	own.count = end - first;
	own.waiter = own.count ? roles[first] : 0;
	own.caller = own.count > 1 ? roles[first + 1] : 0;
	return own;
}

/*
 * A request waits for a back end with the same calls as a worker waits for a request. But it does
 * so further from the thread's first function, and not in the event loop itself.
 */
static bool waits_in_outer_loop(const struct idle_finder *finder, uint16_t in_kernel,
				const char *cause)
{
	bool is_script = finder->script.len;
	const struct own_calls own = is_script
					     ? own_calls_of(finder->script.at, finder->script.len)
					     : own_calls_of(finder->native.at, finder->native.len);
	bool for_event = (own.wait | in_kernel) & ROLE_EVENT;

	if (!strcmp(cause, "network"))
		return false;
	if (is_script ? own.waiter & ROLE_LOOP
		      : own.waiter & ROLE_SERVICE && in_kernel & ROLE_FUTEX)
		return true;
	if ((own.waiter & ROLE_LOOP || own.caller & ROLE_CALLS_LOOP) && !strcmp(cause, "poll"))
		return true;
	/* A script's client library may well use epoll for one socket. */
	if (in_kernel & ROLE_EPOLL)
		return !is_script || own.count < 2;
	if (own.count == 2)
		return for_event && own.waiter & ROLE_TAKES_WORK;
	/* In a C library with no symbols, a join is only some futex wait. */
	return own.count < 2 && (for_event || !strcmp(cause, "sleep") ||
				 (own.waiter & ROLE_MAIN && in_kernel & ROLE_FUTEX));
}

/* A goroutine or a task that waits in its first function is a worker's loop, or the program's main.
 */
static bool task_waits_for_work(const struct idle_finder *finder, const char *cause)
{
	const struct own_calls own = finder->script.len
					     ? own_calls_of(finder->script.at, finder->script.len)
					     : own_calls_of(finder->native.at, finder->native.len);

	return own.count < 2 && (own.waiter & ROLE_LOOP || strcmp(cause, "network") != 0);
}

bool idle_finder_test(struct idle_finder *finder, const struct stack *stack, const char *cause)
{
	uint16_t in_kernel = 0, all = 0;

	if (!stack_is_blocked(&stack->key) || !strcmp(cause, "lock") || !strcmp(cause, "disk"))
		return false;
	finder->native.len = finder->script.len = 0;
	for (size_t i = 0; i < stack->key.depth; i++) {
		all |= add_calls(finder, stack->locations[i]);
		in_kernel = i < stack->key.kernel_depth ? all : in_kernel;
	}
	if (all & (ROLE_LISTED | ROLE_BUSY | ROLE_AWAITS_WORK))
		return all & ROLE_LISTED || !(all & ROLE_BUSY);
	if (stack->key.hints & HINT_TASK)
		return !stack->key.user_cut && task_waits_for_work(finder, cause);
	/* The missing frames of a stack may be those of a request. */
	return !stack->key.user_cut && stack->key.depth > stack->key.kernel_depth &&
	       waits_in_outer_loop(finder, in_kernel, cause);
}

struct idle_finder *idle_finder_new(const struct interval *interval, struct profile *profile,
				    const uint64_t *location_ids, const text_list *patterns)
{
	const struct idle_finder finder = { .interval = interval,
					    .profile = profile,
					    .location_ids = location_ids,
					    .patterns = patterns };

	return xduplicate(&finder, sizeof(finder));
}

void idle_finder_free(struct idle_finder *finder)
{
	if (!finder)
		return;
	vec_free(&finder->roles);
	vec_free(&finder->native);
	vec_free(&finder->script);
	free(finder);
}
