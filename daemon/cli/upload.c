// SPDX-License-Identifier: Apache-2.0
/* pyroprof upload: sends stored profiles to sinks, and journals what each has received. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/settings.h"
#include "pprof/pprof.h"
#include "report/inputs.h"
#include "report/journal.h"
#include "sink/sink.h"

#define DEFAULT_WINDOW "50m" /* Pyroscope takes nothing older than an hour */
#define DEFAULT_RETRY_FOR_NS (30 * NS_PER_SEC)
#define REFUSALS_SHOWN 5

struct upload {
	struct config_source source;
	const char *only_sink;
	bool again;
	uint64_t window_ns, retry_for_ns;
	struct inputs inputs;

	/* --shift-time moves a time to @now - (@last - time) * @squeeze. */
	uint64_t now, last;
	double squeeze;
};

/* The upload to one sink. */
struct sink_upload {
	const struct upload *upload;
	const struct sink_config *config;
	struct sink *sink;
	struct journal journal;
	size_t sent, known, failed, refusals, warnings;
};

/* clang-format off */
#define OWNER struct upload
static const struct option_row options[] = {
	{ "sink", 0, "NAME", "only this sink of the config", SETS(only_sink, TEXT) },
	{ "label", 0, "NAME=VALUE", "add or replace a label; may be repeated",
	  SETTING("sinks.labels") },
	{ "since", 0, "WHEN", "only profiles from then on, as for pyroprof report",
	  SETS(inputs.range.since, MOMENT) },
	{ "until", 0, "WHEN", "only profiles up to then", SETS(inputs.range.until, MOMENT) },
	{ "shift-time", 0, "SPAN", "move the profiles so that the last ends now, and squeeze them "
	  "into SPAN if they cover more (default: " DEFAULT_WINDOW ")",
	  SETS(window_ns, DURATION), .implied = DEFAULT_WINDOW },
	{ "retry-for", 0, "TIME", "how long to wait for a server that is down (default: 30s)",
	  SETS(retry_for_ns, DURATION) },
	{ "again", 0, NULL, "forget what was sent before", SETS(again, FLAG) },
	{ 0 },
};
/* clang-format on */

static const struct usage usage = {
	.command = "pyroprof upload",
	.synopsis = "[OPTION...] FILE|DIR...",
	.about =
		"Sends pprof files, with their labels, to the sinks that the flags name, or else to\n"
		"the config's servers. Run it again to resume: nothing is sent twice.\n",
	.epilogue =
		"Example: pyroprof upload --pyroscope http://localhost:4040 --shift-time carried/\n",
	.tables = { sink_options, options, state_options },
};

static bool is_wanted(const struct upload *upload, const Pprof__Profile *message)
{
	return time_range_overlaps(upload->inputs.range, message->time_nanos,
				   message->duration_nanos);
}

static void plan_shift(struct upload *upload)
{
	uint64_t first = UINT64_MAX;

	vec_for_each(input, &upload->inputs.files) {
		struct arena arena = { 0 };
		struct error ignored;
		const Pprof__Profile *message = pprof_read(input->path, &arena, &ignored);

		if (message && message->time_nanos && is_wanted(upload, message)) {
			uint64_t start = message->time_nanos;

			first = MIN(first, start);
			upload->last = MAX(upload->last, start + message->duration_nanos);
		}
		arena_free(&arena);
	}
	if (!upload->last)
		return;
	upload->now = clock_ns(CLOCK_REALTIME);
	upload->squeeze = MIN((double)upload->window_ns / (double)MAX(upload->last - first, 1), 1);
	log_info("the profiles move by %.1f hours, to end now",
		 ((double)upload->now - (double)upload->last) / 3600e9);
	if (upload->squeeze < 1)
		log_info(
			"they cover %.1f hours, and are squeezed into %.0f minutes with their values unchanged",
			(double)(upload->last - first) / 3600e9, (double)upload->window_ns / 60e9);
}

