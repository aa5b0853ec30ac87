/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads CPython's objects in a dump, from 3.11. An address that is no such object gives zeros or
 * rubbish, so callers check types.
 */
#pragma once

#include "lang/python/python.h"

enum python_type {
	PY_OTHER,
	PY_COROUTINE,
	PY_GENERATOR,
	PY_ASYNC_GENERATOR,
	PY_AWAITABLE_WRAPPER, /* its first field is one of those three */
	PY_CODE,
	PY_CONTEXT,
	PY_SET,
	PY_FUNCTION,
	PY_METHOD,
	PY_PARTIAL,
};

typedef VEC(uint64_t) object_list;

struct python {
	struct dump *dump;
	struct python_file file; /* @interpreters is an address in the process */

	/* These last for one read, since objects are freed. */
	struct interner types;
	VEC(uint8_t) kinds; /* by type */
	struct table functions; /* by code object */
};

/* The word @index after an object's header. */
static inline uint64_t python_field(struct python *py, uint64_t object, int index)
{
	return dump_word(py->dump, object + py->file.at.object_size + (int64_t)index * WORD_SIZE);
}

enum python_type python_type_of(struct python *py, uint64_t object);

/* The value of the string key @name in a dict, or 0. */
uint64_t python_dict_get(struct python *py, uint64_t dict, const char *name);

/* The first attribute that an instance of a plain class was given. */
uint64_t python_first_attribute(struct python *py, uint64_t object);

/* These append at most @most items. The first returns the set's size. */
size_t python_set_items(struct python *py, uint64_t set, object_list *items, size_t most);
void python_tuple_items(struct python *py, uint64_t tuple, object_list *items, size_t most);

/* The function and line of an interpreter's frame. */
struct dump_frame python_frame(struct python *py, uint64_t frame);

/* Frees what the last read has cached, and the methods of its frames. */
void python_forget(struct python *py);
