// SPDX-License-Identifier: Apache-2.0
/* The checks that `pyroprof doctor` makes of the kernel and the module. They change nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"
#include "base/procfs.h"
#include "cli/doctor.h"
#include "cli/host_events.h"
#include "model/helper_protocol.h"
#include "source/control.h"

#define LINE_SIZE 512
#define DKMS_TREE "/var/lib/dkms/pyroprof"
#define MODINFO(field) "PATH=$PATH:/usr/sbin:/sbin; modinfo -F " field " pyroprof 2>/dev/null"
#define BLACKLIST_ENTRY \
	"PATH=$PATH:/usr/sbin:/sbin; modprobe -c 2>/dev/null | grep -E '^(blacklist|install) pyroprof( |$)'"
#define RELOAD \
	"systemctl stop pyroprof; rmmod pyroprof; modprobe pyroprof; systemctl start pyroprof"

struct host {
	struct utsname system;
	bool loaded, has_headers, wants_signature;
	char path[LINE_SIZE], version[LINE_SIZE]; /* of the installed module; empty if none is */
	char lockdown[LINE_SIZE];
};

static char *read_line(const char *path, char line[LINE_SIZE])
{
	return first_line(fopen(path, "re"), fclose, line, LINE_SIZE);
}

static char *ask(const char *command, char line[LINE_SIZE])
{
	return first_line(popen(command, "re"), pclose, line, LINE_SIZE);
}

static bool exists(char *path)
{
	bool found = !access(path, F_OK);

	free(path);
	return found;
}

static const char *headers_command(void)
{
	return access("/etc/debian_version", F_OK) ? "yum install kernel-devel-"
						   : "apt install linux-headers-";
}

static void check_headers(const struct host *host, struct findings *findings)
{
	const char *release = host->system.release;

	if (host->has_headers) {
		finding(findings, GRADE_OK, "/lib/modules/%s/build", release);
	} else if (host->loaded || *host->path) {
		finding(findings, GRADE_OK, "none, and this kernel has its module already");
	} else {
		finding(findings, GRADE_FAILURE, "none for %s, so no module can be built", release);
		finding_fix("%s%s; or install a prebuilt pyroprof-module-%s", headers_command(),
			    release, release);
	}
}

static void check_dkms(const struct host *host, struct findings *findings)
{
	const struct utsname *system = &host->system;
	const char *log = DKMS_TREE "/" PYROPROF_VERSION "/build/make.log";

	if (access(DKMS_TREE, F_OK)) {
		finding(findings, GRADE_OK, "not in use");
	} else if (exists(xasprintf(DKMS_TREE "/kernel-%s-%s", system->release, system->machine))) {
		finding(findings, GRADE_OK, "it installed the module for %s", system->release);
	} else {
		bool failed = !access(log, F_OK);

		finding(findings, *host->path ? GRADE_WARNING : GRADE_FAILURE,
			"it has no module for %s%s%s", system->release,
			failed ? ", and its last build failed: see " : "", failed ? log : "");
		finding_fix("dkms install pyroprof/" PYROPROF_VERSION);
	}
}

static void check_signature(const struct host *host, struct findings *findings)
{
	char signer[LINE_SIZE] = "";

	if (*host->path && !*ask(MODINFO("signer"), signer))
		ask(MODINFO("sig_hashalgo"), signer);
	if (!host->wants_signature) {
		finding(findings, GRADE_OK, "the kernel does not require one");
	} else if (host->loaded) {
		finding(findings, GRADE_OK, "the kernel requires one, and took the module's");
	} else if (*signer) {
		finding(findings, GRADE_WARNING,
			"the module is signed (%s), and loads only if the kernel trusts that key",
			signer);
		finding_fix(
			"if modprobe says that the key was rejected: mokutil --import CERTIFICATE.der (DKMS's is /var/lib/dkms/mok.pub), and confirm it at the next boot");
	} else {
		finding(findings, *host->path ? GRADE_FAILURE : GRADE_WARNING,
			"the kernel loads only signed modules%s",
			*host->path ? ", and ours is unsigned" : "");
		finding_fix(
			"enrol a key with mokutil --import CERTIFICATE.der, and sign with it: /lib/modules/%s/build/scripts/sign-file sha256 KEY CERTIFICATE.der %s",
			host->system.release, *host->path ? host->path : "pyroprof.ko");
	}
}

static void check_lockdown(const struct host *host, struct findings *findings)
{
	if (strstr(host->lockdown, "[confidentiality]")) {
		finding(findings, GRADE_FAILURE,
			"confidentiality, which forbids sampling the kernel; the module honours it");
		finding_fix("boot with lockdown=integrity, if your policy allows");
	} else if (strstr(host->lockdown, "[integrity]")) {
		finding(findings, GRADE_OK, "integrity, which permits profiling");
	} else {
		finding(findings, GRADE_OK, *host->lockdown ? "none" : "none is reported");
	}
}

static void check_module(const struct host *host, struct findings *findings)
{
	char entry[LINE_SIZE];

	if (host->loaded) {
		finding(findings, GRADE_OK, "loaded");
	} else if (!*host->path) {
		finding(findings, GRADE_FAILURE, "not installed for %s", host->system.release);
		finding_fix("install pyroprof-dkms or pyroprof-module-%s", host->system.release);
	} else if (*ask(BLACKLIST_ENTRY, entry)) {
		finding(findings, GRADE_FAILURE, "not loaded, as modprobe is told: %s", entry);
		finding_fix("remove that from /etc/modprobe.d or the kernel's command line");
	} else {
		finding(findings, GRADE_FAILURE, "%s is not loaded", host->path);
		finding_fix("modprobe pyroprof");
	}
}

