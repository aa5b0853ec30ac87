// SPDX-License-Identifier: Apache-2.0
/*
 * Runs Python's thread states on other threads than those that made them. It is loaded with
 * ctypes. The native function on_NAME runs the Python function NAME, and no other.
 */
#include <Python.h>
#include <pthread.h>

#include "spin.h"

static const char script[] = "import os, time\n"
			     "def descend(depth):\n"
			     "    if depth: return descend(depth - 1)\n"
			     "    source, end = os.open('/dev/urandom', 0), time.time() + 1.5\n"
			     "    while time.time() < end:\n"
			     "        sum(range(20000)); os.read(source, 50000)\n"
			     "def %s(): descend(%d)\n"
			     "%s()\n";

static PyInterpreterState *first;
static PyThreadState *made[2];
static pthread_barrier_t both_made;
static volatile int borrower_done;

static void run(PyThreadState *state, const char *name, int depth)
{
	char text[sizeof(script) + 64];

	snprintf(text, sizeof(text), script, name, depth, name);
	PyEval_RestoreThread(state);
	if (PyRun_SimpleString(text))
		abort();
	PyEval_SaveThread();
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it takes a pointer type for a product */
#define RUNNER(name, depth)                \
	FRAME void *on_##name(void *state) \
	{                                  \
		run(state, #name, depth);  \
		NO_TAIL_CALL();            \
		return NULL;               \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

RUNNER(left, 2)
RUNNER(right, 40)
RUNNER(borrower, 2)
RUNNER(tenant, 40)
RUNNER(neighbour, 2)
RUNNER(nested, 2)

static void *swap(void *side)
{
	made[!!side] = PyThreadState_New(first);
	pthread_barrier_wait(&both_made);
	return side ? on_right(made[0]) : on_left(made[1]);
}

static void *borrow(void *state)
{
	on_borrower(state);
	borrower_done = 1;
	return NULL;
}

/* This thread runs no Python, though the thread state that it made runs elsewhere. */
FRAME void *on_lender(void *unused)
{
	pthread_t thread;

	pthread_create(&thread, NULL, borrow, PyThreadState_New(first));
	while (!borrower_done)
		continue;
	pthread_join(thread, NULL);
	return unused;
}

static void run_pair(void *(*one)(void *), void *ones, void *(*other)(void *), void *others)
{
	pthread_t thread[2];

	pthread_create(&thread[0], NULL, one, ones);
	pthread_create(&thread[1], NULL, other, others);
	pthread_join(thread[0], NULL);
	pthread_join(thread[1], NULL);
}

/* Where Python allows, the sub-interpreter has a GIL of its own. */
static PyThreadState *make_interpreter(PyThreadState *own)
{
	PyThreadState *state;

	PyEval_RestoreThread(own);
#if PY_VERSION_HEX >= 0x030c0000
	Py_NewInterpreterFromConfig(&state,
				    &(PyInterpreterConfig){ .check_multi_interp_extensions = 1,
							    .gil = PyInterpreterConfig_OWN_GIL });
#else
	state = Py_NewInterpreter();
#endif
	PyEval_SaveThread();
	return state;
}

void lend(void)
{
	PyThreadState *own;
	pthread_t thread;

#if PY_VERSION_HEX < 0x03070000
	PyEval_InitThreads();
#endif
	own = PyEval_SaveThread();
	first = own->interp;
	pthread_barrier_init(&both_made, NULL, 2);
	run_pair(swap, NULL, swap, made);
	pthread_create(&thread, NULL, on_lender, NULL);
	pthread_join(thread, NULL);
	run_pair(on_tenant, make_interpreter(own), on_neighbour, make_interpreter(own));
	on_nested(make_interpreter(own));
	PyEval_RestoreThread(own);
}
