// SPDX-License-Identifier: Apache-2.0
#include "pprof/decoder.h"

#include "base/reader.h"

#define SAMPLE_FIELD 2
#define MAPPING_FIELD 3
#define FUNCTION_FIELD 5 /* locations come between */
#define SCRATCH_KEPT_MAX (48 * KIB) /* less than an arena's block */
#define TABLE_ENTRY_COST (4 * sizeof(struct table_slot))

static void *budget_alloc(void *data, size_t size)
{
	struct budget *budget = data;

	budget->used += MIN(size, DECODED_MAX) + sizeof(uint64_t);
	return budget->used > DECODED_MAX ? NULL : arena_alloc(budget->arena, size);
}

/* The arena frees everything at once. */
static void budget_free(void *data, void *memory)
{
	(void)data;
	(void)memory;
}

static void *unpack(struct decoder *decoder, struct budget *budget,
		    const ProtobufCMessageDescriptor *descriptor, const void *bytes, size_t size)
{
	ProtobufCAllocator allocator = { budget_alloc, budget_free, budget };
	void *message = protobuf_c_message_unpack(descriptor, &allocator, size, bytes);

	decoder->failed |= !message;
	decoder->over_budget |= budget->used > DECODED_MAX;
	return message;
}

static void *keep(struct decoder *decoder, const void *bytes, size_t size)
{
	decoder->kept.used += size + sizeof(uint64_t);
	return arena_copy(decoder->kept.arena, bytes, size);
}

/* Returns the one kept copy of @bytes, or NULL if there are none. */
static void *share(struct decoder *decoder, struct table *table, const void *bytes, size_t size)
{
	void *copy = size ? table_get(table, bytes, size) : NULL;

	if (size && !copy) {
		copy = keep(decoder, bytes, size);
		table_put(table, copy, size, copy);
		decoder->kept.used += TABLE_ENTRY_COST;
	}
	return copy;
}

static Pprof__Label *share_label(struct decoder *decoder, ProtobufCBinaryData packed)
{
	const void *bytes = packed.len ? packed.data : (const void *)"";
	Pprof__Label *label = table_get(&decoder->labels, bytes, packed.len);

	if (label)
		return label;
	label = unpack(decoder, &decoder->kept, &pprof__label__descriptor, bytes, packed.len);
	if (label)
		table_put(&decoder->labels, keep(decoder, bytes, packed.len), packed.len, label);
	decoder->kept.used += TABLE_ENTRY_COST;
	return label;
}

static void add_sample(struct decoder *decoder, const Pprof__SampleToRead *from)
{
	Pprof__Sample sample = PPROF__SAMPLE__INIT;

	decoder->list.len = 0;
	for (size_t i = 0; i < from->n_label && !decoder->failed; i++)
		vec_push(&decoder->list, share_label(decoder, from->label[i]));
	sample.n_label = decoder->list.len;
	sample.label = share(decoder, &decoder->label_lists, decoder->list.at,
			     decoder->list.len * sizeof(void *));
	sample.n_location_id = decoder->without_stacks ? 0 : from->n_location_id;
	sample.location_id = share(decoder, &decoder->stacks, from->location_id,
				   sample.n_location_id * sizeof(uint64_t));
	sample.n_value = from->n_value;
	sample.value = keep(decoder, from->value, from->n_value * sizeof(int64_t));
	vec_push(&decoder->samples, keep(decoder, &sample, sizeof(sample)));
	decoder->kept.used += 3 * sizeof(void *); /* in the vector, and in its final copy */
	decoder->over_budget |= decoder->kept.used > DECODED_MAX;
	decoder->failed |= decoder->over_budget;
}

static void take_sample(struct decoder *decoder, const uint8_t *bytes, size_t size)
{
	struct budget scratch = { &decoder->scratch, decoder->kept.used };
	size_t before = scratch.used;
	const Pprof__SampleToRead *sample =
		unpack(decoder, &scratch, &pprof__sample_to_read__descriptor, bytes, size);

	/* What is kept of the sample may take as much again. */
	decoder->over_budget |= 2 * scratch.used - before > DECODED_MAX;
	decoder->failed |= decoder->over_budget;
	if (!decoder->failed)
		add_sample(decoder, sample);
	decoder->scratch_used += scratch.used - before;
	if (decoder->scratch_used > SCRATCH_KEPT_MAX) {
		arena_free(&decoder->scratch);
		decoder->scratch_used = 0;
	}
}

/* Reads past a field's length, or its value if that is a varint. Returns the bytes still to skip.
 */
static uint64_t read_size(struct reader *reader, uint64_t tag)
{
	switch (tag & 7) {
	case PROTOBUF_C_WIRE_TYPE_VARINT:
		reader_varint(reader, 64);
		return 0;
	case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
		return reader_varint(reader, 64);
	case PROTOBUF_C_WIRE_TYPE_64BIT:
		return sizeof(uint64_t);
	case PROTOBUF_C_WIRE_TYPE_32BIT:
		return sizeof(uint32_t);
	default:
		return 0; /* protobuf-c refuses such a field */
	}
}

size_t decoder_feed(struct decoder *decoder, const uint8_t *bytes, size_t size)
{
	struct reader reader = reader_of(bytes, size);
	size_t taken = 0;

	while (taken < size && !decoder->failed) {
		uint64_t tag = reader_varint(&reader, 64), length = read_size(&reader, tag);
		const uint8_t *value = reader_take(&reader, length);

		if (!value)
			return taken;
		if (tag == (SAMPLE_FIELD << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED))
			take_sample(decoder, value, length);
		else if (!decoder->without_stacks || tag >> 3 < MAPPING_FIELD ||
			 tag >> 3 > FUNCTION_FIELD)
			vec_append(&decoder->others, bytes + taken, size - reader.left - taken);
		taken = size - reader.left;
	}
	return size;
}

Pprof__Profile *decoder_finish(struct decoder *decoder)
{
	Pprof__Profile *message = NULL;

	table_free(&decoder->stacks);
	table_free(&decoder->labels);
	table_free(&decoder->label_lists);
	arena_free(&decoder->scratch);
	if (!decoder->failed)
		message = unpack(decoder, &decoder->kept, &pprof__profile__descriptor,
				 decoder->others.at, decoder->others.len);
	if (message) {
		message->n_sample = decoder->samples.len;
		message->sample =
			keep(decoder, decoder->samples.at, decoder->samples.len * sizeof(void *));
	}
	vec_free(&decoder->others);
	vec_free(&decoder->list);
	vec_free(&decoder->samples);
	return message;
}
