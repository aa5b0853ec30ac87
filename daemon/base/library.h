/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Loads a shared library on its first use. The HTTP libraries bring some thirty others, which would
 * cost every helper and every `record` milliseconds and megabytes. Any thread.
 */
#pragma once

struct library {
	const char *soname;
	void *handle; /* private */
};

/* Exits if @library or its function @name is missing, as the dynamic loader would. */
void *library_find(struct library *library, const char *name);

/* The declared function @name, with its type. */
#define LIBRARY_FUNCTION(library, name) ((typeof(name) *)library_find(library, #name))
