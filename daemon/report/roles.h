/* SPDX-License-Identifier: Apache-2.0 */
/* Tells the application's functions from those that it runs on, by name and file. Any thread. */
#pragma once

#include "base/util.h"

/* A table would rather name a later role than an earlier one. */
enum frame_role {
	ROLE_UNSET,
	ROLE_MARKER, /* not code: a process, or a frame such as [truncated] */
	ROLE_SCHEDULER, /* the kernel's code for going to sleep */
	ROLE_KERNEL,
	ROLE_PRIMITIVE, /* allocates, locks or waits for its caller, and never calls back */
	ROLE_SYSTEM, /* the C library, the loader, Go's runtime */
	ROLE_INTERPRETER, /* the native code of an interpreter or a virtual machine */
	ROLE_LIBRARY, /* a language's standard library */
	ROLE_NATIVE, /* the application's machine code */
	ROLE_SCRIPT, /* the application's interpreted or JIT code */
};

/* @file is the mapped file, and @source the source file. Either may be "". */
enum frame_role role_of(const char *name, const char *file, const char *source);

/* A mapping's name that gives its functions @role, for a profile that keeps no paths; or NULL. */
const char *role_file(enum frame_role role);

/* The reverse of that, for code that is not the kernel's. Returns ROLE_UNSET for a real file. */
enum frame_role role_of_file(const char *file);

/* Whether @file stands for a language, as "[python]" does, so that only sources tell code apart. */
bool role_is_language(const char *file);
