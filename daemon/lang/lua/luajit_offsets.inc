/* SPDX-License-Identifier: Apache-2.0 */
/* Made by tools/runtime-offsets. */
{ .object_type=9, .state_size=96, .state_global=16, .state_base=32, .state_stack=56,
  .state_limit=48, .state_native_frame=80, .global_activity=184, .global_running=376,
  .function_id=10, .function_code=32, .proto_size=104, .proto_code_count=12, .proto_constants=32,
  .proto_whole_size=56, .proto_source=64, .proto_first_line=72, .proto_line_count=76,
  .proto_lines=80, .proto_upvalues=88, .proto_locals=96, .string_length=20, .string_text=24, },
