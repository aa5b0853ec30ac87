%% SPDX-License-Identifier: Apache-2.0
%% As shares.php. Erlang drops a caller whose last act is a call, so each function here has more to do.
-module(shares).
-export([main/1, spin/1]).

clock() -> element(1, statistics(runtime)) / 1000.

%% The scheduler runs after so many calls, and the clock counts that too, so each call does much.
-define(MIX(Sum, N), (((((Sum) + N) rem 1009 + N) rem 1013 + N) rem 1019)).
count_to(0, Sum) -> Sum; count_to(N, Sum) -> count_to(N - 1, ?MIX(?MIX(Sum, N), N)). % counts

until(End, Work) ->
    case clock() < End of
        true -> Work(), until(End, Work);
        false -> ok
    end.

spin(Seconds) -> until(clock() + Seconds, fun() -> count_to(20000, 0) end), done.

sixty() -> {spin(0.12)}. % sixty
thirty() -> {spin(0.06)}. % thirty
ten() -> {spin(0.02)}. % ten

timed(Work) ->
    Before = clock(),
    Work(),
    clock() - Before.

rounds(Seconds, Spent) ->
    case lists:sum(Spent) < Seconds of
        true ->
            More = [timed(fun sixty/0), timed(fun thirty/0), timed(fun ten/0)],
            rounds(Seconds, lists:zipwith(fun erlang:'+'/2, Spent, More));
        false -> Spent
    end.

%% Erlang's own traceback folds a direct recursion, but its stack does not.
descend(1, Short) -> 1 + length([spin(Short)]);
descend(Depth, Short) -> 1 + descend(Depth - 1, Short).

%% One built-in function stores the stack pointer in the process, and the comparison does not.
digest(Bytes) -> byte_size(erlang:md5(Bytes)).
compare(One, Other) -> if One =:= Other -> same; true -> different end.

%% A frame's slots are unset at first, and these then hold the return addresses that leaf/1 left.
leaf(N) when N < 2 -> N;
leaf(N) -> leaf(N - 1) + leaf(N - 2).
wide(A, B, C, D, E) ->
    F = ((((A * B rem 7 + C) * D rem 11 + E) * A rem 13 + B) * C rem 17 + D) * E rem 19,
    count_to(0, F) + A + B + C + D + E.
alternate(0, Sum) -> Sum;
alternate(N, Sum) -> alternate(N - 1, (leaf(4) + wide(N, Sum, N + 1, Sum + 2, N + 3)) rem 1000).

a_name_that_is_too_long_for_its_text_to_be_stored_in_the_same_place_as_others(Short) ->
    {spin(Short)}.

compiled(Name) ->
    Source = ["-module(made).", "-export([run/1]).", "run(F) -> {" ++ Name ++ "(F)}.", Name ++ "(F) -> {F()}."],
    Forms = [element(2, erl_parse:parse_form(element(2, erl_scan:string(Text)))) || Text <- Source],
    {ok, made, Code} = compile:forms(Forms),
    Code.

spin_aaaa() -> {spin(0.03)}.
spin_bbbb() -> {spin(0.09)}.

%% Each version of the module takes the place of one that was purged.
reload(Versions) ->
    [begin
         code:purge(made),
         {module, made} = code:load_binary(made, "made", Code),
         code:purge(made),
         {made:run(Work)}
     end || {Code, Work} <- Versions].

for(Seconds, Work) -> until(clock() + Seconds, Work), done.

versions() ->
    [{compiled("in_aaaa"), fun spin_aaaa/0}, {compiled("in_aaaa"), fun spin_aaaa/0},
     {compiled("in_bbbb"), fun spin_bbbb/0}].

main(["reload"]) ->
    Versions = versions(),
    io:format("ready~n"),
    io:get_line(""),
    for(6, fun() -> reload(Versions) end),
    halt();
main([Argument]) ->
    Seconds = list_to_integer(Argument),
    Short = Seconds / 16,
    Versions = versions(),
    Bytes = binary:copy(<<"x">>, 20000),
    {One, Other} = {lists:seq(1, 20000), lists:seq(1, 19999) ++ [length(Versions)]},
    io:format("ready~n"),
    io:get_line(""),
    Spent = rounds(Seconds, [0, 0, 0]),
    descend(300, Short),
    for(Short, fun() -> [digest(Bytes) || _ <- lists:seq(1, 20)] end),
    for(Short, fun() -> [compare(One, Other) || _ <- lists:seq(1, 20)] end),
    for(3 * Short, fun() -> {alternate(5000, 0)} end),
    a_name_that_is_too_long_for_its_text_to_be_stored_in_the_same_place_as_others(Short),
    for(4 * Short, fun() -> reload(Versions) end),
    io:format("~f ~f ~f~n", Spent),
    halt().
