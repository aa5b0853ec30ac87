// SPDX-License-Identifier: Apache-2.0
/*
 * services SECONDS [BURST...]: runs four steady services for that long, of which `search` is the
 * busiest. At each BURST, in seconds from the start, and after each SIGUSR1, `billing` spends two
 * whole seconds of the wall clock in parse_invoice().
 *
 * It prints "ready" once all four run, "begins SECOND" as a burst begins, and "burst SECOND CPU_MS"
 * when it is over. The services end with this process.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define ROUND_MS 50
#define BURST_SECONDS 2

SPINNER(rank_results)
SPINNER(route_request)
SPINNER(render_message)
SPINNER(post_ledger)

static const struct service {
	const char *name;
	void (*work)(double ms);
	double share; /* of a CPU */
} services[] = {
	{ "search", rank_results, 0.4 },
	{ "gateway", route_request, 0.1 },
	{ "mailer", render_message, 0.03 },
	{ "billing", post_ledger, 0.1 },
};

#define SERVICE_COUNT (sizeof(services) / sizeof(*services))

static volatile sig_atomic_t asked;
static pid_t billing;

static void ask(int number)
{
	asked = 1;
	if (billing)
		kill(billing, number);
}

static double wall_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void sleep_until(double moment)
{
	struct timespec until = { (time_t)moment, (long)((moment - (double)(time_t)moment) * 1e9) };

	while (clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL))
		;
}

static FRAME void parse_invoice(double until)
{
	while (wall_seconds() < until) {
		for (volatile int i = 0; i < 200000; i++)
			;
	}
}

static FRAME void import_invoices(time_t second)
{
	double before;

	sleep_until((double)second);
	printf("begins %ld\n", (long)second);
	before = cpu_ms();
	parse_invoice((double)second + BURST_SECONDS);
	printf("burst %ld %.0f\n", (long)second, cpu_ms() - before);
}

static FRAME void serve(const struct service *service, char **times)
{
	time_t start = time(NULL), end = start + atol(*times++), burst = 0;
	int has_bursts = service->work == post_ledger;

	for (double now; (now = wall_seconds()) < (double)end;) {
		if (!burst && asked)
			burst = (time_t)now + 1, asked = 0;
		if (!burst && *times)
			burst = start + atol(*times++);
		if (has_bursts && burst && now + 2 * ROUND_MS / 1e3 > (double)burst) {
			import_invoices(burst < (time_t)now ? (time_t)now + 1 : burst);
			burst = 0;
			continue;
		}
		service->work(service->share * ROUND_MS);
		/* Rounds of one length would be in step with the profiler's timer. */
		sleep_until(now + ROUND_MS / 1e3 * (0.8 + 0.4 * drand48()));
	}
}

/* A service takes its name from the path that it is started by. */
static pid_t start(const char *name, char **argv)
{
	char directory[] = "/tmp/services-XXXXXX", link[64], byte;
	char *program = realpath("/proc/self/exe", NULL);
	int started[2];
	pid_t pid;

	if (!program || !mkdtemp(directory) || pipe2(started, O_CLOEXEC))
		exit(1);
	snprintf(link, sizeof(link), "%s/%s", directory, name);
	if (symlink(program, link) || (pid = fork()) < 0)
		exit(1);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		argv[0] = (char *)name;
		execv(link, argv);
		_exit(1);
	}
	close(started[1]);
	if (read(started[0], &byte, 1) < 0)
		exit(1);
	close(started[0]);
	unlink(link);
	rmdir(directory);
	free(program);
	return pid;
}

int main(int argc, char **argv)
{
	pid_t last = 0;
	int status, failed = 0;

	if (argc < 2)
		return 2;
	setlinebuf(stdout);
	signal(SIGUSR1, ask);
	for (size_t i = 0; i < SERVICE_COUNT; i++) {
		if (!strcmp(argv[0], services[i].name)) {
			srand48((long)i);
			serve(&services[i], argv + 1);
			return 0;
		}
	}
	for (size_t i = 0; i < SERVICE_COUNT; i++)
		last = start(services[i].name, argv);
	billing = last;
	puts("ready");
	while (wait(&status) > 0)
		failed |= status;
	return failed != 0;
}
