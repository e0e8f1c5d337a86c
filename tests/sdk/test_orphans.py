import json
import os
import signal
import time

import pytest

import bitexact
from bitexact._journal.orphans import take_in
from bitexact._settings import journal_folder
from tests.sdk.fake_collector import MIB, wait_until
from tests.support.vectors import protocol_vectors

VECTORS = protocol_vectors()["journal_take_in"]
LINE = VECTORS["cases"][1]["sent"][1]
SEGMENT = "000000000001.ndjson"


def dead_journal(parent, files, name=VECTORS["folder"], sign_of_life="lock"):
    journal = parent / name
    journal.mkdir(parents=True)
    for file, text in {sign_of_life: "", **files}.items():
        (journal / file).write_text(text)
        os.utime(journal / file, (VECTORS["modified_s"],) * 2)
    return journal


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
def test_a_dead_journal_is_taken_in_as_the_vectors_say(tmp_path, case):
    journal = dead_journal(tmp_path, case["files"])
    sent = []

    assert take_in(tmp_path, sent.append) == 1
    assert b"".join(sent).decode() == "".join(case["sent"])
    assert list(journal.parent.iterdir()) == []


def test_a_failed_send_propagates_and_the_next_attempt_sends_the_same(tmp_path):
    dead_journal(tmp_path, VECTORS["cases"][2]["files"])
    sent = []

    def refuse(lines):
        sent.append(lines)
        raise OSError("the spool is full")

    with pytest.raises(OSError, match="spool"):
        take_in(tmp_path, refuse)

    assert take_in(tmp_path, sent.append) == 1
    assert sent[0] == sent[1]


def test_a_second_taker_leaves_a_journal_that_is_being_taken(tmp_path):
    dead_journal(tmp_path, {SEGMENT: LINE})
    second = []

    assert take_in(tmp_path, lambda _: second.append(take_in(tmp_path, second.append))) == 1
    assert second == [0]


@pytest.mark.parametrize(("age_s", "taken"), [(0, 0), (31, 1)])
def test_a_lease_shows_life_for_thirty_seconds(tmp_path, age_s, taken):
    journal = dead_journal(tmp_path, {SEGMENT: LINE}, sign_of_life="lease")
    os.utime(journal / "lease", (time.time() - age_s,) * 2)

    assert take_in(tmp_path, lambda _: None) == taken


def test_what_cannot_be_read_or_understood_is_left_and_blocks_nothing(tmp_path):
    name = VECTORS["folder"]
    unreadable = dead_journal(tmp_path, {}, name.replace("1111", "0000"))
    (unreadable / SEGMENT).mkdir()
    later = dead_journal(tmp_path, {SEGMENT: LINE}, name.replace("v1", "v2"))
    being_made = dead_journal(tmp_path, {}, name + ".new")
    dead_journal(tmp_path, {SEGMENT: LINE}, name.replace("1111", "2222") + ".done")
    dead_journal(tmp_path, {SEGMENT: LINE})
    sent = []

    assert take_in(tmp_path, sent.append) == 1
    assert sent == [LINE.encode()]
    assert set(tmp_path.iterdir()) == {unreadable, later, being_made}
    assert take_in(tmp_path / "missing", sent.append) == 0


def test_requests_stay_small_whatever_the_journal_holds(tmp_path):
    journal = dead_journal(tmp_path, {SEGMENT: LINE * 15000})
    with (journal / SEGMENT).open("ab") as segment:
        segment.truncate(50 * MIB)
        segment.write(b"\n" + LINE.encode())
    sent = []

    take_in(tmp_path, sent.append)

    assert max(map(len, sent)) <= MIB
    assert all(request.endswith(b"\n") for request in sent)
    assert b"".join(sent).count(LINE.encode()) == 15001


def test_a_living_writers_journal_is_private_and_left_alone(journals):
    with bitexact.run("r"):
        assert take_in(journals, pytest.fail) == 0

    paths = [journals.parent, *journals.parent.rglob("*")]
    assert {(p.is_dir(), p.stat().st_mode & 0o777) for p in paths} == {
        (True, 0o700),
        (False, 0o600),
    }


def test_the_journal_folder_follows_the_environment(journals, monkeypatch, tmp_path):
    assert journal_folder() == journals
    monkeypatch.setenv("BITEXACT_JOURNAL", str(tmp_path))
    assert journal_folder() == tmp_path
    monkeypatch.setenv("BITEXACT_JOURNAL", " OFF ")
    assert journal_folder() is None


def test_a_killed_agent_loses_nothing_it_recorded(agent, journals):
    program = """
        with bitexact.run("r"):
            for n in range(100):
                tool(n)
            os.kill(os.getpid(), signal.SIGKILL)
    """
    agent(program, exit_code=-signal.SIGKILL)
    sent = []

    assert take_in(journals, sent.append) == 1
    opening, *calls, gone = map(json.loads, b"".join(sent).splitlines())
    assert [call["fields"]["result"] for call in calls] == list(range(100))
    assert gone["meta"] == {"source": opening["source"], "last": 100}


@pytest.mark.slow
def test_an_open_source_is_reported_gone_after_its_lines_were_deleted(agent, journals, collector):
    program = """
        from bitexact._settings import journal_folder
        with bitexact.run("r"):
            tool(1)
            while list(journal_folder().glob("*/000000000001.ndjson")):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
    """
    agent(program, exit_code=-signal.SIGKILL)
    take_in(journals, collector.accept)

    assert collector.kinds() == ["run_meta", "tool_call", "source_gone"]
    assert collector.only("source_gone")["meta"]["last"] == 1


def test_the_sdk_takes_in_dead_journals_when_it_starts(collector, journals):
    journal = dead_journal(journals, {SEGMENT: LINE})

    with bitexact.run("r"):
        wait_until(lambda: not journal.exists())

    assert collector.only("source_end")["run"] == "loan-42"
