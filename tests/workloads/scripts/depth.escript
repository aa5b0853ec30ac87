%% SPDX-License-Identifier: Apache-2.0
%%! +S 1 +sbwt none +sbwtdcpu none +sbwtdio none
%% Times a comparison under 28 calls. The walker copies a stack only while C code runs. The loop
%% allocates nothing, since the cost of that varies.

clock() ->
    Files = filelib:wildcard("/proc/self/task/*/schedstat"),
    lists:sum([element(1, string:to_integer(element(2, file:read_file(F)))) || F <- Files]) / 1.0e6.

compare(0, _, _) -> ok;
compare(Count, One, Other) when One =:= Other -> compare(Count - 1, One, Other).

time(Bytes) ->
    Copy = binary:copy(Bytes),
    Start = clock(),
    compare(20000, Bytes, Copy),
    io:format("took ~f~n", [clock() - Start]).

descend(0, Bytes) -> length([time(Bytes) || _ <- [1, 2, 3]]);
descend(Depth, Bytes) -> descend(Depth - 1, Bytes) + Depth + byte_size(Bytes).

main(_) ->
    timer:sleep(2000),
    descend(24, binary:copy(<<"x">>, 200000)).