static void shift(const struct upload *upload, Pprof__Profile *message)
{
	uint64_t before = upload->last - MIN((uint64_t)message->time_nanos, upload->last);

	if (upload->last && message->time_nanos)
		message->time_nanos =
			(int64_t)(upload->now - (uint64_t)((double)before * upload->squeeze));
}

static void log_refusal(struct sink_upload *transfer, const char *path, const char *reason)
{
	bool old = strstr(reason, "ingestion window") && !transfer->upload->window_ns;

	if (transfer->refusals++ < REFUSALS_SHOWN)
		log_error("sink %s refused %s: %s%s", transfer->config->name, path, reason,
			  old ? " (pass --shift-time)" : "");
}

/* The upload of one profile to one sink. */
struct profile_upload {
	const struct batch *batch;
	const char *path;
	uint64_t key;
	range_set done;
	bool refused;
};

static int note_receipt(struct sink_upload *transfer, struct profile_upload *profile,
			const struct receipt *receipt, struct error *error)
{
	ranges_add(&profile->done, receipt->offsets);
	if (receipt->refused && !profile->refused)
		log_refusal(transfer, profile->path, receipt->reason.text);
	else if (!receipt->refused && receipt->reason.text[0] &&
		 transfer->warnings++ < REFUSALS_SHOWN)
		log_warning("sink %s: %s", transfer->config->name, receipt->reason.text);
	profile->refused |= receipt->refused;
	return receipt->refused
		       ? 0
		       : journal_add(&transfer->journal, profile->key, receipt->offsets, error);
}

/* Signals are blocked until the replies are in, so that every delivery gets into the journal. */
static int step_and_note(struct sink_upload *transfer, struct profile_upload *profile,
			 struct send_step *step, struct error *error)
{
	sigset_t stops, before;
	int result = 0;

	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &stops, &before);
	*step = sink_step(transfer->sink, profile->batch, &profile->done);
	vec_for_each(receipt, &step->receipts)
		result |= note_receipt(transfer, profile, receipt, error);
	vec_free(&step->receipts);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}

/* Retries until a step needs no wait. Fails if the whole upload should stop. */
static int send_slice(struct sink_upload *transfer, struct profile_upload *profile,
		      struct error *error)
{
	uint64_t deadline = now_ns() + transfer->upload->retry_for_ns;
	struct send_step step;

	for (bool warned = false;; warned = true) {
		if (step_and_note(transfer, profile, &step, error))
			return -1;
		if (!step.wait_ns)
			return 0;
		if (step.needs_operator || (step.unreachable && now_ns() + step.wait_ns > deadline))
			return fail(error, "sink %s: %s; run the same command again to resume",
				    transfer->config->name, step.reason.text);
		if (!warned)
			log_warning("sink %s: %s; trying again", transfer->config->name,
				    step.reason.text);
		nanosleep(&(struct timespec){ (time_t)(step.wait_ns / NS_PER_SEC),
					      (long)(step.wait_ns % NS_PER_SEC) },
			  NULL);
	}
}

static int send_batch(struct sink_upload *transfer, const struct batch *batch, uint64_t key,
		      const char *path, struct error *error)
{
	const range_set *delivered = journal_delivered(&transfer->journal, key);
	struct profile_upload profile = { .batch = batch, .path = path, .key = key };
	bool is_known = batch_is_done(batch, delivered);
	int result = 0;

	vec_append(&profile.done, delivered->at, delivered->len);
	while (!result && !batch_is_done(batch, &profile.done))
		result = send_slice(transfer, &profile, error);
	if (!result)
		++*(profile.refused ? &transfer->failed
		    : is_known	    ? &transfer->known
				    : &transfer->sent);
	vec_free(&profile.done);
	return result;
}

static int send_file(struct sink_upload *transfer, const struct input *input, struct error *error)
{
	struct arena arena = { 0 };
	Pprof__Profile *message = pprof_read(input->path, &arena, error);
	int result = 0;

	if (message && is_wanted(transfer->upload, message)) {
		uint64_t key = journal_key(message);
		struct batch *batch;

		shift(transfer->upload, message);
		batch = batch_import(message, !transfer->upload->last);
		arena_free(&arena);
		result = send_batch(transfer, batch, key, input->path, error);
		batch_release(batch);
	} else if (!message && !input_vanished(input)) {
		log_error("%s", error->text);
		transfer->failed++;
	}
	arena_free(&arena);
	return result;
}

