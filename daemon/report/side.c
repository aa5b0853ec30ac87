// SPDX-License-Identifier: Apache-2.0
#include "report/side.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "pprof/pprof.h"
#include "report/type_files.h"

#define COMMENTED_FILES_MAX 8 /* with more files, their comments would be too many to read */

/* Identifies a file, which two paths may both name. */
struct file_inode {
	uint64_t device, inode;
};

static void add_file_id(struct side *side, const struct input *input)
{
	struct file_inode *id = arena_alloc(&side->inputs.arena, sizeof(*id));
	struct stat status;

	if (stat(input->path, &status))
		return;
	*id = (struct file_inode){ status.st_dev, status.st_ino };
	table_put(&side->file_ids, id, sizeof(*id), id);
}

static bool has_file(const struct side *side, const struct input *input)
{
	struct stat status;

	return !stat(input->path, &status) &&
	       table_get(&side->file_ids, &(struct file_inode){ status.st_dev, status.st_ino },
			 sizeof(struct file_inode));
}

int side_find_files(struct side *side, enum profile_type type, struct error *error)
{
	side->inputs = (struct inputs){ .range = side->range, .left_out = ~TYPE_BIT(type) };
	vec_for_each(path, &side->paths) {
		if (inputs_add(&side->inputs, *path, error))
			return -1;
	}
	if (type_files_choose(&side->inputs, type, error))
		return -1;
	vec_for_each(input, &side->inputs.files)
		add_file_id(side, input);
	vec_for_each(input, &side->inputs.cpu_files)
		add_file_id(side, input);
	return 0;
}

/* The side with fewer files wins, so a file named by itself beats the directory that holds it. */
static bool wins_ties(const struct side *side, const struct side *other)
{
	int order = compare_u64(side->inputs.files.len + side->inputs.passed_over,
				other->inputs.files.len + other->inputs.passed_over);

	return order ? order < 0 : !side->is_base;
}

/* Adds the time of intervals with no event of the chosen type, which have only a CPU file. */
static void add_quiet_time(struct side *side, const struct side *other,
			   const struct other_side *shared_with)
{
	struct table stored = { 0 };

	vec_for_each(input, &side->inputs.files)
		table_put(&stored, &input->start_ns, sizeof(input->start_ns), input);
	vec_for_each(input, &side->inputs.cpu_files) {
		const struct time_parts parts =
			time_range_split(side->range, has_file(other, input) ? shared_with : NULL,
					 input->start_ns, input->duration_ns);

		if (!parts.count || table_get(&stored, &input->start_ns, sizeof(input->start_ns)))
			continue;
		merge_add_time(&side->merge, (int64_t)MIN(time_parts_length(&parts), INT64_MAX));
		coverage_extend(&side->merge.coverage, parts.at[0].since,
				parts.at[parts.count - 1].until);
	}
	table_free(&stored);
}

/* The time of all the side's profiles, whatever its range. */
static struct coverage available_time(const struct side *side)
{
	struct coverage all = side->inputs.stored;

	vec_for_each(input, &side->inputs.files) {
		struct arena arena = { 0 };
		struct error ignored;
		const Pprof__Profile *message =
			input->start_ns ? NULL : pprof_read_labels(input->path, &arena, &ignored);

		if (message) {
			const struct coverage file = coverage_of(message);

			coverage_extend(&all, file.start_ns, file.end_ns);
		}
		arena_free(&arena);
	}
	return all;
}

int side_explain_empty(const struct side *side, enum profile_type type, struct error *error)
{
	const char *flag = side->is_base ? "--base-" : "--";
	const struct coverage available = available_time(side);
	char time[COVERAGE_TEXT_SIZE];

	if (side->merge.left_to_other)
		return fail(
			error,
			"both sides fall in the same profile%s%s, which cannot be split (choose times or files that are further apart)",
			side->merge.left_to_other_time.start_ns ? ", of " : "",
			side->merge.left_to_other_time.start_ns
				? coverage_format(&side->merge.left_to_other_time, time)
				: "");
	if (!available.start_ns && !side->inputs.files.len)
		return fail(
			error,
			"%s has no %s profile (add the type to %s; if it is there, see the daemon's log)",
			side->paths.at[0], profile_types[type].name,
			type < TYPE_FIRST_EVENT ? "profile_types" : "events");
	return fail(error, "no %s%sprofile in %s%s is of that time (widen %ssince or %suntil%s%s)",
		    type == TYPE_CPU ? "" : profile_types[type].name, type == TYPE_CPU ? "" : " ",
		    side->paths.at[0], side->paths.len > 1 ? " or the rest" : "", flag, flag,
		    available.start_ns ? "; the profiles cover " : "",
		    available.start_ns ? coverage_format(&available, time) : "");
}

void side_explain_filter(const struct filter *filter)
{
	if (filter_has_functions(filter))
		log_warning(
			"no stack passes the filters (list the functions with --leaf --top 1000)");
	else
		log_warning("no sample has those labels (list them with --labels)");
	vec_for_each(label, &filter->labels) {
		if (!label->pattern && *label->value == '~')
			log_info(
				"the value %s is plain text (for a regex, leave out the =, as in %s%s)",
				label->value, label->key, label->value);
	}
}

static void explain_sum(const struct merge *merge)
{
	const Pprof__Profile *sum = profile_message(merge->profile);

	if (merge->periods_differ)
		log_info("the files' periods differ; the result has the shortest, %" PRId64 " %s",
			 sum->period, sum->string_table[sum->period_type->unit]);
}

int side_sum(struct side *side, const struct side *other, enum profile_type type, uint64_t now_ns,
	     struct error *error)
{
	const struct other_side shared_with = { other->range, now_ns, wins_ties(side, other) };
	struct merge *merge = &side->merge;

	merge->profile = profile_new();
	merge->range = side->range;
	merge->with_comments = side->inputs.files.len <= COMMENTED_FILES_MAX;
	vec_for_each(input, &side->inputs.files) {
		const struct merge_input file = { input->path, input->may_vanish,
						  has_file(other, input) ? &shared_with : NULL };

		if (merge_file(merge, &file, error) && !input_vanished(input))
			return -1;
	}
	if (!merge->files)
		return side_explain_empty(side, type, error);
	add_quiet_time(side, other, &shared_with);
	merge_finish(merge);
	explain_sum(merge);
	return 0;
}

void side_free(struct side *side)
{
	merge_free(&side->merge);
	table_free(&side->file_ids);
	inputs_free(&side->inputs);
	vec_free(&side->paths);
}