static void check_features(uint32_t features, struct findings *findings)
{
	static const struct {
		uint32_t bit;
		const char *loss, *need;
	} known[] = {
		{ PYROPROF_FEATURE_TREE_TARGETS, "a command or process cannot be a target",
		  "CONFIG_TRACEPOINTS" },
		{ PYROPROF_FEATURE_CGROUPS, "samples carry no cgroup", "CONFIG_CGROUPS" },
		{ PYROPROF_FEATURE_KERNEL_STACKS, "kernel stacks have only their leaf",
		  "an exported unwinder (Linux 4.12 on x86-64, CONFIG_STACKTRACE on arm64)" },
		{ PYROPROF_FEATURE_SYSCALL_STACKS, "user stacks are cut under system calls",
		  "CONFIG_COMPAT and no CONFIG_DEBUG_ATOMIC_SLEEP" },
		{ PYROPROF_FEATURE_WAITS, "there are no block, mutex, runqueue or wall profiles",
		  "CONFIG_TRACEPOINTS" },
		{ PYROPROF_FEATURE_HEAP, "there are no heap profiles", "CONFIG_UPROBES" },
	};
	bool all = true;

	findings->check = "features";
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (features & known[i].bit)
			continue;
		finding(findings, GRADE_WARNING, "missing: %s", known[i].loss);
		finding_fix("use a kernel with %s", known[i].need);
		all = false;
	}
	if (all)
		finding(findings, GRADE_OK, "none is missing");
	findings->check = "locks";
	finding(findings, GRADE_OK, "mutex profiles have futexes%s",
		features & PYROPROF_FEATURE_KERNEL_LOCKS ? " and the kernel's locks"
							 : " only, as before Linux 5.19");
}

static void check_versions(const struct host *host, struct findings *findings)
{
	struct control control = { 0 };
	struct error error;

	if (!host->loaded)
		return;
	if (control_open(&control, &error)) {
		finding(findings, GRADE_FAILURE, "%s", error.text);
	} else {
		bool stale = *host->version && strcmp(host->version, control.release) != 0;
		bool differ = stale || strcmp(control.release, PYROPROF_VERSION) != 0;

		finding(findings, differ ? GRADE_WARNING : GRADE_OK,
			"program " PYROPROF_VERSION ", loaded module %s%s%s", control.release,
			stale ? ", installed module " : "", stale ? host->version : "");
		if (differ)
			finding_fix("%s" RELOAD, stale ? "" : "install the same version of both; ");
		check_features(control.features, findings);
	}
	control_close(&control);
}

static void check_kallsyms(const struct host *host, struct findings *findings)
{
	FILE *file = fopen(KALLSYMS_PATH, "re");
	char line[LINE_SIZE];
	bool shown = false;

	(void)host;
	while (file && !shown && fgets(line, sizeof(line), file))
		shown = strtoull(line, NULL, 16);
	finding(findings, shown ? GRADE_OK : GRADE_WARNING, "kernel frames %s",
		shown ? "can be named" : "will all show as [kernel]");
	if (!shown)
		finding_fix(file ? "run as root, with the sysctl kernel.kptr_restrict at 1 or less"
				 : "use a kernel with CONFIG_KALLSYMS");
	if (file)
		fclose(file);
}

struct hierarchies {
	bool v1, v2;
};

static void note_hierarchy(void *context, const char *controllers, const char *path)
{
	struct hierarchies *seen = context;

	(void)path;
	*(*controllers ? &seen->v1 : &seen->v2) = true;
}

static void check_cgroups(const struct host *host, struct findings *findings)
{
	struct hierarchies seen = { 0 };

	(void)host;
	procfs_cgroups(getpid(), note_hierarchy, &seen);
	if (seen.v1 || seen.v2) {
		finding(findings, GRADE_OK, !seen.v1 ? "v2" : seen.v2 ? "v1 and v2" : "v1");
	} else {
		finding(findings, GRADE_WARNING, "none, so a service is named after its process");
		finding_fix("mount a cgroup file system, as systemd does");
	}
}

static void check_events(const struct host *host, struct findings *findings)
{
	(void)host;
	host_events_check(findings);
}

void doctor_examine_host(struct findings *findings)
{
	static const struct {
		const char *name;
		void (*run)(const struct host *host, struct findings *findings);
	} checks[] = {
		{ "headers", check_headers },	  { "dkms", check_dkms },
		{ "signature", check_signature }, { "lockdown", check_lockdown },
		{ "module", check_module },	  { "versions", check_versions },
		{ "kallsyms", check_kallsyms },	  { "cgroups", check_cgroups },
		{ "events", check_events },
	};
	struct host host = { .loaded = !access(MODULE_IN_SYSFS, F_OK) };
	char line[LINE_SIZE];

	uname(&host.system);
	host.has_headers = exists(xasprintf("/lib/modules/%s/build/Makefile", host.system.release));
	ask(MODINFO("filename"), host.path);
	ask(MODINFO("version"), host.version);
	read_line("/sys/kernel/security/lockdown", host.lockdown);
	/* RHEL 7 has a secure level in place of lockdown. */
	host.wants_signature =
		*read_line("/sys/module/module/parameters/sig_enforce", line) == 'Y' ||
		*read_line("/sys/kernel/security/securelevel", line) == '1' ||
		(*host.lockdown && !strstr(host.lockdown, "[none]"));
	findings->check = "kernel";
	finding(findings, GRADE_OK, "%s on %s", host.system.release, host.system.machine);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		findings->check = checks[i].name;
		checks[i].run(&host, findings);
	}
}
