// SPDX-License-Identifier: Apache-2.0
#include "report/output.h"

#include <errno.h>

#include "base/atomic_file.h"
#include "pprof/pprof.h"
#include "pprof/value.h"
#include "report/view.h"

static int write_pprof(FILE *out, struct compact_profile profile, int64_t default_type,
		       struct error *error)
{
	byte_vec zipped = { 0 };
	bool fits;

	PPROF_SET(&profile.tables, default_sample_type, default_type);
	fits = compact_encode(&zipped, &profile) <= INT32_MAX;
	if (fits)
		fwrite(zipped.at, 1, zipped.len, out);
	vec_free(&zipped);
	return fits ? 0
		    : fail(error, "the profile is over protobuf's 2 GiB (cover a shorter time)");
}

static const struct format {
	const char *extension;
	int (*write)(FILE *out, struct view *view, struct error *error); /* NULL for pprof */
} formats[] = {
	{ ".pb.gz", NULL },	      { ".pprof", NULL },
	{ ".folded", folded_write },  { ".html", flamegraph_write },
	{ ".htm", flamegraph_write },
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

	return format && !format->write;
}

bool output_is_page(const char *path)
{
	struct error ignored;
	const struct format *format = path ? find_format(path, &ignored) : NULL;

	return format && format->write == flamegraph_write;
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
		int result = atomic_file_init(&output->atomic, path, &cause);

		output->atomic.leaves_nothing = true;
		if (!result && !atomic_file_try(&output->atomic, &cause))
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
	if (view->options->json)
		top_write_json(stdout, view);
	else
		top_write(stdout, view);
	if (fflush(stdout) || ferror(stdout))
		return fail(error, "cannot write the table to standard output: %s",
			    strerror(errno));
	return 0;
}

/* Writes to @out, or else a table to standard output. */
static int write_view(const struct output *output, FILE *out, struct profile *profile, int type,
		      const struct view_options *options, struct error *error)
{
	struct view view;
	int result;

	view_init(&view, profile_message(profile), type, options);
	warn_of_negatives(&view);
	result = out ? output->format->write(out, &view, error) : write_table(&view, error);
	view_uninit(&view);
	return result;
}

static int write_file(struct output *output, struct profile *profile, int type,
		      const struct view_options *options, struct error *error)
{
	const Pprof__Profile *tables = profile_tables(profile);
	struct atomic_file *atomic = &output->atomic;
	int64_t default_type = options->sample_type ? tables->sample_type[type]->type
						    : tables->default_sample_type;

	if (atomic_file_begin(atomic, error))
		return -1;
	if (output->format->write
		    ? write_view(output, atomic->stream, profile, type, options, error)
		    : write_pprof(atomic->stream, *profile_compact(profile), default_type, error))
		return -1;
	return atomic_file_commit(atomic, error);
}

int output_write(struct output *output, struct profile *profile, const struct view_options *view,
		 struct error *error)
{
	int type = value_find_type(profile_tables(profile), view->sample_type, error);
	struct error cause;

	if (type < 0)
		return -1;
	if (!output->path)
		return write_view(output, NULL, profile, type, view, error);
	if (write_file(output, profile, type, view, &cause))
		return fail(error, "cannot write %s: %s", output->path, cause.text);
	return 0;
}

void output_close(struct output *output)
{
	if (!output)
		return;
	atomic_file_uninit(&output->atomic);
	free(output->path);
	free(output);
}
