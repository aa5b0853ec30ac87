%% SPDX-License-Identifier: Apache-2.0
%%! +S 1 +sbwt none +sbwtdcpu none +sbwtdio none
%% Times a built-in function under 28 calls. The walker copies a stack only while C code runs.

clock() ->
    Files = filelib:wildcard("/proc/self/task/*/schedstat"),
    lists:sum([element(1, string:to_integer(element(2, file:read_file(F)))) || F <- Files]) / 1.0e6.

time(Bytes) ->
    Start = clock(),
    [erlang:md5(Bytes) || _ <- lists:seq(1, 1500)],
    io:format("took ~f~n", [clock() - Start]).

descend(0, Bytes) -> length([time(Bytes) || _ <- [1, 2, 3]]);
descend(Depth, Bytes) -> descend(Depth - 1, Bytes) + Depth + byte_size(Bytes).

main(_) ->
    timer:sleep(2000),
    descend(24, binary:copy(<<"x">>, 20000)).
