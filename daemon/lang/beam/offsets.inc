/* SPDX-License-Identifier: Apache-2.0 */
/* Made by tools/runtime-offsets. */
{ .process_heap_top=80, .process_stack=88, .ranges_size=32, .ranges_count=8, .range_size=16,
  .header_lines=72, .function_module=16, .function_name=24, .function_arity=32, .function_code=40,
  .lines_entry_size=8, .lines_entries=16, .lines_functions=24, .atoms_segments=120,
  .atoms_in_segment=1024, .atom_length=24, .atom_text=32, },
