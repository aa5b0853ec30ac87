// SPDX-License-Identifier: Apache-2.0
/* A cgroup's path, or a container's file of any format: each fact is valid text within the limit.
 */
#include <unistr.h>

#include "fuzz.h"
#include "sandbox/container/metadata.h"
#include "target/cgroup_path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct metadata_query query = { .id = "abc" };
	char *path = fuzz_text(reader_of(data, size));
	packed_pairs meta = { 0 };
	pair_list pairs = { 0 };

	cgroup_path_parse(path, &meta);
	for (int format = FORMAT_CONTAINERD; format <= FORMAT_SIDECAR && *path != '/'; format++)
		metadata_parse(&query,
			       &(struct metadata_files){ { { format, fuzz_file(data, size) } }, 1 },
			       &meta);
	pairs_unpack(&pairs, &meta);
	vec_for_each(pair, &pairs) {
		assert(starts_with(pair->name, "__") && strlen(pair->value) <= PAIR_VALUE_MAX);
		assert(!u8_check((const uint8_t *)pair->value, strlen(pair->value)));
	}
	vec_free(&pairs);
	vec_free(&meta);
	free(path);
	return 0;
}
