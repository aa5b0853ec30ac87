/* SPDX-License-Identifier: Apache-2.0 */
/* Made by tools/runtime-offsets. */
{ .version=117, .g_m=48, .m_curg=192, .g_labels=360, },
{ .version=118, .g_m=48, .m_curg=192, .g_labels=360, },
{ .version=119, .g_m=48, .m_curg=192, .g_labels=360, },
{ .version=120, .g_m=48, .m_curg=192, .g_labels=360, },
{ .version=121, .g_m=48, .m_curg=192, .g_labels=344, },
{ .version=122, .g_m=48, .m_curg=192, .g_labels=344, },
{ .version=123, .g_m=48, .m_curg=192, .g_labels=352, },
{ .version=124, .g_m=48, .m_curg=192, .g_labels=352, },
{ .version=125, .g_m=48, .m_curg=184, .g_labels=344, },
{ .version=126, .g_m=48, .m_curg=184, .g_labels=352, },
