// SPDX-License-Identifier: Apache-2.0
#include "export/scraper.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/spawn.h"
#include "base/text.h"
#include "lang/labels/request_labels.h"
#include "model/scrape_protocol.h"
#include "pprof/import.h"
#include "pprof/pprof.h"
#include "target/series.h"

#define JOBS_MAX 1024
#define CPU_SECONDS_MAX 3600
#define REQUEST_SERIES_MAX 250 /* for one endpoint */
#define REQUEST_SERIES_NS (600 * NS_PER_SEC)
#define TIMEOUT_NS (10 * NS_PER_SEC)
#define REPLY_WAIT_NS (2 * NS_PER_SEC)

struct scrape_job {
	enum profile_type type;
	char *url;
	packed_pairs labels;
	int file;
	uint64_t totals_size, result_size; /* in @file; result_size is 0 once it has been used */
	uint64_t serial, deadline; /* of the request that is under way, or 0 */
	uint64_t asked_at, covered_ns; /* of the last request for CPU */
	struct series_cap series; /* of the labels on its samples */
	bool wanted, warned_of_series;
	bool only_baseline; /* the last reply was the first totals, so there is no change yet */
	bool sampled_instead; /* it failed, so our own samples were kept until its next result */
	struct error problem;
};

struct scraper {
	VEC(struct scrape_job) jobs;
	struct child sidecar;
	ending_children killed;
	uint64_t last_serial;
	uint64_t next_cut; /* by the wall clock, if the next interval is as long as the last */
	bool warned_of_limit;
};

struct scraper *scraper_new(void)
{
	return xzalloc(sizeof(struct scraper));
}

static void finish(struct scrape_job *job, const char *problem)
{
	if (*problem && strcmp(problem, job->problem.text) != 0)
		log_warning("cannot scrape %s: %s", job->url, problem);
	fail(&job->problem, "%s", problem);
	job->serial = 0;
}

/* Forgets the totals too, since an aborted request may have left them half written. */
static void give_up(struct scrape_job *job, const char *problem)
{
	job->totals_size = 0;
	finish(job, problem);
}

static void end_sidecar(struct scraper *scraper)
{
	child_end(&scraper->sidecar, SIGKILL, &scraper->killed);
	children_free(&scraper->killed);
}

static void lose_sidecar(struct scraper *scraper)
{
	end_sidecar(scraper);
	vec_for_each(job, &scraper->jobs) {
		if (job->serial)
			give_up(job, SCRAPE_PROGRAM " has ended, and will be started again");
	}
}

static int start_sidecar(struct scraper *scraper, struct error *error)
{
	static const struct child_command command = { SCRAPE_PROGRAM, SCRAPE_COMMAND,
						      .keeps_stderr = true };

	if (child_start(&scraper->sidecar, &command, error))
		return -1;
	setsockopt(scraper->sidecar.socket, SOL_SOCKET, SO_SNDTIMEO,
		   &(struct timeval){ .tv_sec = 5 }, sizeof(struct timeval));
	return 0;
}

static void job_free(struct scrape_job *job)
{
	free(job->url);
	vec_free(&job->labels);
	series_expire(&job->series, UINT64_MAX);
	close_fd(&job->file);
}

void scraper_free(struct scraper *scraper)
{
	end_sidecar(scraper);
	vec_for_each(job, &scraper->jobs)
		job_free(job);
	vec_free(&scraper->jobs);
	free(scraper);
}

static struct scrape_job *find_job(struct scraper *scraper, enum profile_type type, const char *url)
{
	vec_for_each(job, &scraper->jobs) {
		if (job->type == type && !strcmp(job->url, url))
			return job;
	}
	return NULL;
}

static struct scrape_job *job_for(struct scraper *scraper, const struct scrape *scrape)
{
	struct scrape_job *job = find_job(scraper, scrape->type, scrape->url);

	if (job)
		return job;
	if (scraper->jobs.len == JOBS_MAX) {
		if (!scraper->warned_of_limit)
			log_warning("only %d profiles can be scraped (choose fewer)", JOBS_MAX);
		scraper->warned_of_limit = true;
		return NULL;
	}
	vec_push(&scraper->jobs,
		 { .type = scrape->type, .url = xasprintf("%s", scrape->url), .file = -1 });
	return &scraper->jobs.at[scraper->jobs.len - 1];
}

static void update_jobs(struct scraper *scraper, const struct interval *interval)
{
	vec_for_each(job, &scraper->jobs)
		job->wanted = false;
	vec_for_each(scrape, &interval->scrapes) {
		struct scrape_job *job = job_for(scraper, scrape);

		if (!job)
			continue;
		job->wanted = true;
		job->labels.len = 0;
		vec_append(&job->labels, scrape->labels.at, scrape->labels.len);
	}
	for (size_t i = scraper->jobs.len; i--;) {
		struct scrape_job *job = &scraper->jobs.at[i];

		/* Keep an unused result, except for CPU: that may now be sampled as well. */
		if (!job->wanted && (!job->result_size || job->type == TYPE_CPU)) {
			job_free(job);
			vec_remove(&scraper->jobs, i);
		}
	}
}

