// SPDX-License-Identifier: Apache-2.0
// Work for a C++ compiler.
#include <map>
#include <string>
#ifdef HEAVY
#include <regex>
#endif

int count(const std::string &text)
{
	std::map<std::string, int> seen;

#ifdef HEAVY
	seen[std::regex_replace(text, std::regex("[a-z]+"), "$&$&")]++;
#endif
	return seen[text]++;
}
