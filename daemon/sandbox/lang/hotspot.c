// SPDX-License-Identifier: Apache-2.0
/* Finds the variables through which a libjvm describes its own structures. */
#include "lang/hotspot/hotspot.h"
#include "sandbox/lang/walker_program.h"

void hotspot_inspect(struct walker_program *steps)
{
	static const char *const names[] = {
		"gHotSpotVMStructs",
		"gHotSpotVMStructEntryArrayStride",
		"gHotSpotVMStructEntryTypeNameOffset",
		"gHotSpotVMStructEntryFieldNameOffset",
		"gHotSpotVMStructEntryIsStaticOffset",
		"gHotSpotVMStructEntryOffsetOffset",
		"gHotSpotVMStructEntryAddressOffset",
		"gHotSpotVMTypes",
		"gHotSpotVMTypeEntryArrayStride",
		"gHotSpotVMTypeEntryTypeNameOffset",
		"gHotSpotVMTypeEntrySizeOffset",
		"_ZN12StubCodeDesc5_listE",
	};
	uint64_t addresses[ARRAY_SIZE(names)];

	_Static_assert(sizeof(addresses) == sizeof(struct hotspot_file), "a name for each member");
	if (!builder_function(steps->builder, "JNI_CreateJavaVM"))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		addresses[i] = elf_file_variable(steps->elf, names[i]);
	if (addresses[0])
		steps_set_offsets(steps, addresses, sizeof(addresses));
}
