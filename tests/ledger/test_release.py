"""Fences and waits: a name changes hands only when no key and no cache can still mistake it."""

import math
from dataclasses import replace

import pytest

from idledger.api import connect
from idledger.ledger.commands import Command
from idledger.ledger.names import Address
from tests.support import host_key, log_length, refused
from tests.tables import logged_events

RELEASE = Command("delete", Address.of("acme", "alice"), release=True)


def fence(ids):
    return next(e for e in logged_events(ids) if e.type == "peer.released").fence.timestamp()


@pytest.mark.parametrize("fraction", [0.0, 0.25, 0.999])
def test_the_fence_is_the_first_whole_second_more_than_a_second_later(acme, time, fraction):
    second = math.ceil(time.now)
    time.now = second + fraction
    acme.execute(RELEASE)
    assert fence(acme) == second + 2


@pytest.mark.parametrize(
    "act",
    [
        lambda ids: ids.create("acme", peer="alice"),
        lambda ids: ids.rename("acme", peer="bob", to="alice"),
        lambda ids: ids.add_alias("acme", peer="bob", name="alice"),
        lambda ids: ids.mint("acme", peer="alice", version=1),
    ],
    ids=["create", "rename", "alias", "mint"],
)
def test_claiming_and_minting_wait_until_a_second_past_the_fence(acme, time, act):
    acme.execute(RELEASE)
    act(acme)
    assert time.now == pytest.approx(fence(acme) + 1, abs=0.3)
    assert time.now >= fence(acme) + 1


def test_a_supplied_uid_waits_like_a_name(acme, time):
    name = "n" * 21
    acme.add_alias("acme", peer="alice", name=name)
    acme.release("acme", peer="alice", name=name)
    acme.create("acme", peer="mallory", uid=name)
    assert time.now >= fence(acme) + 1


def test_a_claim_waits_a_lease_because_it_cannot_know_when_the_release_committed(acme, time):
    acme.execute(RELEASE)
    time.sleep(60)
    before = time.now
    acme.create("acme", peer="alice")
    assert time.now == before + 0.25


@pytest.mark.parametrize("seconds", [0.4, 0.9, 7, 120])
def test_a_slow_release_keeps_the_keys_minted_while_it_ran(acme, time, seconds):
    keys = []

    def dawdle(_):
        time.sleep(seconds)
        keys.append(host_key(time.now + 0.5, w="acme", p="alice"))

    acme.execute_all([RELEASE], progress=dawdle)
    time.sleep(max(0, fence(acme) - time.now))
    acme.create("acme", peer="alice")
    assert not any(acme.check(key, "acme", peer="alice") for key in keys)
    assert acme.check(acme.mint("acme", peer="alice", version=1), "acme", peer="alice")


def test_a_release_that_keeps_slowing_down_is_given_up(acme, time):
    delays = (3**power for power in range(99))
    with refused("unavailable", "too slow"):
        acme.execute_all([RELEASE], progress=lambda _: time.sleep(next(delays)))
    assert log_length(acme) == 8


def test_a_distant_fence_is_a_refusal_and_not_a_long_wait(acme, time):
    acme.execute_all([RELEASE], progress=lambda _: time.sleep(60))
    before = time.now
    with refused("unavailable", "just released"):
        acme.create("acme", peer="alice")
    with refused("unavailable", "changing hands"):
        acme.mint("acme", peer="alice", version=1)
    assert time.now == before


def test_a_writer_whose_clock_ran_far_ahead_leaves_nobody_waiting_for_ever(acme, url, time):
    with connect(url, clock=replace(time.clock, now=lambda: time.now + 600)) as ahead:
        ahead.execute(RELEASE)
    before = time.now
    with refused("unavailable"):
        acme.create("acme", peer="alice")
    assert time.now - before < 30
