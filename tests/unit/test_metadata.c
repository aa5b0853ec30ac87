// SPDX-License-Identifier: Apache-2.0
/* Containers' files under a root that is not ours. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "helper/locate.h"
#include "model/meta_labels.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define ID "5e1f00aa5e1f00aa5e1f00aa5e1f00aa5e1f00aa5e1f00aa5e1f00aa5e1f00aa"

static struct metadata_query query;
static packed_pairs meta;

static int enter_root(void **state)
{
	(void)state;
	query = (struct metadata_query){ .root = "/tmp/pyroprof-root-XXXXXX", .id = ID };
	meta.len = 0;
	return !mkdtemp(query.root) || chdir(query.root);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *at)
{
	(void)status, (void)type, (void)at;
	return remove(path);
}

static int remove_root(void **state)
{
	(void)state;
	return nftw(query.root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *path, const char *text)
{
	FILE *file;

	for (const char *end = path; (end = strchr(end + 1, '/'));) {
		char *parent = xasprintf("%.*s", (int)(end - path), path);

		mkdir(parent, 0700);
		free(parent);
	}
	file = fopen(path, "we");
	assert_true(file && fputs(text, file) >= 0 && !fclose(file));
}

static void look_up(void)
{
	struct metadata_files files = { 0 };

	metadata_find(&query, &files);
	metadata_parse(&query, &files, &meta);
	metadata_close(&files);
}

static void test_bundle_with_an_unlimited_rlimit_is_read(void **state)
{
	(void)state;
	write_file("run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json",
		   "{\"process\": {\"rlimits\": [{\"hard\": 18446744073709551615}]},"
		   "\"annotations\": {\"io.kubernetes.cri.image-name\": \"cart:1\","
		   "\"io.kubernetes.cri.container-name\": \"cut\\u0000short\"}}");
	look_up();
	assert_string_equal(packed_get(&meta, META_IMAGE) ?: "", "cart:1");
	assert_null(packed_get(&meta, META_POD_CONTAINER));
}

static void test_absolute_link_is_followed_inside_the_root(void **state)
{
	(void)state;
	write_file("moved/containers/" ID "/config.v2.json", "{\"Name\": \"/cache\"}");
	write_file("var/lib/other", "");
	assert_int_equal(symlink("/moved", "var/lib/docker"), 0);
	look_up();
	assert_string_equal(packed_get(&meta, META_CONTAINER_NAME) ?: "", "cache");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_bundle_with_an_unlimited_rlimit_is_read,
						enter_root, remove_root),
		cmocka_unit_test_setup_teardown(test_absolute_link_is_followed_inside_the_root,
						enter_root, remove_root),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