/* A CPU scrape lasts as long as the time it covers, and must be back before the interval ends. */
static uint32_t seconds_to_cover(const struct scraper *scraper)
{
	int64_t left = (int64_t)(scraper->next_cut - clock_ns(CLOCK_REALTIME) - NS_PER_SEC / 4);

	return MIN(MAX(left / (int64_t)NS_PER_SEC, 1), CPU_SECONDS_MAX);
}

static void ask(struct scraper *scraper, struct scrape_job *job)
{
	struct scrape_request request = {
		.serial = ++scraper->last_serial,
		.type = job->type,
		.seconds = job->type == TYPE_CPU ? seconds_to_cover(scraper) : 0,
		.totals_size = job->totals_size,
	};
	struct error error = { 0 };

	request.timeout_ms = (TIMEOUT_NS + request.seconds * NS_PER_SEC) / NS_PER_MS;
	snprintf(request.url, sizeof(request.url), "%s", job->url);
	if (job->file < 0)
		job->file = scratch_open(&error);
	if (job->file < 0 || (!scraper->sidecar.pid && start_sidecar(scraper, &error))) {
		finish(job, error.text);
		return;
	}
	job->serial = request.serial;
	job->asked_at = now_ns();
	job->covered_ns = request.seconds * NS_PER_SEC;
	job->deadline =
		now_ns() + request.timeout_ms * NS_PER_MS + NS_PER_SEC * 2 * SCRAPE_SLACK_SECONDS;
	if (!message_send(scraper->sidecar.socket, &request, sizeof(request), job->file))
		lose_sidecar(scraper);
}

static void take_reply(struct scraper *scraper)
{
	struct scrape_reply reply;
	int fd;

	if (!message_receive(scraper->sidecar.socket, &reply, sizeof(reply), &fd)) {
		lose_sidecar(scraper);
		return;
	}
	close_fd(&fd);
	reply.problem.text[sizeof(reply.problem.text) - 1] = '\0';
	vec_for_each(job, &scraper->jobs) {
		if (!job->serial || job->serial != reply.serial)
			continue;
		job->only_baseline = !job->totals_size && reply.totals_size;
		job->totals_size = reply.totals_size;
		job->result_size = MIN(reply.result_size, 2 * SCRAPE_SIZE_MAX);
		finish(job, reply.problem.text);
	}
}

static bool awaits_any(const struct scraper *scraper, uint64_t after_serial)
{
	vec_for_each(job, &scraper->jobs) {
		if (job->serial > after_serial && job->type != TYPE_CPU)
			return true;
	}
	return false;
}

/* Reads the replies that have come, and waits until @deadline for requests after @after_serial. */
static void take_replies(struct scraper *scraper, uint64_t after_serial, uint64_t deadline)
{
	while (scraper->sidecar.pid) {
		struct pollfd ready = { scraper->sidecar.socket, POLLIN, 0 };
		uint64_t now = now_ns();
		bool waits = now < deadline && awaits_any(scraper, after_serial);

		if (poll(&ready, 1, waits ? (int)((deadline - now) / NS_PER_MS) + 1 : 0) <= 0)
			return;
		take_reply(scraper);
	}
}

static bool is_replaced(struct scraper *scraper, enum profile_type type, const packed_pairs *labels)
{
	const char *url = packed_get(labels, PROFILE_LABEL_ENDPOINT);
	struct scrape_job *job = url ? find_job(scraper, type, url) : NULL;

	if (!job)
		return false;
	job->sampled_instead |= job->problem.text[0] != '\0';
	return !job->sampled_instead && !job->only_baseline;
}

/* Keeps either samples or scraped results. The first result after a failure overlaps samples. */
static void choose_between(struct scraper *scraper, struct interval *interval)
{
	for (; interval; interval = interval->next) {
		vec_for_each(set, &interval->label_sets)
			(*set)->replaced = is_replaced(scraper, interval->type, &(*set)->packed);
	}
	vec_for_each(job, &scraper->jobs) {
		if (job->sampled_instead && job->result_size) {
			job->result_size = 0;
			job->sampled_instead = false;
		}
	}
}

/* An endpoint with a late result is not asked again yet, so that no gauge is counted twice. */
void scraper_run(struct scraper *scraper, struct interval *interval)
{
	uint64_t before = scraper->last_serial;

	scraper->next_cut = interval->start_ns + 2 * interval->duration_ns;
	take_replies(scraper, before, 0);
	update_jobs(scraper, interval);
	vec_for_each(job, &scraper->jobs) {
		if (job->serial && now_ns() > job->deadline)
			give_up(job, "reading its reply took too much time or memory");
		if (job->wanted && !job->serial && !job->result_size)
			ask(scraper, job);
	}
	take_replies(scraper, before, now_ns() + MIN(REPLY_WAIT_NS, interval->duration_ns / 3));
	choose_between(scraper, interval);
}

