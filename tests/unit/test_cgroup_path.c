// SPDX-License-Identifier: Apache-2.0
/* What the cgroup paths of each runtime and driver say. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "model/meta_labels.h"
#include "target/cgroup_path.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define ID "5e1f00aa5e1f00aa5e1f00aa5e1f00aa5e1f00aa5e1f00aa5e1f00aa5e1f00aa"
#define ID2 "77c0ffee77c0ffee77c0ffee77c0ffee77c0ffee77c0ffee77c0ffee77c0ffee"
#define UID "1a2b3c4d-0000-4111-8222-333344445555"
#define U_ID "1a2b3c4d_0000_4111_8222_333344445555"
#define H32 "0a1b2c3d0a1b2c3d0a1b2c3d0a1b2c3d"
#define USER "/user.slice/user-1000.slice/user@1000.service"
#define BURSTABLE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" U_ID ".slice"
#define KIND                                                                     \
	"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice" \
	"/kubelet-kubepods-burstable-pod" U_ID ".slice/cri-containerd-" ID ".scope"

static const struct row {
	const char *path;
	const char *runtime, *id, *outer, *container, *pod, *unit, *user, *ecs, *allocation, *task,
		*name;
} rows[] = {
	{ "/docker/" ID, "docker", .id = ID },
	{ "/system.slice/docker-" ID ".scope", "docker", .id = ID },
	{ "/system.slice/docker-" ID ".scope/init", "docker", .id = ID },
	{ USER "/user.slice/docker-" ID ".scope", "docker", ID, .user = "1000" },
	{ "/" ID, .id = ID },

	{ "/kubepods/burstable/pod" UID "/" ID, .id = ID, .pod = UID },
	{ "/kubepods/besteffort/pod" UID "/" ID, .id = ID, .pod = UID },
	{ "/kubepods/pod" UID "/" ID, .id = ID, .pod = UID },
	{ BURSTABLE "/cri-containerd-" ID ".scope", "containerd", ID, .pod = UID },
	{ "/kubepods.slice/kubepods-pod" U_ID ".slice/cri-containerd-" ID ".scope", "containerd",
	  ID, .pod = UID },
	{ "/system.slice/containerd.service/kubepods-burstable-pod" U_ID
	  ".slice:cri-containerd:" ID,
	  "containerd", ID, .pod = UID },
	{ "/kubepods/burstable/pod" H32 "/" ID, .id = ID, .pod = H32 },
	{ "/k8s.io/" ID, "containerd", .id = ID },
	{ "/system.slice/cri-containerd-" ID ".scope", "containerd", .id = ID },
	{ "/system.slice/nerdctl-" ID ".scope", "containerd", .id = ID },
	{ "/default/web", .name = "web" },
	{ "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" U_ID
	  ".slice/docker-" ID ".scope",
	  "docker", ID, .pod = UID },

	{ "/kubepods/besteffort/pod" UID "/crio-" ID, "cri-o", ID, .pod = UID },
	{ BURSTABLE "/crio-" ID ".scope", "cri-o", ID, .pod = UID },
	{ BURSTABLE "/crio-" ID ".scope/container", "cri-o", ID, .pod = UID },
	{ .path = BURSTABLE "/crio-conmon-" ID ".scope" },
	{ .path = "/kubepods/besteffort/pod" UID "/crio-conmon-" ID },

	{ "/machine.slice/libpod-" ID ".scope", "podman", .id = ID },
	{ "/machine.slice/libpod-" ID ".scope/container", "podman", .id = ID },
	{ "/libpod_parent/libpod-" ID, "podman", .id = ID },
	{ "/machine.slice/machine-libpod_pod_" ID2 ".slice/libpod-" ID ".scope", "podman",
	  .id = ID },
	{ USER "/user.slice/libpod-" ID ".scope", "podman", ID, .user = "1000" },
	{ USER "/user.slice/libpod-" ID ".scope/container", "podman", ID, .user = "1000" },
	{ .path = "/user.slice/user-1000.slice/session-3.scope" },
	{ "/system.slice/web.service/libpod-payload-" ID, "podman", ID, .unit = "web.service" },
	{ .path = "/machine.slice/libpod-conmon-" ID ".scope" },

	{ "/lxc/web1", "lxc", .container = "web1" },
	{ "/lxc/101/ns/system.slice/cron.service", "lxc", .container = "101",
	  .unit = "cron.service" },
	{ "/lxc.payload/web1", "lxc", .container = "web1" },
	{ "/lxc.payload.web1/system.slice/nginx.service", "lxc", .container = "web1",
	  .unit = "nginx.service" },
	{ "/lxc.payload.shop_web1", "lxc", .container = "shop_web1" },
	{ .path = "/lxc.monitor.web1" },

	{ "/machine.slice/systemd-nspawn@web1.service/payload/system.slice/app.service", "nspawn",
	  .container = "web1", .unit = "app.service" },
	{ "/machine.slice/machine-web1.scope/payload", "nspawn", .container = "web1" },
	{ "/machine.slice/machine-web\\x2d1.scope/payload", "nspawn", .container = "web-1" },
	{ "/machine.slice/container@web1.service/payload/init.scope", "nspawn",
	  .container = "web1" },
	{ .path = "/machine.slice/systemd-nspawn@web1.service/supervisor" },

	{ "/ecs/" H32 "/" ID, "docker", ID, .ecs = H32 },
	{ "/ecs/" UID "/" ID, "docker", ID, .ecs = UID },
	{ "/ecstasks.slice/ecstasks-" H32 ".slice/docker-" ID ".scope", "docker", ID, .ecs = H32 },
	{ "/ecs/" H32 "/" H32 "-1234567890", .id = H32 "-1234567890", .ecs = H32 },

	{ "/nomad/" UID ".web", .allocation = UID, .task = "web" },
	{ "/nomad/share/" UID ".web", .allocation = UID, .task = "web" },
	{ "/nomad/reserve/" UID ".web", .allocation = UID, .task = "web" },
	{ "/nomad.slice/share.slice/" UID ".web.scope", .allocation = UID, .task = "web" },
	{ "/nomad.slice/reserve.slice/" UID ".web.scope", .allocation = UID, .task = "web" },
	{ "/nomad.slice/" UID ".web.scope", .allocation = UID, .task = "web" },
	{ "/nomad.slice/docker-" ID ".scope", "docker", .id = ID },

	{ KIND, "containerd", ID, .pod = UID },
	{ "/machine.slice/libpod-" ID2 ".scope/container" KIND, "containerd", ID, ID2, .pod = UID },
	{ "/system.slice/docker-" ID2 ".scope" KIND, "containerd", ID, ID2, .pod = UID },
	{ "/kubelet/kubepods/besteffort/pod" UID "/" ID, .id = ID, .pod = UID },
	{ "/docker/" ID2 "/kubelet/kubepods/besteffort/pod" UID "/" ID, .id = ID, ID2, .pod = UID },

	{ "/system.slice/system-postgresql.slice/postgresql@16-main.service",
	  .unit = "postgresql@16-main.service" },
	{ "/system.slice/backup@my\\x2ddisk.service", .unit = "backup@my-disk.service" },
	{ "/system.slice/containerd.service/sub", .unit = "containerd.service" },
	{ USER "/app.slice/pipewire.service", .unit = "pipewire.service", .user = "1000" },
	{ .path = "/system.slice/run-r" H32 ".scope" },
	{ .path = "/system.slice/run-u12.service" },
	{ USER "/app.slice/vte-spawn-" UID ".scope", .user = "1000" },
	{ "/podruntime/kubelet", .name = "kubelet" },
	{ "/system/dashboard", .name = "dashboard" },
	{ .path = "/" },
	{ "/../../../../system.slice/docker-" ID ".scope", "docker", .id = ID },

	{ "/batch/encoder/job-20260301/7", .name = "encoder" },
	{ "/newruntime/box_" ID, .id = ID },
	{ "/docker/" ID "0", .name = "docker" },
	{ .path = "" },
};

static void check(const char *path, const packed_pairs *meta, const char *name, const char *wanted)
{
	const char *found = packed_get(meta, name);

	if (strcmp(found ?: "", wanted ?: "") != 0)
		fail_msg("%s: %s is '%s', not '%s'", path, name, found ?: "", wanted ?: "");
}

static void test_every_path_says_what_it_should_and_no_more(void **state)
{
	(void)state;
	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		packed_pairs meta = { 0 };

		cgroup_path_parse(row->path, &meta);
		check(row->path, &meta, META_RUNTIME, row->runtime);
		check(row->path, &meta, META_CONTAINER_ID, row->id);
		check(row->path, &meta, META_OUTER_ID, row->outer);
		check(row->path, &meta, META_CONTAINER_NAME, row->container);
		check(row->path, &meta, META_POD_UID, row->pod);
		check(row->path, &meta, META_UNIT, row->unit);
		check(row->path, &meta, META_CGROUP_USER, row->user);
		check(row->path, &meta, META_ECS_TASK, row->ecs);
		check(row->path, &meta, META_NOMAD_ALLOCATION, row->allocation);
		check(row->path, &meta, META_NOMAD_TASK, row->task);
		check(row->path, &meta, META_CGROUP_NAME, row->name);
		vec_free(&meta);
	}
}

static void test_path_that_was_cut_gives_the_whole_id_or_none(void **state)
{
	(void)state;
	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		for (int length = 0; row->path[length] && !row->ecs; length++) {
			char *path = xasprintf("%.*s", length, row->path);
			packed_pairs meta = { 0 };
			const char *id;

			cgroup_path_parse(path, &meta);
			id = packed_get(&meta, META_CONTAINER_ID);
			assert_true(!id || !strcmp(id, ID) || !strcmp(id, ID2));
			vec_free(&meta);
			free(path);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_path_says_what_it_should_and_no_more),
		cmocka_unit_test(test_path_that_was_cut_gives_the_whole_id_or_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
