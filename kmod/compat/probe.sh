#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Usage: probe.sh HEADER MODULE_SYMVERS COMPILER [FLAG...]
#
# Defines HAVE_NAME in HEADER for each probes/name.c that compiles, and whose "exports:" symbols
# the kernel exports. Vendors backport freely, so a version number proves nothing.
set -eu

header=$1
symvers=$2
shift 2
probes=$(dirname "$0")/probes

compiles() {
	file=$1
	shift
	"$@" -Werror=implicit-function-declaration -fsyntax-only "$file"
}

exported() {
	sed -n 's/.*exports: \([a-z0-9_]*\).*/\1/p' "$1" | while read -r symbol; do
		grep -qw "$symbol" "$symvers" || exit 1
	done
}

# A broken toolchain must not read as a kernel that lacks every feature.
if ! compiles "$probes/sanity.c" "$@" || ! exported "$probes/sanity.c"; then
	echo "pyroprof: cannot build against this kernel: check its headers and compiler" >&2
	exit 1
fi

{
	for probe in "$probes"/*.c; do
		if exported "$probe" && compiles "$probe" "$@" 2>/dev/null; then
			echo "#define HAVE_$(basename "$probe" .c | tr '[:lower:]' '[:upper:]') 1"
		fi &
	done
	wait
} | sort >"$header.new"

if cmp -s "$header.new" "$header"; then
	rm "$header.new"
else
	mv "$header.new" "$header"
fi
