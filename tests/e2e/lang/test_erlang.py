# SPDX-License-Identifier: Apache-2.0
"""Erlang's frames, with the module."""

import pytest
import scripts
from languages import from_conda, record_service
from machines import ROOT
from scripts import came_by, names
from stacks import KERNEL, count, most, scripted, under

SOURCE = scripts.SCRIPTS / "shares.erl"
RELEASES = "25 26 27 28 29".split()
LONG = "shares:a_name_that_is_too_long_for_its_text_to_be_stored_in_the_same_place_as_others/1"

# The program times itself by the whole VM's clock, so idle schedulers must not spin.
QUIET = "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -noshell"


def in_erlang(sample):
    """A scheduler that runs no process has a whole stack with no Erlang frames."""
    return scripted(sample) or sample.names[0] == "[truncated]"


def compile_source(vm, erl):
    vm.run(
        f"cd /run; {erl} {QUIET} -eval '{{ok, _}} = compile:file(\"{SOURCE}\"), halt().'",
        timeout=300,
    )


def count_named_while_purged(profile):
    """Each version of the module calls a function of its own, which shows its right name."""
    named = 0
    for kind in "aaaa", "bbbb":
        for sample in under(profile, f"shares:spin_{kind}/0"):
            caller = names(sample)[names(sample).index(f"shares:spin_{kind}/0") - 1]
            assert caller in (f"made:in_{kind}/1", "[unknown]")
            named += sample.count * (caller != "[unknown]")
    return named


def in_user_mode(sample):
    """Erlang's `statistics(runtime)` leaves out system time."""
    return sample.frames[-1].mapping != KERNEL


def check(vm, erl, record_property, flags=""):
    """In 8 seconds, `digest` gets enough samples to tell its own 4% of the time from 10%."""
    compile_source(vm, erl)
    profile = record_service(vm, f"{erl} {QUIET} {flags} -pa /run -run shares main 8")
    parts = "shares:sixty/0", "shares:thirty/0", "shares:ten/0"
    scripts.check_shares(profile, SOURCE, "shares:timed/1", parts, record_property, in_user_mode)
    scripts.check_leaf_line(profile, "shares:count_to/2", SOURCE, "counts")
    assert "Erlang names" not in profile.result.err

    reloading = {
        id(one)
        for one in profile.samples
        if "shares:main/1" in one.names and "[unknown]" in one.names
    }
    ours = [one for one in profile.samples if in_erlang(one) and id(one) not in reloading]
    whole = [one for one in ours if one.frames[0] in scripted(one) and "[unknown]" not in one.names]
    record_property("whole", f"{count(whole) / count(ours):.2%} of {count(ours)}")
    assert count(whole) >= 0.99 * count(ours)

    deepest = [one for one in under(profile, "shares:descend/2") if "shares:spin/1" in one.names]
    assert most(deepest, lambda one: names(one).count("shares:descend/2") == 300)
    came_by(profile, "shares:main/1", LONG)
    for function in "shares:digest/1", "shares:compare/2":
        samples = under(profile, function)
        assert most(samples, lambda one: "shares:main/1" in one.names, 0.98)
        assert most(samples, lambda one: one.frames[-1] not in scripted(one))
    in_wide = under(profile, "shares:wide/5")
    assert count(in_wide) > 20 and not any("shares:leaf/1" in one.names for one in in_wide)

    named = count_named_while_purged(profile)
    record_property("named while code is purged", named)
    assert named > 20


def test_stripped_erlang_is_named(vm, record_property):
    check(vm, "erl", record_property)


def test_code_that_comes_back_between_two_reads_gets_no_wrong_name(vm):
    """The profiler is stopped for longer than the versions take to come round again."""
    compile_source(vm, "erl")
    stalls = "kill -STOP $PPID; sleep 0.3; kill -CONT $PPID; sleep 0.15"
    go = f"echo >&3; for n in $(seq 11); do {stalls}; done; cat <&4"
    profile = record_service(vm, f"erl {QUIET} -pa /run -run shares main reload", go=go)
    assert count(under(profile, "shares:spin_bbbb/0")) > 200
    assert count_named_while_purged(profile) > 20


@pytest.mark.full
@pytest.mark.x86
def test_erlang_with_frame_pointers_is_named(vm, record_property):
    check(vm, "erl", record_property, flags="+JPperf map")


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("release", RELEASES)
def test_each_erlang_is_named(vm, release, record_property):
    check(vm, from_conda("erlang", release).with_name("erl"), record_property)


@pytest.mark.full
@pytest.mark.x86
def test_elixir_is_named(vm):
    (vm.directory / "shop.exs").write_text("""defmodule Shop.Cart do
          def prix_café(n), do: {Enum.reduce(1..n, 0, &rem(&1 + &2, 1009))}
        end
        IO.puts("ready"); IO.gets(""); Shop.Cart.prix_café(100_000_000)""")
    profile = record_service(vm, "env LANG=C.UTF-8 elixir shop.exs")
    samples = under(profile, "Elixir.Shop.Cart:prix_café/1")
    assert count(samples) > 100
    for sample in samples:
        frame = sample.frames[sample.names.index("Elixir.Shop.Cart:prix_café/1")]
        assert (frame.file, frame.line) == ("shop.exs", 2)
    assert most(samples, lambda one: any(name.startswith("Elixir.Enum:") for name in one.names))


@pytest.mark.full
@pytest.mark.outside("OTP_SOURCE")
def test_row_is_what_the_script_finds_in_a_source_tree(native):
    row = native.here(f"{ROOT}/tools/runtime-offsets erlang $OTP_SOURCE")
    assert row.strip() == (ROOT / "daemon/lang/beam/offsets.inc").read_text().strip()
