// SPDX-License-Identifier: Apache-2.0
#include "report/output.h"

#include <errno.h>

#include "base/atomic_file.h"
#include "pprof/pprof.h"
#include "pprof/value.h"
#include "report/view.h"

static int write_message(FILE *out, struct view *view, struct error *error)
{
	Pprof__Profile message = *view->message;
	byte_vec zipped = { 0 };
	bool fits;

	if (view->options->sample_type)
		PPROF_SET(&message, default_sample_type, message.sample_type[view->type]->type);
	fits = pprof_encode(&zipped, &message) <= INT32_MAX;
	if (fits)
		fwrite(zipped.at, 1, zipped.len, out);
	vec_free(&zipped);
	return fits ? 0
		    : fail(error, "the profile is over protobuf's 2 GiB (cover a shorter time)");
}

static const struct format {
	const char *extension;
	int (*write)(FILE *out, struct view *view, struct error *error);
	bool keeps_negatives;
} formats[] = {
	{ ".pb.gz", write_message, true },   { ".pprof", write_message, true },
	{ ".folded", folded_write, false },  { ".html", flamegraph_write, false },
	{ ".htm", flamegraph_write, false },
};

struct output {
	char *path; /* NULL for the table on standard output */
	const struct format *format;
	struct atomic_file atomic;
};

static bool has_extension(const char *path, const char *extension)
{
	size_t length = strlen(path), wanted = strlen(extension);

	return length >= wanted && !strcasecmp(path + length - wanted, extension);
}

static const struct format *find_format(const char *path, struct error *error)
{
	char known[128] = "";
	size_t used = 0;

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (has_extension(path, formats[i].extension))
			return &formats[i];
		used += snprintf(known + used, sizeof(known) - used, "%s%s", i ? ", " : "",
				 formats[i].extension);
	}
	fail(error, "cannot tell the format of '%s': end its name in one of %s", path, known);
	return NULL;
}

int output_check_name(const char *path, struct error *error)
{
	return !path || find_format(path, error) ? 0 : -1;
}

bool output_is_pprof(const char *path)
{
	struct error ignored;
	const struct format *format = path ? find_format(path, &ignored) : NULL;

	return format && format->write == write_message;
}

struct output *output_open(const char *path, struct error *error)
{
	struct output *output = xzalloc(sizeof(*output));
	struct error cause;

	if (!path)
		return output;
	output->path = xasprintf("%s", path);
	output->format = find_format(path, error);
	if (output->format) {
		if (!atomic_file_init(&output->atomic, path, &cause) &&
		    !atomic_file_try(&output->atomic, &cause))
			return output;
		fail(error, "cannot write %s: %s", path, cause.text);
	}
	output_close(output);
	return NULL;
}

static void warn_of_negatives(struct view *view)
{
	size_t count = 0;

	for (size_t i = 0; i < view->message->n_sample; i++)
		count += view->message->sample[i]->value[view->type] < 0 &&
			 !view_base_value(view, view->message->sample[i], view->type);
	if (count)
		log_warning("stacks left out for a negative value: %zu (only .pb.gz keeps them)",
			    count);
}

static int write_table(struct view *view, struct error *error)
{
	top_write(stdout, view);
	if (fflush(stdout) || ferror(stdout))
		return fail(error, "cannot write the table to standard output: %s",
			    strerror(errno));
	return 0;
}

static int write_file(struct output *output, const byte_vec *lead, struct view *view,
		      struct error *error)
{
	struct atomic_file *atomic = &output->atomic;
	struct error cause;
	int result = atomic_file_begin(atomic, &cause);

	if (!result && lead->len)
		fwrite(lead->at, 1, lead->len, atomic->stream);
	if (result || output->format->write(atomic->stream, view, &cause) ||
	    atomic_file_commit(atomic, &cause))
		return fail(error, "cannot write %s: %s", output->path, cause.text);
	return 0;
}

int output_write(struct output *output, struct profile *profile, const struct view_options *view,
		 struct error *error)
{
	const Pprof__Profile *message = profile_message(profile);
	int type = value_find_type(message, view->sample_type, error), result;
	struct view shown;

	if (type < 0)
		return -1;
	view_init(&shown, message, type, view);
	if (!output->path || !output->format->keeps_negatives)
		warn_of_negatives(&shown);
	result = output->path ? write_file(output, profile_packed_samples(profile), &shown, error)
			      : write_table(&shown, error);
	view_uninit(&shown);
	return result;
}

void output_close(struct output *output)
{
	if (!output)
		return;
	atomic_file_uninit(&output->atomic);
	free(output->path);
	free(output);
}
