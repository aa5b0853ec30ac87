// SPDX-License-Identifier: Apache-2.0
/* What a reply means for its request: 429, 413, Retry-After, and known error messages. */
#include <ctype.h>
#include <curl/curl.h>
#include <limits.h>
#include <stdio.h>

#include "base/text.h"
#include "sink/http.h"

#define REASON_MAX 360
#define HIDDEN "[hidden]"
#define LABEL_LIMIT " label names; limit "
#define CLIENT_CLOSED 499 /* Pyroscope's own call to its storage was cancelled */

enum send_status http_status_in(const char *message)
{
	static const struct {
		const char *words;
		enum send_status status;
	} known[] = {
		{ "exceeds the size limit", SEND_TOO_LARGE },
		{ "exceeds the samples count limit", SEND_TOO_LARGE },
		{ "decompressed size exceeds", SEND_TOO_LARGE },
		{ "payload size exceeds limit", SEND_TOO_LARGE },
		{ "body too large", SEND_TOO_LARGE },
		{ "larger than max", SEND_TOO_LARGE },
		{ "larger than configured max", SEND_TOO_LARGE },
		{ "push rate limit", SEND_THROTTLED }, /* Pyroscope before 2.2 gives 422 or 500 */
		/* 429s that no smaller request avoids. Only the last affects all services. */
		{ "active series limit", SEND_REFUSED },
		{ "reached for usage group", SEND_REFUSED },
		{ "next reset at", SEND_UNAVAILABLE },
		{ "outside of ingestion window", SEND_EXPIRED },
		{ LABEL_LIMIT, SEND_TOO_MANY_LABELS },
		/* Pyroscope gives 422 or 500 while its storage is down. */
		{ "service is unavailable", SEND_UNAVAILABLE },
		{ "code = DeadlineExceeded", SEND_UNAVAILABLE },
		{ "context deadline exceeded", SEND_UNAVAILABLE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (strstr(message, known[i].words))
			return known[i].status;
	}
	return SEND_OK;
}

/* The message ends in "has 33 label names; limit 30". */
size_t http_excess_labels(const char *message)
{
	const char *words = strstr(message, LABEL_LIMIT), *number = words;
	size_t count, limit;

	if (!words)
		return 0;
	while (number > message && strchr(DIGITS, number[-1]))
		number--;
	count = strtoul(number, NULL, 10);
	limit = strtoul(words + strlen(LABEL_LIMIT), NULL, 10);
	return count > limit ? count - limit : 0;
}

static uint64_t read_retry_after(const char *text)
{
	char *end;
	long long seconds = strtoll(text, &end, 10);

	if (*end)
		seconds = curl_getdate(text, NULL) - time(NULL);
	return seconds > 0 ? MIN(seconds, INT_MAX) * NS_PER_SEC : 0;
}

static enum send_status send_status_of(long status, const char *message, const char **remedy)
{
	if (status == 401 || status == 403 || status == 407)
		*remedy = " (check the credentials and the tenant)";
	else if (status == 404 || status == 405 || status == 415 || status == 501)
		*remedy = " (check the URL, and that the server takes profiles)";
	else if (status < 300)
		*remedy = " with a web page (check the URL)";
	else if (status < 400)
		*remedy = " (redirects are not followed: give the final URL)";
	if (**remedy)
		return SEND_MISCONFIGURED;
	if (status == 413)
		return SEND_TOO_LARGE;
	if (http_status_in(message) || status == 429)
		return http_status_in(message) ?: SEND_THROTTLED;
	/* /ingest gives 422 for bad profiles and for its own faults alike. */
	if (status == 422 || status == 500)
		return strstr(message, "invalid_argument") ? SEND_REFUSED : SEND_SERVER_ERROR;
	return status == 408 || status == CLIENT_CLOSED || status > 500 ? SEND_UNAVAILABLE
									: SEND_REFUSED;
}

static size_t secret_at(const struct http_reply *reply, const char *text)
{
	size_t longest = 0;

	vec_for_each(secret, &reply->secrets) {
		if (starts_with(text, *secret))
			longest = MAX(longest, strlen(*secret));
	}
	return longest;
}

void http_explain(const struct http_reply *reply, const char *lead, const char *message,
		  struct send_result *result)
{
	char raw[REASON_MAX + sizeof(HIDDEN)], text[REASON_MAX];
	size_t used = 0;

	while (*message && used < REASON_MAX) {
		size_t secret = secret_at(reply, message);

		if (secret)
			used = stpcpy(raw + used, HIDDEN) - raw;
		else if (!isspace((uint8_t)*message))
			raw[used++] = *message;
		else if (used && message[1] && !isspace((uint8_t)message[1]))
			raw[used++] = ' ';
		message += secret ?: 1;
	}
	raw[used] = '\0';
	text_printable(text, sizeof(text), raw);
	fail(&result->reason, "%s%s%s", lead, *text ? ": " : "", text);
}

void http_classify(const struct http_reply *reply, const char *message, struct send_result *result)
{
	bool page = starts_with(reply->type, "text/html") && reply->body.len;
	const char *remedy = "";
	char lead[96];

	if (reply->status < 300 && !page)
		return;
	result->status = send_status_of(reply->status, message, &remedy);
	result->excess_labels = http_excess_labels(message);
	result->retry_after_ns = read_retry_after(reply->retry_after);
	snprintf(lead, sizeof(lead), "HTTP %ld%s", reply->status, remedy);
	http_explain(reply, lead, reply->status < 400 ? "" : message, result);
}