static int send_all(const struct upload *upload, const struct config *config,
		    const struct sink_config *sink)
{
	static const bool never;
	struct sink_upload transfer = { .upload = upload, .config = sink, .journal.fd = -1 };
	size_t count = upload->inputs.files.len;
	struct error error;
	int result =
		sink_check(sink, &error) || journal_open(&transfer.journal, config->state_directory,
							 sink, upload->again, &error);

	transfer.sink = sink_new(sink, &never);
	for (size_t i = 0; i < count && !result; i++) {
		log_progress("sink %s: %zu of %zu", sink->name, i, count);
		result = send_file(&transfer, &upload->inputs.files.at[i], &error);
	}
	sink_free(transfer.sink);
	journal_close(&transfer.journal);
	result = exit_status(result, &error);
	log_info("sink %s: %zu profiles sent, %zu sent before, %zu refused or unreadable",
		 sink->name, transfer.sent, transfer.known, transfer.failed);
	return result || transfer.failed;
}

static bool is_chosen(const struct upload *upload, const struct sink_config *sink)
{
	if (upload->only_sink)
		return !strcmp(sink->name, upload->only_sink);
	return !sink->kind->is_local || sink->named_by_upload;
}

static int refuse_sinks(const struct upload *upload, const struct config *config)
{
	char list[CHOICES_TEXT_SIZE];
	text_list names = { 0 };

	vec_for_each(sink, &config->sinks)
		vec_push(&names, (*sink)->name);
	vec_push(&names, NULL);
	choices_list(names.at, list);
	vec_free(&names);
	if (upload->only_sink)
		return usage_error(&usage, "no sink is called %s; %s%s", upload->only_sink,
				   config->sinks.len ? "give "
						     : "give the daemon's -c or sink flags",
				   config->sinks.len ? list : "");
	if (config->sinks.len)
		return usage_error(
			&usage,
			"the config has no server; to copy to a sink on this host, give --sink with %s",
			list);
	return usage_error(&usage, "say where to with --pyroscope, --otlp, --dir or -c");
}

static int run(struct upload *upload, const struct config *config, char **paths)
{
	int status = EXIT_SUCCESS;
	struct error error;
	bool any = false;

	vec_for_each(sink, &config->sinks)
		any |= is_chosen(upload, *sink);
	if (!any)
		return refuse_sinks(upload, config);
	for (; *paths; paths++) {
		uint64_t span;

		/* To go on would send the other files with the default span, which cannot be
		 * undone. */
		if (upload->window_ns && access(*paths, F_OK) &&
		    !parse_duration("", *paths, (struct range){ 1, DURATION_MAX_NS }, &span,
				    &error))
			return usage_error(&usage,
					   "there is no file %s; for a span, write --shift-time=%s",
					   *paths, *paths);
		if (inputs_add(&upload->inputs, *paths, &error))
			return exit_status(-1, &error);
	}
	if (upload->window_ns)
		plan_shift(upload);
	vec_for_each(sink, &config->sinks) {
		if (is_chosen(upload, *sink))
			status |= send_all(upload, config, *sink);
	}
	return status;
}

int upload_main(int argc, char **argv)
{
	struct upload upload = { .source.scope = CONFIG_FOR_UPLOAD,
				 .retry_for_ns = DEFAULT_RETRY_FOR_NS };
	int status = options_parse(&usage, &upload, argc, argv);
	struct config *config = NULL;

	sinks_prepare();
	if (status == PROCEED && optind == argc)
		status = usage_error(&usage, "name at least one pprof file or directory");
	if (status == PROCEED)
		config = settings_load(&upload.source, &status);
	if (config)
		status = run(&upload, config, argv + optind);
	config_release(config);
	inputs_free(&upload.inputs);
	vec_free(&upload.source.overrides);
	return status;
}
