/* SPDX-License-Identifier: Apache-2.0 */
/* Draws a timeline in text: a chart of the total, and a row for each group. The main thread. */
#pragma once

#include "report/timeline_words.h"

/* Makes a table with as many buckets as standard output has room for. */
void chart_table(struct words *words, struct summary_table *table);

void chart_write(FILE *out, struct words *words, const struct summary_table *table);