/* Appends the labels that the program set on @sample. Past the cap, only its span's ids stay. */
static void add_request_labels(struct scrape_job *job, char **text, const Pprof__Sample *sample,
			       packed_pairs *labels)
{
	struct request_labels request = { 0 };
	packed_pairs given = { 0 }, series = { 0 };

	for (size_t i = 0; i < sample->n_label; i++)
		packed_add(&given, text[sample->label[i]->key], text[sample->label[i]->str]);
	request_begin(&request, &job->labels);
	request_add_packed(&request, reader_of(given.at, given.len));
	request_append_series(&request, &series);
	if (!series.len ||
	    series_admit_scraped(&job->series, &series, REQUEST_SERIES_MAX, now_ns())) {
		vec_append(labels, series.at, series.len);
	} else if (!job->warned_of_series) {
		log_warning(
			"%s has over %d sets of request labels, so some samples lose theirs (give those fewer values)",
			job->url, REQUEST_SERIES_MAX);
		job->warned_of_series = true;
	}
	vec_append(labels, request.ids.at, request.ids.len);
	request_free(&request);
	vec_free(&series);
	vec_free(&given);
}

static void set_labels(struct scrape_job *job, const Pprof__Sample *sample, struct import *import,
		       packed_pairs *texts)
{
	pair_list labels = { 0 };

	texts->len = import->labels.len = 0;
	vec_append(texts, job->labels.at, job->labels.len);
	add_request_labels(job, import->from->string_table, sample, texts);
	pairs_unpack(&labels, texts);
	pairs_set(&labels, PROFILE_LABEL_SOURCE, "scrape");
	if (job->type == TYPE_HEAP)
		pairs_set(&labels, PROFILE_LABEL_HEAP, "go");
	if (job->type != TYPE_CPU)
		pairs_set(&labels, PROFILE_LABEL_TYPE, profile_types[job->type].series);
	vec_for_each(label, &labels)
		import_set_label(import, label->name, label->value);
	vec_free(&labels);
}

/*
 * Go profiles for whole seconds, one profile at a time, so there are gaps between scrapes. @scale
 * stretches the measured time to cover the gap.
 */
static void add_cpu_sample(struct import *import, const int64_t *measured, double scale)
{
	double time = MIN((double)measured[1] * scale, (double)(INT64_MAX / 2));

	import_add(import, (int64_t[]){ measured[0], (int64_t)MAX(time, 0) });
}

static void add_labelled(struct scrape_job *job, const Pprof__Profile *message,
			 struct profile *profile)
{
	uint64_t now = now_ns();
	double scale = (double)(now - job->asked_at) / (double)MAX(job->covered_ns, 1);
	packed_pairs texts = { 0 };
	struct import import;

	series_expire(&job->series, now - MIN(now, REQUEST_SERIES_NS));
	import_init(&import, profile, message);
	for (size_t i = 0; i < message->n_sample; i++) {
		const Pprof__Sample *sample = message->sample[i];

		if (!i || sample->n_label || message->sample[i - 1]->n_label)
			set_labels(job, sample, &import, &texts);
		import_stack(&import, sample);
		if (job->type == TYPE_CPU)
			add_cpu_sample(&import, sample->value, scale);
		else
			import_add(&import, sample->value);
	}
	if (job->type == TYPE_CPU && message->n_sample)
		profile_add_comment(
			profile, "scraped CPU time is scaled up to cover the gaps between scrapes");
	import_uninit(&import);
	vec_free(&texts);
}

static void add_result(struct scrape_job *job, struct profile *profile)
{
	const Pprof__Profile *message = NULL;
	struct arena arena = { 0 };
	byte_vec bytes = { 0 };
	struct error ignored;

	if (!bytes_read_at(&bytes, job->file, job->totals_size, job->result_size))
		message = pprof_decode(&bytes, &arena, &ignored);
	if (message && profile_has_columns(message, job->type))
		add_labelled(job, message, profile);
	else
		give_up(job, SCRAPE_PROGRAM " gave a broken result (install matching versions)");
	job->result_size = 0;
	arena_free(&arena);
	vec_free(&bytes);
}

void scraper_add_results(struct scraper *scraper, enum profile_type type, struct profile *profile)
{
	vec_for_each(job, &scraper->jobs) {
		if (job->type != type || !job->result_size)
			continue;
		add_result(job, profile);
		if (type == TYPE_CPU)
			ask(scraper, job);
	}
}

json_t *scraper_status(const struct scraper *scraper)
{
	json_t *list = json_array();

	vec_for_each(job, &scraper->jobs)
		json_array_append_new(list, json_pack("{so ss so}", "url", text_json(job->url),
						      "type", profile_types[job->type].name,
						      "error", text_json(job->problem.text)));
	return list;
}
