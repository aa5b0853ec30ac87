# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# The program itself lists its commands, and each command its options and their values.
_pyroprof() {
	local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices
	# What follows -- is another command. bash splits --option=value into three words.
	COMPREPLY=()
	[[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *' -- '* ]] || return 0
	[[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
	[[ $word != = ]] || word=
	case $COMP_CWORD,$previous in
	1,* | 2,help) choices="$("$1" --help | sed -n 's/^  \([a-z]*\) .*/\1/p') help version" ;;
	*) choices=$("$1" "${COMP_WORDS[1]}" --complete="$previous" 2>/dev/null) ;;
	esac
	# Until a dash is typed, files are offered and not options.
	[[ $choices != -* || $word == -* ]] || choices=
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _pyroprof pyroprof
