/* SPDX-License-Identifier: Apache-2.0 */
/* The names that programmers wrote, from those of C++'s and Rust's symbols. Sandbox only. */
#pragma once

/* Leaves out parameters and Rust's hashes. The caller frees it. NULL if @symbol is not mangled. */
char *demangle(const char *symbol);
