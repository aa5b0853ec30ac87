// SPDX-License-Identifier: Apache-2.0
#include "sandbox/jobs/scrape.h"

#include <unistd.h>

#include "pprof/import.h"
#include "pprof/pprof.h"

/* Adds @from to @to: its counters times @sign, and its gauges unless @sign is negative. */
static struct profile *add(struct profile *to, enum profile_type type, const Pprof__Profile *from,
			   int sign)
{
	const struct type_info *info = &profile_types[type];
	struct import import;

	import_init(&import, to, from);
	for (size_t i = 0; i < from->n_sample; i++) {
		int64_t values[TYPE_COLUMNS_MAX];
		bool any = false;

		for (size_t column = 0; column < info->column_count; column++) {
			values[column] = MAX(from->sample[i]->value[column], 0) *
					 (info->columns[column].is_gauge ? sign >= 0 : sign);
			any |= values[column] != 0;
		}
		if (!any)
			continue;
		/* Go records a program's own labels only in these two types. */
		if (type == TYPE_CPU || type == TYPE_GOROUTINE)
			import_labels(&import, from->sample[i]);
		import_stack(&import, from->sample[i]);
		import_add(&import, values);
	}
	import_uninit(&import);
	return to;
}

static struct profile *change_as_given(enum profile_type type, const Pprof__Profile *now)
{
	return add(profile_new_of(type, 1), type, now, 1);
}

/*
 * While a process lives, no counter falls and no stack vanishes, unless Go reports the stack's
 * inlined calls differently. The first @present samples of @change are those in the new totals.
 */
static bool has_restarted(const Pprof__Profile *change, size_t present,
			  const Pprof__Profile *before)
{
	double vanished = 0, total = 0;

	for (size_t i = 0; i < change->n_sample; i++) {
		if (i >= present)
			vanished -= (double)change->sample[i]->value[0];
		else if (change->sample[i]->value[0] < 0)
			return true;
	}
	for (size_t i = 0; i < before->n_sample; i++)
		total += (double)before->sample[i]->value[0];
	return vanished > total / 2;
}

/* Without @before, only the gauges are known. After a restart, all of the totals are new. */
static struct profile *change_since(enum profile_type type, const Pprof__Profile *now,
				    const Pprof__Profile *before)
{
	struct profile *change = add(profile_new_of(type, 1), type, now, before != NULL), *result;
	size_t present = profile_message(change)->n_sample;

	if (!before)
		return change;
	add(change, type, before, -1);
	if (!has_restarted(profile_message(change), present, before))
		now = profile_message(change);
	result = change_as_given(type, now);
	profile_free(change);
	return result;
}

static const Pprof__Profile *decode(const byte_vec *bytes, enum profile_type type,
				    struct error *error)
{
	const Pprof__Profile *message = pprof_decode(bytes, xzalloc(sizeof(struct arena)), error);

	if (message && profile_has_columns(message, type))
		return message;
	fail(error, "its reply is no %s profile in pprof's format (check the path)",
	     profile_types[type].name);
	return NULL;
}

static const Pprof__Profile *decode_body(const struct scrape_job *job, struct error *error)
{
	byte_vec plain = { 0 };

	bytes_gunzip(&plain, job->body.at, job->body.len, SCRAPE_SIZE_MAX + 1);
	if (plain.len > SCRAPE_SIZE_MAX) {
		fail(error, SCRAPE_TOO_LARGE, SCRAPE_SIZE_MAX / MIB);
		return NULL;
	}
	return decode(plain.len ? &plain : &job->body, job->request->type, error);
}

int job_convert_scrape(void *state, struct error *error)
{
	struct scrape_job *job = state;
	const struct scrape_request *request = job->request;
	const Pprof__Profile *now = decode_body(job, error), *before = NULL;
	bool counts_up = request->type != TYPE_CPU && request->type != TYPE_GOROUTINE &&
			 !starts_with(basename(request->url), "delta_");
	byte_vec bytes = { 0 }, totals = { 0 };
	struct error ignored;

	if (!now) {
		job->sizes.totals = request->totals_size;
		return -1;
	}
	if (counts_up)
		bytes_pack(&bytes, &now->base);
	job->sizes.totals = bytes.len;
	if (counts_up && !bytes_read_at(&totals, job->file, 0, request->totals_size))
		before = decode(&totals, request->type, &ignored);
	now = profile_message(counts_up ? change_since(request->type, now, before)
					: change_as_given(request->type, now));
	bytes_pack(&bytes, &now->base);
	job->sizes.result = bytes.len - job->sizes.totals;
	if (pwrite(job->file, bytes.at, bytes.len, 0) == (ssize_t)bytes.len)
		return 0;
	job->sizes = (struct scrape_sizes){ 0 };
	return fail(error, "cannot write a scratch file (free space in /var/tmp, or set TMPDIR)");
}
