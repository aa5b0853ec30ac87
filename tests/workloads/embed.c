// SPDX-License-Identifier: Apache-2.0
/* Python, from its shared library. */
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv)
{
	return Py_BytesMain(argc, argv);
}
